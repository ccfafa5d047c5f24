"""Small Kubernetes objects for tests."""

import json

import yaml

from fleetfit.systems.kubernetes import nodes
from fleetfit.systems.kubernetes.read import read
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.files import SourceFile

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"


def container(requests=None, limits=None, name="c", **fields):
    stated = {"requests": requests, "limits": limits}
    resources = {key: amounts for key, amounts in stated.items() if amounts}
    return {"name": name, "image": "example/app", "resources": resources, **fields}


def sidecar(requests=None, limits=None, name="sidecar", **fields):
    return container(requests, limits, name, restartPolicy="Always", **fields)


def template(*containers, labels=None, **spec):
    spec = {"containers": list(containers) or [container()], **spec}
    return {"metadata": {"labels": labels or {}}, "spec": spec}


def thing(kind, name="x", namespace=None, api="v1", **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def pod(*containers, name="x", namespace=None, labels=None, **spec):
    made = thing("Pod", name, namespace, **template(*containers, **spec)["spec"])
    made["metadata"]["labels"] = labels or {}
    return made


def deployment(*containers, name="x", namespace=None, replicas=1, kind="Deployment", **spec):
    pods = template(*containers, **{"labels": {"app": name}, **spec})
    counts = {} if kind == "DaemonSet" else {"replicas": replicas}
    selector = {"matchLabels": pods["metadata"]["labels"]}
    return thing(kind, name, namespace, "apps/v1", selector=selector, template=pods, **counts)


def node(name="n", room=None, labels=None, **spec):
    room = {"cpu": "4", "memory": "8Gi", "ephemeral-storage": "10Gi", "pods": "110", **(room or {})}
    made = thing("Node", name, **spec)
    made["metadata"]["labels"] = {HOSTNAME: name, **(labels or {})}
    ready = [{"type": "Ready", "status": "True"}]
    return made | {"status": {"capacity": room, "allocatable": dict(room), "conditions": ready}}


def owned(made, kind, name):
    made["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return made


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms):
    listed = [{"matchExpressions": list(term)} for term in terms]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}


def anti_affinity(labels, preferred=False, **fields):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME, **fields}
    if preferred:
        return {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}
    return {"podAntiAffinity": {REQUIRED: [term]}}


def text(*objects):
    return yaml.dump_all(objects, Dumper=yaml.CSafeDumper, sort_keys=False)


def listing(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def workloads(*objects, **options):
    written = objects[0] if isinstance(objects[0], str) else text(*objects)
    return read([SourceFile("app.yaml", written)], ReadOptions(**options))


def workload(*objects, **options):
    (only,) = workloads(*objects, **options)
    return only


def inventory(*objects, empty=False):
    return nodes.read(SourceFile("nodes.json", listing(*objects)), ReadOptions(), empty=empty)
