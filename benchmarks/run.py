"""What `run` costs: time beside `xargs`, memory and `status` with many tasks, and kills.

    python -m benchmarks.run [local] [engine] [kills] [slurm] [--runs 5]

Each figure is of the whole command as a process, start-up included, and each run's results are
checked. `local` needs GNU parallel. `slurm` starts a controller of its own from
tests/servers/rigs, which needs root.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.engine.conformance import Site
from tests.engine.tes_stand_in import StandIn
from tests.engine.test_local import MACHINE
from tests.engine.test_second_terminal import survive_kills

SLURM_RIG = Path(__file__).parents[1] / "tests" / "servers" / "rigs" / "slurm"
LOCAL_TASKS, TES_TASKS, SLURM_COPIES = 2000, 20_000, 1000
MOST_TIMES_XARGS, MOST_MEGABYTES, MOST_SLURM_SECONDS = 1.5, 300, 2.0
MOST_STATUS_SECONDS = 0.5
KILLS_PER_RUN, KILLED_WORKLOADS, FIRST_SEED = 8, 40, 2000
ENGINE_PROGRAM = """
import sys, fleetfit
with fleetfit.Engine({"cloud": {"kind": "tes", "url": sys.argv[1]}}, logs="logs") as engine:
    handles = [
        engine.submit(fleetfit.Task(name=f"t{n}", command=["echo", str(n)], image="a"), on="cloud")
        for n in range(int(sys.argv[2]))
    ]
    assert all(handle.result().state == "succeeded" for handle in handles)
"""

Row = tuple[str, str, str, str, bool]  # case, figure, the peer's, target, whether it was met


def command(folder: Path, workloads: list[dict], backend: dict) -> list[str]:
    (folder / "tasks.json").write_text(json.dumps({"workloads": workloads}))
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in backend.items())
    (folder / "fleetfit.toml").write_text(f'[[backends]]\nname = "measured"\n{keys}')
    flags = "--on", "measured", "--logs", "logs", "--json"
    return [sys.executable, "-m", "fleetfit", "run", "tasks.json", *flags]


@contextmanager
def started(argv: list[str], folder: Path) -> Iterator[subprocess.Popen]:
    # Bytecode is cached, as in any installation, and the user's own settings stay out.
    own = dict.fromkeys(("PYTHONPYCACHEPREFIX", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(folder))
    environment = os.environ | own | {"PYTHONDONTWRITEBYTECODE": ""}
    with (folder / "report.json").open("w") as report:
        process = subprocess.Popen(
            argv, cwd=folder, env=environment, stdout=report, stderr=subprocess.DEVNULL
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def warm_up(folder: Path) -> None:
    argv = command(folder, [{"name": "t", "command": ["true"]}], {"kind": "local"})
    with started(argv, folder) as process:
        process.wait()


def check(folder: Path, state: str, count: int) -> None:
    states = [task["state"] for task in json.loads((folder / "report.json").read_text())["tasks"]]
    if states != [state] * count:
        sys.exit(f"expected {count} tasks {state}, and found {len(states)} in {set(states)}")


def seconds(call: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def timed(
    call: Callable[..., object], *arguments: object, **keywords: object
) -> tuple[float, float]:
    """Wall and CPU seconds of a call that waits for a process."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = seconds(call, *arguments, **keywords)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def medians(times: list[tuple[float, float]]) -> tuple[float, float]:
    return median(wall for wall, _ in times), median(cpu for _, cpu in times)


def shown(times: list[tuple[float, float]]) -> str:
    return "{:.2f} s, {:.2f} s of CPU".format(*medians(times))


def local(folder: Path, runs: int) -> Iterator[Row]:
    """`xargs` keeps no logs, ledger or exit codes. The runs alternate, to share any noise."""
    width = len(os.sched_getaffinity(0))
    task = {"command": ["/bin/true"], "cpus": 1, "memory": "1MiB"}
    shapes = {
        "copies of one workload": [{"name": "t", "count": LOCAL_TASKS, **task}],
        "workloads of one copy": [{"name": f"t{n}", **task} for n in range(LOCAL_TASKS)],
    }
    xargs, lines = ["xargs", "-n1", f"-P{width}", "/bin/true"], b"x\n" * LOCAL_TASKS
    parallel = ["parallel", f"-j{width}", "--joblog", folder / "joblog", "/bin/true"]
    gnu = [timed(subprocess.run, parallel, input=lines, check=True)]
    for shape, workloads in shapes.items():
        argv = command(folder, workloads, {"kind": "local", "max-tasks": width})
        ours, theirs = [], []
        for _ in range(runs):
            theirs.append(timed(subprocess.run, xargs, input=lines, check=True))
            with started(argv, folder) as process:
                ours.append(timed(process.wait))
            check(folder, "succeeded", LOCAL_TASKS)
        ratio = medians(ours)[0] / medians(theirs)[0]
        yield (
            f"{LOCAL_TASKS:,} local tasks, {width} at once, as {shape}",
            f"{shown(ours)} ({ratio:.2f} times)",
            f"`xargs -P`: {shown(theirs)}. GNU parallel, once: {shown(gnu)}",
            f"{MOST_TIMES_XARGS} times",
            ratio <= MOST_TIMES_XARGS,
        )


def peak_megabytes(process: subprocess.Popen) -> float:
    """Linux's own high-water mark. `wait4` would count this process's memory at the fork."""
    peak = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak = int(line.split()[1]) if line.startswith("VmHWM") else peak
        time.sleep(0.01)
    return peak * 1024 / 1e6


@contextmanager
def holding_server(count: int) -> Iterator[StandIn]:
    """No task ends until all were submitted, and have been polled together."""
    with StandIn(execute=False, strict=False) as server:
        polls = 0

        def end_all_after_some_polls(method: str, path: str) -> None:
            nonlocal polls
            polls += method == "GET" and len(server.tasks) == count
            if polls == 2 * (count // server.largest_page + 1):
                for task in server.tasks.values():
                    task["state"] = "COMPLETE"

        server.before = end_all_after_some_polls
        yield server


def engine(folder: Path, runs: int) -> Iterator[Row]:
    """Each task is submitted by itself, and its handle is kept. `status` then reads that run."""

    def peak(count: int) -> float:
        with holding_server(count) as server:
            argv = [sys.executable, "-c", ENGINE_PROGRAM, server.url, str(count)]
            with started(argv, folder) as process:
                megabytes = peak_megabytes(process)
        if process.returncode:
            sys.exit("not every task succeeded")
        return megabytes

    def status(*flags: str) -> list[tuple[float, float]]:
        times = []
        for _ in range(runs):
            argv = [sys.executable, "-m", "fleetfit", "status", "--logs", "logs", *flags]
            with started(argv, folder) as process:
                times.append(timed(process.wait))
        return times

    one, least = peak(1), status()
    many = peak(TES_TASKS)
    yield (
        f"{TES_TASKS:,} tasks under way through `Engine`, peak memory",
        f"{many:.0f} MB",
        f"one task: {one:.0f} MB",
        f"{MOST_MEGABYTES} MB",
        many < MOST_MEGABYTES,
    )
    for flags in ((), ("--json",)):
        times = status(*flags)
        yield (
            f"`{' '.join(('status', *flags))}` of those tasks",
            shown(times),
            f"one task: {shown(least)}",
            f"{MOST_STATUS_SECONDS} s",
            medians(times)[0] < MOST_STATUS_SECONDS,
        )
    check(folder, "succeeded", TES_TASKS)


def kills(folder: Path, runs: int) -> Iterator[Row]:
    """The tasks themselves write down each start and end. A lost or repeated one is an error."""
    tasks = 0
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        (own := folder / str(seed)).mkdir()
        (own / "nodes.json").write_text(json.dumps({"machines": [MACHINE]}))
        with chdir(own), patch.dict(os.environ, XDG_STATE_HOME=str(own), XDG_CONFIG_HOME=str(own)):
            site = Site(own, {"kind": "local"}, extra=("--nodes", "nodes.json"))
            tasks += survive_kills(site, seed, workloads=KILLED_WORKLOADS, kills=KILLS_PER_RUN)
    case = f"{runs * KILLS_PER_RUN} kills and as many cancels, in {runs} runs of {tasks:,} tasks"
    yield case, "none lost, none run twice", "", "none", True


def slurm(folder: Path, runs: int) -> Iterator[Row]:
    """From the start of the process until `squeue` lists every copy."""
    rig = folder / "rig"
    exports = subprocess.check_output([SLURM_RIG, "up", rig], text=True)
    within = ["bash", "-c", f'{exports}\nexec "$@"', "bash"]

    def call(*words: str) -> str:
        return subprocess.check_output([*within, *words], text=True)

    def until_listed() -> None:
        while len(call("squeue", "-hr", "-o%i").split()) < SLURM_COPIES:
            time.sleep(0.05)

    def bare() -> None:
        call("sbatch", f"--array=1-{SLURM_COPIES}", "-c16", "-o/dev/null", "--wrap=sleep 60")
        until_listed()

    try:
        workload = {"name": "t", "count": SLURM_COPIES, "cpus": 16, "command": ["sleep", "60"]}
        argv = command(folder, [workload], {"kind": "slurm"})
        ours, theirs = [], []
        for _ in range(runs):
            theirs.append(seconds(bare))
            call("scancel", "--me")
            while call("squeue", "-h"):
                time.sleep(0.1)
            with started([*within, *argv], folder) as process:
                ours.append(seconds(until_listed))
                process.send_signal(signal.SIGINT)
                process.wait()
            check(folder, "canceled", SLURM_COPIES)
    finally:
        subprocess.run([SLURM_RIG, "down", rig], check=True)
    yield (
        f"{SLURM_COPIES:,} copies listed by Slurm",
        f"{median(ours):.2f} s",
        f"`sbatch --array`: {median(theirs):.2f} s",
        f"{MOST_SLURM_SECONDS:g} s",
        median(ours) < MOST_SLURM_SECONDS,
    )


def main() -> None:
    cases = {case.__name__: case for case in (local, engine, kills, slurm)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="|".join(cases), default=list(cases))
    parser.add_argument("--runs", type=int, default=5, help="times are medians of so many")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    print("| Case | fleetfit | Beside it | Target | Met |\n|---|---|---|---|---|")
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            warm_up(Path(folder))
            for *cells, met in cases[name](Path(folder), arguments.runs):
                print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
