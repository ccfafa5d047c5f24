"""This machine as a node."""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from fleetfit.explain import make_note
from fleetfit.model.errors import Invalid
from fleetfit.model.machine import Inventory, Machine, parse_arch
from fleetfit.model.units import MIB, WHOLE
from fleetfit.systems.local import nodes
from fleetfit.systems.reader import ReadOptions

ROOT = Path("/")


def live(options: ReadOptions, *, empty: bool) -> Inventory:
    """Without `empty`, a GPU on which any process computes is in use."""
    import psutil

    from fleetfit.systems.local.nvml import gpus

    devices, warnings = gpus(options.environment, empty=empty)
    machine = Machine(
        name=platform.node() or "local",
        cpu_millis=min([_cpus() * WHOLE, *nodes.cpu_limits()]),
        memory_bytes=min([psutil.virtual_memory().total, *nodes.memory_limits()]),
        disk_bytes=shutil.disk_usage(".").free // MIB * MIB,
        devices=devices,
        arch=_arch(),
        os=platform.system().lower(),
    )
    assumed = make_note("local.other-processes")
    return Inventory((machine,), "local", () if empty else (assumed,), tuple(warnings))


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _arch() -> str:
    with suppress(Invalid):
        return parse_arch(platform.machine())
    return platform.machine().lower()


def cpu_limits() -> Iterator[int]:
    """Millicores, for each group that holds this process and has a quota."""
    for folder in _folders("cpu"):
        v1 = f"{_text(folder / 'cpu.cfs_quota_us')} {_text(folder / 'cpu.cfs_period_us')}"
        quota, _, period = (_text(folder / "cpu.max") or v1).partition(" ")
        if quota.isdecimal() and period.isdecimal():  # no quota is "max", or -1
            yield int(quota) * WHOLE // int(period)


def memory_limits() -> Iterator[int]:
    """Bytes, likewise. For no limit, v1 gives a figure larger than any memory."""
    for folder in _folders("memory"):
        limit = _text(folder / "memory.max") or _text(folder / "memory.limit_in_bytes")
        if limit.isdecimal():
            yield int(limit)


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and its ancestors, since a limit on any of them binds."""
    own: dict[str, PurePosixPath] = {}  # by controller; v2 has the empty name
    for line in _text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), PurePosixPath(path))

    for line in _text(ROOT / "proc/self/mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split(" ")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            top, mount_point = mount.split(" ")[3:5]
            group = own.get("" if kind == "cgroup2" else controller, PurePosixPath(top))
            # A container sees only its own part of the tree, which may hide the path to it.
            below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            for part in (below, *below.parents):
                yield ROOT / mount_point.lstrip("/") / part


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
