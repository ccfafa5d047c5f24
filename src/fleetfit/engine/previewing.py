"""`--dry-run`: what would be sent, with no scheduler contacted."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from fleetfit.engine import choosing
from fleetfit.engine.admission import Admission, the_machine
from fleetfit.engine.ledger import work_for
from fleetfit.engine.preparing import prepare
from fleetfit.engine.results import DryRun, Submission
from fleetfit.engine.waiting import Waiting
from fleetfit.inputs.inventory import load_nodes
from fleetfit.model.machine import Inventory
from fleetfit.model.options import Options
from fleetfit.model.workload import Workload
from fleetfit.systems.backend import Attempt
from fleetfit.systems.misfits import refuse_misfits

MASK = "***"


def dry_run(
    workloads: Iterable[Workload],
    table: Mapping[str, Any],
    *,
    nodes: Inventory | None,
    empty: bool,
    options: Options,
    allow_loss: bool,
) -> DryRun:
    """Each workload's first submission, as if it had the machine to itself."""
    settings, backend = choosing.configure(table)
    ready = prepare(workloads, settings, backend, options, allow_loss=allow_loss)
    if nodes is None and settings.kind == "local":
        nodes = load_nodes("local", empty=empty)
    admission, warnings = None, ready.warnings
    if nodes:
        machines = (the_machine(nodes),) if backend.admits else nodes.machines
        unchecked = refuse_misfits(ready, machines, options, settings.name)
        if backend.admits:
            admission = Admission(machines[0], options)
            warnings = (*warnings, *nodes.warnings, *unchecked)
    submissions = []
    for number, workload in enumerate(ready, start=1):
        work = work_for(number, replace(workload, env=tuple((k, MASK) for k, _ in workload.env)))
        copies = (Attempt(work, copy, ticket="TICKET") for copy in range(work.total))
        waiting = Waiting([(work, copies)], admission)
        (batch,) = waiting.take(settings.max_tasks or backend.max_tasks, backend.batch, 1)
        submissions.append(Submission(workload.name, work.total, backend.preview(batch)))
        for attempt in batch:
            waiting.release(attempt)
    return DryRun(
        submissions=tuple(submissions),
        backend=settings.name,
        assumptions=ready.assumptions,
        warnings=warnings,
    )
