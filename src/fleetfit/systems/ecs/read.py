"""ECS task definitions: one workload each, with one copy."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.workload import Workloads
from fleetfit.systems.ecs.placeholders import documents_of
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile

_CONTAINERS = "containerDefinitions"
# One of these tells a bare list of containers from any other list of names and images.
_CONTAINER_KEYS = ("essential", "portMappings", "memoryReservation", "logConfiguration")
_CONTAINER_KEY = re.compile(f'"(?:{"|".join(_CONTAINER_KEYS)})"', re.IGNORECASE)


def recognises(file: SourceFile) -> bool:
    is_list = re.match(r"\s*\[", file.text) and _CONTAINER_KEY.search(file.text)
    is_task = _CONTAINERS in file.text or "ContainerDefinitions" in file.text
    return bool(is_list or is_task) and any(_definitions(file))


def read(files: Sequence[SourceFile], options: ReadOptions) -> Workloads:
    from fleetfit.systems.ecs.task import read_task

    tasks = []
    for file in files:
        definitions = list(_definitions(file))
        if not definitions:
            raise Invalid(f"no task definition here has {_CONTAINERS}", Source(file.name))
        tasks += [read_task(node, PurePath(file.name).stem.strip("<>")) for node in definitions]
    return Workloads.joined(tasks)


def _definitions(file: SourceFile) -> Iterator[Node]:
    for document in map(_camel_case, documents_of(file)):
        items = document.value if isinstance(document.value, list) else [document]
        if document.value is items and _are_containers(items):  # as Terraform takes them
            yield Node({_CONTAINERS: document}, document.file, document.line)
            continue
        for item in items:
            definition = (item["taskDefinition"] or item) if isinstance(item.value, dict) else item
            if _CONTAINERS in definition:
                yield definition


def _are_containers(items: list[Node]) -> bool:
    named = all("name" in item and "image" in item for item in items)
    return named and any(key in item for item in items for key in _CONTAINER_KEYS)


def _camel_case(node: Node) -> Node:
    """CloudFormation and Go's tools write `Memory` for the API's `memory`, and Terraform both."""
    value = node.value
    if isinstance(value, list):
        return Node(list(map(_camel_case, value)), node.file, node.line, node.key)
    if not isinstance(value, dict):
        return node
    fields = {key[:1].lower() + key[1:]: _camel_case(item) for key, item in value.items()}
    return Node(fields, node.file, node.line, node.key)
