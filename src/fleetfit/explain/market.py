"""The words for what is kept back of rented machines."""

WORDS = {
    "overhead-vm": "the system keeps 5% of each machine's memory (--overhead vm)",
    "overhead-eks": (
        "EKS and its daemons keep CPU and memory of each machine, and limit its pods "
        "(--overhead eks)"
    ),
    "overhead-gke": (
        "GKE and its daemons keep CPU and memory of each machine, and limit it to 110 pods "
        "(--overhead gke)"
    ),
    "overhead-aks": (
        "AKS and its daemons keep CPU and memory of each machine, and limit it to 250 pods "
        "(--overhead aks)"
    ),
    "site-rule": "{rule}",
    "reserve": "{cpus:millis} CPUs and {memory:size} are reserved on each machine",
    "no-spot-prices": (
        "the catalog has no spot prices, so preemptible work is priced on demand; `fleetfit "
        "catalog update` fetches them"
    ),
    "time-slice": "{resource} is taken as 1/{ways} of a GPU, as the time-slicing ConfigMap says",
    "time-slice-whole": (
        "{resource} is taken as a whole GPU; add the device plugin's time-slicing ConfigMap to "
        "the files, and cards are shared as it says"
    ),
    "slice-as-share": "a {profile} slice is taken as {share}; you must turn MIG on",
}
