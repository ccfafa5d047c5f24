"""`show`: one copy's need as its file states it, before any default. Never its environment."""

from collections.abc import Iterator, Sequence

from fleetfit.answers.facts import conditions, facts
from fleetfit.model.units import format_millis, format_size, plural
from fleetfit.model.workload import Workload
from fleetfit.report import terminal
from fleetfit.report.objects import Json, source_object


def workloads_object(workloads: Sequence[Workload]) -> Json:
    return {"workloads": [facts(w) | {"source": source_object(w.source)} for w in workloads]}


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
    yield from conditions(workload)
