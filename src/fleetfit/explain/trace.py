"""The words for what reading the record of an earlier run assumes and warns of."""

WORDS = {
    "measured": (
        "{count:#task states/tasks state} no {what}; assumed the measured use, with no margin"
    ),
    "per-core": "memory is {size:size} for each CPU, or the measured peak where that is more",
    "no-order": "no task is recorded as having waited for another; assumed that none did",
    "left-out": "left out {count:#task} that did not complete ({states:some})",
    "queued": "has no realtime column; took each task's duration, which includes its time queued",
}
