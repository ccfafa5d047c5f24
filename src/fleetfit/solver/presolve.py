"""Dropping the types and dimensions that no best fleet needs.

Of a thousand types, under a hundred usually stay.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from msgspec.structs import replace

from fleetfit.solver.problem import DEVICES, Ints, Problem


def undominated(problem: Problem) -> Ints:
    """Types for which no earlier, unlimited type has as much of everything and takes as much.

    A count of devices says nothing of a machine with mixed devices, so it replaces none.
    """
    asks = np.hstack([problem.capacity, problem.eligible.T, -problem.price[:, None]])
    gives = asks.copy()
    gives[problem.mixed, DEVICES] = 0
    stands_in = problem.unlimited & ~problem.owned
    smallest = np.full((len(problem.eligible), problem.weights.shape[1]), 2**62)
    np.minimum.at(smallest, problem.kind, problem.weights)
    holds_any = (smallest[:, None] <= problem.capacity).all(axis=2) & problem.eligible
    useful = np.flatnonzero(holds_any.any(axis=0) & (problem.limit > 0)).tolist()

    # Where the choice of type ties machines together, a family goes only as a whole.
    groups: dict[int, list[int]] = {}
    for t in useful:
        groups.setdefault(int(problem.family[t]) if problem.has_choices else t, []).append(t)
    numbers = np.repeat(np.arange(len(groups)), [len(members) for members in groups.values()])
    waiting = np.array([t for members in groups.values() for t in members], dtype=np.int64)
    kept: list[int] = []
    while len(waiting):  # keep the first group, and drop every later one that it replaces
        first = numbers == numbers[0]
        members, waiting, numbers = waiting[first], waiting[~first], numbers[~first]
        kept += members.tolist()
        rivals = gives[members[stands_in[members]]]
        beaten = (rivals[:, None] >= asks[waiting]).all(axis=2).any(axis=0)
        spared = np.zeros(len(groups), dtype=bool)
        spared[numbers[~beaten | problem.owned[waiting]]] = True
        waiting, numbers = waiting[spared[numbers]], numbers[spared[numbers]]
    return np.array(sorted(kept) or [0], dtype=np.int64)


BOUNDLESS = 2**61


def narrow(problem: Problem) -> tuple[Problem, Ints]:
    """The problem without the types and dimensions that cannot matter, and the types kept."""
    problem = _in_whole_steps(problem)
    kept = undominated(problem)
    problem = problem.on_types(kept)
    pools, pool = np.unique(problem.pool, return_inverse=True)
    family = numbered(problem.family.tolist())
    problem = replace(problem, pool=pool, quota=problem.quota[pools], family=family)
    return _without_slack_dimensions(problem), kept


def _in_whole_steps(problem: Problem) -> Problem:
    """Round CPUs and memory down to the step in which all needs come, which tightens bounds."""
    steps = np.maximum(np.gcd.reduce(problem.weights[:, :DEVICES]), 1)
    capacity = problem.capacity.copy()
    capacity[:, :DEVICES] -= capacity[:, :DEVICES] % steps
    return replace(problem, capacity=capacity)


def numbered(keys: Sequence[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def _without_slack_dimensions(problem: Problem) -> Problem:
    """Drop each further dimension that CPU or memory always exhausts first, or nothing does."""
    weights = problem.weights.astype(np.float64)
    totals = problem.fits.T @ (weights * problem.demand[:, None])
    kept = [0, 1, DEVICES]
    for d in range(DEVICES + 1, weights.shape[1]):
        steepest = (weights[:, [d]] / np.maximum(weights[:, :2], 1e-30)).max(axis=0)
        through_others = ((problem.capacity[:, :2] + 1e-6) * steepest).min(axis=1) * (1 + 1e-9)
        room = problem.capacity[:, d]
        binds = (np.minimum(totals[:, d], through_others) > room) & (room < BOUNDLESS)
        if binds.any() or weights[:, d].max() > room.min():
            kept.append(d)
    return replace(problem, weights=problem.weights[:, kept], capacity=problem.capacity[:, kept])
