"""A plan as Karpenter NodePools, each limited to one of the plan's types."""

from typing import Any

from fleetfit.answers.results import Fleet
from fleetfit.explain import make_note
from fleetfit.model.selectors import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS, ZONE
from fleetfit.systems.kubernetes.node_groups import KARPENTER_DOMAINS, NodeGroup, node_groups
from fleetfit.systems.kubernetes.node_rules import arch_label
from fleetfit.systems.target import Rendering, RenderNotes
from fleetfit.systems.writing import stated, yaml_text

_NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}


def render(fleet: Fleet) -> Rendering:
    notes = RenderNotes()
    groups = node_groups(fleet, "Karpenter's EC2NodeClass", KARPENTER_DOMAINS, notes)
    if groups:
        notes.assumptions.append(make_note("kubernetes.node-class"))
    if volume := max((group.volume_gib or 0 for group in groups), default=0):
        notes.warnings.append(make_note("kubernetes.root-volume", volume=volume))
    return notes.rendering(yaml_text(*map(_node_pool, groups)))


def _node_pool(group: NodeGroup) -> dict[str, Any]:
    """It has no `limits`, which would leave pods waiting whenever Karpenter packs less tightly."""
    machine = group.machine
    allowed = {
        INSTANCE_TYPE: [machine.name],
        CAPACITY_TYPE: ["spot" if machine.spot else "on-demand"],
        ARCH: [arch_label(machine.arch)],
        OS: [machine.os],
        ZONE: list(group.zones),
    }
    requirements = [{"key": k, "operator": "In", "values": v} for k, v in allowed.items() if v]
    spec = {"nodeClassRef": _NODE_CLASS, "requirements": requirements, "taints": group.taints}
    template = {"metadata": stated({"labels": group.labels}), "spec": stated(spec)}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {
            "name": group.name,
            "annotations": {"fleetfit/planned-nodes": str(group.count)},
        },
        "spec": {"template": stated(template)},
    }
