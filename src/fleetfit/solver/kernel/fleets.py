"""Listing the cheapest fleets that pass a set of necessary tests."""

from heapq import heappush, heappushpop
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetfit.solver.kernel.arrays import floats, int_zeros, ints

if TYPE_CHECKING:
    from fleetfit.solver.problem import Problem

MET = 1e-9  # a test is met when no more than this is lacking


class Fleets:
    def __init__(self, problem: "Problem", gives: Any, redundant: Any, most_machines: int) -> None:
        """A fleet passes test k when `gives[t, k]` adds up to 1 over its machines.

        No fleet has both t and u where `redundant[t, u]`.
        """
        self.types, self.tests = gives.shape
        self.gives = floats(gives)
        # The least that a whole test costs to meet with the types from each position on.
        rates = np.where(gives > 0, problem.price[:, None] / np.maximum(gives, 1e-30), 1e200)
        self.cheapest = floats(np.minimum.accumulate(rates[::-1])[::-1])
        self.price = ints(problem.price)
        self.pool = ints(problem.pool)
        self.quota = ints(problem.quota)
        self.family = ints(np.where(problem.owned, -1, problem.family))
        self.family_use = int_zeros(int(problem.family.max()) + 1)
        self.redundant = ints(redundant)
        self.blocked = int_zeros(self.types)
        self.min_machines = problem.min_machines
        self.max_families = problem.max_types or self.types
        self.most_machines = most_machines
        self.chosen = int_zeros(most_machines)
        self.lacks = floats(np.ones((most_machines + 1, self.tests)))
        self.families = self.work = 0

    def cheapest_fleets(
        self, floor: int, ceiling: int, ceiling_count: int, wanted: int, node_limit: int
    ) -> list[tuple[int, int, list[int]]]:
        """Up to `wanted` of (cost, machines, types), in order, from `floor` to under the ceiling.

        `complete` then says whether none that is cheaper than the last can have been missed.
        """
        self.floor, self.ceiling, self.ceiling_count = floor, ceiling, ceiling_count
        self.wanted, self.nodes, self.node_limit = wanted, 0, node_limit
        self.found: list[tuple[int, int, list[int]]] = []
        self.complete = True
        self._extend(0, 0, 0)
        self.work += self.nodes * (self.tests // 8 + 2)
        fleets = [(-cost, -count, types) for cost, count, types in self.found]
        fleets.sort()
        return fleets

    def _extend(self, start: int, cost: int, count: int) -> int:
        here = count * self.tests
        for t in range(start, self.types):
            price = self.price[t]
            if cost + price > self.ceiling or self.blocked[t] or self.quota[self.pool[t]] == 0:
                continue
            family = self.family[t]
            if family >= 0 and self.family_use[family] == 0 and self.families == self.max_families:
                continue
            self.nodes += 1
            if self.nodes > self.node_limit:
                self.complete = False
                return 0
            before = 0.0  # the least that completing the fleet costs, without and with t
            after = 0.0
            met = True
            for k in range(self.tests):
                rate = self.cheapest[t * self.tests + k]
                lack = self.lacks[here + k] - self.gives[t * self.tests + k]
                self.lacks[here + self.tests + k] = lack
                before = max(before, (self.lacks[here + k] - MET) * rate)
                after = max(after, (lack - MET) * rate)
                met = met and lack <= MET
            if cost + before > self.ceiling:
                return 0
            if cost + price + after > self.ceiling:
                continue
            self.chosen[count] = t
            if met and count + 1 >= self.min_machines and cost + price >= self.floor:
                self._keep(cost + price, count + 1)
            if count + 1 < self.most_machines:
                self._rent(t, 1)
                self._extend(t, cost + price, count + 1)
                self._rent(t, -1)
        return 0

    def _rent(self, t: int, sign: int) -> None:
        self.quota[self.pool[t]] -= sign
        family = self.family[t]
        if family >= 0:
            self.family_use[family] += sign
            if self.family_use[family] == (1 if sign > 0 else 0):
                self.families += sign
        for u in range(t, self.types):
            self.blocked[u] += sign * self.redundant[t * self.types + u]

    def _keep(self, cost: int, count: int) -> int:
        if cost == self.ceiling and count >= self.ceiling_count:
            return 0
        entry = (-cost, -count, [self.chosen[k] for k in range(count)])
        self.nodes += 10
        if len(self.found) < self.wanted:
            heappush(self.found, entry)
        else:
            heappushpop(self.found, entry)
        if len(self.found) == self.wanted:
            self.ceiling, self.ceiling_count = -self.found[0][0], -self.found[0][1]
        return 0
