"""`run`: the engine for scripts and notebooks."""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from fleetfit.answers.place.nodes import Nodes
from fleetfit.engine.board import Listener
from fleetfit.engine.results import Run
from fleetfit.engine.running import run_async
from fleetfit.model.options import DEFAULT_OPTIONS, Options
from fleetfit.model.workload import Workload

_ONE_INTERRUPT_SECONDS = 0.5  # launchers pass on a signal that the terminal has sent already
_WAKE_SECONDS = 0.2  # a signal that reaches another thread does not end this one's wait


def run(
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
    """`run_async`, on a thread of its own, which also calls `on_event`.

    Ctrl-C cancels all that was started, and then raises `KeyboardInterrupt`. So it is with
    whatever else a signal handler raises, such as an alarm's `TimeoutError`.
    """
    keywords = {name: value for name, value in locals().items() if name != "workloads"}
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(run_async(workloads, **keywords))

    def serve() -> Run:
        with runner:
            return loop.run_until_complete(task)

    def wait() -> None:
        while not loop.is_closed():
            with suppress(Empty):
                finished.get(timeout=_WAKE_SECONDS)

    finished = SimpleQueue[object]()  # unlike a lock, an interrupt cannot leave it held
    interrupt, interrupted_at = None, 0.0
    with ThreadPoolExecutor(1, "fleetfit") as thread:
        outcome = thread.submit(serve)
        outcome.add_done_callback(finished.put)
        while not loop.is_closed():
            try:
                wait()
            except BaseException as error:
                if not task.done() and time.monotonic() > interrupted_at + _ONE_INTERRUPT_SECONDS:
                    loop.call_soon_threadsafe(task.cancel)
                    interrupted_at = time.monotonic()
                interrupt = error
    if interrupt and (task.cancelled() or not outcome.exception()):
        raise interrupt
    return outcome.result()
