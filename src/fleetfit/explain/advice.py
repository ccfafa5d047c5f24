"""The words for changes that would save money."""

WORDS = {
    "cpus": "{name} at {value:millis} CPUs instead of {was:millis}",
    "memory": "{name} at {value:size} instead of {was:size}",
    "arm": "allowing arm64, if the images support it,",
    "burstable": "allowing burstable types, which share their cores,",
    "spot": "running all on spot, which can be taken back,",
}
