"""Workloads from Compose files. The parts are imported late, since every input is tried here."""

from collections.abc import Sequence

from fleetfit.model.workload import Workloads
from fleetfit.systems.compose import vocabulary
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile


def recognises(file: SourceFile) -> bool:
    if not (file.may_have_key("services") or file.may_have_key("include")):
        return False
    return any(map(_is_compose, file.documents))


def read(files: Sequence[SourceFile], options: ReadOptions) -> Workloads:
    """One project, as under `docker compose -f a -f b`."""
    from fleetfit.systems.compose.project import Loader
    from fleetfit.systems.compose.workloads import read_project, unnamed_override

    found = read_project(files, options, Loader())
    return Workloads(found, found.assumptions, (*found.warnings, *unnamed_override(files)))


def read_projects(files: Sequence[SourceFile], options: ReadOptions) -> Workloads:
    """The files that were found in folders, as the projects that they make."""
    from fleetfit.systems.compose.workloads import read_folders

    return read_folders(files, options)


def is_version_1(document: Node) -> bool:
    """Its services stand at the top. Compose no longer reads this form."""
    services = document.value
    return (
        isinstance(services, dict) and bool(services) and all(map(_is_service, services.values()))
    )


def _is_compose(document: Node) -> bool:
    """CI files and Helm values have `services` too, among keys that Compose does not."""
    if "services" not in document and "include" not in document:
        return False
    if all(key in vocabulary.TOP_LEVEL or key.startswith("x-") for key in document.mapping()):
        return True
    services = document["services"].value
    return isinstance(services, dict) and any(map(_is_service, services.values()))


def _is_service(node: Node) -> bool:
    if not isinstance(node.value, dict):
        return False
    runs = isinstance(node["image"].value, str) or "build" in node or "extends" in node
    return runs and all(key in vocabulary.SERVICE or key.startswith("x-") for key in node.value)
