"""The words for the flags that an answer suggests."""

WORDS = {
    "set": "{change:set}",
    "ignore-constraint": "--ignore-constraint {key:shell}",
    "arch": "--arch {arch}",
    "burstable": "--burstable",
    "type": "--type {name:shell}",
    "spot": "--spot",
    "scale-max": " (--scale max plans for the most)",
}
