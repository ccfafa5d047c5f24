"""The words for what is assumed of Arvados, and warned of."""

WORDS = {
    "always-preemptible": (
        "the site makes the steps of workflows preemptible; pass --spot to size them so"
    ),
    "unknown-key": "{name}: Arvados has no key {key:quoted}",
    "missing-figure": "{name} states no {missing}, which Arvados takes as 0",
    "unknown-stack": "{name} has GPUs, but its Stack is neither cuda nor rocm",
    "bad-version": (
        "{name} is ruled out for GPU containers: {key} {text:quoted} is not of the form X or X.Y"
    ),
    "constraint-not-modelled": "{constraints}.{key} is not modelled",
    "mount": "only tmp mounts take scratch space, so one of kind {kind:quoted} was left out",
    "no-type": "Arvados will find no type for {label}: {why}",
}
