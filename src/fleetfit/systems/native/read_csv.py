"""Workloads from a spreadsheet's CSV."""

from collections.abc import Sequence

from fleetfit.model.workload import Workloads
from fleetfit.systems.native.read import read_entries
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import Node
from fleetfit.text.figures import PRICES
from fleetfit.text.files import SourceFile
from fleetfit.text.header import find_header


def recognises(file: SourceFile) -> bool:
    header = find_header(file)
    return bool(header and header.is_ours and PRICES.isdisjoint(header.columns))


def read(files: Sequence[SourceFile], options: ReadOptions) -> Workloads:
    return Workloads.joined(map(_read_file, files))


def _read_file(file: SourceFile) -> Workloads:
    from fleetfit.systems.native.keys import flat
    from fleetfit.systems.native.table import read_table
    from fleetfit.systems.native.workload_keys import KEYS

    table = read_table(file, flat(KEYS))
    no_defaults = Node(None, file.name, None)
    found = read_entries((row, no_defaults) for row in table.rows)
    return Workloads(found, found.assumptions, table.warnings)
