"""The words for what is assumed of Kubernetes, and warned of."""

WORDS = {
    "any-namespace": "namespaceSelector is taken as any namespace",
    "anti-affinity-topology": (
        "anti-affinity on {key:quoted} is held for machines only: the pods may still share that"
        " domain"
    ),
    "autoscaler-without-target": (
        "this autoscaler is not applied: {target} was not read, has several roles, or has "
        "another autoscaler"
    ),
    "node-left-out": "{nodes:nodes}: left out as {state}",
    "sliced-gpus": "{nodes:nodes}: each GPU is a time slice, and slices share a card's memory",
    "no-gpu-label": (
        "{nodes:nodes}: no label names the GPU model, so work that asks for one avoids it"
    ),
    "gpu-taint": (
        "{nodes:nodes}: only work with a toleration passes the GPU taint here, though a cluster "
        "with ExtendedResourceToleration gives one to every pod that requests a GPU"
    ),
    "waiting-pods": "not counted: {waiting:#pod} still without a node",
    "no-pods-listed": "no pods are listed, so every node is taken as empty (`{save}` lists them)",
    "gpu-ids": "Kubernetes chooses a pod's GPUs itself; the ids here only count them",
    "running-anti-affinity": (
        "anti-affinity with running pods is held only where the work's own rule selects them, "
        "and names one label or is a running pod's rule too; so are spread and affinity, which "
        "count one such pod on a node"
    ),
    "cluster-name": "the cluster is named {cluster}; change metadata.name",
    "no-region": "the plan names no region; add metadata.region",
    "eksctl-zones": (
        "the cluster's availabilityZones must include {zones}; eksctl picks them at random "
        "unless told"
    ),
    "counted-once": "left out {count:#object} whose controller is counted already",
    "gpu-feature-discovery": "nodes have the labels of NVIDIA's GPU feature discovery",
    "unknown-gpu-product": "{label} is not a known GPU; {gpu_product} must be exactly that",
    "node-class": "the cluster has an EC2NodeClass named default",
    "root-volume": "for the work's disk, give the EC2NodeClass a root volume of {volume}Gi or more",
    "limit-range-not-applied": (
        "this LimitRange is not applied: no workload is in its namespace, {namespace:quoted}"
    ),
    "nothing-rented": "the plan rents nothing, so there are no nodes to describe",
    "own-order": "Kubernetes places pods in its own order, and may need more nodes than the plan",
    "device-taints": (
        "nodes with accelerators are tainted, and other work is planned apart from them; EKS gives "
        "the toleration to pods that request the device under the taint's name"
    ),
    "pool-limits": "each pool's limits allow for its autoscalers' most, and one node more",
    "no-spare-room": (
        "Karpenter rents nodes only for pods that wait, so it keeps no spare room; the limits "
        "allow for it, and low-priority placeholder pods would hold it"
    ),
    "pool-name-taken": (
        "only one group can be named {name:quoted}, so work that selects it will not run on {to}"
    ),
    "labels-not-replayed": (
        "nodes differ in {keys:list}, which the replay of the scheduler left out; pods that select "
        "on that may need more nodes"
    ),
    "label-not-given": "selects on {rule}, which these nodes are not given",
    "anti-affinity-within-render": "its anti-affinity holds among workloads rendered together only",
    "pod-resources-refused": (
        "Kubernetes refuses this pod: its containers request more {resource} than the pod itself"
    ),
    "pod-refused": "Kubernetes refuses this pod: {problem}",
    "misplaced-quantity": (
        "Kubernetes does not read {key:quoted} here; put it in requests or limits"
    ),
    "request-without-limit": (
        "Kubernetes refuses {resource} without an equal limit; counted as requested"
    ),
    "small-memory": (
        "{text:quoted} is next to no memory (a bare number is bytes, and m is a thousandth); use Mi"
    ),
    "container-refused": "Kubernetes refuses this container: {problems}",
    "limit-range-default": "a container that states none gets the LimitRange's {listed}",
    "runtime-class-not-read": (
        "the RuntimeClass {name:quoted} was not read, so its overhead is not counted"
    ),
    "amount-not-modelled": "{resource} is not modelled: {amount:,} is an amount, not of devices",
    "shared-memory": (
        "an emptyDir in memory allows {size:size}, and the pod requests {memory:size}; what is "
        "written there takes the pod's memory, so raise the request to make room for it"
    ),
    "nvidia-runtime": "the nvidia runtime exposes GPUs but reserves none",
    "preferred-anti-affinity": "its copies prefer to be apart, so each gets a machine of its own",
    "key-set-twice": "{key:quoted} is set twice; the last counts, as it does for kubectl",
    "no-pods": "this {kind} states no pods, so none is counted",
    "ended": "has ended, so it is not counted",
    "already-running": "runs on a node already; taken as free to move",
    "hook": "is a hook ({hook:quoted}), counted as a task beside the rest; --skip leaves it out",
    "test-hook": "{name:quoted} is a Helm test, which runs only under `helm test`; left out",
    "no-most": "autoscales with no upper bound; counted {count:#copy/copies}",
    "sidecar": "{by} adds the container {container}; assumed that it requests {listed}",
    "sidecar-in-default": "{by} adds the container {container}, which the default figures cover",
    "operator-default": "assumed its operator's default for {listed}",
    "shared-device-claim": (
        "its pods share the devices of the claim {claim:quoted}, which is not modelled; each pod "
        "is given its own"
    ),
    "autoscaled-count": (
        "autoscales from {least:,} to {most:,} copies; counted {count:#copy/copies}{advice}"
    ),
    "host-port-target": "each host port leads to the same port of the container",
    "device-condition": "this condition on a device is not modelled",
    "misspelt-affinity": "Kubernetes does not read {key:quoted}; use {required}",
    "volume-affinity": "a volume's nodeAffinity is not modelled; its pods may be placed elsewhere",
    "resource-quota": "ResourceQuota is not checked; it may hold some pods back",
    "vertical-autoscaler": "a VerticalPodAutoscaler changes requests; those stated are used",
    "unknown-kind": (
        "{kind:quoted} is not a kind that fleetfit reads; its pods are not counted{advice}"
    ),
    "kind-meant": " (did you mean {meant}?)",
    "describe-kind": " ([[kinds]] in fleetfit.toml can describe it)",
    "no-kind": "Kubernetes refuses an object without a `kind`; its pods are not counted",
    "stray-kustomization": (
        "a kustomization is built only from its folder; its pods are not counted"
    ),
    "duplicate-object": "{subject} is also at {origin}; both count",
    "injected-sidecar": "{injector} injects a sidecar, which is not counted",
    "gpu-share-annotation": "{key} is not modelled; the share of a GPU is not counted",
    "exclusive-topology": "{key} is not modelled; the groups may be placed together",
    "misplaced-key": "Kubernetes does not read {key:quoted} here; check its spelling and indent",
}
