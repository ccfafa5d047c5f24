"""Whether a machine's labels satisfy a selector."""

import re
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from fleetfit.model import selectors as well_known
from fleetfit.model.devices import DeviceGroup
from fleetfit.model.gpus import is_model
from fleetfit.model.machine import X86, Machine
from fleetfit.model.need import Need
from fleetfit.model.operators import compare
from fleetfit.model.selectors import OLDER_KEYS, Requirement, Selector
from fleetfit.model.units import MIB, WHOLE
from fleetfit.model.values import Value, parse_value

_KARPENTER = "karpenter.k8s.aws/instance-"
_MODEL_KEYS = (well_known.GPU_PRODUCT, well_known.GKE_ACCELERATOR, _KARPENTER + "gpu-name")
# A selector on one of these names the types that it wants, however unusual they are.
TYPE_KEYS = (well_known.INSTANCE_TYPE, _KARPENTER + "family", _KARPENTER + "category")


def selects(selector: Selector, machine: Machine) -> bool:
    if selector.system not in (None, machine.system):
        return True
    return any(all(holds(rule, machine) for rule in term) for term in selector.terms)


def holds(rule: Requirement, machine: Machine) -> bool:
    key = OLDER_KEYS.get(rule.key, rule.key)
    stated = machine.label(rule.key)
    if stated is not None or machine.labels_complete:
        return _test(rule, stated)
    if key in _MODEL_KEYS and rule.operator in ("In", "NotIn"):
        cards = machine.gpu_groups
        found = any(is_model(v, g.model, g.memory_bytes) for v in rule.values for g in cards)
        return found == (rule.operator == "In")
    if key == well_known.ZONE and machine.label(key) is None:
        return _in_zone(rule, machine)
    return _test(rule, machine.label(key) or inferred(key, machine))


def _test(rule: Requirement, value: str | None) -> bool:
    match rule.operator:
        case "In" | "NotIn":
            return (value in rule.values) == (rule.operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (rule.operator == "Exists")
    operator = {"Gt": ">", "Lt": "<"}.get(rule.operator, rule.operator)
    typed = Value if operator.startswith(("regexp", "set_")) else parse_value
    left = None if value is None else typed(value)
    return compare(left, operator, typed(rule.values[0]) if rule.values else None)


def _in_zone(rule: Requirement, machine: Machine) -> bool:
    """A cloud type whose zones are unknown is taken to be in every zone of its region."""
    zones = machine.zones
    if not zones and machine.cloud and machine.region:
        zones = (*(zone for zone in rule.values if in_region(zone, machine.region)), machine.region)
    return any(_test(rule, zone) for zone in zones) if zones else _test(rule, None)


def rules_on(need: Need, key: str) -> Iterator[Requirement]:
    for selector in need.selectors:
        for term in selector.terms:
            yield from (rule for rule in term if OLDER_KEYS.get(rule.key, rule.key) == key)


def says_which_gpu(selector: Selector) -> bool:
    """Whether every alternative names a card, its memory, or the types that may be used."""
    keys = (*_MODEL_KEYS, *TYPE_KEYS[:2], well_known.GPU_MEMORY, _KARPENTER + "gpu-memory")
    return all(
        any(OLDER_KEYS.get(r.key, r.key) in keys and r.operator in ("In", "Gt") for r in term)
        for term in selector.terms
    )


def zone_rules(need: Need) -> Iterator[Requirement]:
    return rules_on(need, well_known.ZONE)


def one_zone_each(machine: Machine, named_zones: Collection[str]) -> list[Machine]:
    """A type as it would be in each zone, since copies that share a machine share its zone."""
    if not named_zones:
        return [machine]
    zones = machine.zones
    if not zones and machine.cloud and machine.region:
        known = (zone for zone in sorted(named_zones) if in_region(zone, machine.region))
        zones = (*known, machine.region)  # the region's name stands for any other zone
    return [replace(machine, zones=(zone,)) for zone in zones] or [machine]


def in_region(zone: str, region: str) -> bool:
    """us-east-1a is in us-east-1, us-central1-a in us-central1, and eastus-1 in eastus."""
    return bool(re.fullmatch(rf"{re.escape(region)}(-?[a-z]|-[0-9])", zone))


def inferred(key: str, machine: Machine) -> str | None:
    """The value that the platform would give a well-known label on this machine."""
    card = next(iter(machine.gpu_groups), None)
    nvidia = card if card and card.vendor == "nvidia" else None
    match key:
        case well_known.ARCH:
            return "amd64" if machine.arch == X86 else machine.arch
        case well_known.OS:
            return machine.os
        case well_known.INSTANCE_TYPE:
            return machine.name
        case well_known.HOSTNAME:
            return None if machine.cloud else machine.name
        case well_known.REGION:
            return machine.region
        case well_known.CAPACITY_TYPE:
            return "spot" if machine.spot else "on-demand"
        case "eks.amazonaws.com/capacityType":
            return "SPOT" if machine.spot else "ON_DEMAND"
        case "cloud.google.com/gke-spot":
            return "true" if machine.spot else None
        case "nvidia.com/gpu.present":
            return "true" if nvidia else None
        case "nvidia.com/gpu.count":
            return str(machine.gpus) if nvidia else None
        case well_known.GPU_MEMORY:  # up, as a card sold as 24 GB reports over 22,888.2 MiB
            return str(-(-nvidia.memory_bytes // MIB)) if nvidia and nvidia.memory_bytes else None
    if key in _MODEL_KEYS:
        return card.model if card else None
    if key.startswith(_KARPENTER) and machine.provider == "aws":
        return _karpenter(key.removeprefix(_KARPENTER), machine, card)
    return None


def _karpenter(name: str, machine: Machine, card: DeviceGroup | None) -> str | None:
    family, _, size = machine.name.partition(".")
    parts = re.match(r"([a-z]+)[^0-9]*([0-9]+)", family)
    labels = {"family": family, "size": size, "cpu": str(machine.cpu_millis // WHOLE)}
    labels["memory"] = str(machine.memory_bytes // MIB)
    if parts:
        labels |= {"category": parts[1], "generation": parts[2]}
    if card:
        labels |= {"gpu-manufacturer": card.vendor, "gpu-count": str(machine.gpus)}
        labels["gpu-memory"] = str((card.memory_bytes or 0) // MIB)
    return labels.get(name)
