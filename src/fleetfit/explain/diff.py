"""The words for what `diff` assumes and warns of."""

WORDS = {
    "base-fits-nothing": "no fleet held the base, so the change in cost is not known: {problem}",
    "margin-left-out": (
        "the two plans leave different room for kube-scheduler; for so small a change that is "
        "chance, and it is not counted as a change in cost"
    ),
}
