"""Moving between our trees, which keep scalars as text, and what the renderers read and write."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from fleetfit.model.notes import Source
from fleetfit.text.documents import Node

_TRUTH = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(
    ("false", "no", "off", "n"), False
)
_OCTAL = re.compile(r"0[0-7]{1,20}")
_WHOLE = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})")
_FRACTION = re.compile(r"[-+]?[0-9]{0,18}\.[0-9]{1,18}")


def data_of(node: Node) -> Any:
    """Return a tree as data, with each scalar of the type that Go's YAML 1.1 readers give it."""
    value = node.value
    if isinstance(value, dict):
        return {key: data_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [data_of(item) for item in value]
    if value is None or not node.plain:
        return value
    if _OCTAL.fullmatch(value):
        return int(value, 8)
    if _WHOLE.fullmatch(value):
        return int(value)
    return float(value) if _FRACTION.fullmatch(value) else _TRUTH.get(value.lower(), value)


def merged(layers: Iterable[Any]) -> dict[str, Any]:
    """Return Helm values laid over each other: mappings merge, and all else is replaced."""
    values: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items() if isinstance(layer, dict) else ():
            values[key] = merged((values.get(key), value)) if isinstance(value, dict) else value
    return values


def nested(path: str, value: Any) -> Any:
    """Return `value` under the keys of a dotted path, in which `\\.` is a dot."""
    for key in reversed(re.split(r"(?<!\\)\.", path)):
        value = {key.replace("\\.", "."): value}
    return value


def nodes_in(node: Node) -> Iterator[Node]:
    """Yield a node and all that is under it."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node.value, dict | list):
            waiting += node.value.values() if isinstance(node.value, dict) else node.value


def copied(node: Node) -> Node:
    """Return a tree that shares nothing with this one, and so can be changed."""
    value = node.value
    if isinstance(value, dict):
        value = {key: copied(item) for key, item in value.items()}
    elif isinstance(value, list):
        value = [copied(item) for item in value]
    return Node(value, node.file, node.line, node.key, node.tag, node.plain)


def move(rendered: Node, place: Source) -> None:
    """Make a renderer's output point to a place in the user's own file."""
    for node in nodes_in(rendered):
        node.file, node.line = place.file, place.line


def trace(rendered: Node, original: Node, changed_at: Source) -> None:
    """Make each value point to its line in `original`, or to `changed_at` if it is not there."""
    new, old = rendered.value, original.value
    rendered.file, rendered.line = original.file, original.line
    if isinstance(new, dict) and isinstance(old, dict):
        pairs = [(item, old.get(key)) for key, item in new.items()]
    elif isinstance(new, list) and isinstance(old, list):
        named = {_name(item) or index: item for index, item in enumerate(old)}
        pairs = [(item, named.get(_name(item) or index)) for index, item in enumerate(new)]
    else:
        pairs = [] if new == old else [(rendered, None)]
    for item, was in pairs:
        if was is None:
            move(item, changed_at)
        else:
            trace(item, was, changed_at)


def _name(item: Node) -> str | None:
    name = item["name"].value if "name" in item else None
    return name if isinstance(name, str) else None
