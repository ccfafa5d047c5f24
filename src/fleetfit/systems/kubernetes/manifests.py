"""The objects in a file, and the remarks that reading them gives."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct

from fleetfit.text.documents import Node

SYSTEM = "kubernetes"
DEFAULT_NAMESPACE = "default"


class Manifest(Struct, frozen=True, dict=True):
    """One API object."""

    kind: str
    node: Node
    # Of an object that stands for running pods: the name of their owner, and their own names.
    stands_for: str | None = None
    pods: tuple[str, ...] = ()

    @cached_property
    def name(self) -> str:
        metadata = self.node["metadata"]
        stated = metadata["name"].text() or (metadata["generateName"].text() or "").rstrip("-")
        return stated or self.kind.lower()

    @property
    def stated_namespace(self) -> str | None:
        return self.node["metadata"]["namespace"].text() or None

    @cached_property
    def namespace(self) -> str:
        return self.stated_namespace or DEFAULT_NAMESPACE

    @property
    def group(self) -> str:
        return (self.node["apiVersion"].text() or "").rpartition("/")[0]

    @property
    def spec(self) -> Node:
        return self.node["spec"]

    @property
    def owner(self) -> tuple[str, str] | None:
        """The kind and name of the controller that made it."""
        for reference in self.node["metadata"]["ownerReferences"]:
            if reference["controller"].flag():
                return reference["kind"].text() or "", reference["name"].text() or ""
        return None


def manifests(documents: Iterable[Node], implied_kind: str = "") -> Iterator[Manifest]:
    """Every object, with lists opened. The API leaves out the kind of a PodList's items."""
    for document in documents:
        if isinstance(document.value, list):
            yield from manifests(document, implied_kind)
        elif isinstance(document.value, dict):
            kind = document["kind"].text() or implied_kind
            if kind.endswith("List") and "items" in document:
                yield from manifests(document["items"], kind.removesuffix("List"))
            else:
                yield Manifest(kind, document)


def made(value: Any, at: Node, key: str | None = None) -> Node:
    """Return data as a tree that points to the place of `at`. Nodes in it keep their own places."""
    key = at.key if key is None else key
    if isinstance(value, Node):
        return Node(value.value, value.file, value.line, key, value.tag, value.plain)
    if isinstance(value, dict):
        children = ((name, made(item, at, name)) for name, item in value.items())
        value = {name: child for name, child in children if child}
    elif isinstance(value, list):
        value = [made(item, at, "") for item in value]
    return Node(value, at.file, at.line, key)


def text_mapping(node: Node) -> dict[str, str]:
    """Labels or annotations."""
    return dict(node.pairs())
