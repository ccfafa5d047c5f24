"""What a task says that only TES understands, kept so that it can be said to TES again."""

from collections.abc import Iterator
from typing import Any

import msgspec

from fleetfit.model.errors import Invalid
from fleetfit.model.workload import Workload
from fleetfit.text.documents import Node

_HINT = "tes.task"
_FLAGS = ("ignore_error", "ignoreError", "streamable")
_FILES = ("inputs", "outputs", "volumes")
_STREAMS = ("stdin", "stdout", "stderr")
# The names before TES 1.0.
OLDER_KEYS = {"image_name": "image", "cmd": "command", "environ": "env"}


class Rest(msgspec.Struct, frozen=True, omit_defaults=True):
    task: dict[str, Any] = {}
    first_executor: dict[str, Any] = {}
    further_executors: list[Any] = []
    parameters: dict[str, str] = {}
    strict: bool = False
    gpu_key: str = ""  # the parameter that counted GPUs

    def as_hints(self) -> tuple[tuple[str, str], ...]:
        return () if self == Rest() else ((_HINT, msgspec.json.encode(self).decode()),)

    def names(self) -> Iterator[str]:
        """For `Workload.left_behind`."""
        yield from (key for key in _FILES if key in self.task)
        if any(key in self.first_executor for key in _STREAMS):
            yield "stream files"
        if self.further_executors:
            yield "further executors"
        if self.parameters:
            yield "backend parameters"


def read_rest(task: Node, parameters: dict[str, str], strict: bool, gpu_key: str) -> Rest:
    first, *further = [_plain(executor) for executor in task["executors"]] or [{}]
    return Rest(
        {key: _plain(task[key]) for key in ("description", *_FILES, "tags") if task[key].value},
        {key: first[key] for key in (*_STREAMS, *_FLAGS) if first.get(key)},
        [{OLDER_KEYS.get(key, key): value for key, value in e.items()} for e in further],
        parameters,
        strict,
        gpu_key,
    )


def rest_of(workload: Workload) -> Rest:
    try:
        return msgspec.json.decode(workload.hint(_HINT) or "{}", type=Rest)
    except (msgspec.DecodeError, RecursionError):
        message = f"{workload.name}: the hint {_HINT} is not as fleetfit wrote it; remove it"
        raise Invalid(message, workload.source) from None


def _plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(child) for key, child in node.value.items() if child}
    if isinstance(node.value, list):
        return [_plain(child) for child in node.value]
    return node.flag() if node.plain and node.key in _FLAGS else node.value
