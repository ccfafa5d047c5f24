"""The InstanceTypes of an Arvados cluster configuration as a catalog.

The file holds the cluster's secrets, so no value from outside `InstanceTypes` and the few
`Containers` settings that are read may reach a message.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from math import ceil

from msgspec.structs import replace

from fleetfit.explain import make_note
from fleetfit.model.catalog import Catalog
from fleetfit.model.devices import GPU, DeviceGroup, device_group
from fleetfit.model.errors import Invalid
from fleetfit.model.machine import Machine
from fleetfit.model.notes import Note, Source
from fleetfit.model.units import (
    MAX_CPU_MILLIS,
    MAX_DEVICES,
    NUMBER,
    WHOLE,
    parse_money,
    parse_number,
    quoted,
    within,
)
from fleetfit.systems.arvados import rule
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile

_TOP_KEY = re.compile(r"""(?:^[ \t]*+|[{,]\s*+)["']?(Clusters|InstanceTypes)["']?\s*:""", re.M)
_AWS_KEY = re.compile(r"""\b(?:InstanceType|ClusterArn)["']?\s*:""")
_SIZE = re.compile(rf"({NUMBER}) *(?:([KMGTPE])(i?))?B?")
_TYPE_KEYS = {"name", "providertype", "vcpus", "ram", "price", "preemptible", "gpu", "cuda"} | {
    f"{kind}scratch" for kind in ("", "included", "added")
}
_MAX_FACTOR = 1_000_000


def recognises(file: SourceFile) -> bool:
    """By text alone, since a parser's complaint may quote a secret. AWS has InstanceTypes too."""
    keys = set(_TOP_KEY.findall(file.text))
    return "Clusters" in keys or (bool(keys) and not _AWS_KEY.search(file.text))


def read_catalog(file: SourceFile) -> Catalog:
    cluster = _cluster(file)
    settings = _get(cluster, "Containers")
    warnings: list[Note] = []
    types: dict[str, Machine] = {}
    for name, entry in _entries(_get(cluster, "InstanceTypes")):
        if name in types:
            raise entry.error(f"duplicate instance type name {quoted(name)}")
        types[name] = _machine(name, entry, warnings)
    if factor := _get(settings, "PreemptiblePriceFactor").parse(_parse_factor):
        twins = [_preemptible(machine, factor) for machine in types.values() if not machine.spot]
        types |= {twin.name: twin for twin in twins if twin.name not in types}
    if (always := _get(settings, "AlwaysUsePreemptibleInstances")).flag():
        warnings.append(make_note("arvados.always-preemptible", source=always.source))
    return Catalog(tuple(types.values()), file.name, rule=_rule(settings), warnings=tuple(warnings))


def parse_bytes(text: str) -> int:
    """Arvados's sizes: `K` is decimal, `Ki` binary, and case matters."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise Invalid(f"{quoted(text)} is not an Arvados size; write it like 16GiB or 100GB")
    power = "KMGTPE".index(match[2]) + 1 if match[2] else 0
    size = Fraction(match[1]) * (1024 if match[3] else 1000) ** power
    return within(size, 2**63 - 1, text, down=True)


def _parse_factor(text: str) -> Fraction:
    within(factor := parse_number(text), _MAX_FACTOR, text)
    return factor


def _get(node: Node, key: str) -> Node:
    """Arvados matches keys in any letter case."""
    found = (child for name, child in node.mapping().items() if name.lower() == key.lower())
    return next(found, node[key])


def _cluster(file: SourceFile) -> Node:
    """The one cluster that lists types, or the document itself in an exported configuration."""
    try:
        documents = file.documents
    except Invalid as error:
        if error.message.startswith("not valid YAML"):  # the parser's fixed wordings
            raise
        message = "a key or alias here is not valid; put a value that starts with * in quotes"
        raise Invalid(message, error.source) from None
    if len(documents) != 1:
        raise Invalid("an Arvados configuration is one YAML document", Source(file.name))
    clusters = list(_get(documents[0], "Clusters").mapping().values()) or documents
    listing = [cluster for cluster in clusters if _get(cluster, "InstanceTypes").value]
    if len(listing) > 1:
        raise listing[1].error("a second cluster lists InstanceTypes; keep one in the file")
    return (listing or clusters)[0]


def _entries(types: Node) -> Iterator[tuple[str, Node]]:
    if not isinstance(types.value, list):
        # SAMPLE is the template in the default configuration, which Arvados drops on loading.
        yield from ((name, entry) for name, entry in types.mapping().items() if name != "SAMPLE")
        return
    for entry in types:
        if not (name := _get(entry, "Name").text()):
            raise entry.error("an instance type in a list needs a Name")
        yield name, entry


def _rule(settings: Node) -> rule.ArvadosRule:
    factor = _get(settings, "MaximumPriceFactor").parse(_parse_factor)
    stated = {
        "reserve_extra_bytes": _get(settings, "ReserveExtraRAM").parse(parse_bytes),
        "blob_buffers_per_vcpu": _get(settings, "LocalKeepBlobBuffersPerVCPU").count(),
        "default_ram_cache_bytes": _get(settings, "DefaultKeepCacheRAM").parse(parse_bytes),
        "price_factor": None if factor is None else max(factor, Fraction(1)),
    }
    return replace(rule.ArvadosRule(), **{k: v for k, v in stated.items() if v is not None})


def _machine(name: str, entry: Node, warnings: list[Note]) -> Machine:
    for key, node in entry.mapping().items():
        if key.lower() not in _TYPE_KEYS:
            warnings.append(
                make_note("arvados.unknown-key", source=node.source, name=name, key=key)
            )
    if missing := [key for key in ("VCPUs", "RAM", "Price") if not _get(entry, key)]:
        warnings.append(
            make_note(
                "arvados.missing-figure",
                source=entry.source,
                name=name,
                missing=" or ".join(missing),
            )
        )
    ram, scratch, included, added = (
        _get(entry, key).parse(parse_bytes) or 0
        for key in ("RAM", "Scratch", "IncludedScratch", "AddedScratch")
    )
    spot = bool(_get(entry, "Preemptible").flag())
    devices, labels = _gpu(name, entry, warnings)
    labels[rule.PROVIDER_TYPE] = _get(entry, "ProviderType").text() or name
    labels[rule.PREEMPTIBLE] = str(spot).lower()
    return Machine(
        name=name,
        cpu_millis=(_get(entry, "VCPUs").count(MAX_CPU_MILLIS // WHOLE) or 0) * WHOLE,
        memory_bytes=ram,
        disk_bytes=included + added or scratch,
        devices=devices,
        price_nanos=_get(entry, "Price").parse(parse_money) or 0,
        spot=spot,
        labels=tuple(labels.items()),
        system=rule.SYSTEM,
    )


def _gpu(
    name: str, entry: Node, warnings: list[Note]
) -> tuple[tuple[DeviceGroup, ...], dict[str, str]]:
    """From `GPU`, or from the `CUDA` block that it replaced."""
    block, target_key = _get(entry, "GPU"), "HardwareTarget"
    stack, count = _get(block, "Stack").text(), _get(block, "DeviceCount").count(MAX_DEVICES)
    if not count and (older := _get(_get(entry, "CUDA"), "DeviceCount").count(MAX_DEVICES)):
        block, target_key, stack, count = _get(entry, "CUDA"), "HardwareCapability", "cuda", older
    labels = {rule.STACK: stack or rule.NO_STACK}
    if not count:
        return (), labels
    if stack not in rule.VENDORS:
        warnings.append(make_note("arvados.unknown-stack", source=block.source, name=name))
    for label, key in ((rule.DRIVER, "DriverVersion"), (rule.HARDWARE, target_key)):
        text = (node := _get(block, key)).text() or ""
        if rule.VERSION.fullmatch(text) or (label, stack) == (rule.HARDWARE, "rocm"):
            labels[label] = text
        else:
            warnings.append(
                make_note("arvados.bad-version", source=node.source, name=name, key=key, text=text)
            )
    attribute_of = {
        rule.DRIVER: "driver_version",
        rule.HARDWARE: "gfx_target" if stack == "rocm" else "compute_capability",
    }
    group = device_group(
        f"{rule.VENDORS.get(stack or '', '')}/{GPU}",
        count,
        {attribute: labels[label] for label, attribute in attribute_of.items() if label in labels},
        memory_bytes=_get(block, "VRAM").parse(parse_bytes) or None,
    )
    return (group,), labels


def _preemptible(machine: Machine, factor: Fraction) -> Machine:
    return replace(
        machine,
        name=f"{machine.name}.preemptible",
        spot=True,
        price_nanos=ceil((machine.price_nanos or 0) * factor),
        labels=tuple((dict(machine.labels) | {rule.PREEMPTIBLE: "true"}).items()),
    )
