"""Tasks as processes of this machine, each in a process group of its own."""

import asyncio
import fcntl
import marshal
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.machine import Inventory
from fleetfit.model.workload import Workload
from fleetfit.systems.backend import (
    ADMITTED,
    COPY_VARIABLE,
    DEVICES_VARIABLE,
    GRACE_SECONDS,
    Attempt,
    Away,
    Backend,
    Common,
    News,
    Status,
    all_ids,
    cards_of,
    need_command,
    warn_of_replaced,
)
from fleetfit.systems.features import PROGRAM
from fleetfit.systems.local import keeper
from fleetfit.systems.local.journal import Journal, Process
from fleetfit.systems.local.nodes import live
from fleetfit.systems.reader import ReadOptions
from fleetfit.systems.target import RenderNotes

Settings = Common
_VISIBLE = {"CUDA_VISIBLE_DEVICES": "nvidia", "ROCR_VISIBLE_DEVICES": "amd"}
_KEEPS = ADMITTED | PROGRAM
_RUNNING = Status("running")
_LOST = Status("lost", reason="its keeper was killed, or the machine restarted")


def create(settings: Settings) -> Backend:
    return Local()


class Local(Backend):
    max_tasks = 1024
    interval = 1.0
    admits = True

    def __init__(self) -> None:
        super().__init__()
        self._processes: dict[str, Process] = {}  # by ticket
        self._journals: list[Journal] = []  # the last is of this process's keeper
        self._keeper: subprocess.Popen[bytes] | None = None
        self._here = os.getcwd()

    def review(self, workload: Workload, notes: RenderNotes) -> None:
        if workload.image:
            message = "has an image, which the local backend cannot run; use --on docker"
            raise Invalid(f"{workload.name} {message}", workload.source)
        need_command(workload)
        warn_of_replaced(workload, _VISIBLE, notes)
        notes.lose_all_but(workload, _KEEPS)

    def preview(self, attempts: Sequence[Attempt]) -> str:
        workload = attempts[0].work.workload
        variables = (f"{name}={value}" for name, value in _environment(attempts[0]).items())
        change = f"cd {shlex.quote(workload.workdir)} && " if workload.workdir else ""
        return change + shlex.join(("env", *variables, *workload.argv))

    async def nodes(self, *, empty: bool) -> Inventory:
        return live(ReadOptions(environment=dict(os.environ)), empty=empty)

    async def connect(self, workloads: Sequence[Workload], tell: Callable[[str], None]) -> None:
        """There is no one to contact."""

    async def begin(self, run_id: str, folder: Path, adopted: Sequence[Attempt]) -> None:
        await super().begin(run_id, folder, adopted)
        self._processes = {attempt.ticket: Process(adopted=True) for attempt in adopted}
        earlier = list(folder.glob("keeper-*.journal"))
        path = folder / f"keeper-{len(earlier) + 1}.journal"
        with path.open("ab") as journal:
            fcntl.flock(journal, fcntl.LOCK_EX)
            arguments = keeper.__file__, str(journal.fileno()), str(GRACE_SECONDS)
            self._keeper = subprocess.Popen(
                (sys.executable, "-I", "-S", *arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=(journal.fileno(),),
                start_new_session=True,
            )
        self._journals = [Journal(each) for each in (*(earlier if adopted else ()), path)]
        assert self._keeper.stdin and self._keeper.stdout
        self._requests, self._bell = self._keeper.stdin, self._keeper.stdout
        asyncio.get_running_loop().add_reader(self._bell, self._hear)

    async def submit(self, attempts: Sequence[Attempt]) -> News:
        (attempt,) = attempts
        workload = attempt.work.workload
        argv = [word.encode() for word in workload.argv]
        env = {name.encode(): value.encode() for name, value in _environment(attempt).items()}
        folder = self._here
        if workload.workdir:
            folder = os.path.join(folder, workload.workdir)
            env.setdefault(b"PWD", os.fsencode(folder))
        data = marshal.dumps((attempt.ticket, argv, env, folder, f"{self.folder}/{attempt.stem}"))
        try:
            self._requests.write(len(data).to_bytes(keeper.HEADER_BYTES) + data)
            self._requests.flush()
        except BrokenPipeError:
            raise BackendError("the process that keeps the local tasks was killed") from None
        self._processes[attempt.ticket] = Process()
        return {attempt: Status("running", handle=attempt.ticket)}

    async def find(self, attempts: Sequence[Attempt]) -> News:
        (attempt,) = attempts
        self._read()
        if self._processes[attempt.ticket].journal:
            return {attempt: Status("running", handle=attempt.ticket)}
        if not all(journal.closed for journal in self._journals[:-1]):
            raise Away("the earlier run is still starting tasks")
        return {attempt: _LOST} if os.path.exists(self.log(attempt, "out")) else {}

    async def poll(self, attempts: Sequence[Attempt]) -> News:
        self._read()
        return {attempt: self._status(self._processes[attempt.ticket]) for attempt in attempts}

    async def cancel(self, attempts: Sequence[Attempt]) -> None:
        processes = [self._processes[attempt.ticket] for attempt in attempts]
        self._read()
        for _ in range(100 * GRACE_SECONDS):
            if all(process.journal for process in processes) or not self._journals[-1].kept:
                break
            await asyncio.sleep(0.01)  # the keeper has yet to start some
            self._read()
        for attempt, process in zip(attempts, processes, strict=True):
            if process.is_running():
                number = signal.SIGKILL if attempt.cancels else signal.SIGTERM
                process.signalled |= keeper.signal_group(process.pid, number)

    async def release(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            self._processes.pop(attempt.ticket, None)

    async def close(self) -> None:
        if self._keeper:
            asyncio.get_running_loop().remove_reader(self._bell)
            self._bell.close()
            with suppress(BrokenPipeError):
                self._requests.close()
            with suppress(subprocess.TimeoutExpired):  # it stays for as long as any task does
                self._keeper.wait(0.2)
        for journal in self._journals:
            journal.close()

    def _hear(self) -> None:
        if not os.read(self._bell.fileno(), 4096):
            asyncio.get_running_loop().remove_reader(self._bell)
        self.wake.set()

    def _read(self) -> None:
        for journal in self._journals:
            journal.read(self._processes)

    def _status(self, process: Process) -> Status:
        if process.ending:
            return (
                replace(process.ending, state="canceled") if process.signalled else process.ending
            )
        if process.journal:
            return _RUNNING if process.is_running() else _LOST
        keepers = self._journals[:-1] if process.adopted else self._journals[-1:]
        return _LOST if all(journal.closed for journal in keepers) else _RUNNING


def _environment(attempt: Attempt) -> dict[str, str]:
    """A task that asked for no card sees none."""
    env = {**dict(attempt.work.workload.env), COPY_VARIABLE: str(attempt.copy)}
    env |= {name: ",".join(cards_of(attempt.devices, v)) for name, v in _VISIBLE.items()}
    if attempt.devices:
        env[DEVICES_VARIABLE] = ",".join(all_ids(attempt.devices))
        env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # numbers are then nvidia-smi's
    return env
