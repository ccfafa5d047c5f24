"""The search for the cheapest fleet that passes its trials.

It grows the exact plan until that passes, then tries fleets of one or two types, and then trades
machines for cheaper ones. A failure usually shows in the first order, so failures cost little.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import ceil, inf
from random import Random
from typing import NamedTuple

import numpy as np

from fleetfit.answers.plan.stock import Draft
from fleetfit.answers.plan.trials import Failure, Trials
from fleetfit.answers.results import Load
from fleetfit.solver.state import Meter


class Params(NamedTuple):
    """The thresholds of this search. Work is counted, and given in seconds of compiled replay."""

    least_work: float = 0.3
    quick_work: float = 0.2  # that even a side answer gets
    copies_per_second: int = 300  # each so many copies add a second of work, up to `usual_work`
    usual_work: float = 1.6
    many_copies_per_second: int = 3500  # and so many add one beyond that, up to `most_work`
    most_work: float = 9
    longest_order: float = 2  # a fleet for which one order takes longer is not replayed
    most_cells: int = 60_000_000  # nor one with more workloads times nodes than this

    most_orders: int = 300
    least_orders: int = 6
    passes: int = 16  # the work must suffice for so many fleets to pass every order
    padding: float = 0.02  # of further pods with the least orders, and none from `unpadded` on
    unpadded: int = 100

    growths: int = 40  # steps after which a fleet that still fails is given up
    recipes: int = 24
    recipe_types: int = 24
    recipe_step: float = 0.012  # by which a recipe grows between trials
    patience: int = 250  # trades in a row that save nothing, after which the search ends
    traded_part: int = 40  # at most one machine in so many is traded at once, or else three


PARAMS = Params()


class Margin:
    """One search. `best` is the cheapest fleet that has passed so far."""

    def __init__(self, trials: Trials, work: float, meter: Meter, bound: int) -> None:
        self.trials, self.stock = trials, trials.stock
        self._work, self._meter, self._bound = work, meter, bound
        self.best: Draft | None = None
        self.cost: float = inf
        self.failure: Failure | None = None  # of the exact plan, once grown as far as it went
        self._tried: set[Draft] = set()
        self._random = Random(0)

    def run(self, start: Sequence[tuple[int, Load]]) -> None:
        """`start` has the machines of a plan that nearly serves."""
        self.failure = self._grow([item for item, _ in start])
        for kept, recipe, least in self._recipes(start):
            if self._spent(0.55):
                break
            if self.best is None:
                self._grow([*kept, *self._batch(recipe, least)], recipe)
            else:
                self._scale(kept, recipe, least)
        idle = 0
        while self.best and idle < PARAMS.patience and not self._spent():
            before = self.cost
            self._offer(self._traded(self.best))
            idle = 0 if self.cost < before else idle + 1

    def _spent(self, part: float = 1) -> bool:
        if self.best is None:
            return self.trials.work > 2 * self._work
        late = self._meter.seconds_left <= 0
        return late or self.cost <= self._bound or self.trials.work > part * self._work

    def _offer(self, items: Sequence[int]) -> bool:
        """Try a fleet that costs less than the best, or the same on fewer machines."""
        draft = tuple(sorted(items))
        cost = self.stock.cost(draft)
        self.trials.work += 4000 + 20 * len(draft)
        better = (cost, len(draft)) < (self.cost, len(self.best or ()))
        if not better or draft in self._tried or not self.stock.allows(draft):
            return False
        self._tried.add(draft)
        if passed := self.trials.check(draft) is None:
            self.best, self.cost = draft, cost
        return passed

    def _grow(self, items: list[int], recipe: Sequence[int] = ()) -> Failure | None:
        """Add machines for whatever finds no place, ever more boldly, until the fleet passes."""
        failure, seen = None, Counter[int]()
        for step in range(PARAMS.growths + 2 * len(self.trials.units)):
            if (failure := self.trials.check(draft := tuple(sorted(items)))) is None:
                self.best, self.cost = draft, self.stock.cost(draft)
                return None
            seen[failure.shape] += 1
            if (item := self._remedy(failure, items, recipe)) is None:
                break
            if seen[failure.shape] > PARAMS.growths or self.trials.work > 8 * self._work:
                break
            bold = failure.cause != "zones" and len(items) * min(step + 1, 8) // 100
            more = self._batch([item], bold) if bold > 1 else [item]
            items += more if self.stock.allows([*items, *more]) else [item]
        return failure

    def _remedy(self, failure: Failure, items: list[int], recipe: Sequence[int]) -> int | None:
        """The best value for the copies that failed, in the zone that has least room for them."""
        stock, holds = self.stock, self.stock.holds[failure.shape]
        wants = stock.pods.table[failure.shape]
        held = (stock.free[:, wants > 0] // wants[wants > 0]).min(axis=1, initial=inf)
        per_machine = stock.pods.units[failure.shape].workload.max_per_machine or inf
        served = np.clip(held, 1, min(max(failure.copies, len(items) // 4), per_machine))
        there = np.array([*items, *stock.owned], dtype=np.int64)
        room = np.bincount(stock.zone[there] + 1, (held * holds)[there], len(stock.zones) + 1)
        wanted = {twin for item in recipe for twin in stock.twins(item)}
        ranked = sorted(
            np.flatnonzero(holds[: stock.rented]).tolist(),
            key=lambda i: (room[stock.zone[i] + 1], i not in wanted, stock.price[i] / served[i]),
        )
        return next((item for item in ranked if stock.allows([*items, item])), None)

    def _batch(self, recipe: Sequence[int], count: int) -> list[int]:
        """So many machines of a recipe's types in turn, each type dealt out over the zones."""
        twins = [self.stock.twins(item) for item in recipe]
        types = sorted(n % len(recipe) for n in range(count))
        return [twins[t][n % len(twins[t])] for n, t in enumerate(types)]

    def _recipes(
        self, start: Sequence[tuple[int, Load]]
    ) -> Iterator[tuple[list[int], tuple[int, ...], int]]:
        """The machines that stay, types to replace the others, and the least number of those.

        The most promising come first. A machine stays if it holds what the types cannot.
        """
        stock, table = self.stock, self.stock.pods.table
        shapes = {u.workload.name: s for s, u in enumerate(stock.pods.units)}
        loads = list({id(load): load for _, load in start}.values())
        held = [[shapes[name] for name in load.workloads if name in shapes] for load in loads]
        sizes = np.array([(x.cpu_millis, x.memory_bytes, sum(x.workloads.values())) for x in loads])
        counts = np.array([load.count for load in loads])
        firsts = [item for item in stock.useful if stock.twins(item)[0] == item]
        if not loads or self._spent():
            return
        cover = {t: np.asarray(stock.holds[:, stock.twins(t)].any(axis=1)) for t in firsts}
        moves = {t: np.array([cover[t][some].all() for some in held]) for t in firsts}
        prices = np.array([load.cost_nanos for load in loads])

        def rate(recipe: tuple[int, ...]) -> tuple[float, int, tuple[int, ...]]:
            moved = np.logical_or.reduce([moves[t] for t in recipe])
            wanted, free = (counts * moved) @ sizes.astype(float), stock.free[list(recipe), :3]
            # A scheduler that spreads leaves about half of the largest pod free on each machine.
            waste = table[cover[recipe[0]], :3].max(axis=0, initial=0) / 2 * self.trials.scheduled
            least = ceil((wanted / np.maximum(free.mean(axis=0), 1)).max())
            likely = (wanted / np.maximum(free.mean(axis=0) - waste, free.mean(axis=0) / 4)).max()
            price = stock.price[list(recipe)].mean()
            return (max(likely, least) * price + prices[~moved].sum(), least, recipe)

        singles = sorted(rate((t,)) for t in firsts if moves[t].any())
        best = [recipe[0] for _, _, recipe in singles[: PARAMS.recipe_types]]
        mixes = [
            mix for a, b in combinations(best, 2) for mix in ((a, b), (a, a, a, b), (b, b, b, a))
        ]
        if self.best is not None and self._work < 1e7:
            mixes = []
        half = PARAMS.recipes // 2
        rated = sorted(x for x in map(rate, mixes) if x[1] >= len(x[2]))
        chosen = sorted([*singles[:half], *rated[:half]])
        if self.best is None:  # copies that must stand together may need the largest machines
            chosen += sorted(singles[half:], key=lambda x: x[1])[:half]
        for _, least, recipe in chosen:
            moved = np.logical_or.reduce([moves[t] for t in recipe])
            stays = {id(load) for load, gone in zip(loads, moved, strict=True) if not gone}
            yield [item for item, load in start if id(load) in stays], recipe, least

    def _scale(self, kept: list[int], recipe: Sequence[int], least: int) -> None:
        """Find the fewest machines of a recipe that pass, if that can beat the best."""
        budget = self.cost - self.stock.cost(tuple(kept)) - 1
        most = int(budget / max(self.stock.price[list(recipe)].mean(), 1))
        if most < max(least, 1):
            return
        most = min(most, 4 * least + self.trials.copies)
        glance = ceil(len(self.trials.queue) / 20) if self.trials.scheduled else None

        def passes_at_a_glance(count: int) -> bool:
            return not self.trials.check(
                tuple(sorted([*kept, *self._batch(recipe, count)])), glance
            )

        if not passes_at_a_glance(most):
            return
        low, high = least, most
        while high - low > high * PARAMS.recipe_step and not self._spent():
            middle = (low + high) // 2
            low, high = (low, middle) if passes_at_a_glance(middle) else (middle + 1, high)
        while high <= most and not self._offer([*kept, *self._batch(recipe, high)]):
            high += ceil(high * PARAMS.recipe_step)
            if self._spent():
                return

    def _traded(self, draft: Draft) -> list[int]:
        """The fleet with a few machines given up, and others that cost no more in their place."""
        random, stock = self._random, self.stock
        items = list(draft)
        count = random.randint(1, max(3, len(items) // PARAMS.traded_part))
        if len(items) <= 6 and random.random() < 0.3:
            count = len(items)
        gone = [items.pop(random.randrange(len(items))) for _ in range(min(count, len(items)))]
        budget = stock.cost(tuple(gone)) - (random.random() < 0.9)
        zones = [stock.items[item].zone for item in gone]
        for turn in range(len(gone) + 2):
            zone = zones[turn % len(zones)] if random.random() < 0.8 else None
            options = [i for i in stock.useful if zone in (None, stock.items[i].zone)]
            options = [i for i in options if stock.price[i] <= budget]
            if not options or random.random() < 0.05:
                break
            # The dearest that the budget allows are the likeliest to make up for what was lost.
            share = budget / max(len(gone) - turn, 1) * random.choice((1, 1, 2, 4))
            options = [i for i in options if stock.price[i] <= share] or options[:1]
            items.append(options[-1 - int(len(options) * random.random() ** 2.5)])
            budget -= int(stock.price[items[-1]])
        return items
