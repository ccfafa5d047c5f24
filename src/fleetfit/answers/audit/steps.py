"""From the nodes that a cluster should end with to a short list of steps that gets there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fleetfit.answers.audit.target import Target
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


def route_to(target: Target) -> Route:
    """The finest division into steps that passes in every order, the largest saving first."""
    ground, draft = target.ground, target.best
    rows = np.array([*target.today, *(row for row in draft if row >= ground.existing)], np.int64)
    gone = sorted(set(target.today).difference(draft))
    tried: list[list[Change]] = []
    for parts in _divisions(target, rows, gone):
        changes = _in_order(parts, ground.price[rows], ground.existing)
        if changes and changes not in tried:
            tried.append(changes)
            if homes := _replayed(target, rows, changes):
                return Route(rows, changes, homes)
    return Route(rows[: ground.existing], [], [ground.homes])


def _divisions(target: Target, rows: Ints, gone: list[int]) -> Iterator[list[list[int]]]:
    """Ways to deal the nodes that go or come into steps. The last is the one that was searched."""
    new = list(range(target.ground.existing, len(rows)))

    def by_pool(nodes: Sequence[int]) -> list[list[int]]:
        pools = defaultdict(list)
        for node in nodes:
            pools[target.ground.pools[rows[node]]].append(node)
        return list(pools.values())

    if new:
        needed = set(target.removals(target.best))
        spare = [node for node in gone if node not in needed]
        rest = [*(node for node in gone if node in needed), *new]
        yield [spare, *by_pool(rest)]
        yield [spare, rest]
        yield by_pool([*gone, *new])
    yield [[*gone, *new]]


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


def _replayed(target: Target, rows: Ints, changes: Sequence[Change]) -> list[Ints] | None:
    """The pods' homes along the way in one order, if every order passes. Each has its own past."""
    drains, history = target.drains, []
    for number in sorted(target.orders, key=lambda number: number == 1):  # node by node, last
        history, nodes = [target.ground.homes], set(target.today)
        for change in changes:
            nodes = nodes.difference(change.gone).union(change.new)
            scene = drains.scene(history[-1], rows, np.array(sorted(nodes)), np.array(change.gone))
            homes, stuck = drains.run(scene, rows, number)
            if len(stuck):
                return None
            history.append(homes)
    return history
