"""Conditions on a device: constraints that must hold, and affinities that are preferred."""

import re

from msgspec import Struct

from fleetfit.model.errors import Invalid
from fleetfit.model.gpus import GENERATIONS
from fleetfit.model.operators import (
    COMPARISONS,
    OPERATORS,
    ORDERINGS,
    SYNONYMS,
    UNARY,
    canonical_operator,
    check_operand,
)
from fleetfit.model.spelling import closest
from fleetfit.model.units import parse_size, quoted
from fleetfit.model.values import bytes_text, parse_value

VENDOR, TYPE, MODEL, IDS = (f"${{device.{name}}}" for name in ("vendor", "type", "model", "ids"))
MEMORY = "${device.attr.memory}"
COMPUTE_CAPABILITY = "${device.attr.compute_capability}"
# The model under any of its spellings. MODEL is the exact text that the machine reports.
CARD = "${device.attr.gpu_model}"

_WORDS = "|".join(sorted((o for o in (*OPERATORS, *SYNONYMS) if o[0].isalpha()), reverse=True))
_EXPRESSION = re.compile(
    rf"(\$\{{[^}}]*\}}|[\w./-]+)(?:\s*(==|!=|<=|>=|<|>|=)|\s+({_WORDS})\b)\s*(.*)", re.DOTALL
)
_SHORT_TARGETS = {"vendor": VENDOR, "type": TYPE, "model": MODEL, "ids": IDS, "id": IDS}
_FACTS = (
    "model",
    "gpu_model",
    "vendor",
    "memory",
    "architecture",
    "compute_capability",
    "memory_bandwidth",
)
_NAMES = {"architecture": tuple(GENERATIONS), "vendor": ("nvidia", "amd", "intel")}
_SECOND_OPERATOR = re.compile(r"[=<>!~]|(?:not|in)\s", re.IGNORECASE)
_CONJUNCTION = re.compile(r"\s(?:and|or)\s|&&|\|\||[=<>]", re.IGNORECASE)


class Constraint(Struct, frozen=True):
    """`left operator right`. A side is literal text or a target such as `${device.model}`."""

    left: str
    operator: str
    right: str = ""

    def __str__(self) -> str:
        left, right = (short_name(side) for side in (self.left, self.right))
        return f"{left} {self.operator} {right}".strip()


class Affinity(Struct, frozen=True):
    """A preference, from -100 (avoid) to 100."""

    when: Constraint
    weight: int = 50

    def __post_init__(self) -> None:
        if self.when.operator in UNARY:
            raise Invalid(f"a preference cannot use {self.when.operator}")
        if not 0 < abs(self.weight) <= 100:
            raise Invalid(f"weight {self.weight} must be from -100 to 100, and not 0")


def short_name(side: str) -> str:
    """`memory` for `${device.attr.memory}`."""
    match = re.fullmatch(r"\$\{device\.(?:attr\.)?(.*)\}", side)
    return "model" if side == CARD else match[1] if match else side


def constraint(left: str, operator: str, right: str = "") -> Constraint:
    """A checked constraint from Nomad's long form, with its operator in canonical spelling."""
    operator = canonical_operator(operator)
    if not left or (operator in UNARY) == bool(right):
        sides = "an attribute and no value" if operator in UNARY else "an attribute and a value"
        raise Invalid(f"the operator {operator} takes {sides}")
    if not right.startswith("${"):
        check_operand(operator, right)
    return Constraint(left, operator, right)


def parse_constraint(text: str) -> Constraint:
    """A constraint from the short form, such as `memory >= 24GB` or `architecture >= ampere`."""
    match = _EXPRESSION.fullmatch(text.strip())
    if not match:
        raise Invalid(f"{quoted(text)} is not a condition; write it like 'memory >= 24GB'")
    name, operator, right = match[1], canonical_operator(match[2] or match[3]), match[4].strip()
    if len(right) > 1 and right[0] == right[-1] and right[0] in "'\"":
        right = right[1:-1]
    elif operator in COMPARISONS and not name.startswith("${"):
        _check_plain(text, name, operator, right)
    if name.startswith("${"):
        return constraint(name, operator, right)
    if name in ("model", "gpu_model") and operator in ("=", "!="):
        return constraint(CARD, operator, "|".join(map(str.strip, re.split("[,|]", right))))
    if name == "architecture" and operator in ORDERINGS:
        return _generation(operator, right)
    if name in ("architecture", "vendor") and operator in ("=", "!="):
        right = right.lower().removesuffix(" lovelace")
    if name == "memory" and operator in COMPARISONS and parse_value(right).kind == "string":
        right = _as_size(right)
    return constraint(_SHORT_TARGETS.get(name, f"${{device.attr.{name}}}"), operator, right)


def _check_plain(text: str, name: str, operator: str, right: str) -> None:
    """Refuse slips that would read as some other condition; after `!=`, one that always holds."""
    problem = None
    if _SECOND_OPERATOR.match(right):
        problem = f"has no known operator; use one of {', '.join(COMPARISONS)}"
    elif _CONJUNCTION.search(right):
        problem = "joins conditions; give each on its own, and all must hold"
    elif operator == "!=" and name not in ("model", "gpu_model") and re.search("[,|]", right):
        problem = "lists values; give one condition for each"
    elif operator == "!=":
        meant = _slip(name, _FACTS) or _slip(right.lower(), _NAMES.get(name, ()))
        problem = meant and f"looks mistyped; did you mean {meant!r}?"
    if problem:
        raise Invalid(f"{quoted(text)} {problem} (a value in quotes is taken as it stands)")


def _slip(word: str, known: tuple[str, ...]) -> str | None:
    """The known word that `word` nearly is."""
    return None if word in known else closest(word, known, 0.8)


def _as_size(text: str) -> str:
    """Sizes in our own files may be in any letter case, which attribute units may not."""
    return text if text.startswith("${") or not text else bytes_text(parse_size(text, gpu=True))


def _generation(operator: str, architecture: str) -> Constraint:
    """Architectures are ordered by age, not by the alphabet."""
    name = architecture.lower().removesuffix(" lovelace")
    if name not in GENERATIONS:
        raise Invalid(f"{quoted(architecture)} is not one of {', '.join(GENERATIONS)}")
    starts = [*GENERATIONS.values(), "13.0"]
    start = starts[list(GENERATIONS).index(name) + (operator in (">", "<="))]
    return Constraint(COMPUTE_CAPABILITY, "version", f"{'>=' if '>' in operator else '<'} {start}")
