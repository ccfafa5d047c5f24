import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.units import GB, GIB
from fleetfit.systems.reader import ReadOptions
from fleetfit.systems.slurm import commands, nodes
from fleetfit.text.files import SourceFile

DUMP = """\
$ scontrol -d show nodes
NodeName=gpu1 Arch=aarch64 CoresPerSocket=16
   CPUAlloc=10 CPUEfctv=30 CPUTot=32 CPULoad=9.10
   AvailableFeatures=ib,spare,instancetype=g5.big
   ActiveFeatures=ib,instancetype=g5.big
   Gres=gpu:a100:3(S:0,1),gpu:t4:1(S:1),tmp:100G
   GresUsed=gpu:a100:2(IDX:0,2),gpu:t4:0(IDX:N/A),tmp:0
   OS=Linux 5.14.0 #1 SMP PREEMPT
   RealMemory=65536 AllocMem=16384 FreeMem=100 Sockets=2 Boards=1
   MemSpecLimit=1024
   State=MIXED ThreadsPerCore=1 TmpDisk=2048 Weight=1
   Partitions=main,gpu
   Comment=was State=DOWN

NodeName=old CoresPerSocket=4
   CPUAlloc=0 CPUTot=8 CPULoad=N/A
   Gres=(null)
   RealMemory=4096 AllocMem=0
   State=IDLE+DRAIN ThreadsPerCore=1 TmpDisk=0
   Partitions=main
   Reason=bad fan [root@2026-01-01T00:00:00]
"""


def inventory(text, empty=False):
    return nodes.read(SourceFile("nodes.txt", text), ReadOptions(), empty=empty)


def one(fields):
    return inventory(f"NodeName=n {fields} CPUTot=8 RealMemory=1024 CPUAlloc=1 State=MIXED")


def free(machine):
    return {g.model: [card.id for card in g.instances if not card.in_use] for g in machine.devices}


@pytest.mark.parametrize("text", [DUMP, re.sub(r"\n +", " ", DUMP)], ids=["long", "one-line"])
def test_what_is_free_now(text):
    assert nodes.recognises(SourceFile("nodes.txt", text))
    found = inventory(text)
    (node,) = found.machines
    assert (node.cpu_millis, node.memory_bytes, node.disk_bytes) == (20_000, 47 * GIB, 2 * GIB)
    assert (node.arch, node.system, node.busy) == ("arm64", "slurm", True)
    assert free(node) == {"a100": ["1"], "t4": ["3"]}
    assert dict(node.labels) == {
        "slurm/partition": "main,gpu",
        "slurm/features": "ib,instancetype=g5.big",
        "slurm/gpu-type": "a100,t4",
        "node.kubernetes.io/instance-type": "g5.big",
    }
    assert [note.message for note in found.warnings] == ["1 node (old): left out as drained"]


def test_empty_ignores_what_runs():
    (node,) = inventory(DUMP, empty=True).machines
    assert (node.cpu_millis, node.memory_bytes, node.busy) == (30_000, 63 * GIB, False)
    assert free(node) == {"a100": ["0", "1", "2"], "t4": ["3"]}


@pytest.mark.parametrize(
    ("state", "usable"),
    [
        ("ALLOCATED+COMPLETING", True),
        ("IDLE+CLOUD+POWERED_DOWN", True),
        ("ALLOCATED+CLOUD+NOT_RESPONDING+POWERING_UP", False),
        ("IDLE~", True),
        ("IDLE*", False),
        ("DOWN+CLOUD+POWERED_DOWN", False),
        ("MIXED+RESERVED", False),
        ("IDLE+MAINTENANCE", False),
        ("FUTURE", False),
    ],
)
def test_states(state, usable):
    found = one(f"State={state}")
    assert (len(found.machines), len(found.warnings)) == (usable, not usable)


@pytest.mark.parametrize(
    ("fields", "expected", "guessed"),
    [
        ("Gres=gpu:2 GresUsed=gpu:(null):1(IDX:1)", {"": ["0"]}, False),
        ("Gres=gpu:v100:3 GresUsed=gpu:v100:2", {"v100": ["2"]}, True),
        ("Gres=gpu:t4:2 CfgTRES=cpu=8,gres/gpu=2 AllocTRES=cpu=1", {"t4": ["0", "1"]}, False),
        ("Gres=gpu:t4:2 AllocTRES=cpu=1,gres/gpu=1,gres/gpu:t4=1", {"t4": ["1"]}, True),
        ("CfgTRES=gres/gpu=2 AllocTRES=gres/gpu=1", {"": ["1"]}, True),
        ("Gres=gpu:t4:1,gpu:l4:2 AllocTRES=gres/gpu=1", {"t4": [], "l4": ["2"]}, True),
        ("Gres=gpu:t4:2 CfgTRES=cpu=8 AllocTRES=cpu=1", {"t4": []}, True),
        ("Gres=gpu:2,shard:8 GresUsed=gpu:0(IDX:N/A),shard:1(1/4,0/4)", {"": ["1"]}, False),
        ("Gres=gpu:2,shard:8 GresUsed=gpu:0(IDX:N/A),shard:1", {"": []}, True),
    ],
)
def test_a_gpu_that_may_be_in_use_is_never_offered(fields, expected, guessed):
    found = one(fields)
    assert free(found.machines[0]) == expected
    assert bool(found.assumptions) == guessed


def test_a_mig_slice_is_not_taken_for_its_card():
    (group,) = one("Gres=gpu:nvidia_a100_1g.5gb:7").machines[0].devices
    assert (group.model, group.memory_bytes) == ("1g.5gb", 5 * GB)


def test_reserved_cores_and_nodes_in_no_partition():
    text = "NodeName={} CPUTot=8 CoreSpecCount=1 ThreadsPerCore=2 RealMemory=1 {}\n"
    found = inventory(text.format("in", "Partitions=p") + text.format("out", ""))
    assert [(node.name, node.cpu_millis) for node in found.machines] == [("in", 6000)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\nNodeName=n CPUTot=8", "nodes.txt:2: node n has no RealMemory"),
        ("NodeName=n CPUTot=-8 RealMemory=1", "CPUTot: '-8' is negative"),
        ("NodeName=n CPUTot=8 RealMemory=1 Gres=gpu:99999", "too large"),
        ("NodeName=n CPUTot=8 RealMemory=1\n" * 2, "twice"),
        ("nothing", "lists no node"),
    ],
)
def test_bad_dumps(text, words):
    with pytest.raises(Invalid, match=words):
        inventory(text)


@given(st.lists(st.tuples(st.integers(0, len(DUMP)), st.text("019=:,()-/ \ngpu", max_size=4))))
def test_a_damaged_dump_is_read_or_refused(edits):
    text = DUMP
    for position, inserted in edits:
        text = text[:position] + inserted + text[position + 2 :]
    try:
        assert all(node.cpu_millis >= 0 for node in inventory(text).machines)
    except Invalid as error:
        assert error.source.file == "nodes.txt"


def test_a_missing_or_silent_program_is_a_backend_error(monkeypatch, tmp_path):
    with pytest.raises(BackendError, match="no answer"):
        commands.run("sleep", "5", timeout=0.05)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BackendError, match="scontrol is not on PATH"):
        nodes.live(ReadOptions(), empty=False)
