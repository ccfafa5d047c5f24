"""What `aws ec2 describe-instance-types` prints: specifications, without prices."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fleetfit.catalogs.sources.listing import Listing
from fleetfit.catalogs.sources.table import decode, is_json_with
from fleetfit.model.devices import GPU, DeviceGroup, device_group
from fleetfit.model.machine import ARM, X86, Machine
from fleetfit.model.units import MAX_DEVICES, MIB, WHOLE
from fleetfit.text.files import SourceFile

Figure = Annotated[int, Meta(ge=0, le=10**8)]


class _Record(Struct, rename="pascal"):
    pass


class _Memory(_Record):
    size: Figure = msgspec.field(name="SizeInMiB", default=0)


class _Accelerator(_Record):
    name: str
    count: Annotated[int, Meta(ge=0, le=MAX_DEVICES)] = 1
    manufacturer: str = "AWS"
    memory_info: _Memory | None = None
    gpu_partition_size: Annotated[float, Meta(ge=0.001, le=1)] = 1


class _Accelerators(_Record):
    gpus: list[_Accelerator] = []
    neuron_devices: list[_Accelerator] = []
    fpgas: list[_Accelerator] = []
    accelerators: list[_Accelerator] = []


class _Cpus(_Record):
    default_v_cpus: Annotated[int, Meta(ge=1, le=10**6)]


class _Processor(_Record):
    supported_architectures: list[str] = []


class _Card(_Record):
    maximum_network_interfaces: Figure


class _Network(_Record):
    maximum_network_interfaces: Figure | None = None
    ipv4_addresses_per_interface: Figure | None = None
    network_cards: list[_Card] = []


class InstanceType(_Record):
    instance_type: str
    v_cpu_info: _Cpus
    memory_info: _Memory
    processor_info: _Processor = msgspec.field(default_factory=_Processor)
    network_info: _Network = msgspec.field(default_factory=_Network)
    burstable_performance_supported: bool = False
    gpu_info: _Accelerators | None = None
    neuron_info: _Accelerators | None = None
    fpga_info: _Accelerators | None = None
    inference_accelerator_info: _Accelerators | None = None
    media_accelerator_info: _Accelerators | None = None


class _Response(_Record):
    instance_types: list[InstanceType]


def recognises(file: SourceFile) -> bool:
    return is_json_with(file, "VCpuInfo")


def read(file: SourceFile, provider: str | None) -> Listing:
    """The whole response, the list that `--query InstanceTypes` leaves, or records by name."""
    what = "the output of aws ec2 describe-instance-types"
    if is_json_with(file, "InstanceTypes"):
        records = decode(file, _Response, what).instance_types
    elif file.text.lstrip().startswith("["):
        records = decode(file, list[InstanceType], what)
    else:
        records = list(decode(file, dict[str, InstanceType], what).values())
    return Listing(file.name, "aws", types=[machine(record) for record in records])


def machine(record: InstanceType) -> Machine:
    arches = " ".join(record.processor_info.supported_architectures)
    network = record.network_info
    gpus = record.gpu_info.gpus if record.gpu_info else []
    return Machine(
        name=record.instance_type,
        cpu_millis=record.v_cpu_info.default_v_cpus * WHOLE,
        memory_bytes=record.memory_info.size * MIB,
        devices=tuple(_devices(record)),
        provider="aws",
        arch=ARM if "arm64" in arches else X86,
        os="darwin" if "_mac" in arches else "linux",
        cloud=True,
        # t1.micro shares its core too, but has no credits, which is what the flag tells.
        burstable=record.burstable_performance_supported or record.instance_type == "t1.micro",
        gpu_share_millis=int(gpus[0].gpu_partition_size * WHOLE) if gpus else WHOLE,
        # Pods take addresses from the first network card only, as Karpenter counts them.
        interfaces=network.network_cards[0].maximum_network_interfaces
        if network.network_cards
        else network.maximum_network_interfaces,
        addresses_per_interface=network.ipv4_addresses_per_interface,
    )


def _devices(record: InstanceType) -> Iterator[DeviceGroup]:
    for card in record.gpu_info.gpus if record.gpu_info else ():
        if card.manufacturer.lower() in ("nvidia", "amd"):
            yield _group(card.manufacturer, GPU, card)
        elif card.name.startswith(("Trainium", "Inferentia")):
            yield _group("aws", "neuron", card)
        else:
            yield _group(card.manufacturer, "accelerator", card)
    if record.neuron_info:  # Inferentia is listed here and again as an inference accelerator
        yield from (_group("aws", "neuron", card) for card in record.neuron_info.neuron_devices)
    elif info := record.inference_accelerator_info or record.media_accelerator_info:
        yield from (_group(card.manufacturer, "accelerator", card) for card in info.accelerators)
    if record.fpga_info:
        yield from (_group(card.manufacturer, "fpga", card) for card in record.fpga_info.fpgas)


def _group(vendor: str, kind: str, card: _Accelerator) -> DeviceGroup:
    memory = card.memory_info.size * MIB if card.memory_info else None
    count = card.count or 1  # a slice of a card is listed with a count of 0
    name = f"{vendor.lower()}/{kind}/{card.name}"
    return device_group(name, count, memory_bytes=memory or None, nominal=True)
