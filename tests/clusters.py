"""Dumps of running clusters for tests and benchmarks, small by hand or wasteful by seed."""

from functools import cache
from itertools import count
from random import Random

import fleetfit
from fleetfit.market.overhead import PROFILES
from tests.systems.kubernetes.objects import (
    GPU,
    anti_affinity,
    container,
    node,
    owned,
    pod,
    thing,
)

ZONE, TYPE = "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
REVISION = "7d9f8b6c5d"
MIB = 2**20


@cache
def offer(name):
    return next(m for m in fleetfit.load_catalog().machines if m.name == name)


def price(*names):
    return sum(offer(name).price_nanos for name in names) / 1e9


def eks_node(name, kind="m5.2xlarge", zone=ZONES[0], labels=None, **spec):
    """A node with what EKS leaves allocatable of that type."""
    sold, kept = offer(kind), PROFILES["eks"](offer(kind))
    room = {
        "cpu": f"{sold.cpu_millis - kept.cpu_millis}m",
        "memory": str(sold.memory_bytes - kept.memory_bytes),
        "pods": str(kept.max_pods),
    } | ({GPU: str(sold.gpus)} if sold.gpus else {})
    known = {TYPE: kind, ZONE: zone, "topology.kubernetes.io/region": zone[:-1]}
    return node(name, room, known | (labels or {}), **spec)


def running(name, home, cpu="500m", memory="1Gi", *, owner="Deployment", gpus=0, **spec):
    """A pod `NAMESPACE/APP-SUFFIX` on a node. Without an `owner`, it is bare."""
    namespace, _, name = name.rpartition("/")
    app = name.rpartition("-")[0] or name
    labels = {"app": app, **spec.pop("labels", {})}
    annotations = spec.pop("annotations", {})
    needs = container({"cpu": cpu, "memory": memory}, {GPU: str(gpus)} if gpus else None)
    made = pod(needs, name=name, namespace=namespace or "shop", labels=labels, **spec)
    made["spec"] |= {"nodeName": home} if home else {}
    made["metadata"]["annotations"] = annotations
    if owner == "Deployment":
        made["metadata"]["labels"]["pod-template-hash"] = REVISION
        owned(made, "ReplicaSet", f"{app}-{REVISION}")
    elif owner:
        owned(made, owner, app)
    return made | {"status": {"phase": "Running" if home else "Pending"}}


def budget(app, allowed=None, namespace="shop", **spec):
    selector = {"matchLabels": {"app": app}}
    made = thing("PodDisruptionBudget", app, namespace, "policy/v1", selector=selector, **spec)
    return made | ({} if allowed is None else {"status": {"disruptionsAllowed": allowed}})


def volume(claim, key, value, namespace="shop"):
    """A claim and its volume, which is reachable where the label `key` has that value."""
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}}
    rule = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    where = {"required": {"nodeSelectorTerms": [rule]}}
    return [
        thing("PersistentVolumeClaim", claim, namespace, volumeName=f"pv-{claim}", **size),
        thing("PersistentVolume", f"pv-{claim}", nodeAffinity=where),
    ]


def mount(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def dump(*objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def services(random):
    """Without end: a name, replicas, millicores, MiB and the rest of the pods' spec."""
    for number in count():
        name, rules, draw = f"s{number}", {}, random.random()
        if draw < 0.15:
            rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            rule["labelSelector"] = {"matchLabels": {"app": name}}
            rules = {"topologySpreadConstraints": [rule]}
        elif draw < 0.25:
            rules = {"affinity": anti_affinity({"app": name})}
        replicas = random.randint(2, 3) if "affinity" in rules else random.randint(1, 9)
        cpu = random.choice((100, 100, 250, 250, 500, 500, 750, 1000, 1500, 2000))
        yield name, replicas, cpu, random.choice((128, 256, 512, 1024, 2048, 4096, 6144)), rules


def wasteful(seed, nodes, pods=None):
    """Nodes of a few older types in three zones, and services that leave most of them idle.

    Returns the nodes and the services. They fill a seeded 25% to 75% of the CPUs, or have so many
    `pods`, which are then smaller.
    """
    random = Random(seed)
    kinds = ("m5.2xlarge", "m5.4xlarge", "c5.4xlarge", "r5.2xlarge", "m5.xlarge", "r5.4xlarge")
    kinds = random.sample(kinds, random.randint(1, 3)) if pods is None else kinds[1:3]
    made = [eks_node(f"node-{n}", random.choice(kinds), ZONES[n % 3]) for n in range(nodes)]
    sold = [offer(one["metadata"]["labels"][TYPE]) for one in made]
    part = random.uniform(0.25, 0.75)
    cpus, memory = (part * sum(getattr(m, f) for m in sold) for f in ("cpu_millis", "memory_bytes"))
    chosen, scale = [], 1 if pods is None else 3
    for name, replicas, cpu, mib, rules in services(random):
        cpus, memory = cpus - replicas * cpu, memory - replicas * mib * MIB
        if (pods is None and min(cpus, memory) < 0) or (pods is not None and pods <= 0):
            break
        replicas = replicas if pods is None else min(replicas, pods)
        pods = pods and pods - replicas
        chosen.append((name, replicas, cpu // scale, mib // scale, rules))
    return made, chosen


def placed(nodes, chosen, seed=0):
    """The dump of those nodes, with a daemon on each and the services dealt out evenly."""
    random = Random(seed)
    free = {
        one["metadata"]["name"]: [int(room["cpu"][:-1]) - 100, int(room["memory"]) // MIB - 128]
        for one in nodes
        for room in [one["status"]["allocatable"]]
    }
    names = [list(free)[zone::3] for zone in range(3)]
    pods = [
        running(f"kube-system/agent-{n}", home, "100m", "128Mi", owner="DaemonSet")
        for n, home in enumerate(free)
    ]
    for number, (name, replicas, cpu, mib, rules) in enumerate(chosen):
        used = set()
        for copy in range(replicas):
            zone = names[(number + copy) % 3]
            some = [n for n in random.sample(zone, min(len(zone), 8)) if free[n][1] >= mib]
            home = max(some, key=lambda n: (n not in used, free[n][0]), default=None)
            if home and free[home][0] >= cpu:
                used.add(home)
                free[home] = [free[home][0] - cpu, free[home][1] - mib]
                label = f"team-{number % 5}/{name}-{copy}"
                pods.append(running(label, home, f"{cpu}m", f"{mib}Mi", **rules))
    return dump(*nodes, *pods)
