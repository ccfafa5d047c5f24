"""Plans tried on the real kube-scheduler, in orders that the search did not see.

eval "$(tests/servers/rigs/kubernetes up /tmp/rig-kubernetes)"
python -m benchmarks.scheduler            # trials: the default plan beside --scheduler exact
python -m benchmarks.scheduler --speed    # seconds for 100 and 5,000 Deployments; needs no rig
"""

import argparse
import json
import tempfile
from pathlib import Path
from random import Random
from statistics import mean

import yaml

import fleetfit
from benchmarks.measure import FLEETFIT, measure
from tests.servers.scheduling import Stage, deployments

SIZES = (12, 25, 50, 100)
LIMITS = fleetfit.Limits(max_cpu_millis=32_000)


def trials(seeds: range, orders: int) -> None:
    catalog, margins, clean = fleetfit.load_catalog(), [], {"auto": [], "exact": []}
    for seed in seeds:
        release = deployments(SIZES[seed % len(SIZES)], seed)
        workloads = fleetfit.read({"apiVersion": "v1", "kind": "List", "items": release})
        pending = {}
        for scheduler, times in (("auto", orders), ("exact", 1)):
            fleet = fleetfit.plan(workloads, catalog, limits=LIMITS, scheduler=scheduler)
            if scheduler == "auto":
                margins.append(fleet.cost_per_hour / fleet.exact_cost_per_hour - 1)
            pending[scheduler] = []
            for order in range(times):
                with Stage(fleet, zone=(None, "one")[order % 2]) as stage:
                    homes = stage.create(Random(f"{seed}/{order}").sample(release, len(release)))
                    pending[scheduler].append(list(homes.values()).count(None))
            clean[scheduler] += [not count for count in pending[scheduler]]
        print(
            f"seed {seed}: {len(release)} Deployments, margin {margins[-1]:.1%}, Pending {pending}"
        )
    for scheduler, outcomes in clean.items():
        print(
            f"--scheduler {scheduler}: no Pending pod in {sum(outcomes)} of {len(outcomes)} trials"
        )
    print(f"mean margin over the exact plan: {mean(margins):.1%}")


def speed(seed: int) -> None:
    for count in (100, 5000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "release.yaml")
            path.write_text(yaml.dump_all(deployments(count, seed), Dumper=yaml.CSafeDumper))
            for scheduler in ("auto", "exact"):
                flags = ["--json", "--max-cpus", "32", "--scheduler", scheduler]
                used = measure(FLEETFIT, "plan", path, *flags)
                answer = json.loads(used.output)
                margin = answer["cost_per_hour"] / answer["exact_cost_per_hour"] - 1
                print(
                    f"{count:,} Deployments, --scheduler {scheduler}: "
                    f"{used.cpu_seconds:.1f} s of CPU, {used.seconds:.1f} s in all, "
                    f"margin {margin:.1%}, {answer['orders_tried']} orders"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--seed", type=int, default=1000, help="of the first release")
    parser.add_argument("--releases", type=int, default=8)
    parser.add_argument("--orders", type=int, default=3, help="for each release")
    given = parser.parse_args()
    if given.speed:
        speed(given.seed)
    else:
        trials(range(given.seed, given.seed + given.releases), given.orders)
