"""This machine as a node, with stand-ins for NVIDIA's driver and the cgroup tree."""

import os
from types import SimpleNamespace

import pynvml
import pytest

import fleetfit
from fleetfit.model.units import GIB, MIB
from fleetfit.systems.local import nodes
from tests.systems.inputs import said, write


def card(uuid, name="Tesla T4", mebibytes=15360, capability=(7, 5), **more):
    defaults = {"processes": [], "slices": None, "lost": False}
    fields = {"uuid": uuid, "name": name, "total": mebibytes * MIB, "capability": capability}
    return SimpleNamespace(**fields, **defaults | more)


def a100(uuid, **more):
    return card(uuid, "NVIDIA A100-SXM4-40GB", 40960, (8, 0), **more)


def fail(code):
    raise pynvml.NVMLError(code)


@pytest.fixture
def driver(monkeypatch):
    """Replaces the bindings' calls. A name that they lack fails the test."""

    def install(*cards, init=lambda: None):
        def handle(index):
            return fail(pynvml.NVML_ERROR_GPU_IS_LOST) if cards[index].lost else cards[index]

        def mig_mode(one):
            return fail(pynvml.NVML_ERROR_NOT_SUPPORTED) if one.slices is None else [1, 1]

        def mig_slice(one, slot):
            return one.slices[slot] if slot < len(one.slices) else fail(pynvml.NVML_ERROR_NOT_FOUND)

        for name, call in {
            "Init": init,
            "Shutdown": lambda: None,
            "SystemGetDriverVersion": lambda: "550.54.15",
            "SystemGetCudaDriverVersion": lambda: 12040,
            "DeviceGetCount": lambda: len(cards),
            "DeviceGetHandleByIndex": handle,
            "DeviceGetUUID": lambda one: one.uuid,
            "DeviceGetName": lambda one: one.name,
            "DeviceGetMemoryInfo": lambda one: one,
            "DeviceGetCudaComputeCapability": lambda one: one.capability,
            "DeviceGetComputeRunningProcesses": lambda one: one.processes,
            "DeviceGetNumGpuCores": lambda one: fail(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND),
            "DeviceGetMaxClockInfo": lambda one, clock: 1590,
            "DeviceGetMigMode": mig_mode,
            "DeviceGetMaxMigDeviceCount": lambda one: 7,
            "DeviceGetMigDeviceHandleByIndex": mig_slice,
        }.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", call)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    install()
    return install


def local(**environment):
    return fleetfit.load_nodes("local", environment=environment)


def ids(inventory):
    groups = inventory.machines[0].devices
    return {group.name: [device.id for device in group.instances] for group in groups}


def test_cards_are_grouped_by_model_with_uuids_and_attributes(driver):
    driver(card("GPU-a"), a100("GPU-b"), card("GPU-c"))
    inventory = local()
    assert ids(inventory) == {
        "nvidia/gpu/Tesla T4": ["GPU-a", "GPU-c"],
        "nvidia/gpu/NVIDIA A100-SXM4-40GB": ["GPU-b"],
    }
    assert dict(inventory.machines[0].devices[0].attributes) == {
        "architecture": "turing",
        "compute_capability": "7.5",
        "cores_clock": "1590 MHz",
        "cuda_version": "12.4",
        "driver_version": "550.54.15",
        "memory": "15360 MiB",
        "memory_bandwidth": "300 GB/s",
        "memory_clock": "1590 MHz",
    }


def test_a_card_in_mig_mode_is_offered_only_as_its_slices(driver):
    slices = [card(f"MIG-{n}", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", 4864) for n in range(2)]
    driver(a100("GPU-a", slices=slices), a100("GPU-b", slices=[]))
    inventory = local()
    assert ids(inventory) == {"nvidia/mig/1g.5gb": ["MIG-0", "MIG-1"]}
    assert inventory.machines[0].devices[0].memory_bytes == 4864 * MIB
    assert said(inventory.warnings) == "GPU 1 is left out: MIG is on, with no slice made"


@pytest.mark.parametrize(
    ("code", "warns"),
    [
        (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, False),
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, False),
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, True),
    ],
)
def test_no_driver_means_no_gpus_and_a_broken_one_says_so(driver, code, warns):
    driver(card("GPU-a"), init=lambda: fail(code))
    assert (ids(local()), bool(local().warnings)) == ({}, warns)


def test_a_lost_card_is_left_out_with_a_warning(driver):
    driver(card("GPU-a", lost=True), card("GPU-b"))
    assert ids(local()) == {"nvidia/gpu/Tesla T4": ["GPU-b"]}
    assert "GPU 0 is left out" in said(local().warnings)


@pytest.mark.parametrize(
    ("listed", "visible"),
    [
        ("2, 0", ["GPU-b1", "GPU-a1"]),
        ("GPU-b", ["GPU-b1"]),
        ("1,GPU-a,2", ["GPU-a2"]),
        ("0,7,1", ["GPU-a1"]),
        ("-1", []),
        ("", []),
    ],
)
def test_cuda_visible_devices_narrows_the_cards(driver, listed, visible):
    driver(card("GPU-a1"), card("GPU-a2"), card("GPU-b1"))
    assert ids(local(CUDA_VISIBLE_DEVICES=listed)).get("nvidia/gpu/Tesla T4", []) == visible


def test_numbers_for_unlike_cards_are_in_doubt_unless_the_order_is_set(driver):
    driver(card("GPU-a"), a100("GPU-b"))
    assert "set CUDA_DEVICE_ORDER" in said(local(CUDA_VISIBLE_DEVICES="0").warnings)
    assert local(CUDA_VISIBLE_DEVICES="0", CUDA_DEVICE_ORDER="PCI_BUS_ID").warnings == ()


def test_place_gives_out_idle_cards_and_with_empty_all(driver, cli, tmp_path):
    driver(card("GPU-a", processes=[4321]), card("GPU-b"))
    (jobs,) = write(tmp_path, {"j.csv": "name,count,cpus,memory,gpu_model,gpus\nw,2,0,1M,t4,1\n"})
    for flag, given in (("--no-empty", ["GPU-b"]), ("--empty", ["GPU-a", "GPU-b"])):
        answer = cli("place", jobs, "--nodes", "local", "--json", flag).json
        assert [one["devices"][0]["ids"][0] for one in answer["placements"]] == given
    (saved,) = write(tmp_path, {"nodes.yaml": cli("nodes").out})
    assert fleetfit.load_nodes(saved).machines[0].devices == local().machines[0].devices


V2 = {
    "proc/self/cgroup": "0::/user.slice/job\n",
    "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
    "sys/fs/cgroup/user.slice/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/user.slice/memory.max": "max\n",
    "sys/fs/cgroup/user.slice/job/cpu.max": "max 100000\n",
    "sys/fs/cgroup/user.slice/job/memory.max": f"{GIB}\n",
}
V1_IN_A_CONTAINER = {
    "proc/self/cgroup": "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n",
    "proc/self/mountinfo": (
        "1 0 0:1 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "2 0 0:2 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
    ),
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{GIB}\n",
}


@pytest.mark.parametrize("tree", [V2, V1_IN_A_CONTAINER])
def test_cgroup_limits_bind_from_any_ancestor(driver, monkeypatch, tmp_path, tree):
    write(tmp_path, tree)
    monkeypatch.setattr(nodes, "ROOT", tmp_path)
    (machine,) = local().machines
    assert (machine.cpu_millis, machine.memory_bytes) == (500, GIB)


def test_without_cgroups_the_whole_machine_counts(driver, monkeypatch, tmp_path):
    monkeypatch.setattr(nodes, "ROOT", tmp_path)
    (machine,) = local().machines
    assert 1000 <= machine.cpu_millis <= 1000 * os.cpu_count()
    assert machine.memory_bytes == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
