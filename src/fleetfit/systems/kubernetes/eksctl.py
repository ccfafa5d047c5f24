"""A plan as an eksctl ClusterConfig, with a managed node group for each of the plan's types."""

from typing import Any

from fleetfit.answers.results import Fleet
from fleetfit.explain import make_note
from fleetfit.systems.kubernetes.node_groups import EKS_DOMAINS, NodeGroup, node_groups
from fleetfit.systems.target import Rendering, RenderNotes
from fleetfit.systems.writing import stated, yaml_text

_CLUSTER = "fleetfit"
_DEFAULT_VOLUME_GIB = 80  # eksctl's


def render(fleet: Fleet) -> Rendering:
    notes = RenderNotes()
    groups = node_groups(fleet, "eksctl", EKS_DOMAINS, notes)
    region = next((group.machine.region for group in groups if group.machine.region), None)
    notes.assumptions.append(make_note("kubernetes.cluster-name", cluster=_CLUSTER))
    if region is None:
        notes.warnings.append(make_note("kubernetes.no-region"))
    if zones := sorted({zone for group in groups for zone in group.zones}):
        notes.warnings.append(make_note("kubernetes.eksctl-zones", zones=", ".join(zones)))
    config = {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": stated({"name": _CLUSTER, "region": region}),
        "managedNodeGroups": [_node_group(group) for group in groups],
    }
    return notes.rendering(yaml_text(config))


def _node_group(group: NodeGroup) -> dict[str, Any]:
    machine = group.machine
    return stated(
        {
            "name": group.name,
            "instanceType": machine.name,
            "spot": machine.spot or None,
            "amiFamily": "WindowsServer2022FullContainer" if machine.os == "windows" else None,
            **dict.fromkeys(("desiredCapacity", "minSize", "maxSize"), group.count),
            "volumeSize": group.volume_gib and max(group.volume_gib, _DEFAULT_VOLUME_GIB),
            "availabilityZones": list(group.zones),
            "labels": group.labels,
            "taints": group.taints,
        }
    )
