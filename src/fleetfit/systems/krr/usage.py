"""The JSON of `krr simple -f json`: each container's requests, and what KRR advises."""

from math import ceil

from msgspec.structs import replace

from fleetfit.explain import make_note
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.resources import Resources
from fleetfit.model.units import MAX_BYTES, MAX_CPU_MILLIS, MIB, WHOLE, parse_number, within
from fleetfit.model.usage import History, Usage
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile


def recognises(file: SourceFile) -> bool:
    return file.may_have_key("scans") and any("scans" in node for node in file.documents)


def usage(file: SourceFile, since_seconds: int) -> Usage:
    histories = tuple(_history(scan) for node in file.documents for scan in node["scans"])
    if not histories:
        raise Invalid("is KRR's, and lists no container", Source(file.name))
    return Usage(
        histories=histories, assumptions=(make_note("size.krr", source=Source(file.name)),)
    )


def _history(scan: Node) -> History:
    found, advice = scan["object"], scan["recommended"]
    if not (name := found["name"].text()):
        raise found.error("a scan needs an object with a name")
    requests, limits = (_resources(found["allocations"][key]) for key in ("requests", "limits"))
    advised, scaler = _resources(advice["requests"]), found["hpa"]
    if advised.memory_bytes:
        advised = replace(advised, memory_bytes=ceil(advised.memory_bytes / MIB) * MIB)
    running = sum(not pod["deleted"].flag() for pod in found["pods"])
    return History(
        workload=f"{found['namespace'].text() or 'default'}/{name}",
        container=found["container"].text(),
        controller=found["kind"].text(),
        copies=running if found["pods"].value else None,
        source=scan.source,
        requested=found.build(
            replace,
            requests,
            cpu_limit_millis=limits.cpu_millis,
            memory_limit_bytes=limits.memory_bytes,
        ),
        scales_on=frozenset(
            key for key in ("cpu", "memory") if scaler[f"target_{key}_utilization_percentage"]
        ),
        killed_at_bytes=0 if "OOMKill" in (advice["info"]["memory"].text() or "") else None,
        advised=advised,
    )


def _resources(pair: Node) -> Resources:
    return Resources(
        cpu_millis=_amount(pair["cpu"], WHOLE, MAX_CPU_MILLIS),
        memory_bytes=_amount(pair["memory"], 1, MAX_BYTES),
    )


def _amount(node: Node, unit: int, most: int) -> int | None:
    """Cores or bytes, alone or beside a severity. KRR writes "?" where it cannot tell."""
    figure = node["value"] if isinstance(node.value, dict) else node
    if (figure.text() or "?").lower() in ("?", "nan"):
        return None
    return figure.parse(lambda text: within(round(parse_number(text) * unit), most, text)) or None
