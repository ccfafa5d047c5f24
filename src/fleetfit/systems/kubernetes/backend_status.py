"""What a Job and its pod say of a task."""

from datetime import UTC, datetime
from typing import Any

from fleetfit.systems.backend import OUT_OF_MEMORY, Status, Use, exited, seconds_between

Object = dict[str, Any]
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")  # no wait will mend these
_POD_SECONDS = 30  # within which a Job has its pod, unless something forbids it
_NO_POD = "its Job has no pod, as under a quota or a policy; kubectl describe job says why"
_ROUTINE = (None, "ContainerCreating", "PodInitializing")


def containers_of(pod: Object) -> list[Object]:
    """Their statuses, in the order in which they run."""
    status = pod["status"]
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def status_of(job: Object | None, pod: Object | None, cancels: int) -> Status:
    """`cancels` counts the times that the Job was deleted, a grace period apart."""
    phase = pod["status"].get("phase") if pod else None
    if job is None or job["metadata"].get("deletionTimestamp"):
        # A pod whose node does not answer stays listed, so it gets one grace period and no more.
        if phase == "Running" and cancels == 1:
            return Status("running")
        return Status("canceled", reason="its Job was deleted")
    if pod and phase in ("Succeeded", "Failed"):
        return _ending(pod)
    if _condition(job, "Complete"):
        return exited(0)
    if failed := _condition(job, "Failed") or _condition(job, "FailureTarget"):
        if not pod:
            return Status("lost", reason=f"its pod is gone: {failed.get('message')}")
        if _condition(pod, "DisruptionTarget") or phase == "Pending":
            return _ending(pod)
    if pod:
        return _progress(pod)
    age = seconds_between(job["metadata"]["creationTimestamp"], datetime.now(UTC).isoformat())
    return Status("queued", reason=_NO_POD if (age or 0) > _POD_SECONDS else None)


def _condition(found: Object, kind: str, value: str = "True") -> Object | None:
    conditions = found["status"].get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, value)), None)


def _ending(pod: Object) -> Status:
    status = pod["status"]
    ends = [end for each in containers_of(pod) if (end := each.get("state", {}).get("terminated"))]
    times = [seconds_between(end.get("startedAt"), end.get("finishedAt")) for end in ends]
    use = Use(sum(filter(None, times)) if any(t is not None for t in times) else None)
    bad: Object = next((end for end in ends if end.get("exitCode")), {})
    code = bad.get("exitCode")
    if status.get("phase") == "Succeeded" and not pod["metadata"].get("deletionTimestamp"):
        return Status("succeeded", 0, use=use)
    if bad.get("reason") == "OOMKilled":
        return Status("failed", code, OUT_OF_MEMORY, use=use)
    if taken := _condition(pod, "DisruptionTarget"):
        return Status("preempted", code, taken.get("message") or taken.get("reason"), use=use)
    if status.get("reason") == "DeadlineExceeded":
        return Status("failed", code, "ran past its time limit", use=use)
    if pod["metadata"].get("deletionTimestamp"):
        return Status("canceled", code, "its pod was deleted", use=use)
    return Status("failed", code, status.get("message") or bad.get("message"), use=use)


def _progress(pod: Object) -> Status:
    states = [each.get("state", {}) for each in containers_of(pod)]
    waits = [s["waiting"] for s in states if s.get("waiting", {}).get("reason") not in _ROUTINE]
    for wait in waits:
        said = ": ".join(filter(None, (wait["reason"], wait.get("message"))))
        return Status("failed" if wait["reason"] in _HOPELESS else "queued", reason=said)
    if pod["status"].get("phase") == "Running" or any("running" in state for state in states):
        return Status("running")
    unscheduled = _condition(pod, "PodScheduled", "False") or {}
    return Status("queued", reason=unscheduled.get("message"))
