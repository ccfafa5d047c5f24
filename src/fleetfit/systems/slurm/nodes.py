"""A Slurm cluster's nodes, asked of scontrol or read from its saved output."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from fleetfit.explain import because, make_note
from fleetfit.model.devices import GPU, Device, DeviceGroup, device_group
from fleetfit.model.errors import Invalid
from fleetfit.model.machine import X86, Inventory, Machine, parse_arch
from fleetfit.model.notes import Reason, Source
from fleetfit.model.selectors import INSTANCE_TYPE
from fleetfit.model.units import GB, MAX_BYTES, MAX_DEVICES, MIB, WHOLE, parse_count
from fleetfit.systems.notes import node_notes
from fleetfit.systems.reader import ReadOptions
from fleetfit.systems.slurm import labels
from fleetfit.systems.slurm.records import START, Record, parse_records
from fleetfit.systems.slurm.values import MAX_NUMBER, MIG_PROFILE, Gres, names_card, parse_gres
from fleetfit.text.files import SourceFile

# States in which a node takes no new job. Older versions mark some with a sign.
_UNUSABLE = {
    state: wording
    for wording, states in {
        "down": "DOWN FAIL FAILING FAILG ERROR INVAL INVALID INVALID_REG",
        "drained": "DRAIN DRAINED DRAINING",
        "not responding": "* NOT_RESPONDING NO_RESPOND UNKNOWN",
        "reserved": "$ MAINT MAINTENANCE RESERVED BLOCKED PERFCTRS NPC",
        "rebooting": "@ ^ REBOOT REBOOT_REQUESTED REBOOT_ISSUED",
        "not yet in service": "FUTURE",
    }.items()
    for state in states.split()
}
_ASLEEP = {"~", "%", "POWER", "POWERED_DOWN", "POWERING_DOWN"}

_SHARES = ("shard", "mps")  # a card that lends these cannot also be had whole
_ENTRY = re.compile(r"((?:[^,(]|\(null\))++)(?:\(([^()]*+)\))?")


class Gpus(NamedTuple):
    groups: tuple[DeviceGroup, ...]
    types: tuple[str, ...]
    doubt: Reason | None = None  # what had to be guessed


def recognises(file: SourceFile) -> bool:
    """slurm.conf has NodeName= lines too, but no CPUTot."""
    return "CPUTot=" in file.text and bool(START.search(file.text))


def read(file: SourceFile, options: ReadOptions, *, empty: bool) -> Inventory:
    records = parse_records(file.text, file.name)
    if not records:
        raise Invalid("it lists no node; save `scontrol -d show nodes`", Source(file.name))
    return _inventory(records, file.name, empty)


def live(options: ReadOptions, *, empty: bool) -> Inventory:
    from fleetfit.systems.slurm.commands import run

    output = run("scontrol", "--details", "show", "nodes")
    return _inventory(parse_records(output, "scontrol"), "slurm", empty)


def _inventory(records: list[Record], source: str, empty: bool) -> Inventory:
    machines: dict[str, Machine] = {}
    assumed: dict[Reason, list[str]] = defaultdict(list)
    warned: dict[Reason, list[str]] = defaultdict(list)
    lists_partitions = any("Partitions" in node.fields for node in records)
    for node in records:
        if not node.name or node.name in machines:
            raise Invalid("this node has no name, or is listed twice", node.source)
        if state := _why_unusable(node, lists_partitions):
            warned[because("slurm.node-left-out", state=state)].append(node.name)
            continue
        busy = _number(node, "CPUAlloc") > 0 or not {"MIXED", "ALLOCATED"}.isdisjoint(node.states)
        gpus = gpus_of(node, empty=empty, busy=busy)
        machines[node.name] = _machine(node, gpus, empty=empty, busy=busy)
        if gpus.doubt:
            assumed[gpus.doubt].append(node.name)
        if _ASLEEP.intersection(node.states):
            assumed[because("slurm.powered-down")].append(node.name)
        if len(gpus.groups) > 1 and not all(map(names_card, gpus.types)):
            warned[because("slurm.unknown-gpu-type")].append(node.name)
    assumptions = node_notes(assumed)
    if len({machine.label(labels.PARTITION) for machine in machines.values()}) > 1:
        assumptions += (make_note("slurm.any-partition"),)
    return Inventory(tuple(machines.values()), source, assumptions, node_notes(warned))


def _why_unusable(node: Record, lists_partitions: bool) -> str | None:
    # A cloud node that is powered down is silent, and yet Slurm gives it work.
    silent = ("*", "NOT_RESPONDING") if _ASLEEP.intersection(node.states) else ()
    for state in node.states:
        if state in _UNUSABLE and state not in silent:
            return _UNUSABLE[state]
    return "in no partition" if lists_partitions and not node.text("Partitions") else None


def _machine(node: Record, gpus: Gpus, *, empty: bool, busy: bool) -> Machine:
    for key in ("CPUTot", "RealMemory"):
        if not node.text(key):
            raise Invalid(f"node {node.name} has no {key}; is the output cut short?", node.source)
    cpus = _number(node, "CPUEfctv") if node.text("CPUEfctv") else _unreserved_cpus(node)
    memory = _bytes(node, "RealMemory") - _bytes(node, "MemSpecLimit")
    if not empty:
        cpus -= _number(node, "CPUAlloc")
        memory -= _bytes(node, "AllocMem")
    arch = node.text("Arch") or X86
    with suppress(Invalid):
        arch = parse_arch(arch)
    return Machine(
        name=node.name,
        cpu_millis=max(cpus, 0) * WHOLE,
        memory_bytes=max(memory, 0),
        disk_bytes=_bytes(node, "TmpDisk") if node.text("TmpDisk") else None,
        devices=gpus.groups,
        arch=arch,
        labels=_labels(node, gpus),
        busy=busy and not empty,
        system=labels.SYSTEM,
        literal_gpu_names=True,
    )


def _unreserved_cpus(node: Record) -> int:
    """What newer versions print as CPUEfctv."""
    reserved = _number(node, "CoreSpecCount") * (_number(node, "ThreadsPerCore") or 1)
    return _number(node, "CPUTot") - reserved


def _labels(node: Record, gpus: Gpus) -> tuple[tuple[str, str], ...]:
    features = node.items("ActiveFeatures", "AvailableFeatures", "Features")
    types = [f for f in features if f.startswith(labels.TYPE_FEATURE)]
    instance_type = types[0].removeprefix(labels.TYPE_FEATURE) if types else ""
    found = {
        labels.PARTITION: node.text("Partitions"),
        labels.FEATURES: ",".join(features),
        labels.GPU_TYPE: ",".join(gpus.types),
        INSTANCE_TYPE: instance_type or node.text("InstanceType"),
    }
    return tuple((key, value) for key, value in found.items() if value)


def _number(node: Record, key: str, most: int = MAX_NUMBER) -> int:
    return node.parse(key, lambda text: parse_count(text or "0", most))


def _bytes(node: Record, key: str) -> int:
    return _number(node, key, MAX_BYTES // MIB) * MIB


def gpus_of(node: Record, *, empty: bool, busy: bool) -> Gpus:
    """Cards are numbered as Slurm numbers them: from 0, in the order of the node's Gres."""
    installed = [gres for gres, _ in node.parse("Gres", _entries) if gres.name == GPU]
    installed = installed or node.parse("CfgTRES", _tres_gpus)
    if sum(gres.amount for gres in installed) > MAX_DEVICES:
        raise Invalid(f"node {node.name} has more than {MAX_DEVICES:,} GPUs", node.source)
    cards = [gres.type for gres in installed for _ in range(gres.amount)]
    taken, doubt = _taken(node, cards) if cards and busy and not empty else (set(), None)
    groups = []
    for kind in dict.fromkeys(cards):
        devices = [Device(str(i), in_use=i in taken) for i, k in enumerate(cards) if k == kind]
        # A MIG slice is named after its card, but has only the memory of its profile.
        profile = MIG_PROFILE.search(kind)
        name = f"nvidia/{GPU}/{profile[0]}" if profile else f"/{GPU}/{kind}"
        memory = int(profile[1]) * GB if profile else None
        groups.append(device_group(name, devices, memory_bytes=memory, nominal=True))
    return Gpus(tuple(groups), tuple(kind for kind in dict.fromkeys(cards) if kind), doubt)


def _taken(node: Record, cards: list[str]) -> tuple[set[int], Reason | None]:
    everything = set(range(len(cards)))
    if node.text("GresUsed"):
        used = node.parse("GresUsed", _entries)
        shared = [detail for gres, detail in used if gres.name in _SHARES and gres.amount]
    elif "gres/gpu" in node.text("CfgTRES") + node.text("AllocTRES"):
        used = [(gres, "") for gres in node.parse("AllocTRES", _tres_gpus)]
        shared = [""] if re.search("gres/(?:shard|mps)", node.text("AllocTRES")) else []
    else:
        return everything, because("slurm.gpu-use-unknown")
    taken: set[int] = set()
    for detail in shared:  # shares in use on each card, as in (0/8,3/8)
        counts = re.findall(r"([0-9]{1,9})/", detail)
        if len(counts) != len(cards):
            return everything, because("slurm.gpu-shares-unnamed")
        taken |= {index for index, count in enumerate(counts) if count.strip("0")}
    doubt = None
    for gres, detail in used:
        if gres.name != GPU or not gres.amount:
            continue
        if len(indexes := _indexes(detail, len(cards))) >= gres.amount:
            taken |= indexes
            continue
        kinds = {gres.type} if gres.type in cards else set(cards)
        for kind in kinds:
            free = [index for index, k in enumerate(cards) if k == kind and index not in taken]
            taken.update(free[: gres.amount])
        doubt = because("slurm.gpu-use-counted")
    return taken, doubt


def _indexes(detail: str, cards: int) -> set[int]:
    """From `IDX:0,2-3`."""
    spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", detail.partition("IDX:")[2])
    ranges = (range(int(first), min(int(last or first) + 1, cards)) for first, last in spans)
    return set().union(*ranges)


def _entries(text: str) -> list[tuple[Gres, str]]:
    """Each resource with what follows it in brackets, from `gpu:a100:2(IDX:0,3),tmp:1G`."""
    return [
        (gres, detail)
        for entry, detail in _ENTRY.findall(text)
        if entry.partition(":")[0] in (GPU, *_SHARES)
        for gres in parse_gres(entry.replace(":(null)", ""))
    ]


def _tres_gpus(text: str) -> list[Gres]:
    """`gres/gpu=3,gres/gpu:a100=2` is three cards in all, two of them of a named type."""
    found = parse_gres(",".join(re.findall(r"gres/gpu[:=][^,]*", text)))
    typed = [gres for gres in found if gres.type]
    rest = sum(g.amount for g in found if not g.type) - sum(g.amount for g in typed)
    return [*typed, Gres(GPU, "", rest)] if rest > 0 else typed
