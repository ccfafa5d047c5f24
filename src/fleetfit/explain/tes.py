"""The words for what is assumed of TES, and warned of."""

WORDS = {
    "gpu-guess": "TES has no field for GPUs; took a backend parameter to mean {request}",
    "not-counted": "the {what} {key:quoted} is not counted{advice}",
    "no-entrypoint": "TES has no entrypoint, so a server may still put the image's first",
}
