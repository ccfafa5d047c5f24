"""`run_async`: from workloads to results."""

import asyncio
import os
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from fleetfit.answers.place.nodes import Nodes, as_inventory
from fleetfit.engine import choosing
from fleetfit.engine.admission import Admission, the_machine
from fleetfit.engine.board import Board, Listener, without_secrets
from fleetfit.engine.driver import Driver
from fleetfit.engine.ledger import Ledger, create, latest, series
from fleetfit.engine.preparing import prepare
from fleetfit.engine.results import Event, Run
from fleetfit.engine.resuming import Remainder, tasks_of, unfinished_business
from fleetfit.engine.waiting import Waiting
from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.notes import Source
from fleetfit.model.options import DEFAULT_OPTIONS, Options
from fleetfit.model.units import plural
from fleetfit.model.workload import Workload, Workloads
from fleetfit.systems.backend import Away
from fleetfit.systems.misfits import refuse_misfits

T = TypeVar("T")


async def run_async(
    workloads: Workload | Iterable[Workload],
    on: str | Mapping[str, Any] = "local",
    *,
    nodes: Nodes | None = None,
    empty: bool = False,
    options: Options = DEFAULT_OPTIONS,
    retries: int = 0,
    resume: bool = False,
    allow_loss: bool = False,
    logs: str | os.PathLike[str] | None = None,
    on_event: Listener | None = None,
) -> Run:
    """Run every copy of `workloads` to its end. A task that fails is a result, not an error.

    `on` is a kind of backend, or a table with the keys of one `[[backends]]` entry. The other
    keywords are the flags of those names. Canceling the call cancels all that it started.
    """
    if retries < 0:
        raise Invalid("retries cannot be negative")
    if not isinstance(on, str | Mapping):
        raise Invalid("on is a kind of backend, or a table with the keys of a [[backends]] entry")
    given = Workloads.of(workloads)
    settings, backend = choosing.configure(
        choosing.table_for(on, []) if isinstance(on, str) else on
    )
    ready = prepare(given, settings, backend, options, allow_loss=allow_loss)
    runs = series(given, settings.name, logs)
    earlier = latest(runs)

    def tell(message: str) -> None:
        if on_event:
            on_event(Event("notice", message=without_secrets(message, *ready)))

    async def patiently(call: Callable[[], Awaitable[T]]) -> T:
        for pause in range(settings.max_attempts - 1):
            try:
                return await call()
            except Away as error:
                tell(f"waiting: {error.message}")
                await asyncio.sleep(min(2**pause, 30))
        return await call()

    async with AsyncExitStack() as stack:
        stack.push_async_callback(backend.close)

        def open_ledger(folder: Path) -> tuple[Ledger, Remainder]:
            stack.callback((ledger := Ledger(folder)).close)
            return ledger, Remainder(ledger, ready)

        if resume and earlier is None:
            raise Invalid(
                f"there is no run of these files on {settings.name} to resume in {runs.parent};"
                " give the same files, --on and --logs as before"
            )
        resumed = open_ledger(earlier) if resume and earlier else None
        to_start = resumed[1].unfinished if resumed else ready
        warnings = [*ready.warnings, *(() if resume else unfinished_business(earlier))]

        # Everything that can refuse the run comes before a new folder, which would be the latest.
        found = None if nodes is None else as_inventory(nodes)
        found = found or await patiently(lambda: backend.nodes(empty=empty))
        admission = None
        if found:
            warnings += found.warnings
            machines = found.machines
            if backend.admits:
                machines = (the_machine(found, resumed[1].adopted if resumed else ()),)
                admission = Admission(machines[0], options)
            unchecked = refuse_misfits(to_start, machines, options, settings.name)
            warnings += unchecked if backend.admits else ()
        await patiently(lambda: backend.connect(to_start, tell))

        ledger, left = resumed or open_ledger(create(runs))
        ledger.mark(closed=False)
        if settings.kind != "local":
            ledger.outlast_power_cuts()
        for work, _ in left.works:
            (ledger.folder / work.folder).mkdir(exist_ok=True)
        await patiently(lambda: backend.begin(ledger.run_id, ledger.folder, left.adopted))

        board = Board(ready, ledger, Waiting(left.works, admission), on_event, retries)
        board.ended, board.unsuccessful = left.ended, left.unsuccessful
        for attempt in left.adopted:
            board.adopt(attempt)
        opened = Run(
            tasks=(),
            backend=settings.name,
            folder=ledger.folder,
            assumptions=ready.assumptions,
            warnings=(*warnings, *left.warnings),
        )
        board.emit("opened", run=opened)
        max_tasks = settings.max_tasks or backend.max_tasks
        await _see_through(Driver(board, backend, max_tasks, left.untidied), board)
        ledger.mark(closed=True)
        tasks = (task for work, _ in left.works for task in tasks_of(work, ledger))
        result = replace(opened, tasks=tuple(tasks))
        board.emit("closed", run=result)
        if board.failure:
            raise board.failure
        return result


async def _see_through(driver: Driver, board: Board) -> None:
    """Drive the run until nothing is under way, whether it ends or is canceled."""
    driving = asyncio.create_task(driver.drive())
    while not driving.done():
        try:
            await asyncio.wait([driving])
        except asyncio.CancelledError as interrupt:
            if not board.stopping:
                board.failure = interrupt
                driver.stop()
                continue
            driving.cancel()
            await asyncio.wait([driving])
            await driver.abandon()
            board.emit("notice", message=_left_behind(board))
            raise
    try:
        driving.result()
    except BackendError as error:
        board.ledger.commit()
        said = without_secrets(error.message, *board.workloads)
        raise BackendError(f"{said}\n{_left_behind(board)}") from None
    except sqlite3.Error as error:
        message = f"cannot write the ledger: {error}\n{_left_behind(board)}"
        raise Invalid(message, Source(str(board.ledger.folder))) from None


def _left_behind(board: Board) -> str:
    return f"{plural(board.under_way, 'task')} may still be under way; --resume finds them again"
