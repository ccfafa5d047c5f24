"""The words for what `diff` warns of."""

WORDS = {
    "base-fits-nothing": "no fleet held the base, so the change in cost is not known: {problem}",
}
