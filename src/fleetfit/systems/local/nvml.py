"""This machine's NVIDIA GPUs and MIG slices, as the driver reports them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pynvml

from fleetfit.explain import make_note
from fleetfit.model.devices import GPU, MIG, Device, DeviceGroup, device_group
from fleetfit.model.gpus import GENERATIONS
from fleetfit.model.notes import Note
from fleetfit.model.operators import in_range
from fleetfit.model.units import MIB

_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


class _Found(NamedTuple):
    """A card, or a slice of one."""

    position: int  # of the card, in PCI order
    card_uuid: str
    name: str
    attributes: tuple[tuple[str, str], ...]
    device: Device


def gpus(
    environment: Mapping[str, str], *, empty: bool
) -> tuple[tuple[DeviceGroup, ...], list[Note]]:
    """The groups that CUDA would show, with warnings. Without a driver there are none."""
    warnings: list[Note] = []
    found = _ask_driver(empty, warnings)
    if found and (listed := environment.get("CUDA_VISIBLE_DEVICES")) is not None:
        numbered = any(entry.strip().isdecimal() for entry in listed.split(","))
        mixed = len({one.name for one in found}) > 1
        if numbered and mixed and environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
            warnings.append(make_note("local.device-order"))
        found = list(dict.fromkeys(_visible(found, listed)))
    alike: dict[tuple[str, tuple[tuple[str, str], ...]], list[Device]] = defaultdict(list)
    for one in found:
        alike[one.name, one.attributes].append(one.device)
    groups = (device_group(name, cards, dict(facts)) for (name, facts), cards in alike.items())
    return tuple(groups), warnings


def _ask_driver(empty: bool, warnings: list[Note]) -> list[_Found]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value not in _NO_DRIVER:
            warnings.append(make_note("local.no-driver", error=error))
        return []
    found: list[_Found] = []
    try:
        for position in range(_optional(pynvml.nvmlDeviceGetCount) or 0):
            try:
                parts = list(_card_or_slices(position, empty))
            except pynvml.NVMLError as error:
                warnings.append(make_note("local.gpu-left-out", position=position, error=error))
                continue
            if not parts:
                warnings.append(make_note("local.mig-without-slices", position=position))
            found += parts
    finally:
        _optional(pynvml.nvmlShutdown)
    return found


def _card_or_slices(position: int, empty: bool) -> Iterator[_Found]:
    card = pynvml.nvmlDeviceGetHandleByIndex(position)
    uuid, model = pynvml.nvmlDeviceGetUUID(card), pynvml.nvmlDeviceGetName(card)
    shared = dict(_software_and_generation(card))

    def describe(handle: Any, name: str, attributes: dict[str, str]) -> _Found:
        if memory := _optional(pynvml.nvmlDeviceGetMemoryInfo, handle):
            attributes["memory"] = f"{memory.total // MIB} MiB"
        computing = _optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
        device = Device(pynvml.nvmlDeviceGetUUID(handle), in_use=bool(computing) and not empty)
        return _Found(position, uuid, name, tuple(attributes.items()), device)

    mode = _optional(pynvml.nvmlDeviceGetMigMode, card)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        yield describe(card, f"nvidia/{GPU}/{model}", shared | dict(_speeds(card)))
        return
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        if (part := _optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, slot)) is not None:
            profile = pynvml.nvmlDeviceGetName(part).rpartition("MIG ")[2]  # "... MIG 1g.5gb"
            yield describe(part, f"nvidia/{MIG}/{profile}", shared | {"card": model})


def _software_and_generation(card: Any) -> Iterator[tuple[str, str]]:
    if driver := _optional(pynvml.nvmlSystemGetDriverVersion):
        yield "driver_version", driver
    if cuda := _optional(pynvml.nvmlSystemGetCudaDriverVersion):
        yield "cuda_version", f"{cuda // 1000}.{cuda % 1000 // 10}"
    if parts := _optional(pynvml.nvmlDeviceGetCudaComputeCapability, card):
        capability = f"{parts[0]}.{parts[1]}"
        yield "compute_capability", capability
        for architecture, start in reversed(GENERATIONS.items()):
            if in_range(capability, f">= {start}, < 13", semver=False):
                yield "architecture", architecture
                break


def _speeds(card: Any) -> Iterator[tuple[str, str]]:
    """Maxima, not present settings, so that cards of one model stay in one group."""
    if cores := _optional(pynvml.nvmlDeviceGetNumGpuCores, card):
        yield "cuda_cores", str(cores)
    for name, clock in (("cores", pynvml.NVML_CLOCK_SM), ("memory", pynvml.NVML_CLOCK_MEM)):
        if megahertz := _optional(pynvml.nvmlDeviceGetMaxClockInfo, card, clock):
            yield f"{name}_clock", f"{megahertz} MHz"


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    """None for what this card, driver or user may not be asked."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def _visible(found: list[_Found], listed: str) -> Iterator[_Found]:
    """An entry is a number or the start of a UUID. CUDA stops at one that names no single card."""
    for entry in map(str.strip, listed.split(",")):
        named = [
            one
            for one in found
            if entry == str(one.position)
            or (entry.startswith("GPU-") and one.card_uuid.startswith(entry))
            or (entry.startswith("MIG-") and one.device.id.startswith(entry))
        ]
        if len({one.position for one in named}) != 1:
            return
        yield from named
