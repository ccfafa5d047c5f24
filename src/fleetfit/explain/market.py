"""The words for what is kept back of rented machines."""

WORDS = {
    "overhead-vm": "the system keeps 5% of each machine's memory (--overhead vm)",
    "overhead-eks": (
        "EKS keeps CPU and memory of each machine, and limits its pods (--overhead eks)"
    ),
    "overhead-gke": (
        "GKE keeps CPU and memory of each machine, and limits it to 110 pods (--overhead gke)"
    ),
    "overhead-aks": (
        "AKS keeps CPU and memory of each machine, and limits it to 110 pods (--overhead aks)"
    ),
    "site-rule": "{rule}",
    "reserve": "{cpus:millis} CPUs and {memory:size} are reserved on each machine",
    "no-spot-prices": (
        "the catalog has no spot prices, so preemptible work is priced on demand; `fleetfit "
        "catalog update` fetches them"
    ),
    "slice-as-share": "a {profile} slice is taken as {share}; you must turn MIG on",
}
