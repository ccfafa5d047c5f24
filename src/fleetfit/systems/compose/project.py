"""Compose files to one project: variables, `include`, `extends`, and further files."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fleetfit.model.errors import Invalid
from fleetfit.model.spelling import did_you_mean
from fleetfit.model.units import quoted
from fleetfit.systems.compose.interpolation import Interpolator, with_env_files
from fleetfit.systems.compose.merge import merge, settle
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile, open_source

MAX_CHAIN = 50  # of extends, and of include
MAX_LOADS = 1000  # files that one project draws in, each counted as often as it is
MAX_VALUES = 500_000  # that extends and include add to a project

_SECTIONS = ("services", "include", "networks")
_REMOTE = re.compile(r"[a-z][a-z0-9+.-]+://|git@|github\.com/", re.IGNORECASE)


class Project(NamedTuple):
    name: str
    services: dict[str, Node]
    networks: dict[str, Node]
    variables: Mapping[str, str]


class _Scope(NamedTuple):
    folder: Path  # what relative paths start from
    variables: Mapping[str, str]


class Loader:
    """Loads one project, and remembers the files that it drew in."""

    def __init__(self) -> None:
        self.interpolator = Interpolator()
        self.extended: set[str] = set()  # real paths
        self.included: set[str] = set()
        self._loads = 0
        self._values = 0
        self._bases: dict[tuple[str, tuple[tuple[str, str], ...]], Node] = {}

    def load(self, files: Sequence[SourceFile], options: ReadOptions) -> Project:
        folder = files[0].path.parent if files[0].path else Path()
        variables = with_env_files(
            options.environment, options.env_files, folder, self.interpolator
        )
        name = self._name(files, folder, variables)
        variables["COMPOSE_PROJECT_NAME"] = name
        model = self._merged(files, _Scope(folder, variables), ())
        return Project(name, model["services"].mapping(), model["networks"].mapping(), variables)

    def _name(self, files: Sequence[SourceFile], folder: Path, variables: Mapping[str, str]) -> str:
        stated = [top["name"] for file in files for top in file.documents if top["name"]]
        name = variables.get("COMPOSE_PROJECT_NAME")
        if stated and not name:
            name = self.interpolator.tree(stated[-1], variables).text()
        name = name or os.path.basename(os.path.abspath(folder))
        return re.sub("[^a-z0-9_-]", "", name.lower()).lstrip("_-")

    def _merged(self, files: Sequence[SourceFile], scope: _Scope, parents: tuple[str, ...]) -> Node:
        model = Node(None, files[0].name, None)
        for file in files:
            chain = (*parents, os.path.realpath(file.name))
            for document in file.documents:
                top = self._sections(document, scope, drawn_in=bool(parents))
                self._add_included(top, scope, chain)
                services = top["services"]
                if services:
                    services.value = {
                        name: self._extended(node, services, scope, ())
                        for name, node in services.mapping().items()
                    }
                model = settle(merge(model, top))
        return model

    def _sections(self, document: Node, scope: _Scope, *, drawn_in: bool) -> Node:
        """A copy of the parts that matter here, with variables filled in."""
        kept = {key: document[key] for key in _SECTIONS if key in document.mapping()}
        top = Node(kept, document.file, document.line)
        if drawn_in:
            self._count(top)
        return self.interpolator.tree(top, scope.variables)

    def _count(self, node: Node) -> None:
        waiting = [node]
        while waiting:
            value = waiting.pop().value
            if isinstance(value, dict | list):
                waiting += value.values() if isinstance(value, dict) else value
                self._values += len(value)
            if self._values > MAX_VALUES:
                raise node.error(f"extends and include add more than {MAX_VALUES:,} values")

    def _extended(
        self, service: Node, siblings: Node, scope: _Scope, chain: tuple[tuple[str, str], ...]
    ) -> Node:
        extends = service["extends"]
        if not extends or extends.tag == "!reset":
            return service
        here = (os.path.realpath(service.file), service.key)
        if here in chain:
            names = " -> ".join(name for _, name in (*chain[chain.index(here) :], here))
            raise extends.error(f"a cycle: {names}")
        if len(chain) >= MAX_CHAIN:
            raise extends.error(f"a chain of more than {MAX_CHAIN} services")
        target = extends if isinstance(extends.value, str) else extends["service"]
        if target is not extends and extends["file"]:
            siblings, scope = self._base_file(extends["file"], scope)
        name = target.text()
        if name is None or name not in siblings:
            advice = did_you_mean(name or "", siblings.mapping())
            raise target.error(f"no service {quoted(name or '')} in {siblings.file}{advice}")
        base = self._extended(siblings[name], siblings, scope, (*chain, here))
        self._count(base)
        merged = merge(settle(base), service, is_service=True).mapping()
        own = {key: value for key, value in merged.items() if key != "extends"}
        return Node(own, service.file, service.line, service.key, service.tag)

    def _base_file(self, node: Node, scope: _Scope) -> tuple[Node, _Scope]:
        path = _local_path(node, scope.folder)
        key = (os.path.realpath(path), tuple(scope.variables.items()))
        if key not in self._bases:
            self.extended.add(key[0])
            documents = self._open(node, path).documents or [Node(None, str(path), None)]
            self._bases[key] = self._sections(documents[0], scope, drawn_in=True)["services"]
        return self._bases[key], _Scope(path.parent, scope.variables)

    def _add_included(self, top: Node, scope: _Scope, chain: tuple[str, ...]) -> None:
        """Each entry is a project of its own. Where names clash they merge, and `top` wins."""
        for entry in top["include"]:
            model = self._included(entry, scope, chain)
            for section in ("services", "networks"):
                own = top[section].mapping()
                drawn = {
                    name: merge(node, own[name], is_service=True)
                    if name in own and own[name].source != node.source
                    else node
                    for name, node in model[section].mapping().items()
                }
                top.mapping()[section] = Node(own | drawn, top.file, top[section].line, section)
        top.mapping().pop("include", None)

    def _included(self, entry: Node, scope: _Scope, chain: tuple[str, ...]) -> Node:
        long = Node({"path": entry}, entry.file, entry.line) if _is_text(entry) else entry
        nodes = _one_or_many(long["path"])
        if not nodes:
            raise entry.error("an include needs a path")
        if len(chain) > MAX_CHAIN:
            raise entry.error(f"files include one another more than {MAX_CHAIN} deep")
        paths = [_local_path(node, scope.folder) for node in nodes]
        for node, path in zip(nodes, paths, strict=True):
            if os.path.realpath(path) in chain:
                raise node.error(f"a cycle: {quoted(node.text() or '')} ends up including itself")
            self.included.add(os.path.realpath(path))
        files = [self._open(node, path) for node, path in zip(nodes, paths, strict=True)]
        stated = long["project_directory"]
        folder = _local_path(stated, scope.folder) if stated else paths[0].parent
        env_files = [_local_path(node, scope.folder) for node in _one_or_many(long["env_file"])]
        if odd := next((path for path in env_files if not path.is_file()), None):
            raise long["env_file"].error(f"{quoted(str(odd))} is missing, or no regular file")
        variables = with_env_files(scope.variables, env_files, folder, self.interpolator)
        return self._merged(files, _Scope(folder, variables), chain)

    def _open(self, node: Node, path: Path) -> SourceFile:
        self._loads += 1
        if self._loads > MAX_LOADS:
            raise node.error(f"the project draws in more than {MAX_LOADS:,} files")
        try:
            return open_source(path, pipes=False)
        except Invalid as error:
            raise node.error(f"{quoted(node.text() or '')} {error.message}") from None


def _is_text(node: Node) -> bool:
    return isinstance(node.value, str)


def _one_or_many(node: Node) -> list[Node]:
    return [node] if _is_text(node) else list(node)


def _local_path(node: Node, folder: Path) -> Path:
    text = node.text() or ""
    if _REMOTE.match(text):
        # An address may hold a token, so it is not shown.
        raise node.error("a remote file is never fetched; download it and name the local copy")
    if not text or "\0" in text:
        raise node.error("expected a path")
    return Path(os.path.normpath(folder / os.path.expanduser(text)))
