"""Finding the header row of a CSV file, and with it the separator."""

import csv
import re
from typing import NamedTuple

from fleetfit.text.files import SourceFile

MAX_TITLE_LINES = 50
REMARK = "#"  # starts a row, or the header of a column, that is for people only
_HEAD_CHARS = 64 * 1024
_SEPARATORS = ",;\t|"
_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_FIGURES = frozenset(("cpus", "memory", "gpus", "gpu_model", "gpu_memory", "disk", "command"))
_FOR_PEOPLE = re.compile(
    rf"{REMARK}|((remark|note|comment)s?|description|owner|team|project)$", re.IGNORECASE
)
_HINT = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_WITH_UNIT = re.compile(r"([^(\[]*)[(\[]([^)\]]*)[)\]]")


class Header(NamedTuple):
    line: int
    separator: str
    columns: tuple[str, ...]  # as keys are spelled; empty for an unnamed column
    units: tuple[str, ...]  # what each has in brackets, as in `Memory (GiB)`

    @property
    def is_ours(self) -> bool:
        """Whether it heads workloads or machines, and not any table with a name column."""
        named = set(self.columns) - {"", REMARK}
        return not _FIGURES.isdisjoint(named) or named <= {"name", "count"}


def is_named_as_table(file: SourceFile) -> bool:
    return file.name.lower().endswith(_SUFFIXES)


def find_header(file: SourceFile) -> Header | None:
    """The first row that has a `name` column. Whatever stands above it is a title."""
    lines = file.text[:_HEAD_CHARS].split("\n")[: MAX_TITLE_LINES + 1]
    hint = _HINT.fullmatch(lines[0])
    separators = hint[1] if hint and hint[1] not in '" ' else _SEPARATORS
    by_name = is_named_as_table(file)
    for number, line in enumerate(lines, start=1):
        # An indented table is more likely a block of text inside YAML.
        if "name" not in line.lower() or (line[0] == " " and number > 1 and not by_name):
            continue
        for separator in [mark for mark in separators if mark in line] or separators[0]:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            columns, units = zip(*map(column_and_unit, cells), strict=True)
            if "name" in columns and (len(set(columns) - {""}) > 1 or by_name or number == 1):
                return Header(number, separator, columns, units)
    return None


def column_and_unit(cell: str) -> tuple[str, str]:
    if _FOR_PEOPLE.match(cell.strip()):
        return REMARK, ""
    match = _WITH_UNIT.fullmatch(cell.strip())
    name, unit = match.groups() if match else (cell, "")
    return "_".join(name.lower().replace("-", " ").split()), unit.strip()
