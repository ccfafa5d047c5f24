"""Improving a large solution piece by piece: plan a few of its machines' copies afresh."""

from collections import Counter
from random import Random

import numpy as np

from fleetfit.solver.bounds.duals import Duals
from fleetfit.solver.heuristics.fleets import search_fleets
from fleetfit.solver.problem import Solution, lift
from fleetfit.solver.state import SearchState

PIECE_WORK = 600_000
MAX_PIECE_COPIES = 300


def regroup(state: SearchState, duals: Duals, work: float, random: Random) -> None:
    """Machines that carry the least worth for their price are taken most often."""
    problem, until = state.problem, state.meter.work + work
    shape_duals = duals.shape_duals.tolist()
    asked = np.maximum(problem.price, duals.type_duals).tolist()
    weighed = None
    while state.best and state.best.total() > 2 and not state.done and state.meter.work < until:
        if weighed is not state.best:
            weighed, columns = state.best, list(state.best)
            waste = [
                max(0.0, asked[t] - sum(shape_duals[s] * n for s, n in held)) for t, held in columns
            ]
            odds = np.cumsum(np.array(waste) + 0.2 * np.mean(waste) + 1e-9).tolist()
            state.meter.work += 10 * sum(len(held) for _, held in columns)
        piece: Solution = Counter()
        copies = 0
        for column in random.choices(columns, cum_weights=odds, k=random.randint(2, 7)):
            size = sum(n for _, n in column[1])
            if piece[column] < state.best[column] and copies + size <= MAX_PIECE_COPIES:
                piece[column] += 1
                copies += size
        state.meter.work += 40_000 + 200 * len(columns)
        if piece.total() > 1 and (better := _replan(state, duals, piece)):
            # What pays once pays for every set of machines like these.
            times = min(state.best[column] // machines for column, machines in piece.items())
            for repeats in dict.fromkeys((times, 1)):
                if state.offer(weighed - _times(piece, repeats) + _times(better, repeats)):
                    break


def _replan(state: SearchState, duals: Duals, piece: Solution) -> Solution | None:
    problem = state.problem
    assert state.best is not None
    rest = state.best - piece
    part, shapes = problem.part(
        problem.placed(piece), problem.quota_after(rest), problem.min_machines - rest.total()
    )
    local = {shape: index for index, shape in enumerate(shapes.tolist())}
    child = state.child(part, PIECE_WORK)
    current = Counter({(t, tuple((local[s], n) for s, n in p)): m for (t, p), m in piece.items()})
    child.offer(current)
    search_fleets(child, [duals._replace(shape_duals=duals.shape_duals[shapes])], PIECE_WORK)
    return lift(child.best, shapes) if child.best and child.best is not current else None


def _times(solution: Solution, repeats: int) -> Solution:
    return Counter({column: machines * repeats for column, machines in solution.items()})
