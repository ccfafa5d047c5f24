"""The words for what reading an Argo workflow assumes and warns of."""

WORDS = {
    "when": "runs only on a condition; assumed that it does",
    "fan-out": (
        "runs once for each item of a list that is known only at run time; assumed 1 "
        "(--set '{name}.count=N' says how many)"
    ),
    "recursion": "calls itself; counted one round",
    "not-found": "the template {name:quoted} is in none of the files, so it is not counted",
    "resource": "creates a Kubernetes object, whose own pods are not counted",
    "patch": "podSpecPatch is left out, as it is known only at run time; requests may be larger",
    "parallelism": "parallelism is kept only within each loop, so the run may take longer",
    "hooks": "the pods of hooks are not counted",
    "lock": "synchronization is not modelled, so the run may take longer",
    "daemon": "is a daemon; taken as a task that the later steps do not wait for",
    "suspend": "waits for a time or for a person, which is not counted",
    "template": "the template {name:quoted} is started by no Workflow here, so it is not counted",
    "cron": "is a CronWorkflow; counted one run",
}
