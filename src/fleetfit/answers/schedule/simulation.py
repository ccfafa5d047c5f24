"""A pool at work: each ready task starts on the first machine with room, or rents another."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush, heapreplace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from fleetfit.answers.schedule.batch import Batch, Host, Placed, finish_of, packed
from fleetfit.answers.schedule.params import LEAST_BILLED_SECONDS, TUNING
from fleetfit.match.devices import Grant
from fleetfit.match.room import Room

Grants = tuple[Grant, ...]


class Pool(NamedTuple):
    """The stock that each shape rents, and the most of each at one moment."""

    homes: tuple[int, ...]
    sizes: Mapping[int, int]


class Outcome(NamedTuple):
    hosts: list[Host]
    finish: int
    peaks: Mapping[int, int]  # the most machines of each stock at one moment


class Seat:
    """What is left of one host."""

    __slots__ = ("batch", "free", "holds", "host", "number", "room", "running", "up")

    def __init__(self, batch: Batch, stock: int, start: int, number: int = 0) -> None:
        self.batch, self.number = batch, number
        self.up = start + batch.boot(stock)
        self.host = Host(stock, start, self.up, [])
        self.free, self.holds = batch.rooms[stock], batch.holds[stock]
        self.room: Room | None = None
        self.running = 0

    def take(self, shape: int) -> Grants | None:
        """Take one copy, and return its devices. None if it does not fit."""
        batch = self.batch
        left = self.free - batch.sizes[shape]
        if left & batch.guard != batch.guard or not self.holds[shape]:
            return None
        grants: Grants | None = ()
        if need := batch.fussy[shape]:
            self.room = self.room or Room(batch.stock[self.host.stock].usable)
            if (grants := self.room.fit(need)) is None:
                return None
            self.room.take(need, grants)
        self.free = left
        self.running += 1
        return grants

    def release(self, shape: int, grants: Grants) -> None:
        self.free += self.batch.sizes[shape]
        self.running -= 1
        if self.room and (need := self.batch.fussy[shape]):
            self.room.release(need, grants)


Taken = tuple[Seat, int, Grants]


def simulate(
    batch: Batch,
    pool: Pool,
    seconds: Sequence[int] | None = None,
    *,
    until: float = float("inf"),
    urgency: Sequence[int] | None = None,
) -> Outcome | None:
    """Run the batch. None if it stalls, or is sure to end after `until`.

    Without `seconds`, every duration is known beforehand: the longest chain goes first, and a
    machine is rented just in time. With them, they are the jobs' true durations, step by step, and
    are not known: tasks start in the order in which they became ready, and wait for start-up.
    `urgency` ranks the steps in place of their chains.
    """
    return _Simulation(batch, pool, seconds, urgency or batch.tails).run(until)


class _Simulation:
    def __init__(
        self, batch: Batch, pool: Pool, seconds: Sequence[int] | None, urgency: Sequence[int]
    ) -> None:
        self.batch, self.pool, self.seconds, self.urgency = batch, pool, seconds, urgency
        self.foresight = seconds is None
        self.now = self.last_return = self.last_rental = self.serial = 0
        self.started, self.running = [0] * len(batch.steps), [0] * len(batch.steps)
        self.waits = [len(step.after) for step in batch.steps]
        # Steps with a job that may start, by the shapes of its parts.
        self.ready: dict[tuple[int, ...], list[tuple[int, int]]] = {}
        self.fresh = False  # whether some of those have not yet been offered every machine
        self.ends: list[tuple[int, int, int, list[Taken]]] = []
        self.hosts: list[Host] = []
        self.roomy: dict[Seat, None] = {}
        self.idle: dict[int, list[Seat]] = defaultdict(list)
        self.active, self.peaks = Counter[int](), Counter[int]()
        self.pooled = Counter[Hashable]()
        self.cpu_millis = self.gpus = 0
        # Whether a machine's return may let work start that could not use that machine.
        counted = any(stock.most is not None for stock in batch.stock)
        self.coupled = counted or batch.rules.has_quota or bool(batch.gangs)
        self.smallest = packed(batch.amounts.min(axis=0).tolist())

    def run(self, until: float) -> Outcome | None:
        ends = self.ends
        for index, waits in enumerate(self.waits):
            if not waits:
                self._enqueue(index)
        self._dispatch([])
        while ends:
            self.now, freed = ends[0][0], dict[Seat, None]()
            if self.now > until:
                return None
            while ends and ends[0][0] == self.now:
                _, _, index, taken = heappop(ends)
                for seat, shape, grants in taken:
                    seat.release(shape, grants)
                    freed[seat] = self.roomy[seat] = None
                self._ended(index)
            self._dispatch(list(freed))
            returned = [seat for seat in freed if not seat.running]
            for seat in returned:
                self._return(seat)
            if returned and self.ready and self.coupled:
                self.fresh = True
                self._dispatch([])
        done = not self.ready
        return Outcome(self.hosts, finish_of(self.hosts), self.peaks) if done else None

    def _enqueue(self, index: int) -> None:
        shapes = self.batch.shapes[index]
        if shapes not in self.ready:
            self.ready[shapes], self.fresh = [], True
        rank = self.now
        if self.foresight:
            step = self.batch.steps[index]
            rank = self.started[index] // step.at_once * step.seconds - self.urgency[index]
        heappush(self.ready[shapes], (rank, index))

    def _ended(self, index: int) -> None:
        step = self.batch.steps[index]
        self.running[index] -= 1
        if self.started[index] < step.jobs:
            if self.running[index] == step.at_once - 1:
                self._enqueue(index)
        elif not self.running[index]:
            for later in self.batch.followers[index]:
                self.waits[later] -= 1
                if not self.waits[later]:
                    self._enqueue(later)

    def _dispatch(self, seats: list[Seat]) -> None:
        """Start all that can start. What waited before can fit only on `seats`, just freed."""
        batch, ready, fresh, self.fresh = self.batch, self.ready, self.fresh, False
        guard, sizes = batch.guard, batch.sizes
        if fresh:
            seats = list({*seats, *islice(self.roomy, TUNING.most_scanned)})
        seats.sort(key=attrgetter("number"))
        lone = seats[0] if len(seats) == 1 and not fresh and not batch.gangs else None
        heads = [
            (queue[0], shapes, 0)
            for shapes, queue in ready.items()
            if not lone or (lone.free - sizes[shapes[0]]) & guard == guard
        ]
        heapify(heads)
        while heads and not (lone and lone not in self.roomy):
            (_, index), shapes, first = heads[0]
            taken, first = self._seat_job(index, seats, first, may_rent=fresh)
            queue, step = ready[shapes], batch.steps[index]
            if taken:
                self._start(index, taken)
                if self.started[index] == step.jobs or self.running[index] == step.at_once:
                    heappop(queue)
            if taken and queue:
                heapreplace(heads, (queue[0], shapes, first))
            else:
                heappop(heads)
                if not queue:
                    del ready[shapes]

    def _seat_job(
        self, index: int, seats: list[Seat], first: int, *, may_rent: bool
    ) -> tuple[list[Taken], int]:
        """Room for all of one job or for none, and the first of `seats` still worth asking."""
        shapes, step = self.batch.shapes[index], self.batch.steps[index]
        if len(shapes) > 1:
            return self._seat_gang(index, seats), 0
        shape, end, home = shapes[0], self.now + step.seconds, self.pool.homes[shapes[0]]
        for place in range(first, len(seats)):
            seat = seats[place]
            if (seat.host.stock == home or self._welcomes(seat, shape, end)) and (
                grants := seat.take(shape)
            ) is not None:
                return [(seat, shape, grants)], place
        if not may_rent or (stock := self._to_rent(shape)) is None:
            return [], first
        seats.append(seat := self._rent(stock))
        return [(seat, shape, seat.take(shape) or ())], len(seats) - 1

    def _seat_gang(self, index: int, seats: list[Seat]) -> list[Taken]:
        batch, step = self.batch, self.batch.steps[index]
        taken: list[Taken] = []
        near, new, first = list(self.roomy), list[Seat](), 0
        for part, shape in enumerate(batch.shapes[index]):
            first = first if step.apart or (part and shape == taken[-1][1]) else 0
            grants, end = None, self.now + step.seconds
            while grants is None:
                if first == len(near):
                    if (stock := self._to_rent(shape)) is None:
                        return self._give_back(taken, new)
                    self._count(stock, 1)
                    new.append(Seat(batch, stock, 0))
                    near.append(new[-1])
                seat = near[first]
                grants = seat.take(shape) if self._welcomes(seat, shape, end) else None
                first += grants is None or step.apart
            taken.append((seat, shape, grants))
        # The new machines were only tried on. Now that the whole job fits, rent them.
        self._give_back([], new)
        rented = {seat: self._rent(seat.host.stock) for seat in new}
        seats += rented.values()
        return [
            (real, shape, real.take(shape) or ())
            if (real := rented.get(seat))
            else (seat, shape, cards)
            for seat, shape, cards in taken
        ]

    def _give_back(self, taken: list[Taken], new: list[Seat]) -> list[Taken]:
        for seat, shape, grants in taken:
            seat.release(shape, grants)
        for seat in new:
            self._count(seat.host.stock, -1)
        return []

    def _welcomes(self, seat: Seat, shape: int, end: int) -> bool:
        """A task may use another shape's machine if it does not keep it any longer."""
        stock, batch = seat.host.stock, self.batch
        if stock == self.pool.homes[shape]:
            return True
        if batch.needs[shape].uniform:
            return False
        if batch.stock[stock].nodes or not seat.host.tasks:
            return True
        spilled = batch.stock[self.pool.homes[shape]].most is not None
        return self.foresight and (end <= seat.host.end or spilled)

    def _to_rent(self, shape: int) -> int | None:
        for stock in self._choices(shape):
            one = self.batch.stock[stock]
            if one.most is not None and self.pooled[one.pool] >= one.most:
                continue
            if one.nodes:
                return stock
            home = self.pool.homes[shape]
            has_room = self.active[stock] < self.pool.sizes.get(home, 0)
            allowed = has_room and self.batch.rules.allows(one.machine, self.cpu_millis, self.gpus)
            return stock if allowed else None
        return None

    def _choices(self, shape: int) -> Iterator[int]:
        """Owned nodes, the shape's own type, and where that is sold out, any other."""
        batch, anywhere = self.batch, not self.batch.needs[shape].uniform
        if batch.owned and anywhere:
            yield from (stock for stock in batch.owned if batch.holds[stock][shape])
        yield (home := self.pool.homes[shape])
        if anywhere and self.foresight and not batch.stock[home].nodes:
            yield from (stock for stock, holds in enumerate(batch.holds) if holds[shape])

    def _count(self, stock: int, change: int) -> None:
        one = self.batch.stock[stock]
        self.active[stock] += change
        self.pooled[one.pool] += change
        if not one.nodes and self.batch.rules.has_quota:
            self.cpu_millis += change * one.machine.cpu_millis
            self.gpus += change * one.machine.gpus

    def _rent(self, stock: int) -> Seat:
        """With foresight, a machine that was returned a moment ago is kept instead."""
        batch, one, idle = self.batch, self.batch.stock[stock], self.idle[stock]
        # Under a limit, a machine cannot be rented before the one that made room was returned.
        limited = batch.rules.has_quota or one.most is not None
        start = self.now
        if self.foresight:
            start = max(start - batch.boot(stock), self.last_return if limited else 0)
        self._count(stock, 1)
        self.peaks[stock] = max(self.peaks[stock], self.active[stock])
        last = idle[-1].host if idle else None
        if last and (
            one.nodes
            or (
                self.foresight
                and max(last.end, last.start + LEAST_BILLED_SECONDS) >= self.now - batch.boot(stock)
                and not (limited and self.last_rental >= last.end)
            )
        ):
            seat = idle.pop()
        else:
            number = len(self.hosts) - (batch.tasks if one.nodes else 0)
            seat = Seat(batch, stock, 0 if one.nodes else start, number)
            self.hosts.append(seat.host)
            self.last_rental = self.now
        self.roomy[seat] = None
        return seat

    def _return(self, seat: Seat) -> None:
        del self.roomy[seat]
        self._count(seat.host.stock, -1)
        self.idle[seat.host.stock].append(seat)
        if not self.batch.stock[seat.host.stock].nodes:
            self.last_return = self.now

    def _start(self, index: int, taken: list[Taken]) -> None:
        batch, job = self.batch, self.started[index]
        start = self.now
        for seat, _, _ in taken:
            start = max(start, seat.up)
        true = self.seconds
        end = start + (true[batch.first_jobs[index] + job] if true else batch.steps[index].seconds)
        for part, (seat, _, _) in enumerate(taken):
            seat.host.tasks.append(Placed(start, index, job, part))
            seat.host.end = max(seat.host.end, end)
            if (seat.free - self.smallest) & batch.guard != batch.guard:
                self.roomy.pop(seat, None)
        self.started[index] += 1
        self.running[index] += 1
        self.serial += 1
        heappush(self.ends, (end, self.serial, index, taken))
