"""From the nodes that a cluster should end with to a short list of steps that gets there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fleetfit.answers.audit.drains import Drains
from fleetfit.answers.audit.ground import Ground
from fleetfit.answers.audit.target import PARAMS, Draft, Target
from fleetfit.model.options import Limits
from fleetfit.solver.problem import Ints

MOST_STEPS = 6


class Change(NamedTuple):
    """One step, in the numbers of nodes."""

    gone: tuple[int, ...]
    new: tuple[int, ...]
    saving: int


class Route(NamedTuple):
    rows: Ints  # of each node: the cluster's own, and then the new ones
    changes: list[Change]
    homes: list[Ints]  # of the pods in one order: today, and after each change
    orders: int  # in which it was replayed

    @property
    def saving(self) -> int:
        return sum(change.saving for change in self.changes)


class Goal(NamedTuple):
    """What the steps aim at and keep to."""

    rows: Sequence[int]  # of the best fleet
    saving: int  # that it would bring
    survive: str | None
    limits: Limits
    effort: float


def find_route(ground: Ground, goal: Goal) -> Route:
    """Search for the nodes to end with, and divide the way there into steps."""

    def search(*, harsh: bool) -> Route:
        target = Target(Drains(ground, goal.survive, harsh=harsh), goal.limits, goal.effort)
        target.run(goal.rows)
        return _route_to(target)

    safest, price = search(harsh=True), PARAMS.harsh_price * goal.saving
    if safest.saving >= goal.saving - price or safest.orders < PARAMS.ample_orders:
        return safest
    usual = search(harsh=False)
    return usual if usual.saving > safest.saving + price / 4 else safest


def _route_to(target: Target) -> Route:
    """The finest division into steps that passes in every order, the largest saving first.

    The search tried all as one step, which is the last resort.
    """
    ground, orders = target.ground, len(target.orders)
    spare = target.removals() if target.best[-1] >= ground.existing else set()
    draft: Draft | None = target.best
    while draft:
        rows, changed = _changed(target, draft)
        stuck = None
        for changes in _divisions(ground, rows, changed, spare):
            homes, stuck = _replayed(target, rows, changes)
            if not len(stuck):
                return Route(rows, changes, homes, orders)
        if stuck is None or orders < PARAMS.ample_orders:
            break
        draft = target.roomier(draft, stuck)
    rows, changed = _changed(target, target.best)
    changes = _in_order([changed], ground.price[rows], ground.existing)
    homes, stuck = _replayed(target, rows, changes)
    if len(stuck) or not changes:
        return Route(rows[: ground.existing], [], [ground.homes], orders)
    return Route(rows, changes, homes, orders)


def _changed(target: Target, draft: Draft) -> tuple[Ints, list[int]]:
    """The row of each node, and the nodes that go or come."""
    existing = target.ground.existing
    rows = np.array([*target.today, *(row for row in draft if row >= existing)], np.int64)
    return rows, [*sorted(set(target.today).difference(draft)), *range(existing, len(rows))]


def _divisions(
    ground: Ground, rows: Ints, changed: list[int], spare: set[int]
) -> Iterator[list[Change]]:
    """Ways to make several steps: plain removals apart from replacements, and those by pool."""

    def by_pool(nodes: Sequence[int]) -> list[list[int]]:
        pools = defaultdict(list)
        for node in nodes:
            pools[ground.pools[rows[node]]].append(node)
        return list(pools.values())

    rest, seen = [node for node in changed if node not in spare], list[list[Change]]()
    for parts in ([[*spare], *by_pool(rest)], [[*spare], rest], by_pool(changed)):
        changes = _in_order(parts, ground.price[rows], ground.existing)
        if len(changes) > 1 and changes not in seen:
            seen.append(changes)
            yield changes


def _in_order(parts: list[list[int]], prices: Ints, existing: int) -> list[Change]:
    """A part that saves nothing, or is one too many, joins the one that saves next least."""

    def saving(nodes: list[int]) -> int:
        return sum(int(prices[node]) * (1 if node < existing else -1) for node in nodes)

    parts = sorted(filter(None, parts), key=saving)
    while len(parts) > 1 and (saving(parts[0]) <= 0 or len(parts) > MOST_STEPS):
        parts = sorted([parts[0] + parts[1], *parts[2:]], key=saving)
    return [
        Change(
            tuple(sorted(node for node in nodes if node < existing)),
            tuple(sorted(node for node in nodes if node >= existing)),
            saving(nodes),
        )
        for nodes in reversed(parts)
        if saving(nodes) > 0
    ]


def _replayed(target: Target, rows: Ints, changes: Sequence[Change]) -> tuple[list[Ints], Ints]:
    """The pods' homes along the way in one order, and those that some order leaves waiting."""
    drains, history = target.drains, []
    for number in sorted(target.orders, key=lambda number: number == 1):  # node by node, last
        history, nodes = [target.ground.homes], set(target.today)
        for change in changes:
            nodes = nodes.difference(change.gone).union(change.new)
            scene = drains.scene(history[-1], rows, np.array(sorted(nodes)), np.array(change.gone))
            homes, stuck = drains.run(scene, rows, number)
            if len(stuck):
                return history, stuck
            history.append(homes)
    return history, rows[:0]
