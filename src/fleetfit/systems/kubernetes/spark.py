"""A SparkApplication's cores and JVM sizes, as the requests that Spark gives its pods."""

import re
from fractions import Fraction
from typing import Any

from fleetfit.model.errors import Invalid
from fleetfit.model.units import MIB, parse_number, quoted
from fleetfit.systems.kubernetes.manifests import Manifest, made
from fleetfit.text.documents import Node

_SIZE = re.compile(r"([0-9]{1,15}) ?(?:([kmgtp])i?b?|(b))?", re.IGNORECASE)
_LEAST_OVERHEAD = 384 * MIB
_DEFAULT_MEMORY = 1024 * MIB
_FACTORS = {"Python": Fraction(2, 5), "R": Fraction(2, 5)}  # and a tenth for the JVM's languages


def with_requests(manifest: Manifest) -> Manifest:
    """Return the object with `resources` and counts in its `driver` and its `executor`."""
    spec = manifest.spec["template"] if manifest.kind.startswith("Scheduled") else manifest.spec
    roles = {name: _role(name, spec) for name in ("driver", "executor")}
    return Manifest(manifest.kind, made({**manifest.node.mapping(), "spec": roles}, manifest.node))


def _role(name: str, spec: Node) -> Node:
    role, conf = spec[name], spec["sparkConf"]
    pod = role["template"]["spec"]

    def stated(key: str, setting: str | None = None) -> Node:
        return role[key] or conf[setting or f"spark.{name}.{key}"]

    memory = stated("memory").parse(_size) or _DEFAULT_MEMORY
    factor = conf[f"spark.{name}.memoryOverheadFactor"] or spec["memoryOverheadFactor"]
    share = (factor or conf["spark.kubernetes.memoryOverheadFactor"]).parse(parse_number)
    share = _FACTORS.get(spec["type"].text() or "", Fraction(1, 10)) if share is None else share
    overhead = stated("memoryOverhead").parse(_size)
    memory += max(memory * share // MIB * MIB, _LEAST_OVERHEAD) if overhead is None else overhead
    fields: dict[str, Any] = {"instances": "1"}
    if name == "executor":
        memory += conf["spark.executor.pyspark.memory"].parse(_size) or 0
        if conf["spark.memory.offHeap.enabled"].flag():
            memory += conf["spark.memory.offHeap.size"].parse(lambda text: _size(text, 1)) or 0
        fields = _executors(stated("instances"), spec)
    cores = stated("coreRequest", f"spark.kubernetes.{name}.request.cores") or stated("cores")
    gpu = role["gpu"]
    fields["resources"] = {
        "requests": {"cpu": cores or "1", "memory": str(memory)},
        "limits": {gpu["name"].text(): gpu["quantity"]} if gpu["name"] else {},
    }
    fields["nodeSelector"] = role["nodeSelector"] or pod["nodeSelector"] or spec["nodeSelector"]
    fields["containers"] = role["sidecars"]
    return made({**pod.mapping(), **role.mapping(), **fields}, role)


def _executors(instances: Node, spec: Node) -> dict[str, Any]:
    def dynamic(key: str) -> Node:
        return spec["dynamicAllocation"][key] or spec["sparkConf"][f"spark.dynamicAllocation.{key}"]

    if not dynamic("enabled").flag():
        return {"instances": instances or "1"}
    first = max(instances.count() or 1, dynamic("initialExecutors").count() or 0)
    bounds = {key: dynamic(key) for key in ("minExecutors", "maxExecutors")}
    return {"instances": str(first), **bounds}


def _size(text: str, bare: int = MIB) -> int:
    """The JVM's units are all binary."""
    if not (found := _SIZE.fullmatch(text.strip())):
        raise Invalid(f"{quoted(text)} is not a size that Spark reads, such as 512m or 4g")
    unit: int = 1024 ** ("kmgtp".index(found[2].lower()) + 1) if found[2] else bare
    return int(found[1]) * (1 if found[3] else unit)
