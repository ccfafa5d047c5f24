"""`fleetfit size` on six Nextflow runs and 97 services, and against a real Prometheus.

python -m benchmarks.size --data FOLDER [--only tasks|services|prometheus]

FOLDER holds usage/: see docs/internals/benchmarks.md. Prometheus needs root, and 3 GB of disk.
"""

import argparse
import csv
import gzip
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import fleetfit
from benchmarks.measure import FLEETFIT, measure, verdict

MIB, DAY = 2**20, 86400
# The rules' constants were chosen on these runs, and on the first, third, ... service by id.
TUNED_ON, HELD_OUT = ("eager", "mag", "rnaseq"), ("chipseq", "iwd", "methylseq")
CORES, MEMORY = 64, 256 * 2**30  # of the machine that the services' percentages are taken of


def sizes_of(rows):
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        file.flush()
        return {one.workload: one for one in fleetfit.size(fleetfit.load_usage(file.name)).sizes}


def replay(tasks, firsts):
    """Memory-hours held over those at the true peaks, and the share of tasks that ran again."""
    held = true = again = 0
    for task in tasks:
        peak, took, memory = int(task["peak_rss"]), int(task["realtime"]), firsts[task["process"]]
        true, again = true + peak * took, again + (peak > memory)
        while peak > memory:
            held, memory = held + memory * took, 2 * memory
        held += memory * took
    return held / true, again / len(tasks)


def one_run(path):
    processes = defaultdict(list)
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            if row["status"] == "COMPLETED" and row["peak_rss"].isdigit():
                processes[row["process"]].append(row)
    draws = []
    for seed in range(3):
        random, seen, unseen, largest = np.random.default_rng(seed), [], [], {}
        for name, tasks in processes.items():
            if len(tasks) >= 10:
                tasks, half = list(random.permutation(tasks)), len(tasks) // 2
                seen += tasks[:half]
                unseen += tasks[half:]
                largest[name] = max(1.2 * max(int(t["peak_rss"]) for t in tasks[:half]), 128 * MIB)
        ours = {name: size.memory_bytes for name, size in sizes_of(seen).items()}
        draws.append((*replay(unseen, ours), *replay(unseen, largest)))
    return np.mean(draws, axis=0)


def tasks(data):
    runs = {name: one_run(data / f"nextflow-{name}.csv.gz") for name in (*TUNED_ON, *HELD_OUT)}
    print("| Run | fleetfit | Largest seen x 1.2 |\n|---|---|---|")
    groups = {name: [name] for name in runs} | {"tuned on": TUNED_ON, "held out": HELD_OUT}
    for title, names in (groups | {"all six": [*runs]}).items():
        held, again, theirs, their_again = np.array([runs[name] for name in names]).T
        ours = geometric_mean(held)
        print(
            f"| {title} | {ours:.3f} ({again.mean():.1%})"
            f" | {geometric_mean(theirs):.3f} ({their_again.mean():.1%}) |"
        )
    print(f"At most 1.20: {verdict(ours <= 1.2)}. At most 3% again: {verdict(again.max() <= 0.03)}")


def services(data):
    table = np.loadtxt(data / "google-jobs.csv.gz", delimiter=",", skiprows=1)
    table *= (1, 60, CORES / 100, MEMORY / 100)
    table[:, 2:] = np.stack((table[:, 2].round(3), table[:, 3].round()), axis=1)
    jobs, trials = np.unique(table[:, 0]), []
    for days in (3, 5, 7):
        seen, unseen = table[table[:, 1] < days * DAY], table[table[:, 1] >= days * DAY]
        unseen = unseen[unseen[:, 1] < (days + 3) * DAY]
        ours = sizes_of(
            [
                {"workload": int(job), "time": int(moment), "cpus": cpus, "memory": int(memory)}
                for job, moment, cpus, memory in seen.tolist()
            ]
        )
        for number, job in enumerate(jobs):
            past, size = seen[seen[:, 0] == job], ours[str(int(job))]
            cpus, memory = unseen[unseen[:, 0] == job][:, 2:].T
            for rule, cores, held in (
                (0, size.cpu_millis / 1000, size.memory_bytes),
                (1, np.quantile(past[:, 2], 0.95), past[:, 3].max() * 1.15),
            ):
                short = held < memory.max(), (cpus > cores).mean()
                trials.append((number % 2, rule, held, memory.max(), cores, cpus.mean(), *short))
    trials = np.array(trials)
    print("| Services | Rule | Memory | Too small | CPU | CPU short |\n|---|---|---|---|---|---|")
    for title, halves in (("tuned on", [0]), ("held out", [1]), ("all", [0, 1])):
        results = []
        for rule, name in enumerate(("fleetfit", "KRR")):
            some = trials[np.isin(trials[:, 0], halves) & (trials[:, 1] == rule)]
            held, peak, cores, used, small, short = some[:, 2:].sum(axis=0)
            results.append((held, small, short, cores))
            print(
                f"| {title} | {name} | {held / peak:.3f} | {small:.0f} of {len(some)}"
                f" | {cores / used:.3f} | {short / len(some):.1%} |"
            )
        met = (np.array(results[0]) <= np.array(results[1]) * (1, 1, 1, 1.15)).all()
        print(f"As safe, no more memory, at most 15% more CPU: {verdict(met)}")


def write_cluster(metrics):
    """500 Deployments of two pods of two containers. Each was rolled out once in the 14 days."""
    random, now = np.random.default_rng(0), int(time.time())
    times = np.arange(now - 14 * DAY, now + 900, 300)
    for number in range(500):
        namespace, name = f"team-{number % 25}", f"app{number}"
        for version, life in enumerate(np.split(times, [random.integers(100, len(times) - 100)])):
            for pod in (f"{name}-v{version}-{copy}" for copy in range(2)):
                chain = ("ReplicaSet", f"{name}-v{version}"), ("Deployment", name)
                metrics.owned(life[::72], namespace, pod, *chain[: 2 - int(pod[-1])])
                for container, scale in (("app", 1 + number % 7), ("proxy", 0.25)):
                    labels = {"namespace": namespace, "pod": pod, "container": container}
                    cores = scale * random.gamma(4, 0.02, len(life))
                    memory = (scale * random.uniform(150, 250, len(life)) * MIB).astype(int)
                    metrics.use(life, cores, memory, **labels)
                    metrics.stated(life[::72], "requests", scale / 2, scale * 2**30, **labels)


def from_prometheus(data):
    from tests.servers.metrics import prometheus

    with prometheus(write_cluster) as url:
        used = measure(FLEETFIT, "size", url, "--json")
    answer = json.loads(used.output)
    samples = sum(size["samples"] for size in answer["sizes"])
    assert len(answer["sizes"]) == 1000 and samples > 0.99 * 2000 * 14 * 288 and answer["before"]
    print(
        f"2,000 containers, {samples:,} samples of CPU: {used.seconds:.1f} s"
        f" ({used.cpu_seconds:.1f} s of CPU), {used.megabytes:.0f} MB."
        f" Within 60 s and 500 MB: {verdict(used.seconds <= 60 and used.megabytes <= 500)}"
    )


def main():
    parts = {"tasks": tasks, "services": services, "prometheus": from_prometheus}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared"))
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.data / "usage")


if __name__ == "__main__":
    main()
