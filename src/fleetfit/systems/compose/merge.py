"""How one Compose service is laid over another, for `extends`, `include` and further files."""

from collections.abc import Hashable

from fleetfit.text.documents import Node

_RESET, _OVERRIDE = "!reset", "!override"
_REPLACED_WHOLE = ("command", "entrypoint")


def merge(base: Node, over: Node, *, is_service: bool = False) -> Node:
    """Mappings merge, lists append, and the later single value wins. Tags stay for `settle`."""
    if not base or over.tag in (_RESET, _OVERRIDE):
        return over
    if not over:
        return base
    if over.key == "environment" and not is_service:
        return _holding(as_mapping(base).mapping() | as_mapping(over).mapping(), base)
    if isinstance(base.value, dict) and isinstance(over.value, dict):
        merged = {
            key: merge(base[key], child, is_service=over.key == "services")
            for key, child in over.value.items()
        }
        return _holding(base.value | merged, base)
    if isinstance(base.value, list) and isinstance(over.value, list):
        return over if over.key in _REPLACED_WHOLE else _appended(base, over)
    return over


def settle(node: Node) -> Node:
    """`node` with what is tagged `!reset` deleted, and with no `!override` left to act again."""
    if isinstance(node.value, dict):
        return _holding({k: settle(v) for k, v in node.value.items() if v.tag != _RESET}, node)
    if isinstance(node.value, list):
        return _holding([settle(item) for item in node.value if item.tag != _RESET], node)
    return node


def as_mapping(environment: Node) -> Node:
    """`[A=1, B]` as `{A: 1, B: null}`."""
    if not isinstance(environment.value, list):
        return environment
    pairs = {}
    for item in environment:
        name, equals, value = (item.text() or "").partition("=")
        pairs[name] = Node(value if equals else None, item.file, item.line, "environment")
    return _holding(pairs, environment)


def _appended(base: Node, over: Node) -> Node:
    """Compose adds no item that the list already has, so a restated GPU is not a second one."""
    items, seen = list(base), set(map(_content, base))
    for item in over:
        if (content := _content(item)) not in seen:
            seen.add(content)
            items.append(item)
    return _holding(items, base)


def _content(node: Node) -> Hashable:
    if isinstance(node.value, dict):
        return frozenset((key, _content(child)) for key, child in node.value.items())
    if isinstance(node.value, list):
        return tuple(map(_content, node.value))
    is_number = node.plain and (node.value or "").isdigit()
    return node.value, is_number


def _holding(value: dict[str, Node] | list[Node], like: Node) -> Node:
    return Node(value, like.file, like.line, like.key)
