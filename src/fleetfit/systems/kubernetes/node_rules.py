"""Which nodes a pod accepts, and which taints it bears."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fleetfit.model.errors import Invalid
from fleetfit.model.machine import parse_arch
from fleetfit.model.selectors import (
    ARCH,
    CAPACITY_TYPE,
    NODE_NAME,
    OLDER_KEYS,
    OS,
    Requirement,
    Selector,
    Toleration,
    require,
)
from fleetfit.model.units import quoted
from fleetfit.systems.kubernetes.manifests import text_mapping
from fleetfit.systems.kubernetes.quantities import is_extended
from fleetfit.text.documents import Node

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
NODE_OPERATORS = (*SET_OPERATORS, "Gt", "Lt")
MAX_RUNTIME_RULES = 64  # each is copied to every pod of the RuntimeClass

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_GKE = "cloud.google.com/gke-"
SPOT_LABELS = {
    CAPACITY_TYPE: "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
# The DaemonSet controller adds these to its pods.
DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{condition}", None, effect)
    for effect, conditions in (
        ("NoExecute", "not-ready unreachable"),
        ("NoSchedule", "disk-pressure memory-pressure pid-pressure unschedulable"),
    )
    for condition in conditions.split()
)
_NO_NETWORK = Toleration("node.kubernetes.io/network-unavailable", None, "NoSchedule")


class NodeRules(NamedTuple):
    arch: str | None
    os: str | None
    selectors: tuple[Selector, ...]
    tolerations: tuple[Toleration, ...]


def node_rules(spec: Node, runtime: Node, *, daemon: bool, bound: bool) -> NodeRules:
    """`runtime` is the `scheduling` of the pod's RuntimeClass.

    A pod that is `bound` came from a cluster, where its nodeName records a choice already made.
    """
    if len(runtime["nodeSelector"].mapping()) + len([*runtime["tolerations"]]) > MAX_RUNTIME_RULES:
        raise runtime.error(f"has more than {MAX_RUNTIME_RULES} selectors and tolerations")
    labels = text_mapping(runtime["nodeSelector"]) | text_mapping(spec["nodeSelector"])
    arch, os = None, spec["os"]["name"].text()
    selectors = []
    for key, value in labels.items():
        meaning = OLDER_KEYS.get(key, key)
        if meaning == OS and os in (None, value) and value in ("linux", "windows"):
            os = value
        elif meaning == ARCH and arch is None and (arch := _arch(value)):
            continue
        else:
            selectors.append(require(key, value))
    if required := spec["affinity"]["nodeAffinity"][REQUIRED]:
        selectors += _affinity(required, by_name=not (daemon and bound))
    tolerations = [_toleration(node) for node in (*spec["tolerations"], *runtime["tolerations"])]
    if (name := spec["nodeName"].text()) and not bound:
        selectors.append(require(NODE_NAME, name))
        tolerations.append(Toleration(effect="NoSchedule"))  # it goes past the scheduler
    if daemon:
        tolerations += DAEMON_TOLERATIONS
        tolerations += [_NO_NETWORK] if spec["hostNetwork"].flag() else []
    return NodeRules(arch, os and os.lower(), tuple(selectors), tuple(dict.fromkeys(tolerations)))


def arch_label(arch: str) -> str:
    return "amd64" if arch == "x86_64" else arch


def _arch(label: str) -> str | None:
    """None for a spelling that no node's label has, such as aarch64."""
    with suppress(Invalid):
        if arch_label(arch := parse_arch(label)) == label:
            return arch
    return None


def asks_for_spot(selectors: Iterable[Selector]) -> bool:
    return any(
        rule.operator == "In" and SPOT_LABELS.get(rule.key) in rule.values
        for selector in selectors
        for term in selector.terms
        for rule in term
    )


def added_tolerations(
    selectors: Iterable[Selector], resources: Iterable[str]
) -> tuple[Toleration, ...]:
    """GKE taints its accelerator nodes, and lets in the pods that request the accelerator."""
    on_gke = any(key.startswith(_GKE) for selector in selectors for key in selector.keys)
    return tuple(Toleration(r, None, "NoSchedule") for r in resources if on_gke and is_extended(r))


def _affinity(required: Node, *, by_name: bool) -> list[Selector]:
    """The DaemonSet controller pins each pod `by_name`, which is no wish of the DaemonSet's."""
    terms = []
    for term in required["nodeSelectorTerms"]:
        rules = [requirement(node, NODE_OPERATORS) for node in term["matchExpressions"]]
        fields = [requirement(node, ("In", "NotIn")) for node in term["matchFields"]]
        if any(field.key != NODE_NAME for field in fields):
            raise term["matchFields"].error(f"the only field of a node is {NODE_NAME}")
        if rules or fields:
            terms.append((*rules, *(fields if by_name else ())))
    if not terms:
        raise required.error("this matches no node; give nodeSelectorTerms some matchExpressions")
    return [Selector(tuple(terms))] if all(terms) else []


def requirement(node: Node, operators: tuple[str, ...]) -> Requirement:
    key, operator, values = node["key"].text(), node["operator"].text(), node["values"].texts()
    if not key:
        raise node.error("this expression needs a key")
    if operator not in operators:
        problem = f"{quoted(operator or '')} is not one of {', '.join(operators)}"
        raise node["operator"].error(problem)
    if operator in ("Gt", "Lt"):
        if len(values) != 1 or not re.fullmatch(r"[+-]?[0-9]{1,18}", values[0]):
            raise node["values"].error(f"{operator} takes one whole number")
    elif bool(values) != (operator in ("In", "NotIn")):
        raise node["values"].error(f"{operator} takes {'no' if values else 'one or more'} values")
    return Requirement(key, operator, values)


def _toleration(node: Node) -> Toleration:
    key, effect = node["key"].text() or "", node["effect"].text() or ""
    operator = node["operator"].text() or "Equal"
    if operator not in ("Equal", "Exists"):
        raise node["operator"].error(f"{quoted(operator)} is neither Equal nor Exists")
    if effect and effect not in _EFFECTS:
        raise node["effect"].error(f"{quoted(effect)} is not one of {', '.join(_EFFECTS)}")
    if not key and operator != "Exists":
        raise node.error("a toleration without a key needs `operator: Exists`")
    return Toleration(key, None if operator == "Exists" else node["value"].text() or "", effect)
