"""The words for what is assumed of Nomad, and warned of."""

WORDS = {
    "mhz-per-cpu": "Nomad's MHz are taken at {mhz_per_cpu:,} to a CPU (--mhz-per-cpu)",
    "unknown-name": "{name:quoted} is not known in a {kind} block, and is ignored{hint}",
    "default-disk": "a Nomad group that states no disk has {default_disk_mib} MiB",
    "not-checked": "not checked: {problem}",
    "no-allocations": "the file lists no allocations, so every node is taken to be idle",
    "unreadable-namespaces": (
        "allocations in namespaces that NOMAD_TOKEN cannot read are not counted"
    ),
    "node-left-out": "left out the node {node}, which is {reason}",
    "task-drivers": "every node is taken to have the task drivers that the work needs",
    "other-clock": (
        "the nodes have {span} MHz to a core, so work stated in cores or CPUs is not counted as"
        " Nomad would; pass --mhz-per-cpu {high}"
    ),
    "distinct-property": "distinct_property on {left:quoted} is not modelled",
    "constraint-not-checked": (
        "a constraint is not checked: it is not one node attribute and a value"
    ),
    "unused-variable": "no job declares the variable {name:quoted}, so it is not used",
    "oversubscription": "unless Nomad's memory oversubscription is on, the request is the limit",
    "default-resources": "states no {missing}, so Nomad's default applies",
    "device-attribute": "{name} holds in Nomad only if a device plugin reports it",
    "label-translated": "Nomad's nodes are taken to give {label} as ${{{key}}}",
    "affinity": "an affinity for nodes is a preference, and is not followed",
    "spread": "a spread is a preference, and is not followed",
    "multiregion": "multiregion is not modelled: the counts are those of one region",
    "volume": "a volume ties the group to the nodes that offer it, which is not checked",
    "nvidia-runtime": 'runtime = "nvidia" reserves no GPU; add a device block',
    "host-devices": "host devices that the driver passes through are not counted",
    "autoscaled-count": "scales from {least:,} to {most:,} copies; counted {chosen:,}{advice}",
    "connect-proxy": "Nomad adds a Connect proxy of {mhz} MHz and {mib} MiB",
    "task-defaults": "{task} states no {missing:or}; assumed Nomad's {figures}",
    "numa": "that the cores share a NUMA node is not checked",
    "task-disk": "Nomad ignores a task's disk; state it in the group's ephemeral_disk",
}
