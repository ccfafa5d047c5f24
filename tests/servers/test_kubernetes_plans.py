"""Plans on the real scheduler: every pod is placed, and again once nodes are deleted."""

from collections import Counter
from random import Random

import pytest

import fleetfit
from tests.servers.scheduling import ZONE, Stage, deployments
from tests.systems.kubernetes.objects import container, deployment, workloads


def plan(release, **how):
    limits = fleetfit.Limits(max_cpu_millis=32_000)
    return fleetfit.plan(workloads(*release), fleetfit.load_catalog(), limits=limits, **how)


def service(name, replicas, cpus, **spec):
    needs = {"cpu": cpus, "memory": "1Gi"}
    return deployment(container(needs), name=name, replicas=replicas, **spec)


def test_the_scheduler_fills_the_default_plan_and_not_the_exact_one(rig):
    rig("kubernetes")
    release = deployments(8, seed=3)

    def cpus(made):
        return int(
            made["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1]
        )

    def pending(fleet, order):
        with Stage(fleet) as stage:
            return list(stage.create(order).values()).count(None)

    fleet = plan(release)
    assert pending(fleet, Random(1).sample(release, len(release))) == 0
    assert pending(plan(release, scheduler="exact"), sorted(release, key=cpus)) > 0


@pytest.mark.parametrize("survive", ["machine", "zone"])
def test_the_pods_of_deleted_nodes_are_placed_again(rig, survive):
    rig("kubernetes")
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": "web"}}
    web = service("web", 6, "600m", topologySpreadConstraints=[rule])
    release = [service("api", 4, "1500m"), web, service("queue", 1, 3)]
    with Stage(plan(release, survive=survive)) as stage:
        homes = stage.create(release)
        zones = {name: made["metadata"]["labels"][ZONE] for name, made in stage.nodes.items()}
        spread = Counter(zones[home] for pod, home in homes.items() if pod.startswith("web"))
        assert sorted(spread.values()) == [2, 2, 2]
        (busiest, _), *_ = Counter(homes.values()).most_common()
        lost = [n for n in zones if zones[n] == zones[busiest]] if survive == "zone" else [busiest]
        assert {pod.split("-")[0] for pod, home in homes.items() if home not in lost} >= {
            "api",
            "web",
        }
        after = stage.lose(lost)
        assert len(after) == len(homes) and set(after.values()) <= zones.keys() - set(lost)


def test_the_extra_pods_of_an_update_are_placed(rig):
    rig("kubernetes")
    release = [service("api", 7, "1"), service("web", 2, "300m")]
    with Stage(plan(release, surge=True)) as stage:
        stage.create(release)
        assert None not in stage.surge("api", 2).values()
