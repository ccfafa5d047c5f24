"""Kubernetes manifests as workloads."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from fleetfit.explain import make_note
from fleetfit.model.notes import Note, Source
from fleetfit.model.workload import Workloads
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import REPEATED, Node
from fleetfit.text.files import SourceFile

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def recognises(file: SourceFile) -> bool:
    return _is_kustomization(file) or ("kind" in file.text and any(map(_is_object, file.documents)))


def _is_object(node: Node) -> bool:
    if isinstance(node.value, list):
        return any(map(_is_object, node.value))
    return "kind" in node and any(
        key in node for key in ("apiVersion", "metadata", "spec", "items")
    )


def _is_kustomization(file: SourceFile) -> bool:
    return PurePath(file.name).name in _KUSTOMIZATIONS


def read(files: Sequence[SourceFile], options: ReadOptions) -> Workloads:
    """All files are one release: an autoscaler or LimitRange in one applies to the others."""
    # Every input passes through `recognises`, so the rest is imported only when it is needed.
    from fleetfit.systems.kubernetes import argo
    from fleetfit.systems.kubernetes.manifests import manifests
    from fleetfit.systems.kubernetes.release import read_release

    overlays = [Source(file.name) for file in files if _is_kustomization(file)]
    documents = [node for file in files if not _is_kustomization(file) for node in file.documents]
    objects = list(manifests(documents))
    found = read_release(
        [one for one in objects if not argo.is_argo(one)], options.scale, patches=bool(overlays)
    )
    if workflows := [one for one in objects if argo.is_argo(one)]:
        found = Workloads.joined([found, argo.read_workflows(workflows, alone=not found)])
    warnings = [make_note("kubernetes.kustomization", source=source) for source in overlays[:1]]
    warnings += (note for node in documents if node.tag == REPEATED for note in _repeats(node))
    return Workloads(found, found.assumptions, (*warnings, *found.warnings))


def _repeats(node: Node) -> Iterator[Note]:
    if node.tag == REPEATED and node.key:
        yield make_note("kubernetes.key-set-twice", source=node.source, key=node.key)
    if isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _repeats(child)
