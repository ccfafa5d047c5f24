"""A run's events on standard error: a live bar on a terminal, and a few lines in a log."""

import os
import sys
import time
from contextlib import ExitStack, suppress

from fleetfit.cli import output
from fleetfit.engine.results import Event, Run
from fleetfit.model.units import plural
from fleetfit.report.run import MOST_ROWS, end_of_log, failure_line
from fleetfit.report.terminal import harmless

_LOG_EVERY_SECONDS = 30
_MOST_TAILS = 5  # failures whose logs are quoted; those of a sweep tend to be alike


class Progress(ExitStack):
    """The listener. It keeps the result, which an interrupted `run` does not return."""

    def __init__(self, *, tails: bool = True) -> None:
        super().__init__()
        self._tails = tails
        self.result: Run | None = None
        self._remarks = 0
        self._logged_at = time.monotonic()
        self._say, self._show = output.print_status, self._log

    def __call__(self, event: Event) -> None:
        if event.kind == "closed":
            self.result = event.run
        try:
            self._tell(event)
        except OSError:  # nobody reads standard error any more, which is no reason to stop
            with suppress(OSError, ValueError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

    def _tell(self, event: Event) -> None:
        task, run = event.task, event.run
        if event.kind == "opened" and run:
            output.print_notes(run.assumptions, run.warnings)
            done = f", {event.ended:,} of them done" if event.ended else ""
            self._say(f"running {plural(event.total, 'task')} on {run.backend}{done}")
            self._say(f"logs: {run.folder}")
            if self._tails and sys.stderr and sys.stderr.isatty():
                self._start_bar(event.total)
        elif event.kind == "notice":
            self._say(harmless(event.message))
        elif task and task.state in ("failed", "preempted", "lost") and self._remarks < MOST_ROWS:
            self._remarks += 1
            again = "; trying again" if event.kind == "retrying" else ""
            tail = end_of_log(task) if self._tails and self._remarks <= _MOST_TAILS else ()
            self._say("\n".join((failure_line(task) + again, *tail)))
        if event.total:
            self._show(event)

    def _log(self, event: Event) -> None:
        if (now := time.monotonic()) > self._logged_at + _LOG_EVERY_SECONDS:
            self._logged_at = now
            self._say(_counts(event))

    def _start_bar(self, total: int) -> None:
        from rich import progress
        from rich.console import Console

        columns = progress.BarColumn(24), "{task.description}", progress.TimeElapsedColumn()
        console = Console(stderr=True)
        bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=5)
        line = self.enter_context(bar).add_task("", total=total)

        def show(event: Event) -> None:
            bar.update(line, completed=event.ended, description=_counts(event))

        def say(text: str) -> None:
            console.out(text, highlight=False)

        self._say, self._show = say, show


def _counts(event: Event) -> str:
    bad = f" ({event.unsuccessful:,} without success)" if event.unsuccessful else ""
    return f"{event.ended:,} of {event.total:,} ended{bad}, {event.running:,} running"
