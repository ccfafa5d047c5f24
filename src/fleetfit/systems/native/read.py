"""Workloads from our own YAML and JSON files."""

from collections.abc import Iterable, Sequence

from fleetfit.explain import make_note
from fleetfit.model.units import quoted
from fleetfit.model.workload import Workload, Workloads
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile

Entry = tuple[Node, Node]  # a workload's keys, and its file's defaults


def recognises(file: SourceFile) -> bool:
    # What `show --json` prints has the same top key, and is no input.
    return file.may_have_key("workloads") and any(
        "workloads" in document and "schema_version" not in document for document in file.documents
    )


def read(files: Sequence[SourceFile], options: ReadOptions) -> Workloads:
    return Workloads.joined(read_entries(_entries(file)) for file in files)


def read_entries(entries: Iterable[Entry]) -> Workloads:
    """The workloads of one file."""
    from fleetfit.systems.native.keys import read_keys
    from fleetfit.systems.native.workload_keys import KEYS, implies_a_gpu, make_workload

    found: dict[str, Workload] = {}
    assumptions = []
    layers: dict[Node, dict[str, object]] = {}
    for node, under in entries:
        if under not in layers:
            if "name" in under:
                raise under["name"].error("cannot be a default: each workload needs its own")
            layers[under] = read_keys(under, KEYS)
        own = read_keys(node, KEYS, required=("name",))
        workload = node.build(make_workload, own, layers[under], node.source)
        if (first := found.setdefault(workload.name, workload)) is not workload:
            raise node.error(f"the name {quoted(workload.name)} is taken, at {first.source}")
        if implies_a_gpu(own, layers[under]):
            assumptions.append(make_note("input.key-implies-gpu", workload.name, workload.source))
    return Workloads(found.values(), assumptions)


def _entries(file: SourceFile) -> Iterable[Entry]:
    from fleetfit.systems.native import top_level
    from fleetfit.systems.native.keys import read_keys

    for document in file.documents:
        read_keys(document, top_level.KEYS)
        defaults = document["defaults"]
        yield from ((node, defaults) for node in document["workloads"])
