"""The words for what finding and editing input assumes and warns of."""

WORDS = {
    "one-gpu": "says which GPU and not how many; assumed 1",
    "skip-matches-nothing": "--skip {glob:quoted} matches no workload{hint}",
    "set-matches-nothing": "--set {glob:quoted} matches no workload",
    "ignore-matches-nothing": "--ignore-constraint {glob:quoted} matches no selector{advice}",
    "gpu-flags-idle": "the --gpu-* flags change nothing: no workload asks for a GPU",
    "node-with-slice": (
        "{name} has a slice of a card, which counts as one GPU with the listed memory"
    ),
    "saved-while-busy": (
        "--empty frees this list's devices, but it has only the CPUs and memory that were free "
        "when it was saved; save it with `nodes --empty`"
    ),
    "set-implies-gpu": "--set gives its {key} and not its gpus; assumed 1",
    "set-changes-nothing": "--set {glob}.{key} changes nothing: none of those asks for a GPU",
    "key-implies-gpu": "says which GPU and not how many; assumed 1",
    "totals-row": "the last row is taken to be a total and left out; rename it if it is not",
    "named-twice": "is named twice, and was read once",
    "files-without-workloads": "skipped {in_folders:#file that holds/files that hold} no workload",
    "skipped": "skipped, since it {problem}",
    "all-gpus": "asks for all GPUs; assumed {count} (--set '{name}.gpus=N' says how many)",
}
