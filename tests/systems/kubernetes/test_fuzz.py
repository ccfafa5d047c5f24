"""Damaged manifests and node lists are read or refused. FUZZ_ROUNDS makes the run longer."""

import contextlib
import json
import random

import pytest
import yaml

from fleetfit.model.errors import Invalid
from fleetfit.systems.kubernetes import nodes
from fleetfit.systems.kubernetes.quantities import parse_quantity
from fleetfit.systems.reader import ReadOptions
from fleetfit.systems.rendering import render
from fleetfit.text.files import SourceFile
from tests.inputs.test_mutations import EXAMPLES, PIECES, ROUNDS, VALUES
from tests.support import WORKLOADS
from tests.systems.kubernetes import objects as o

PODS = o.template(
    o.container({"cpu": 1}, {o.GPU: 1, "hugepages-2Mi": "2Mi"}, ports=[{"hostPort": 80}]),
    labels={"app": "x"},
    initContainers=[o.sidecar(env=[{"name": "A", "value": "$(B)"}])],
    affinity=o.anti_affinity({"app": "x"}) | o.node_affinity([o.rule("a", "Gt", "1")]),
    tolerations=[{"key": "a", "value": "b"}],
    resources={"limits": {"cpu": 2}},
    nodeName="n",
)
GROUP = {"replicas": 2, "maxReplicas": 3, "numOfHosts": 2, "template": PODS}
MANIFESTS = [
    list(yaml.load_all(path.read_text(), yaml.CSafeLoader))
    for path in (EXAMPLES / "release.yaml", WORKLOADS / "kubernetes/vision-pytorchjob.yaml")
] + [
    [o.thing("RayCluster", headGroupSpec={"template": PODS}, workerGroupSpecs=[GROUP])],
    [
        o.thing(
            "JobSet", replicatedJobs=[{"template": {"spec": {"completions": 2, "template": PODS}}}]
        )
    ],
    [o.pod(), o.thing("LimitRange", limits=[{"type": "Container", "max": {"cpu": 1}}])],
]
DUMP = [
    o.node("n", {o.GPU: "2"}, {f"{o.GPU}.memory": "16"}, taints=[{"key": "a"}]),
    o.owned(o.thing("Pod", **PODS["spec"]), "DaemonSet", "d"),
]


def damaged(rng, objects):
    """A List of `objects` with one value replaced, each as likely as any other."""
    document = json.loads(o.listing(*objects))
    places, open_ones = [], [document]
    for parent in open_ones:
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            open_ones += [parent[key]] if isinstance(parent[key], dict | list) else []
    parent, key = rng.choice(places)
    parent[key] = rng.choice(VALUES)
    return json.dumps(document)


@pytest.mark.parametrize("sample", range(len(MANIFESTS)))
def test_manifests(sample):
    assert o.workloads(*MANIFESTS[sample])
    rng = random.Random(sample)
    for _ in range(ROUNDS):
        try:
            found = o.workloads(damaged(rng, MANIFESTS[sample]), scale=rng.choice(("min", "max")))
        except Invalid as error:
            assert error.source.line
            continue
        with contextlib.suppress(Invalid):
            render(found, "kubernetes", allow_loss=True)


def test_node_lists():
    assert o.inventory(*DUMP).machines
    rng = random.Random(0)
    for _ in range(ROUNDS * 3):
        with contextlib.suppress(Invalid):
            nodes.read(SourceFile("nodes.json", damaged(rng, DUMP)), ReadOptions(), empty=False)


def test_quantities():
    rng = random.Random(0)
    pieces = [*"0159.eE+-mkKMGi" * 4, *PIECES]
    read = 0
    for _ in range(ROUNDS * 30):
        with contextlib.suppress(Invalid):
            read += parse_quantity("".join(rng.choices(pieces, k=rng.randint(0, 5)))) > 0
    assert read > ROUNDS
