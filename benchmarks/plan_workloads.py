"""The workloads of the planning benchmark, as rows of fleetfit's CSV format."""

import csv
import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

HOSTNAME = "kubernetes.io/hostname"
CARD_SIZES = (16, 24, 40, 80)


class Shape(NamedTuple):
    cpu_millis: int
    memory_mib: int
    gpu_millis: int = 0
    gpu_gb: int = 0


Demand = Counter[Shape]


def small_jobs(random: Random, shapes: int, copies: Callable[[], int]) -> Demand:
    """Distinct shapes, uniform in 0.1 to 4 CPUs and 128 MiB to 16 GiB."""
    demand: Demand = Counter()
    while len(demand) < shapes:
        demand[Shape(random.randint(100, 4000), random.randint(128, 16384))] = copies()
    return demand


def million(random: Random) -> Demand:
    shapes = list(small_jobs(random, 1000, lambda: 1))
    odds = [random.random() for _ in shapes]
    return Counter(shapes) + Counter(random.choices(shapes, odds, k=999_000))


def trace(folder: Path, *, shares: bool = False) -> Demand:
    with gzip.open(folder / "openb_pod_list_default.csv.gz", "rt") as lines:
        return Counter(
            Shape(
                int(pod["cpu_milli"]),
                int(pod["memory_mib"]),
                int(pod["num_gpu"]) * (int(pod["gpu_milli"]) if shares else 1000),
            )
            for pod in csv.DictReader(lines)
        )


def with_card_sizes(random: Random, demand: Demand) -> Demand:
    return Counter(
        {
            shape._replace(gpu_gb=random.choice(CARD_SIZES)) if shape.gpu_millis else shape: copies
            for shape, copies in demand.items()
        }
    )


def sample(random: Random, folder: Path, pods: int) -> Demand:
    return Counter(random.sample(list(with_card_sizes(random, trace(folder)).elements()), pods))


GENERATED: dict[str, Callable[[Random], Demand]] = {
    "services": lambda random: small_jobs(random, 300, lambda: random.randint(1, 20)),
    "distinct": lambda random: small_jobs(random, 5000, lambda: 1),
    "million-copies": million,
    "50000-shapes": lambda random: small_jobs(random, 50_000, lambda: 1),
}
TRACED: dict[str, Callable[[Random, Path], Demand]] = {
    "sample-20": lambda random, folder: sample(random, folder, 20),
    "sample-100": lambda random, folder: sample(random, folder, 100),
    "sample-500": lambda random, folder: sample(random, folder, 500),
    "trace": lambda _, folder: trace(folder),
    "trace-vram": lambda random, folder: with_card_sizes(random, trace(folder)),
    "trace-shares": lambda _, folder: trace(folder, shares=True),
}


def demand_of(name: str, seed: int, folder: Path) -> Demand:
    """The seed also orders the rows, which is all that it changes of a fixed trace."""
    random = Random(seed)
    demand = GENERATED[name](random) if name in GENERATED else TRACED[name](random, folder)
    return Counter(dict(random.sample(list(demand.items()), len(demand))))


def write_demand(demand: Demand, path: Path) -> Path:
    rows = (
        (
            f"job-{number}",
            copies,
            f"{shape.cpu_millis}m",
            f"{shape.memory_mib}MiB",
            shape.gpu_millis / 1000 if shape.gpu_millis % 1000 else shape.gpu_millis // 1000,
            f"{shape.gpu_gb}GB" if shape.gpu_gb else "",
        )
        for number, (shape, copies) in enumerate(demand.items())
    )
    return _write(path, "name count cpus memory gpus gpu_memory", rows)


def packing_instances(folder: Path, into: Path) -> Iterable[tuple[str, int, Demand, Path]]:
    """Each PACO-VMP instance: its name, the best known count, its jobs and its machines."""
    for instance in json.loads(gzip.decompress((folder / "vmp-instances.json.gz").read_bytes())):
        name = instance["name"].removeprefix("VMP_")
        demand = Counter(Shape(1000 * cpu, 1024 * memory) for cpu, memory in instance["vms"])
        machines = (
            (f"size-{number}", size["count"], size["cpu"], f"{size['memory']}GiB", 1)
            for number, size in enumerate(instance["machines"])
        )
        catalog = _write(into / f"{name}-machines.csv", "name count cpus memory price", machines)
        yield name, instance["best_known"], demand, catalog


def _write(path: Path, header: str, rows: Iterable[Iterable[object]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def deployments(random: Random, services: int) -> list[dict]:
    """Ordinary Kubernetes services, and four small daemons."""

    def manifest(kind: str, name: str, requests: dict, spec: dict, pod: dict) -> dict:
        container = {"name": "app", "image": "app", "resources": requests}
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
        template["spec"] |= pod
        spec = spec | {"selector": {"matchLabels": {"app": name}}, "template": template}
        return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    small = {"requests": {"cpu": "50m", "memory": "64Mi"}}
    found = [manifest("DaemonSet", f"daemon-{number}", small, {}, {}) for number in range(4)]
    for number in range(services):
        name, pod = f"service-{number}", {}
        replicas = random.choice((1, 2, 2, 3, 3, 5, 10))
        cpu = random.choice(("50m", "100m", "250m", "500m", "1", "2"))
        resources = {"requests": {"cpu": cpu, "memory": f"{128 << random.randrange(6)}Mi"}}
        if random.random() < 0.3:
            apart = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": HOSTNAME}
            rule = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            pod = {"affinity": {"podAntiAffinity": rule}}
        if random.random() < 0.03:
            resources["limits"] = {"nvidia.com/gpu": 1}
        found.append(manifest("Deployment", name, resources, {"replicas": replicas}, pod))
    return found


def write_used_nodes(random: Random, folder: Path, path: Path) -> Path:
    """The trace's 1,213 GPU nodes, each with a random part of its room in use."""
    with gzip.open(folder / "openb_node_list_gpu_node.csv.gz", "rt") as lines:
        nodes = [
            {
                "name": node["sn"],
                "cpus": f"{int(int(node['cpu_milli']) * random.uniform(0.2, 1))}m",
                "memory": f"{int(int(node['memory_mib']) * random.uniform(0.2, 1))}MiB",
                "gpus": random.randint(0, int(node["gpu"])),
            }
            for node in csv.DictReader(lines)
        ]
    path.write_text(json.dumps({"machines": nodes}))
    return path
