"""One warning for each thing that bears on fit and is not modelled."""

import re
from collections.abc import Iterable

from fleetfit.explain import because
from fleetfit.model.units import quoted
from fleetfit.systems.kubernetes.kinds import KINDS
from fleetfit.systems.kubernetes.manifests import Manifest
from fleetfit.systems.kubernetes.node_rules import PREFERRED, REQUIRED
from fleetfit.systems.kubernetes.pod_requests import containers_of
from fleetfit.systems.kubernetes.quantities import CPU, MEMORY, is_extended
from fleetfit.systems.notes import Notes
from fleetfit.text.documents import Node

_INJECTORS = {
    "vault.hashicorp.com/agent-inject": "Vault",
    "dapr.io/enabled": "Dapr",
    "consul.hashicorp.com/connect-inject": "Consul",
    "gke-gcsfuse/volumes": "Cloud Storage FUSE",
}
_ANNOTATIONS = {
    "gpu-fraction": "kubernetes.gpu-share-annotation",
    "gpu-memory": "kubernetes.gpu-share-annotation",
    "alpha.jobset.sigs.k8s.io/exclusive-topology": "kubernetes.exclusive-topology",
    "leaderworkerset.sigs.k8s.io/exclusive-topology": "kubernetes.exclusive-topology",
}
_PLACEMENT = {"nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints"}
_POD = _PLACEMENT | {"containers", "initContainers", "resources", "overhead", "hostNetwork"}
_COUNTS = {"replicas", "parallelism", "completions"}
_AFFINITIES = {"nodeAffinity", "podAffinity", "podAntiAffinity"}
_FIT_KEYS = {
    spelling
    for key in (*_POD, *_COUNTS, *_AFFINITIES, "requests", "limits", "nodeSelectorTerms")
    for spelling in (key.lower(), key.lower().removesuffix("s"), key.lower() + "s")
}
# These quote pods, or hold figures that are not a pod's.
_NO_PODS = {
    "CustomResourceDefinition",
    "PodTemplate",
    "ControllerRevision",
    "ClusterPolicy",
    "Policy",
    "NodePool",
    "Provisioner",
    "KafkaTopic",
    "ScaledObject",
    "HTTPScaledObject",
    "Middleware",
}
_ONLY_SETTINGS = re.compile(
    r"(?:Policy|Policies|Class|Autoscaler|ClaimTemplate|Claim|ServingRuntime|AnalysisTemplate"
    r"|Monitor|Route|Issuer|Secret|Constraint|Queue|Dashboard)$"
)
_NO_PODS_GROUPS = (
    *("source.toolkit.fluxcd.io", "image.toolkit.fluxcd.io", "notification.toolkit.fluxcd.io"),
    *("networking.k8s.io", "networking.istio.io", "cert-manager.io", "longhorn.io"),
    *(
        "cluster.x-k8s.io",
        "upbound.io",
        "crossplane.io",
        "services.k8s.aws",
        "cnrm.cloud.google.com",
    ),
)
# Operators run these at their defaults, so an object need say nothing at all.
_OPERATED = re.compile(
    r"(?:Cluster|Deployment|Job|Collector|Prometheus|Alertmanager|Grafana|Keycloak|Kafka|Kibana"
    r"|Elasticsearch|Redis|Jaeger|ArgoCD|VirtualMachine|FluxInstance|InferenceService|Rollout)$"
)
_COUNT_KEY = re.compile(
    r"(?:replicas?|instances|members|nodes|workers|servers|brokers|shards|replica_?count)$"
    r"|^(?:count|(?:cluster|group|ensemble)Size|(?:node|instance|worker|server|member)Count)$",
    re.IGNORECASE,
)
# What custom kinds call their pods and copies, or the chart or repository that has them.
_POD_KEYS = (
    *("containers", "container", "image", "podTemplate", "predictor", "runtimeRef"),
    *("replicas", "instances", "nodeSets"),
    *("chart", "chartRef", "repoURL"),
)
_LABEL_KEYS = ("labels", "annotations", "selector", "matchLabels")


def warn_of_pod(template: Node, notes: Notes) -> None:
    spec = template["spec"]
    affinity = spec["affinity"]
    _warn_of_metadata(template["metadata"], notes)
    _warn_of_strays(spec, _POD, notes)
    _warn_of_strays(affinity, _AFFINITIES, notes)
    for rules in affinity.mapping().values():
        for key, rule in rules.mapping().items() if rules.key in _AFFINITIES else ():
            if key not in (REQUIRED, PREFERRED):
                notes.warn(rule, "kubernetes.misspelt-affinity", key=key, required=REQUIRED)
    if "kind" not in template:
        _warn_of_strays(template, set(), notes)
    for _, container in containers_of(spec):
        _warn_of_strays(container, {"resources"}, notes)


def warn_of_workload(manifest: Manifest, notes: Notes) -> None:
    """For a kind that is read: what stands outside its pod templates."""
    spec = manifest.spec
    _warn_of_strays(manifest.node, set(), notes)
    if manifest.kind != "Pod":
        counts = {"parallelism", "completions"} if manifest.kind == "Job" else {"replicas"}
        _warn_of_strays(spec, set() if manifest.kind == "CronJob" else counts, notes)
    if manifest.kind == "CronJob":
        _warn_of_strays(spec["jobTemplate"]["spec"], {"parallelism", "completions"}, notes)
    if manifest.kind in ("JobSet", "LeaderWorkerSet"):
        _warn_of_metadata(manifest.node["metadata"], notes)


def warn_of_other(manifest: Manifest, notes: Notes) -> None:
    """For a kind that is not read."""
    kind, node = manifest.kind, manifest.node
    if kind == "Namespace":
        _warn_of_metadata(node["metadata"], notes)
    elif kind == "PersistentVolume" and manifest.spec["nodeAffinity"]:
        notes.warn(manifest.spec["nodeAffinity"], "kubernetes.volume-affinity")
    elif kind == "ResourceQuota":
        notes.warn(node, "kubernetes.resource-quota")
    elif kind == "VerticalPodAutoscaler":
        if manifest.spec["updatePolicy"]["updateMode"].text() != "Off":
            notes.warn(node, "kubernetes.vertical-autoscaler")
    elif manifest.group == "kustomize.config.k8s.io":
        notes.warn(node, "kubernetes.stray-kustomization", name=node.file)
    elif runs_pods(manifest):
        others = {*KINDS, "List"} - {kind}
        meant = next((known for known in others if known.lower() == kind.strip().lower()), None)
        advice = because("kubernetes.describe-kind") if "." in manifest.group else ""
        notes.warn(
            node,
            "kubernetes.unknown-kind" if kind else "kubernetes.no-kind",
            name=manifest.name or "an object",
            kind=f"{node['apiVersion'].text() or ''} {kind}".strip(),
            advice=because("kubernetes.kind-meant", meant=meant) if meant else advice,
        )


def runs_pods(manifest: Manifest) -> bool:
    """Whether an object runs pods, or looks as if it does."""
    kind, node, group = manifest.kind, manifest.node, manifest.group
    if kind in KINDS:
        return True
    if kind in _NO_PODS or _ONLY_SETTINGS.search(kind) or group.endswith(_NO_PODS_GROUPS):
        return False
    if "." not in group:
        return _holds_pods(manifest.spec or node["objects"] or node["items"], custom=False)
    size = manifest.spec["size"].value if "size" in manifest.spec else None
    counted = isinstance(size, str) and size.isdecimal()
    return counted or bool(_OPERATED.search(kind)) or _holds_pods(manifest.spec or node["objects"])


def warn_of_twins(objects: Iterable[Manifest], notes: Notes) -> None:
    """A cluster keeps the last of two objects of one name, but they may be meant for two."""
    firsts: dict[tuple[str, str, str], Node] = {}
    for manifest in objects:
        if manifest.kind in KINDS and manifest.node["metadata"]["name"]:
            key = manifest.kind, manifest.namespace, manifest.name
            if (first := firsts.setdefault(key, manifest.node)) is not manifest.node:
                subject = f"{manifest.kind} {quoted(manifest.name)}"
                notes.warn(
                    manifest.node,
                    "kubernetes.duplicate-object",
                    subject=subject,
                    origin=first.source,
                )


def _holds_pods(node: Node, *, custom: bool = True) -> bool:
    """Whether containers, or the requests or copies of an operator's pods, are anywhere in it."""
    if not isinstance(node.value, dict):
        return isinstance(node.value, list) and any(_holds_pods(x, custom=custom) for x in node)
    if node.key in _LABEL_KEYS:
        return False
    if node.key in ("requests", "limits") and any(
        key in (CPU, MEMORY) or is_extended(key) for key in node.value
    ):
        return True
    if any(key in node for key in _POD_KEYS):
        return True
    if custom and any(_COUNT_KEY.search(key) and _is_count(x) for key, x in node.value.items()):
        return True
    return any(_holds_pods(item, custom=custom) for item in node.value.values())


def _is_count(node: Node) -> bool:
    return isinstance(node.value, str) and node.value.isdecimal() and node.value != "0"


def _warn_of_metadata(metadata: Node, notes: Notes) -> None:
    for key, value in (metadata["labels"].mapping() | metadata["annotations"].mapping()).items():
        if key in _INJECTORS and value.text() in ("true", "enabled"):
            notes.warn(value, "kubernetes.injected-sidecar", injector=_INJECTORS[key])
        elif key in _ANNOTATIONS:
            notes.warn(value, _ANNOTATIONS[key], key=key)


def _warn_of_strays(node: Node, read_here: set[str], notes: Notes) -> None:
    """A key that bears on fit, misspelt or at the wrong depth."""
    for key, value in node.mapping().items():
        if key.lower() in _FIT_KEYS and key not in read_here and value.value:
            notes.warn(value, "kubernetes.misplaced-key", key=key)
