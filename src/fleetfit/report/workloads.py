"""`show`: one copy's need as its file states it, before any default. Never its environment."""

from collections.abc import Iterator, Sequence

from fleetfit.explain.selectors import in_words
from fleetfit.model.devices import DeviceRequest
from fleetfit.model.serving import Footprint
from fleetfit.model.units import WHOLE, format_millis, format_size, plural
from fleetfit.model.workload import Workload
from fleetfit.report import terminal
from fleetfit.report.objects import Json, source_object


def workloads_object(workloads: Sequence[Workload]) -> Json:
    return {"workloads": [_workload_object(workload) for workload in workloads]}


def _workload_object(workload: Workload) -> Json:
    resources = workload.resources
    return {
        "name": workload.name,
        "kind": workload.kind,
        "count": workload.count,
        "cpu_millis": resources.cpu_need,
        "memory_bytes": resources.memory_need,
        "disk_bytes": resources.disk_bytes,
        "gpus": _number(resources.gpu_millis),
        "devices": [_request_object(request) for request in resources.devices or ()],
        "time_seconds": workload.time_seconds,
        "duration_seconds": workload.duration_seconds,
        "after": list(workload.after),
        "model": model_object(workload.footprint),
        "conditions": list(_conditions(workload)),
        "format": workload.system,
        "source": source_object(workload.source),
    }


def model_object(need: Footprint | None) -> Json | None:
    """Sizes are for one GPU. Without a GPU they are the host's, and there is no least card."""
    if need is None:
        return None
    return {
        "name": need.name,
        "engine": need.engine,
        "weights_bytes": need.weights_bytes,
        "cache_bytes": need.cache_bytes,
        "runtime_bytes": need.runtime_bytes,
        "gpu_memory_bytes": need.gpu_memory_bytes or None,
        "host_memory_bytes": need.host_bytes or None,
        "gpus": need.cards,
        "compute_capability": need.capability,
        "context": need.context,
        "concurrency": need.concurrency,
        "precision": need.precision,
        "rough": need.rough,
    }


def _request_object(request: DeviceRequest) -> Json:
    return {
        "name": request.name,
        "count": _number(request.millis),
        "models": list(request.models),
        "memory_bytes": request.memory_bytes,
        "where": [str(rule) for rule in request.where],
        "prefer": [{"when": str(one.when), "weight": one.weight} for one in request.prefer],
        "ids": list(request.ids),
    }


def _number(millis: int) -> int | float:
    return millis / WHOLE if millis % WHOLE else millis // WHOLE


def workloads_text(workloads: Sequence[Workload]) -> str:
    if not workloads:
        return "No workloads."
    headers = ("Workload", ">Copies", ">CPUs", ">Memory", ">Disk", ">GPUs", "From")
    parts = [terminal.table(headers, map(_row, workloads))]
    details = [(w.name, "; ".join(more)) for w in workloads if (more := [*_details(w)])]
    if details:
        parts.append(terminal.table(("Workload", "Also asks for"), details))
    copies = plural(sum(workload.count or 0 for workload in workloads), "copy", "copies")
    summary = f"{plural(len(workloads), 'workload')}, {copies}. Figures are for one copy."
    if any(None in (w.resources.cpu_need, w.resources.memory_need) for w in workloads):
        summary += " A dash is a figure that the file does not state: plan and pick assume one."
    return "\n\n".join((*parts, terminal.paragraph(summary)))


def _row(workload: Workload) -> tuple[str, ...]:
    needs = workload.resources
    return (
        workload.name,
        "1/machine" if workload.count is None else f"{workload.count:,}",
        "-" if needs.cpu_need is None else format_millis(needs.cpu_need),
        "-" if needs.memory_need is None else format_size(needs.memory_need),
        "" if needs.disk_bytes is None else format_size(needs.disk_bytes),
        format_millis(needs.gpu_millis) if needs.gpu_millis else "",
        str(workload.source or ""),
    )


def _details(workload: Workload) -> Iterator[str]:
    if workload.footprint:
        yield f"room for {workload.footprint.name}"
    for request in workload.resources.devices or ():
        if not request.is_vague:
            yield str(request)
        if request.ids:
            yield f"device id {', '.join(request.ids)}"
        yield from (f"prefers {one.when} ({one.weight:+})" for one in request.prefer)
    yield from _conditions(workload)


def _conditions(workload: Workload) -> Iterator[str]:
    """What bears on where it may run, apart from its figures."""
    yield from filter(None, (workload.arch, workload.os))
    yield from map(in_words, workload.selectors)
    if workload.resources.zones:
        yield f"zone {' or '.join(workload.resources.zones)}"
    if workload.resources.preemptible:
        yield "preemptible"
    if workload.max_per_machine:
        yield f"at most {workload.max_per_machine:,} on a machine"
    if workload.uniform:
        yield "one machine type"
    if workload.exclusive:
        yield "a machine to itself"
    for mark in sorted(workload.avoids):
        yield mark if mark in workload.marks else f"apart from {mark}"
