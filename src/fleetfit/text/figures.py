"""Numbers as spreadsheets write them: decimal commas, grouped thousands and currency signs."""

import re
from collections.abc import Iterable

from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.units import quoted

PRICES = frozenset(("price", "spot_price"))
_SIZES = frozenset(("memory", "memory_limit", "disk", "gpu_memory"))
_COUNTS = frozenset(("count", "total", "gang", "max_per_machine", "max_pods"))
FIGURES = PRICES | _SIZES | _COUNTS | {"cpus", "cpu_limit", "gpus", "time"}

_DIGITS = re.compile(r"[0-9](?:[0-9.,'\u2019 \u00a0\u202f]{0,60}[0-9])?")
_SPACED = re.compile(r"(?<=[0-9])['\u2019 \u00a0\u202f](?=[0-9]{3}(?![0-9]))")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,024 is a thousand, or about one
_AS_IN_YAML = re.compile(r"[0-9]+(\.[0-9]{1,2})?[A-Za-z]*")
_GROUPED = {
    ".": re.compile(r"([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?"),
    ",": re.compile(r"([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?"),
}
_DOLLARS_AN_HOUR = re.compile(r"us\$|usd|\$|(/|per) ?h(ou)?r?\b", re.IGNORECASE)
_OTHER_MONEY = re.compile(r"[€£¥₹]|\b(eur|gbp|chf|jpy|cad|aud|inr)\b", re.IGNORECASE)


def check_unit(column: str, unit: str, source: Source) -> None:
    """Refuse a unit in the header that would change what the cells mean, unless it is applied."""
    if column in PRICES and _DOLLARS_AN_HOUR.sub("", unit).strip():
        raise Invalid(f"{column} must be in US dollars an hour, not {quoted(unit)}", source)
    harmless = unit.lower() in ("", "cores", "vcpu", "vcpus")
    if not (harmless or column in PRICES | _SIZES or column == "time"):
        raise Invalid(f"the column {column} takes no unit; remove {quoted(unit)}", source)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that the cells prove, if they prove just one."""
    proven = set()
    for cell in cells:
        if ("." in cell or "," in cell) and (found := _DIGITS.search(cell)):
            marks = _possible_marks(_SPACED.sub("", found[0]))
            proven |= marks if len(marks) == 1 else set()
    return proven.pop() if len(proven) == 1 else None


def plain_figure(column: str, text: str, unit: str, mark: str | None, separator: str) -> str:
    """A cell as our YAML files would write it."""
    if not unit and mark != "," and _AS_IN_YAML.fullmatch(text) and column not in PRICES:
        return text
    if column in PRICES:
        if _OTHER_MONEY.search(text):
            raise Invalid(f"{quoted(text)} is not in US dollars; convert it")
        text, unit = _DOLLARS_AN_HOUR.sub("", text).strip(), ""
    found = _DIGITS.match(text)
    if not found:
        return text
    digits, rest = _SPACED.sub("", found[0]), text[found.end() :]
    marks = _possible_marks(digits)
    if _AMBIGUOUS.fullmatch(digits):
        marks = {mark or _usual_mark(column, digits, separator)}
    if marks:
        decimal = min(marks)
        digits = digits.replace("." if decimal == "," else ",", "").replace(",", ".")
    return digits + (rest or (unit if column in _SIZES or column == "time" else ""))


def _possible_marks(digits: str) -> set[str]:
    return {mark for mark, form in _GROUPED.items() if form.fullmatch(digits)}


def _usual_mark(column: str, digits: str, separator: str) -> str:
    """For a number such as 1,024, where no other cell shows which mark is the decimal one."""
    written = digits[-4]
    if written == "." and (separator == "," or column in PRICES):
        return "."
    if separator == ";" and written == "," and column in PRICES:
        return ","
    if separator == "," and column in _COUNTS | _SIZES:
        return "."
    whole = digits.replace(written, "")
    raise Invalid(
        f"{quoted(digits)} could have a decimal mark or a thousands separator;"
        f" write {whole} or {digits.replace(written, '.')}0"
    )
