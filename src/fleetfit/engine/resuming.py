"""What a ledger says is left to do, and how each task ended."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fleetfit.engine.board import as_task
from fleetfit.engine.ledger import Ledger
from fleetfit.engine.results import Task
from fleetfit.explain import make_note
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Note
from fleetfit.model.units import plural
from fleetfit.model.workload import Workload
from fleetfit.systems.backend import UNDER_WAY, Attempt, Work

_NOT_AGAIN = -1


class Remainder:
    """A run that was cut off goes on as if it had not been. A closed one retries its failures."""

    def __init__(self, ledger: Ledger, workloads: Sequence[Workload]) -> None:
        self.works: list[tuple[Work, Iterator[Attempt]]] = []
        self.unfinished: list[Workload] = []  # those with copies to submit
        self.adopted: list[Attempt] = []
        self.untidied: list[Attempt] = []  # ended, but the cut may have left their containers
        self._was_cut_off = ledger.was_cut_off
        self.ended = self.unsuccessful = 0
        self.warnings: list[Note] = []
        if not ledger.was_cut_off:
            ledger.forget_failures()
        for workload in workloads:
            work, changed = ledger.enter(workload)
            tries = {attempt.copy: self._sort(attempt) for attempt in ledger.attempts(work)}
            kept = sum(number == _NOT_AGAIN for number in tries.values())
            self.works.append((work, _attempts(work, tries)))
            if kept < work.total:
                self.unfinished.append(workload)
            if changed and kept:
                copies = plural(kept, "copy", "copies")
                self.warnings.append(
                    make_note(
                        "run.environment-changed", workload.name, workload.source, copies=copies
                    )
                )
        if strays := ledger.count_under_way() - len(self.adopted):
            raise Invalid(
                f"the files no longer list {plural(strays, 'task')} that may still be running;"
                " resume with the workloads and counts that the run began with"
            )

    def _sort(self, attempt: Attempt) -> int:
        if self._was_cut_off and attempt.state not in UNDER_WAY:
            self.untidied.append(attempt)
        if attempt.state == "canceled":
            return attempt.number
        if attempt.state in UNDER_WAY:
            self.adopted.append(attempt)
        else:
            self.ended += 1
            self.unsuccessful += attempt.state != "succeeded"
        return _NOT_AGAIN


def _attempts(work: Work, tries: dict[int, int]) -> Iterator[Attempt]:
    for copy in range(work.total):
        if (made := tries.get(copy, 0)) != _NOT_AGAIN:
            yield Attempt(work, copy, made + 1)


def tasks_of(work: Work, ledger: Ledger) -> Iterator[Task]:
    folder = f"{ledger.folder}/{work.folder}"
    recorded = ledger.attempts(work)
    attempt = next(recorded, None)
    for copy in range(work.total):
        if attempt and attempt.copy == copy:
            yield as_task(attempt, folder)
            attempt = next(recorded, None)
        else:
            yield Task(work.workload.name, copy, "canceled", reason="never started")


def unfinished_business(folder: Path | None) -> Iterator[Note]:
    """Warn before a new run if the last one of the same files may still have tasks going."""
    if folder is None:
        return
    try:
        ledger = Ledger(folder)
    except Invalid as error:
        yield make_note("run.earlier-run-unreadable", error=error)
        return
    if left := ledger.count_under_way():
        yield make_note("run.earlier-run-unfinished", folder=folder, left=left)
    ledger.close()
