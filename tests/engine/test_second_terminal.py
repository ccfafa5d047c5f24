"""Other processes beside a run: `status`, `logs` and `cancel`, further runs, and `kill -9`."""

import json
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

import fleetfit
from tests.engine.conformance import outcomes
from tests.engine.test_local import CARDS, MACHINE, holding, replay
from tests.support import DATA, until


@pytest.fixture
def site(project, tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps({"machines": [MACHINE]}))
    return project({"kind": "local"}, extra=("--nodes", "nodes.json"))


def own_file(site, name, *tasks):
    arguments = site.arguments(*tasks)
    arguments[1] = str(Path(arguments[1]).rename(f"{name}.json"))
    return arguments


def test_runs_at_once_share_cards_cpus_and_memory(site):
    tasks = [
        holding(site, "cards", 0.3, count=6, gpus=1, cpus=1),
        holding(site, "halves", 0.3, count=12, gpus=0.5, cpus=3, memory="20GiB"),
    ]
    first, second = (own_file(site, task["name"], task) for task in tasks)
    with site.started(first) as one, site.started(second) as other:
        reports = [json.load(process.stdout) for process in (one, other)]
    assert {outcome for report in reports for outcome in outcomes(report)} == {("succeeded", 0)}
    peak = replay(site, tasks)
    assert peak.pop("cpus") <= 16
    assert peak.pop("memory") <= 64
    assert set(peak) <= set(CARDS)
    assert max(peak.values()) == 1  # which cards fill up depends on which run starts first


def test_a_killed_runs_claims_end_with_its_tasks(site):
    nap = holding(site, "nap", site.nap, gpus=3)
    with site.started(own_file(site, "nap", nap)):
        until(site.sleepers)
    told = []
    with fleetfit.Engine(nodes=fleetfit.load_nodes("nodes.json"), on_event=told.append) as engine:
        small = {"command": "true", "gpus": 1}
        assert engine.submit(fleetfit.Task(**small)).result().devices in (("t0",), ("t1",))
        waits = engine.submit(fleetfit.Task(**small, gpu_model="A100"))
        until(lambda: any("another run holds" in event.message for event in told), 10)
        assert not waits.done()
        site.wake_sleepers()
        assert waits.result(10).state == "succeeded"
    assert fleetfit.status().folder == engine.folder


def test_a_stream_of_small_tasks_leaves_room_for_another_run(site):
    stream = holding(site, "stream", "0.$((1 + FLEETFIT_COPY % 3))", count=2000, cpus=4)
    with site.started(own_file(site, "stream", stream)):
        until(Path("holds").exists)
        with fleetfit.Engine(nodes=fleetfit.load_nodes("nodes.json")) as engine:
            assert engine.submit(fleetfit.Task(command="true", cpus=16)).result(20).exit_code == 0


def test_a_log_is_followed_until_its_task_ends(site):
    with fleetfit.Engine() as engine:
        script = "echo one; until [ -e seen ]; do sleep 0.01; done; echo two >&2"
        engine.submit(fleetfit.Task(command=["sh", "-c", script]))
        until(lambda: fleetfit.status().tasks)
        pieces = fleetfit.logs(follow=True)
        assert next(pieces) == ("stdout", "one\n")
        Path("seen").touch()
        assert list(pieces) == [("stderr", "two\n")]


def test_status_of_a_cut_off_run_has_what_ended_since(cli, site):
    with site.started(site.arguments(site.task("nap", f"sleep {site.nap}; exit 7"))):
        until(lambda: site.sleepers() and fleetfit.status().tasks[0].state == "running")
    site.wake_sleepers()
    until(lambda: outcomes(cli("status", "--json").json) == [("failed", 7)], 10)
    assert "The run was cut off" in cli("status").out


def test_status_reads_version_1_and_leaves_it_as_it_is(cli, tmp_path):
    shutil.copytree(DATA / "run-version-1", folder := tmp_path / "1")
    with closing(sqlite3.connect(ledger := folder / "ledger.sqlite")) as database:
        database.executescript((folder / "ledger.sql").read_text())
    before = ledger.read_bytes()
    assert outcomes(cli("status", folder, "--json").json) == [("succeeded", 0), ("failed", 7)]
    assert ledger.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("logs", "--task", "trian"), "did you mean 'train'"),
        (("logs", "--task", "train"), "has 2 copies"),
        (("logs",), "name a task of this run: train, report"),
        (("logs", "--task", "report"), "it is skipped: train did not succeed"),
        (("cancel", "--task", "train/2"), "its copies are 0 to 1"),
        (("status", "nowhere"), "there is no run here"),
    ],
)
def test_mistakes(cli, site, words, said):
    tasks = site.task("train", "false", count=2), site.task("report", "true", after="train")
    cli(*site.arguments(*tasks))
    done = cli(*words)
    assert (done.status, said in done.err) == (2, True)


def survive_kills(site, seed, *, workloads=8, kills=4):
    """Kill a run of random dependencies again and again, cancel some of it, and check its end."""
    random, tasks = Random(seed), []
    for number in range(workloads):
        name, code = f"w{number}", int(random.random() < 0.08)
        note = f"{name}/$FLEETFIT_COPY"
        script = (
            f"echo +{note} >>trace; sleep {random.choice([0, 0, 0.01, 0.2])}; echo -{note} >>trace"
        )
        after = [task["name"] for task in tasks if random.random() < 2 / workloads]
        keys = {"count": random.randint(1, 8), "cpus": 4, "after": after}
        tasks.append(site.task(name, f"{script}; exit {code}", **keys))
    # It keeps the run from ending, after which a resume would try the failures again.
    gate = site.task("gate", "until [ -e open ]; do sleep 0.05; done", cpus=4)
    arguments, canceled, folder = site.arguments(gate, *tasks), set(), None
    for _ in range(kills):
        with site.started([*arguments, *(["--resume"] if folder else [])]):
            until(lambda: Path("trace").exists() and fleetfit.status().state == "running")
            folder, victim = fleetfit.status().folder, random.randrange(workloads)
            time.sleep(random.random() * 0.15)
            copy = random.randrange(tasks[victim]["count"])
            with (folder / "cancels").open("a") as file:  # as `cancel` does, but for its wait
                file.write(f"{victim + 2} {copy}\n")
            canceled.add(f"w{victim}/{copy}")
            time.sleep(random.random() * 0.15)
    Path("open").touch()
    with site.started([*arguments, "--resume"]) as process:
        ends = {f"{t['workload']}/{t['copy']}": t for t in json.load(process.stdout)["tasks"][1:]}
    trace = Path("trace").read_text().split()
    assert max(Counter(trace).values()) == 1
    assert len(ends) == sum(task["count"] for task in tasks)
    for task in tasks:
        earlier = [name for name, end in ends.items() if end["workload"] in task["after"]]
        may_start = all(ends[name]["state"] == "succeeded" for name in earlier)
        for name in (f"{task['name']}/{copy}" for copy in range(task["count"])):
            if f"+{name}" in trace:
                assert may_start
                assert all(trace.index(f"-{e}") < trace.index(f"+{name}") for e in earlier)
            if ends[name]["state"] == "canceled":
                assert name in canceled
            elif may_start:
                code = int(task["command"][2][-1])
                assert (ends[name]["exit_code"], f"-{name}" in trace) == (code, True), ends[name]
            else:
                assert ends[name]["state"] == "skipped"
    return len(ends)
