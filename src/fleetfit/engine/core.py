"""One run on one event loop, from its opening to its result. `Engine` and `run` are its callers."""

import asyncio
import os
import sqlite3
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fleetfit.engine.board import Board, Entry, Listeners, without_secrets
from fleetfit.engine.folder import FETCH
from fleetfit.engine.ledger import Ledger
from fleetfit.engine.reading import status
from fleetfit.engine.results import Run
from fleetfit.engine.site import Site
from fleetfit.model.errors import BackendError, FleetfitError, Invalid
from fleetfit.model.notes import Note, Source
from fleetfit.model.units import plural

WATCH_SECONDS = 0.1  # between looks at what other processes ask of the run


class Core:
    def __init__(self, ledger: Ledger, listeners: Listeners) -> None:
        self.board = Board(ledger, listeners)
        self.assumptions: list[Note] = []
        self.warnings: list[Note] = []
        self.broken: dict[Site, FleetfitError] = {}
        self._sites: list[Site] = []  # those that have started
        self._jobs: set[asyncio.Task[None]] = set()  # all must end before the run does
        self._watcher: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None  # why it stopped, to be raised at the end
        listeners.on_failure = self.stop
        if not ledger.was_cut_off:
            ledger.forget_failures()

    def open(self, backend: str) -> None:
        """Commit to the run. Until now, a refusal has left its folder as it was."""
        board, ledger = self.board, self.board.ledger
        if not ledger.was_cut_off:
            board.cancels.clear()
        (ledger.folder / FETCH).mkdir(exist_ok=True)
        ledger.mark(closed=False)
        opened = Run(tasks=(), backend=backend, folder=ledger.folder, state="running")
        board.emit("opened", run=self._with_notes(opened))
        board.obey_cancels()
        self._watcher = asyncio.create_task(self._watch())

    async def start(self, site: Site) -> None:
        await site.start(self.board)
        self._sites.append(site)

    def drive(self, site: Site) -> None:
        assert site.driver
        self.attend(site, site.driver.drive())

    def attend(self, site: Site, job: Coroutine[Any, Any, None]) -> None:
        """Do `job` beside the others. If it fails, `site` is given up and the others go on."""

        async def guarded() -> None:
            try:
                await job
            except FleetfitError as error:
                self._break(site, BackendError(self._explained(error.message)))
            except (sqlite3.Error, OSError) as error:
                message = self._explained(f"cannot keep the run's records: {error}")
                self._break(site, Invalid(message, Source(str(self.board.ledger.folder))))
            except Exception as error:
                self._break(site, BackendError(self._explained(f"the engine failed: {error!r}")))
                self.stop(error)

        task = asyncio.create_task(guarded())
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    def stop(self, why: BaseException | None) -> None:
        """Submit no more, and cancel all that is under way."""
        self._failure = self._failure or why
        if not self.board.stopping:
            self.board.stopping = True
            for site in self._sites:
                assert site.driver
                site.driver.stop()
            if count := self._under_way():
                message = f"canceling {plural(count, 'task')}; interrupt again not to wait"
                asyncio.get_running_loop().call_soon(self.board.emit, "notice", None, message)

    async def finish(self, backend: str) -> Run:
        """Wait until nothing is under way. A first cancel of this call stops the run.

        Raises:
            What stopped the run or broke a backend, once all else has ended.
        """
        board = self.board
        board.closing = True
        for site in self._sites:
            site.backend.wake.set()
        try:
            await self._see_through()
        finally:
            for task in (*self._jobs, self._watcher):
                if task:
                    task.cancel()
        for error in self.broken.values():
            with suppress(sqlite3.Error):
                board.ledger.commit()
            raise self._failure or error
        board.end_the_waiting()
        board.ledger.commit()
        # An earlier engine may have left tasks that were not submitted to this one.
        if not board.ledger.count_under_way():
            board.ledger.mark(closed=True)
        result = self._with_notes(status(board.ledger.folder), backend)
        board.emit("closed", run=result)
        await board.listeners.drain()
        if self._failure:
            raise self._failure
        return result

    async def _see_through(self) -> None:
        while self._jobs:
            try:
                await asyncio.wait(self._jobs)
            except asyncio.CancelledError as interrupt:
                if not self.board.stopping:
                    self.stop(interrupt)
                    continue
                for job in (jobs := list(self._jobs)):
                    job.cancel()
                await asyncio.gather(*jobs, return_exceptions=True)
                for site in self._sites:
                    assert site.driver
                    await site.driver.abandon()
                self.board.emit("notice", message=self._left_behind())
                raise

    async def _watch(self) -> None:
        board, requests = self.board, self.board.ledger.folder / FETCH
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(OSError, sqlite3.Error):  # a driver meets it too, and reports it
                board.obey_cancels()
                board.ledger.commit()
                for name in os.listdir(requests):
                    self._fetch(requests / name)

    def _fetch(self, request: Path) -> None:
        number, _, copy = request.name.partition("-")
        entry: Entry | None = None
        if number.isdecimal() and copy.isdecimal():
            entry = self.board.entries.get(int(number))
        attempt = entry and entry.live.get(int(copy))
        for site in self._sites:
            if entry and attempt and site.driver and site.tracker is entry.tracker:
                return site.driver.fetch(attempt, request)
        return request.unlink(missing_ok=True)

    def _break(self, site: Site, error: FleetfitError) -> None:
        self.broken.setdefault(site, error)
        if site.driver:
            site.driver.retire()
        for entry in list(self.board.entries.values()):
            if entry.tracker is site.tracker and entry.left:
                self.board.abandon(entry, error)

    def _with_notes(self, run: Run, backend: str = "") -> Run:
        notes = {"assumptions": tuple(self.assumptions), "warnings": tuple(self.warnings)}
        return replace(run, backend=backend or run.backend, **notes)

    def _under_way(self) -> int:
        return sum(site.tracker.under_way for site in self._sites if site.tracker)

    def _explained(self, message: str) -> str:
        workloads = (entry.work.workload for entry in self.board.entries.values())
        return f"{without_secrets(message, workloads)}\n{self._left_behind()}"

    def _left_behind(self) -> str:
        return (
            f"{plural(self._under_way(), 'task')} may still be under way; --resume finds them again"
        )
