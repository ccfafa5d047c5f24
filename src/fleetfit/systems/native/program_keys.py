"""The keys that say what a task does beyond one command: `matrix`, files and `steps`."""

import re
from collections.abc import Callable
from typing import Any

from fleetfit.model.errors import Invalid
from fleetfit.model.program import Input, Matrix, Output, Step, count_combinations
from fleetfit.model.units import MAX_COPIES
from fleetfit.systems.native.keys import FLAG, NAME, PAIRS, TEXT, Key, list_of, record, text_or
from fleetfit.systems.reader import split_command
from fleetfit.text.documents import Node

ARGUMENTS = text_or(TEXT.then(split_command), list_of(TEXT)).called("arguments")
_VALUES = list_of(TEXT)


def _matrix(node: Node) -> Matrix:
    for name, values in node.mapping().items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise values.error("must be a variable's name, of letters, digits and _")
        if not list(values):
            raise values.error("has no values")
    matrix = tuple((name, _VALUES.read(values)) for name, values in node.mapping().items())
    if count_combinations(matrix) > MAX_COPIES:
        raise node.error(f"has more than {MAX_COPIES:,} combinations")
    return matrix


def _files(make: Callable[..., Any], **keys: Key) -> Key:
    long = record({"path": NAME, "url": NAME, "directory": FLAG, **keys}, "path")
    return list_of(text_or(NAME.then(make), long.then(lambda values: make(**values))))


def _step(values: dict[str, Any]) -> Step:
    if not values["command"]:
        raise Invalid("a step needs a command")
    return Step(**values)


_STEP_KEYS = {
    "command": ARGUMENTS,
    "env": PAIRS.then(dict),
    **dict.fromkeys(("image", "workdir", "stdin", "stdout", "stderr"), NAME),
    "ignore_error": FLAG,
}
_BARE_STEP = ARGUMENTS.then(lambda command: _step({"command": command}))
_FULL_STEP = record(_STEP_KEYS, "command").then(_step)
_STEP = Key(
    lambda node: (_FULL_STEP if isinstance(node.value, dict) else _BARE_STEP).read(node),
    {"anyOf": [_BARE_STEP.schema, _FULL_STEP.schema]},
)

KEYS = {
    "matrix": Key(_matrix, {"type": "object", "additionalProperties": _VALUES.schema}).about(
        "Names with lists of values: one copy for each combination."
    ),
    "inputs": _files(Input, content=TEXT, writable=FLAG).about("Files and folders that it reads."),
    "outputs": _files(Output).about("Files and folders that it must write."),
    "steps": list_of(_STEP).about("Commands that run in turn, after command if there is one."),
    "scratch": list_of(NAME).about("Folders that its steps share."),
}
