"""The order that `Workload.after` puts work in."""

from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from fleetfit.model.errors import Invalid
from fleetfit.model.spelling import did_you_mean
from fleetfit.model.units import quoted
from fleetfit.model.workload import Workload

_MOST_NAMED = 12  # workloads of a cycle, before the rest are only counted


def in_order(workloads: Iterable[Workload]) -> list[Workload]:
    """Return the workloads so that each comes behind all that it waits for.

    Raises:
        Invalid: `after` names no workload, or one that never ends, or forms a cycle.
    """
    named = {workload.name: workload for workload in workloads}
    for workload in named.values():
        for name in workload.after:
            waits = f"{workload.name} is to run after {quoted(name)}"
            if name not in named:
                advice = did_you_mean(name, named)
                raise Invalid(f"{waits}, but no workload has that name{advice}", workload.source)
            if named[name].kind == "service" or named[name].count is None:
                raise Invalid(f"{waits}, which is a service and never ends", workload.source)
    sorter = TopologicalSorter({name: workload.after for name, workload in named.items()})
    try:
        return [named[name] for name in sorter.static_order()]
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = " after ".join(cycle[:_MOST_NAMED])
        if len(cycle) > _MOST_NAMED:
            shown += f", and so on through {len(cycle) - 1:,} workloads"
        message = f"these wait for each other, so none can start: {shown}"
        raise Invalid(message, named[cycle[0]].source) from None


def without(workloads: Iterable[Workload], dropped: Collection[str]) -> list[Workload]:
    """Leave workloads out. What waited for one of them waits for what it waited for."""
    listed = list(workloads)
    waits = {workload.name: workload.after for workload in listed if workload.name in dropped}

    def bypassed(workload: Workload) -> Workload:
        if waits.keys().isdisjoint(workload.after):
            return workload
        seen, names = set(workload.after), list(workload.after)
        for name in names:  # the list grows as it is walked
            names += [earlier for earlier in waits.get(name, ()) if earlier not in seen]
            seen.update(waits.get(name, ()))
        return replace(workload, after=tuple(name for name in names if name not in waits))

    return [bypassed(workload) for workload in listed if workload.name not in dropped]
