"""A Kubernetes cluster's nodes, asked of its API server or read from a saved list."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.machine import Inventory
from fleetfit.model.notes import Source
from fleetfit.model.units import MIB
from fleetfit.systems.kubernetes.client import TIMEOUT_SECONDS, Listing, connect, decode
from fleetfit.systems.kubernetes.cluster import SAVE, inventory
from fleetfit.systems.kubernetes.manifests import SYSTEM, Manifest, manifests
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import tree
from fleetfit.text.files import SourceFile

_NODE_KIND = re.compile(r"""kind["']?\s*:\s*["']?Node(?:List)?\b""")
_PAGE = 500
_UNENDED = "status.phase!=Succeeded,status.phase!=Failed"


def recognises(file: SourceFile) -> bool:
    return bool(_NODE_KIND.search(file.text))


def read(file: SourceFile, options: ReadOptions, *, empty: bool) -> Inventory:
    if file.text.lstrip().startswith("{"):
        try:
            objects = _objects(decode(file.text), file.name)
            return inventory(objects, file.name, empty=empty)
        except (ValueError, RecursionError) as error:
            # A small file may be YAML in flow style, and that parser's errors have lines.
            if len(file.text) > MIB:
                message = f"not the whole output of `{SAVE}`: {error}"
                raise Invalid(message, Source(file.name)) from None
    return inventory(manifests(file.documents), file.name, empty=empty)


def live(options: ReadOptions, *, empty: bool) -> Inventory:
    with connect(options.environment) as client:
        from kubernetes.client import CoreV1Api

        api = CoreV1Api(client)

        def objects() -> Iterator[Manifest]:
            yield from _pages(api.list_node)
            if not empty:
                yield from _pages(api.list_pod_for_all_namespaces, field_selector=_UNENDED)

        try:
            return inventory(objects(), SYSTEM, empty=empty, live=True)
        except (ValueError, RecursionError, Invalid) as error:
            raise BackendError(f"cannot read what Kubernetes answered: {error}") from None


def _pages(ask: Callable[..., Any], **filters: str) -> Iterator[Manifest]:
    """The client's own models are slow to build, so the JSON is read as a saved list is."""
    while True:
        reply = ask(
            limit=_PAGE, _preload_content=False, _request_timeout=TIMEOUT_SECONDS, **filters
        )
        page = decode(reply.data)
        yield from _objects(page, SYSTEM)
        token = (page.get("metadata") or {}).get("continue")
        if not token:
            return
        filters["_continue"] = token


def _objects(found: Listing, file: str) -> Iterator[Manifest]:
    """One tree at a time, so that memory holds few."""
    implied_kind = str(found.get("kind", "")).removesuffix("List")
    for item in (found["items"] or ()) if "items" in found else (found,):
        yield from manifests([tree(item, file)], implied_kind)
