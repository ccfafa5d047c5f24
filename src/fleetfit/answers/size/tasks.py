"""The rule for the tasks of a batch, and its backtest.

The first request of least waste is the idea of Tovar et al., "A Job Sizing Strategy for
High-Throughput Scientific Workflows" (2018). Here the processes of a batch share one allowance of
retries, and spend it where it saves the most.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfit.answers.size.params import TUNING
from fleetfit.answers.size.results import Size, TaskTest
from fleetfit.explain import make_note
from fleetfit.model.notes import Note
from fleetfit.model.resources import Resources
from fleetfit.model.units import MIB, WHOLE
from fleetfit.model.usage import TaskRecord

Floats = NDArray[np.float64]
_QUANTILES = np.linspace(0, 1, 101)  # of a process's peaks, that are tried as its request


class _Peaks(NamedTuple):
    """The tasks of one process, the earliest first."""

    size: Floats
    seconds: Floats
    asked: Floats  # 0 where that is not known

    def part(self, which: slice) -> "_Peaks":
        return _Peaks(*(column[which] for column in self))


def size_tasks(records: Iterable[TaskRecord]) -> tuple[list[Size], TaskTest | None, list[Note]]:
    """Return a size for each process, the backtest of them all, and warnings."""
    processes: dict[str, list[TaskRecord]] = defaultdict(list)
    for record in records:
        processes[record.process].append(record)
    peaks = {name: _peaks(attempts) for name, attempts in processes.items()}
    measured = {name: found for name, found in peaks.items() if found.size.any()}
    firsts = dict(zip(measured, _first_requests([*measured.values()]), strict=True))
    sizes, notes = [], []
    for name, attempts in processes.items():
        if name not in measured and not any(attempt.succeeded for attempt in attempts):
            notes.append(make_note("size.never-completed", name))
            continue
        sizes.append(_size(name, attempts, peaks[name], firsts.get(name)))
        if name not in measured:
            notes.append(make_note("size.no-peak", name))
    return sizes, _backtest(measured.values()), notes


def _starved(attempts: Sequence[TaskRecord]) -> list[TaskRecord]:
    """The last attempt at each task that ran out of memory and never completed."""
    done = {attempt.name for attempt in attempts if attempt.succeeded}
    return list({a.name: a for a in attempts if a.out_of_memory and a.name not in done}.values())


def _peaks(attempts: Sequence[TaskRecord]) -> _Peaks:
    starved, rows = set(map(id, _starved(attempts))), []
    for attempt in attempts:
        peak, asked = attempt.peak_memory_bytes, attempt.requested.memory_bytes or 0
        if id(attempt) in starved and (peak or asked):
            peak = ceil(max(peak or 0, asked) * TUNING.kill_margin)
        elif not attempt.succeeded or peak is None:
            continue
        rows.append((peak, max(attempt.seconds or 0, 1) * attempt.nodes, asked))
    return _Peaks(*np.array(rows, dtype=float).reshape(-1, 3).T)


def _held(first: Any, peaks: Floats) -> Floats:
    """The memory of all attempts at each task together, where each has twice the one before."""
    doublings = np.ceil(np.log2(np.maximum(peaks / first, 1)))
    held: Floats = first * (2 ** (doublings + 1) - 1)
    return held


def _first_requests(processes: Sequence[_Peaks]) -> list[int]:
    """Put a price on a retry, and raise it until few enough tasks would run again."""
    tables = []
    for size, seconds, _ in processes:
        likely = size * (1 + TUNING.peak_margin + TUNING.doubt / len(size))
        tried = np.ceil(np.quantile(likely, _QUANTILES, method="higher") / MIB) * MIB
        tried = np.unique(np.maximum(tried, TUNING.least_task_bytes))
        held = np.array([_held(first, likely) @ seconds for first in tried])
        tables.append((tried, held, len(size) - np.searchsorted(np.sort(likely), tried, "right")))
    allowed = TUNING.most_retried * sum(len(process.size) for process in processes)
    dearest = max((held.max() for _, held, _ in tables), default=0)
    for price in (0, *dearest * 2 ** np.arange(-30, 1.5, 0.5)):
        best = [(held + price * retried).argmin() for _, held, retried in tables]
        if sum(table[2][index] for table, index in zip(tables, best, strict=True)) <= allowed:
            break
    return [int(table[0][index]) for table, index in zip(tables, best, strict=True)]


def _size(name: str, attempts: Sequence[TaskRecord], peaks: _Peaks, first: int | None) -> Size:
    done = [attempt for attempt in attempts if attempt.succeeded]
    requested = _usual_request(attempts)
    cpus = None if any(a.ranks > 1 for a in attempts) else _cpus(done, requested.cpu_millis)
    times = [
        stretched(attempt.seconds, attempt.used_cpu_millis, cpus)
        for attempt in done
        if attempt.seconds is not None
    ]
    longest = max((*times, *(a.seconds or 0 for a in attempts if not a.succeeded)), default=0)
    limit = max(ceil(longest * TUNING.limit_margin / 60) * 60, TUNING.least_limit_seconds)
    return Size(
        workload=name,
        kind="task",
        cpu_millis=cpus or requested.cpu_millis,
        memory_bytes=first or requested.memory_bytes,
        requested=requested,
        samples=max(len(done), len(peaks.size)),
        peak_memory_bytes=max((a.peak_memory_bytes or 0 for a in attempts), default=0) or None,
        killed=any(a.out_of_memory for a in attempts)
        and (first or 0) > (requested.memory_bytes or 0),
        kept=frozenset(what for what, new in (("cpu", cpus), ("memory", first)) if not new),
        duration_seconds=max(ceil(sum(times) / len(times)), 1) if times else None,
        limit_seconds=limit if times else None,
        retried=int((peaks.size > first).sum()) if first else 0,
        peaks=tuple(map(int, peaks.size)),
    )


def stretched(seconds: int, used_cpu_millis: int | None, cpu_millis: int | None) -> int:
    """A task that used more CPUs than it is given takes that much longer."""
    if used_cpu_millis and cpu_millis and used_cpu_millis > cpu_millis:
        return -(-seconds * used_cpu_millis // cpu_millis)
    return seconds


def _usual_request(attempts: Sequence[TaskRecord]) -> Resources:
    """The median of first attempts, since a retry asks for more."""
    firsts = {attempt.name: attempt.requested for attempt in reversed(attempts)}.values()

    def median(amounts: Iterable[int | None]) -> int | None:
        known = sorted(filter(None, amounts))
        return known[(len(known) - 1) // 2] if known else None

    return Resources(
        cpu_millis=median(first.cpu_millis for first in firsts),
        memory_bytes=median(first.memory_bytes for first in firsts),
    )


def _cpus(done: Sequence[TaskRecord], requested: int | None) -> int | None:
    uses = [(t.used_cpu_millis, t.seconds or 1) for t in done if t.used_cpu_millis is not None]
    if not uses:
        return None
    used, seconds = np.array(uses, dtype=float).T
    busy = np.quantile(used, TUNING.task_cpu_quantile, weights=seconds, method="inverted_cdf")
    needed = float(busy) / TUNING.cpu_slack
    whole = max(ceil(needed / WHOLE), 1) * WHOLE
    if requested and all(t.seconds is not None and t.seconds <= TUNING.brief_seconds for t in done):
        return min(requested, whole)
    return requested if requested and needed <= requested < whole else whole


def _backtest(processes: Iterable[_Peaks]) -> TaskTest | None:
    cuts = [(one, int(len(one.size) * TUNING.learning_share)) for one in processes]
    pairs = [(one.part(slice(cut)), one.part(slice(cut, None))) for one, cut in cuts if cut]
    if not pairs:
        return None
    firsts = _first_requests([earlier for earlier, _ in pairs])
    size, seconds, asked = np.concatenate([later for _, later in pairs], axis=1)
    first = np.repeat(firsts, [len(later.size) for _, later in pairs])
    true = max(float(size @ seconds), 1)
    return TaskTest(
        tasks=len(size),
        retried=int((size > first).sum()),
        held_over_peak=float(_held(first, size) @ seconds) / true,
        asked_over_peak=float(asked @ seconds) / true if asked.all() else None,
    )
