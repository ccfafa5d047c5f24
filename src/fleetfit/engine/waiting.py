"""The tasks that are still to be submitted, and which of them go next."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush

from fleetfit.engine.admission import Admission
from fleetfit.match.sizing import need_of
from fleetfit.systems.backend import Attempt, Work

MOST_PASSED = 64  # unlike needs that may be passed over at once, which bounds the time of a turn


class _Backlog:
    """One workload's copies. They are made as they are needed, so a million cost nothing."""

    def __init__(
        self, work: Work, fresh: Iterator[Attempt], need: Hashable, lane: list[int]
    ) -> None:
        self.free = (work.workload.count or 0) // work.workload.gang  # how many more at once
        self.next: deque[Attempt] = deque()
        self.need, self.lane = need, lane
        self.in_lane = False
        self._fresh = fresh

    def ready(self) -> bool:
        if not self.next and (attempt := next(self._fresh, None)):
            self.next.append(attempt)
        return self.free > 0 and bool(self.next)


class Waiting:
    """First come, first served. Workloads of equal need share a lane, and wait as one."""

    def __init__(
        self, works: Iterable[tuple[Work, Iterator[Attempt]]], admission: Admission | None
    ) -> None:
        self._admission = admission
        self._backlogs: list[_Backlog] = []
        self._places: dict[int, int] = {}  # by the work's number
        self._heads: list[int] = []  # a heap of the first place in each lane, and some stale ones
        lanes: dict[Hashable, list[int]] = {}
        for place, (work, fresh) in enumerate(works):
            workload = work.workload
            need = admission and (need_of(workload), workload.max_per_machine and place)
            self._backlogs.append(_Backlog(work, fresh, need, lanes.setdefault(need, [])))
            self._places[work.number] = place
            self._line_up(place)

    def __bool__(self) -> bool:
        """Whether any task may be left, other than those that wait for their own workload's."""
        return bool(self._heads)

    def take(self, most: int, batch: int, most_batches: int) -> list[list[Attempt]]:
        """Up to `most` attempts that may start now, grouped for submission."""
        batches: list[list[Attempt]] = []
        first: Attempt | None = None
        passed: set[int] = set()
        while self._heads and most > 0 and len(passed) < MOST_PASSED:
            place = self._heads[0]
            backlog = self._backlogs[place]
            if place in passed or backlog.lane[:1] != [place]:
                heappop(self._heads)
                continue
            if not backlog.ready():
                heappop(self._heads)
                self._leave_lane(backlog)
                continue
            attempt = backlog.next[0]
            joins = bool(batches) and _joins(attempt, batches[-1], batch)
            if not joins and len(batches) == most_batches:
                break
            if self._admission and not self._admission.admit(attempt, backlog.need, first):
                first = first or attempt
                passed.add(place)
                continue
            if not joins:
                batches.append([])
            batches[-1].append(backlog.next.popleft())
            backlog.free -= 1
            most -= 1
        for place in passed:
            if self._heads[:1] != [place]:
                heappush(self._heads, place)
        return batches

    def adopt(self, attempt: Attempt) -> None:
        """Count an attempt that is under way already."""
        self._backlogs[self._places[attempt.work.number]].free -= 1
        if self._admission:
            self._admission.adopt(attempt)

    def release(self, attempt: Attempt, again: Attempt | None = None) -> None:
        """`attempt` holds nothing any more. `again` goes before its workload's new copies."""
        place = self._places[attempt.work.number]
        backlog = self._backlogs[place]
        backlog.free += 1
        if again:
            backlog.next.append(again)
        if self._admission:
            self._admission.release(attempt)
        self._line_up(place)

    def _line_up(self, place: int) -> None:
        backlog = self._backlogs[place]
        if not backlog.in_lane and backlog.ready():
            backlog.in_lane = True
            heappush(backlog.lane, place)
            if backlog.lane[0] == place:
                heappush(self._heads, place)

    def _leave_lane(self, backlog: _Backlog) -> None:
        backlog.in_lane = False
        heappop(backlog.lane)
        if backlog.lane:
            heappush(self._heads, backlog.lane[0])


def _joins(attempt: Attempt, others: list[Attempt], batch: int) -> bool:
    first, last = others[0], others[-1]
    return attempt.work is first.work and last.copy < attempt.copy < first.copy + batch
