"""A plan's machines as the groups of like nodes that Karpenter and eksctl both describe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fleetfit.answers.results import Fleet, Load
from fleetfit.explain import make_note
from fleetfit.match.labels import holds
from fleetfit.match.platforms import inferred
from fleetfit.model.errors import Invalid
from fleetfit.model.machine import Machine
from fleetfit.model.selectors import OLDER_KEYS, ZONE, Requirement
from fleetfit.model.units import GIB
from fleetfit.model.workload import Workload
from fleetfit.systems.kubernetes.gpu_affinity import as_label
from fleetfit.systems.kubernetes.manifests import SYSTEM
from fleetfit.systems.target import RenderNotes
from fleetfit.systems.writing import legal_names, round_up, stated

_SYSTEM_DISK = 20 * GIB  # for the system and images
_USABLE_DISK_PERCENT = 85  # the kubelet evicts pods when less than 15% is free
# Labels in these domains are set by the kubelet or the provisioner, and refused from anyone else.
_KUBELET = ("kubernetes.io", "k8s.io")
KARPENTER_DOMAINS = ("karpenter.sh", "karpenter.k8s.aws")
EKS_DOMAINS = ("eks.amazonaws.com",)
_RESERVED = (*_KUBELET, *KARPENTER_DOMAINS, *EKS_DOMAINS)


class NodeGroup(Struct, frozen=True):
    name: str
    machine: Machine
    count: int
    zones: tuple[str, ...]  # empty where the work may run in any
    volume_gib: int | None  # the root volume, where the work states a disk
    workloads: tuple[Workload, ...]

    @property
    def labels(self) -> dict[str, str]:
        """The type's own, and those that the work selects on and the plan took the type to have."""
        found = dict(self.machine.labels)
        for rule in (rule for workload in self.workloads for rule in _needs_label(workload)):
            if rule.key not in found and (value := _value(rule, self.machine)):
                found[rule.key] = value
        return {key: value for key, value in found.items() if not _in(key, _RESERVED)}

    @property
    def taints(self) -> list[dict[str, Any]]:
        taints = self.machine.taints
        return [stated({"key": t.key, "value": t.value, "effect": t.effect}) for t in taints]


def _value(rule: Requirement, machine: Machine) -> str | None:
    """What the label must be for `rule` to hold on a node, as it does on this type."""
    values = [*rule.values] if rule.operator == "In" else [inferred(rule.key, machine) or ""]
    true = (value for value in values if holds(Requirement(rule.key, "In", (value,)), machine))
    return as_label(next(true, "")) if holds(rule, machine) else None


def _in(key: str, domains: tuple[str, ...]) -> bool:
    return key.rpartition("/")[0].endswith(domains)


def node_groups(
    fleet: Fleet, target: str, domains: tuple[str, ...], notes: RenderNotes
) -> list[NodeGroup]:
    """One group for each type, kind of price and zone. Nodes that the user owns are left out.

    The target itself sets the labels of `domains`.
    """
    workloads = {workload.name: workload for workload in fleet.workloads}
    alike: dict[tuple[str, bool, tuple[str, ...]], list[Load]] = defaultdict(list)
    for load in fleet.machines:
        machine = load.machine
        if load.owned:
            continue
        if machine.provider not in ("aws", None):
            advice = "plan with --provider aws"
            raise Invalid(
                f"{target} takes AWS types, and this plan is on {machine.provider}; {advice}"
            )
        zoned = any(_names_zones(workloads[name]) for name in load.workloads)
        zones = tuple(zone for zone in machine.zones if zoned and zone != machine.region)
        alike[machine.name, machine.spot, zones].append(load)
    wanted = [" ".join((name, *["spot"] * spot, *zones)) for name, spot, zones in alike]
    names = legal_names(wanted)
    groups = [
        _group(names[name], loads, zones, workloads)
        for name, ((_, _, zones), loads) in zip(wanted, alike.items(), strict=True)
    ]
    _own_up(groups, domains, notes)
    return groups


def _names_zones(workload: Workload) -> bool:
    keys = (OLDER_KEYS.get(key, key) for selector in workload.selectors for key in selector.keys)
    return bool(workload.resources.zones) or ZONE in keys


def _group(
    name: str, loads: Sequence[Load], zones: tuple[str, ...], workloads: dict[str, Workload]
) -> NodeGroup:
    held = [{**dict.fromkeys(load.daemons, 1), **load.workloads} for load in loads]
    disk = max(
        sum((workloads[each].resources.disk_bytes or 0) * count for each, count in copies.items())
        for copies in held
    )
    volume = round_up((disk + _SYSTEM_DISK) * 100, _USABLE_DISK_PERCENT * GIB) if disk else None
    hosted = tuple(workloads[each] for each in dict.fromkeys(n for copies in held for n in copies))
    count = sum(load.count for load in loads)
    return NodeGroup(name, loads[0].machine, count, zones, volume, hosted)


def _own_up(groups: Sequence[NodeGroup], domains: tuple[str, ...], notes: RenderNotes) -> None:
    if not groups:
        notes.warnings.append(make_note("kubernetes.nothing-rented"))
        return
    notes.assumptions.append(make_note("kubernetes.own-order"))
    if len({group.machine.spot for group in groups}) > 1:
        notes.warnings.append(make_note("kubernetes.spot-nodes-open"))
    for group in groups:
        node = replace(
            group.machine, labels=tuple(group.labels.items()), system=SYSTEM, labels_complete=True
        )
        for workload in group.workloads:
            for rule in _needs_label(workload):
                provided = _in(OLDER_KEYS.get(rule.key, rule.key), (*_KUBELET, *domains))
                if holds(rule, group.machine) and not (provided or holds(rule, node)):
                    notes.warn(workload, "kubernetes.label-not-given", rule=rule)


def _needs_label(workload: Workload) -> Iterator[Requirement]:
    for selector in workload.selectors:
        for term in selector.terms:
            yield from (r for r in term if r.operator not in ("NotIn", "DoesNotExist"))
