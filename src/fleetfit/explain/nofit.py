"""The words for why nothing fits, line by line."""

WORDS = {
    "has": "has",
    "leaves": "leaves after overhead",
    "cpus-over": "cpus {wanted:millis} is {by:millis} over what {type} {limit}",
    "volume": "{type} can be given a volume of at most {most:size}",
    "size-over": "{what} {wanted:size} is {by:rough} over what {type} {limit}",
    "daemon-too-big": "{type} is too small for the daemon {daemons:list}",
    "type": "{type} {why}",
    "type-clause": "{type}: {why}",
    "gpu-clause": "{type}: GPU {why}",
    "named": "{name}: {why}",
    "no-gpu": "{type} has no GPU",
    "too-few-gpus": "{type} has {has:#GPU}, not {wanted:millis}",
    "one": "nothing fits {name}, which needs {need:need}",
    "several": "no one type holds each of {names:list}; `fleetfit plan` can mix types",
    "types": "Of {count:#type} in {catalog}:",
    "ruled-out": "  {count:>{width},} ruled out by {rule}",
    "no-common-zone": "  the rest have no one zone that suits every workload",
    "nearest": "Nearest misses:",
    "item": "  {item}",
    "typo": "Check the name: {typo}",
    "by-opt-in": "not being asked for (arm64, burstable, GPU slice, not NVIDIA)",
    "by-spot": "being spot only",
    "by-arch": "arch {value}",
    "by-os": "os {value}",
    "by-devices": "{value:requests}",
    "by-selector": "{value:selector}",
    "by-taint": "a taint",
    "by-apart": "what a daemon holds",
    "by-counted": "by the volumes, interfaces or cores that it can take",
    "by-pods": "having no room beside daemons, or for so many pods",
    "by-cpus": "cpus {value:millis}",
    "by-memory": "memory {value:size}",
    "by-disk": "disk {value:size}",
    "smallest-change": "Smallest change, which fits {type}: {flags:words}",
    "gpu-flag": "If you gave --gpu-{what}, change that flag instead.",
    "fits-apart": "Each copy fits alone: `fleetfit plan` spreads them over several machines.",
    "no-spot-prices": "The catalog has no spot prices; `fleetfit catalog update` fetches them.",
    "no-one-region": "no one region has a type for each of {names:some}",
    "holder-unpriced": "{type}, with {cpus:millis} CPUs, holds it but has no price.",
    "holder-too-big": (
        "{type}, with {cpus:millis} CPUs, holds it but is over --max-cpus {most:millis}."
    ),
    "nor": "Nothing fits {names:some} either.",
    "no-fleet": "no fleet holds every copy at once, though each fits alone",
    "no-fleet-found": (
        "the search found no fleet that holds every copy at once, and no proof that there is "
        "none; a longer --solve-time may settle it"
    ),
    "limits": "What limits it:",
    "counts": (
        "  by their counts, only {machines:#machine} can take the {copies:#copy/copies} of "
        "{names:some}"
    ),
    "uniform": "  all copies must be on one type for {names:some}",
    "max-types": "  --max-types {most}",
    "min-machines": "  --min-machines {least}, none of them empty, for {copies:#copy/copies}",
    "no-one-host": "no type holds {need:need} at once",
}
