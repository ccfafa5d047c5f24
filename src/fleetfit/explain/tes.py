"""The words for what is assumed of TES, and warned of."""

WORDS = {
    "gpu-guess": "{guess}",
    "not-counted": "the {what} {key:quoted} is not counted{advice}",
    "no-entrypoint": "TES has no entrypoint, so a server may still put the image's first",
}
