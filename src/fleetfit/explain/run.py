"""The words for what `run` assumes and warns of."""

WORDS = {
    "copy-variable-not-expanded": (
        "no shell will expand ${copy_variable} in its command; write the command as sh -c '...'"
    ),
    "defaults": "states no {guesses}; assumed {values}",
    "environment-changed": (
        "its command or env has changed, but --resume keeps {copies} of the old one"
    ),
    "earlier-run-live": "this is a new run, beside the one in {folder}, which is still going",
    "earlier-run-unreadable": "this is a new run, beside an earlier one: {error}",
    "earlier-run-unfinished": (
        "the run in {folder} was cut off with {left:#task} under way, and this is a new one; "
        "--resume would have continued it"
    ),
    "not-shared": "this run cannot share the machine with your other runs: {error}",
    "variable-replaced": "its {name} is replaced by the cards that it is given",
    "device-ids-replaced": "its device ids say how many cards it gets, not which",
}
