"""The GPU-sharing experiment of Weng et al., "Beware of Fragmentation", USENIX ATC 2023.

    python -m benchmarks.place [--traces FOLDER] [--seeds 3] [--scale 10]

FOLDER holds the `openb_*.csv.gz` files of Alibaba's 2023 GPU cluster trace. Pods arrive until they
ask for 130% of the cluster's GPUs, and the figure is the share of the GPUs that is then allocated.
Best fit is written here from the paper's rule, apart from fleetfit, as a check of the set-up.
"""

import argparse
import csv
import gzip
import random
import resource
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from fleetfit import place
from fleetfit.answers.place import usability
from fleetfit.answers.place.results import Layout
from fleetfit.model.devices import DeviceRequest, device_group
from fleetfit.model.machine import Machine
from fleetfit.model.resources import Resources
from fleetfit.model.units import MIB, WHOLE
from fleetfit.model.workload import Workload

# The authors' allocation ratios in percent: best fit, and their own policy, FGD.
PUBLISHED = {
    "default": (93.08, 95.39),
    "gpuspec33": (93.09, 94.55),
    "multigpu50": (95.74, 97.18),
    "gpushare100": (85.01, 86.90),
    "cpu250": (91.45, 93.41),
}
FIRST_SEED = 42
TUNING_LISTS, TUNING_SEED = ("default", "gpushare100"), 1
CONSTANTS = {"IMPATIENCE": (0.005, 0.02, 0.08), "TOGETHER": (0, 0.12, 0.3), "LEAN": (0.6, 0.8, 1)}
ORDERS = "given", "best"


class Pod(NamedTuple):
    cpu: int
    memory: int
    gpus: int
    share: int
    models: tuple[str, ...]

    @property
    def millis(self) -> int:
        return self.gpus * self.share


class Node(NamedTuple):
    cpu: int
    memory: int
    gpus: int
    model: str


class Run(NamedTuple):
    percent: float
    seconds: float
    cpu_seconds: float
    megabytes: float
    pods: int


def rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def experiment(traces: Path, name: str, seed: int, scale: int) -> tuple[list[Pod], list[Node]]:
    nodes = scale * [
        Node(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])
        for row in rows(traces / "openb_node_list_gpu_node.csv.gz")
    ]
    listed = scale * [
        Pod(
            *(int(row[key]) for key in ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli")),
            tuple(filter(None, row.get("gpu_spec", "").split("|"))),
        )
        for row in rows(traces / f"openb_pod_list_{name}.csv.gz")
    ]
    chance = random.Random(seed)
    pods = chance.sample(listed, len(listed))
    demand = sum(pod.millis for pod in pods)
    target = sum(node.gpus for node in nodes) * WHOLE * 13 // 10
    if demand > target:
        while demand > target:
            demand -= pods.pop().millis  # they are shuffled, so the last is a random one
    else:
        while demand + (pod := chance.choice(listed)).share <= target:
            pods.append(pod)
            demand += pod.millis
    return pods, nodes


def best_fit(pods: list[Pod], nodes: list[Node]) -> int:
    """Millis placed by taking the node with the least CPU and GPU left, and its fullest card."""
    cpu, memory, gpus, models = (np.array(column) for column in zip(*nodes, strict=True))
    cards = WHOLE * (np.arange(gpus.max()) < gpus[:, None])
    most_cpu, most_millis = cpu.max(), WHOLE * gpus.max()
    placed = 0
    for pod in pods:
        fits = (cpu >= pod.cpu) & (memory >= pod.memory) & ((cards >= pod.share).sum(1) >= pod.gpus)
        if pod.models:
            fits &= np.isin(models, pod.models)
        if fits.any():
            node = np.where(fits, cpu / most_cpu + cards.sum(1) / most_millis, np.inf).argmin()
            roomy = [card for card in cards[node].argsort() if cards[node, card] >= pod.share]
            cards[node, roomy[: pod.gpus]] -= pod.share
            cpu[node] -= pod.cpu
            memory[node] -= pod.memory
            placed += pod.millis
    return placed


def with_fleetfit(pods: list[Pod], nodes: list[Node], order: str) -> int:
    def resources(pod: Pod) -> Resources:
        devices = ()
        if pod.gpus:
            devices = (DeviceRequest(count=pod.gpus, share_millis=pod.share, models=pod.models),)
        return Resources(cpu_millis=pod.cpu, memory_bytes=pod.memory * MIB, devices=devices)

    workloads = [Workload(name=f"pod-{n}", resources=resources(pod)) for n, pod in enumerate(pods)]
    machines = [
        Machine(
            name=f"node-{n}",
            cpu_millis=node.cpu,
            memory_bytes=node.memory * MIB,
            devices=(device_group(f"nvidia/gpu/{node.model}", node.gpus),),
            max_pods=1001,
        )
        for n, node in enumerate(nodes)
    ]
    return checked(place(workloads, machines, order=order), pods, nodes)


def checked(layout: Layout, pods: list[Pod], nodes: list[Node]) -> int:
    """Millis placed, once the trace's own figures show that no node or card is overfilled."""
    cpu: Counter[str] = Counter()
    memory: Counter[str] = Counter()
    cards: Counter[tuple[str, str]] = Counter()
    for one in layout.placements:
        pod = pods[int(one.workload.removeprefix("pod-"))]
        node = nodes[int(one.node.removeprefix("node-"))]
        ids = {card for devices in one.devices for card in devices.ids}
        cpu[one.node] += pod.cpu
        memory[one.node] += pod.memory
        for card in ids:
            cards[one.node, card] += pod.share
            assert int(card) < node.gpus and cards[one.node, card] <= WHOLE, one
        assert cpu[one.node] <= node.cpu and memory[one.node] <= node.memory, one
        assert len(ids) == pod.gpus and node.model in (pod.models or (node.model,)), one
    return cards.total()


def run(traces: Path, name: str, seed: int, policy: str, scale: int) -> Run:
    pods, nodes = experiment(traces, name, seed, scale)
    start, cpu_start = time.perf_counter(), time.process_time()
    placed = best_fit(pods, nodes) if policy == "best fit" else with_fleetfit(pods, nodes, policy)
    return Run(
        100 * placed / (WHOLE * sum(node.gpus for node in nodes)),
        time.perf_counter() - start,
        time.process_time() - cpu_start,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,  # Linux counts kilobytes
        len(pods),
    )


def measure(traces: Path, name: str, seeds: int, policy: str, scale: int = 1) -> list[Run]:
    """Each run has a new process, so that its peak memory and its cold caches are its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        jobs = [pool.submit(run, traces, name, FIRST_SEED + n, policy, scale) for n in range(seeds)]
        return [job.result() for job in jobs]


def tune(traces: Path) -> None:
    """Try each mix of the policy's constants on two lists, with a seed that is not reported."""
    header(*CONSTANTS, "Mean of the two lists")
    for values in product(*CONSTANTS.values()):
        with patch.multiple(usability, **dict(zip(CONSTANTS, values, strict=True))):
            runs = [run(traces, name, TUNING_SEED, "given", 1) for name in TUNING_LISTS]
        row(*values, f"{fmean(one.percent for one in runs):.2f}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def spread(runs: list[Run]) -> str:
    percents = [one.percent for one in runs]
    return f"{fmean(percents):.2f} ± {pstdev(percents):.2f}"


def slowest(runs: list[Run]) -> str:
    _, seconds, cpu_seconds, megabytes, _ = map(max, zip(*runs, strict=True))
    return f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU), {megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traces", type=Path, default=Path("../shared/traces"))
    parser.add_argument("--seeds", type=int, default=3, help="the paper has 10")
    parser.add_argument("--scale", type=int, default=10, help="of the scaling run; 1 skips it")
    parser.add_argument("--tune", action="store_true", help="compare settings of the constants")
    arguments = parser.parse_args()
    if arguments.tune:
        tune(arguments.traces)
        return

    print(f"GPUs allocated in %: mean ± deviation of {arguments.seeds} seeds.\n")
    published = "Best fit, published", "FGD, published"
    header("Pod list", "Best fit", *published, "`--order given`", "Default order")
    runs: dict[tuple[str, str], list[Run]] = {}
    for name, (their_best_fit, fgd) in PUBLISHED.items():
        for policy in ("best fit", *ORDERS):
            runs[name, policy] = measure(arguments.traces, name, arguments.seeds, policy)
        ours = (spread(runs[name, order]) for order in ORDERS)
        row(name, spread(runs[name, "best fit"]), f"{their_best_fit:.2f}", f"{fgd:.2f}", *ours)

    print("\nThe slowest run and the highest peak memory.\n")
    header("Pod list", "Pods", "`--order given`", "Default order")
    for name in PUBLISHED:
        pods = max(one.pods for one in runs[name, "given"])
        row(name, f"{pods:,}", *(slowest(runs[name, order]) for order in ORDERS))
    if (scale := arguments.scale) > 1:
        cells = []
        for order in ORDERS:
            # The sizes alternate, to share any drift in the machine's speed.
            both = [measure(arguments.traces, "default", 1, order, n)[0] for n in (1, scale) * 3]
            small, large = (median(one.cpu_seconds for one in both[n::2]) for n in (0, 1))
            cells.append(f"{slowest(both[1::2])}; {large / small:.1f} times the CPU time")
        row(f"default, {scale} times the pods and nodes", f"{both[1].pods:,}", *cells)


if __name__ == "__main__":
    main()
