"""The words for what `schedule` assumes, warns of and refuses."""

WORDS = {
    "limit-as-duration": (
        "has no duration; assumed that it runs for its whole time limit "
        "(--set 'NAME.duration=20m' gives one)"
    ),
    "all-rented": "keeps to one type of machine, so it is not split between your nodes and others",
    "over-limit": "is expected to take longer than its time limit, which would end it",
    "service": "is a service; taken as a task that ends, whose copies need not run at once",
    "topology": "has rules on zones or on its neighbours, which a schedule does not keep",
    "waits": "waits for a job that is known only by its number; say which with {change:set}",
    "claims": "has persistent volumes, which a schedule neither prices nor follows",
    "one-run": "runs on a timetable; counted one run",
    "late": "nothing can finish within {deadline:time}",
    "none-found": "no schedule was found that finishes within {deadline:time}, given {limits:list}",
    "one-task": "  {names:list} takes {work:time}, after {boot:time} of start-up",
    "chain": "  this chain takes {work:time}, after {boot:time} of start-up: {names:chain}",
    "throttle": "  {name} runs {jobs:,} times, and only {at_once:,} at once",
    "too-few-cpus": "  at --quota-cpus {most:millis}, the work alone takes {seconds:time}",
    "too-few-gpus": "  at --quota-gpus {most:millis}, the work alone takes {seconds:time}",
    "earliest": "The earliest finish is {seconds:time}: --deadline {seconds}s",
    "earliest-found": "The earliest finish found is {seconds:time}: --deadline {seconds}s",
    "stalled": "no schedule was found, however long it may take, given {limits:list}",
    "widest": "  {name} needs room for {parts:,} copies at the same moment",
    "holder-over-quota": (
        "  the smallest type that holds it, {type}, has {cpus:millis} CPUs and {gpus:#GPU}, "
        "which is over {quotas:or}"
    ),
    "quota-cpus": "--quota-cpus {most:millis}",
    "quota-gpus": "--quota-gpus {most}",
    "max-types": "--max-types {most}",
    "counts": "how many machines exist",
    "one-type": "the work that must keep to one type",
    "batch-queues": (
        "each type has its own job queue; send each workload to the one whose Metadata names it "
        "(--json lists them all, under pool)"
    ),
    "batch-order": "a pool holds no order or throttle; whatever submits the jobs must keep those",
    "batch-quota": "AWS Batch limits each type apart, so the queues together may pass the quota",
    "batch-owned": "the pool counts on your own nodes too, which AWS Batch does not use",
    "batch-spot": "spot machines may be taken back; give each job definition a retry strategy",
    "no-duration": (
        "{name} has no duration; give one with the key `duration`, or as in {change:set}{advice}"
    ),
    "two-without-duration": (
        "{name} has no duration, nor has 1 other; give one with the key `duration`, or as in --set "
        "'*.duration=30m'{advice}"
    ),
    "no-durations": (
        "{name} has no duration, nor have {others:,} others; give one with the key `duration`, or "
        "as in --set '*.duration=30m'{advice}"
    ),
    "never-ends": ". A service never ends: `plan` prices it, and --skip leaves it out",
}
