"""A Kubernetes cluster's nodes, asked of its API server or read from a saved list."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.machine import Inventory
from fleetfit.model.notes import Source
from fleetfit.model.units import MIB
from fleetfit.systems.kubernetes.client import UNENDED, connect, decode, pages
from fleetfit.systems.kubernetes.cluster import SAVE, inventory
from fleetfit.systems.kubernetes.manifests import SYSTEM, Manifest, manifests
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.files import SourceFile

T = TypeVar("T")

_NODE_KIND = re.compile(r"""kind["']?\s*:\s*["']?Node(?:List)?\b""")


def recognises(file: SourceFile) -> bool:
    return bool(_NODE_KIND.search(file.text))


def read(file: SourceFile, options: ReadOptions, *, empty: bool) -> Inventory:
    return from_dump(file, partial(inventory, empty=empty))


def from_dump(
    file: SourceFile,
    build: Callable[[Iterator[Manifest], str], T],
    marks: tuple[str, ...] | None = None,
) -> T:
    """What `build` makes of a saved list's objects and its name. `marks` are as in `decode`."""
    if file.text.lstrip().startswith("{"):
        try:
            return build(decode(file.text, file.name, marks).objects, file.name)
        except (ValueError, RecursionError) as error:
            # A small file may be YAML in flow style, and that parser's errors have lines.
            if len(file.text) > MIB:
                message = f"not the whole output of `{SAVE}`: {error}"
                raise Invalid(message, Source(file.name)) from None
    return build(manifests(file.documents), file.name)


def live(options: ReadOptions, *, empty: bool) -> Inventory:
    with connect(options.environment) as client:
        from kubernetes.client import CoreV1Api

        api = CoreV1Api(client)

        def objects() -> Iterator[Manifest]:
            yield from pages(api.list_node)
            if not empty:
                yield from pages(api.list_pod_for_all_namespaces, field_selector=UNENDED)

        try:
            return inventory(objects(), SYSTEM, empty=empty, live=True)
        except (ValueError, RecursionError, Invalid) as error:
            raise BackendError(f"cannot read what Kubernetes answered: {error}") from None
