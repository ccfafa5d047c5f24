"""The stages of a search, in order. Each stops once the state is close enough or spent."""

from random import Random

import numpy as np
from msgspec.structs import replace

from fleetfit.solver.bounds import choices
from fleetfit.solver.bounds.cards import card_duals
from fleetfit.solver.bounds.duals import Duals
from fleetfit.solver.bounds.volume import VolumeProgram
from fleetfit.solver.columns.listing import close_by_listing
from fleetfit.solver.columns.master import Master
from fleetfit.solver.columns.rounds import Patterns
from fleetfit.solver.heuristics.fleets import search_fleets
from fleetfit.solver.heuristics.greedy import greedy
from fleetfit.solver.heuristics.regroup import regroup
from fleetfit.solver.heuristics.tidy import tidy
from fleetfit.solver.params import PARAMS, SECOND, Budget
from fleetfit.solver.problem import TINY, Floats, Problem, Solution
from fleetfit.solver.state import SearchState

_NO_ROOM = 0.01  # a bound above this, where machines are free, is no rounding error


def solve(state: SearchState) -> None:
    """Find fleets and prove bounds until the state is closed or its budget is spent."""
    duals = _search_with_choices(state) if state.problem.has_choices else _search(state)
    _close_tiny(state, duals)
    _prove_impossible(state)


def first_bound(state: SearchState) -> None:
    """Prove the quickest bound, from volumes alone."""
    problem = state.problem
    if problem.has_choices:
        problem = choices.without_choices(problem)
    state.prove(VolumeProgram(problem, state.meter).bound()[1].bound)


def first_answer(state: SearchState) -> Duals:
    """Find a fleet and a bound in little time, for a problem without choices."""
    if state.duals is None:
        relaxation = VolumeProgram(state.problem, state.meter)
        _, state.duals = relaxation.bound()
        state.prove(state.duals.bound)
        state.offer(tidy(state.problem, greedy(relaxation)))
    return state.duals


def _search(state: SearchState) -> Duals:
    """The stages for a problem without choices."""
    duals = first_answer(state)
    duals = _bound_by_cards(state, duals)
    return _improve(state, duals)


def _bound_by_cards(state: SearchState, duals: Duals) -> Duals:
    if state.done or not (by_card := card_duals(state.problem, state.meter)):
        return duals
    state.prove(by_card.bound)
    return max(duals, by_card, key=lambda each: each.bound)


def _improve(state: SearchState, first: Duals) -> Duals:
    """Take fleet listing, patterns and regrouping in turn, with more work in each round."""
    duals, random, patterns = first, Random(0), None
    work = SECOND * PARAMS.first_round
    while True:
        machines = state.best.total() if state.best else 1
        if _suits_listing(state, machines):
            search_fleets(state, [first, duals], work)
        if not state.done and _suits_patterns(state.problem, machines):
            patterns = patterns or Patterns(state, duals, random)
            patterns.round(work)
            duals = patterns.duals
        if not state.done:
            regroup(state, duals, 2 * work, random)
        if state.done:
            return duals
        state.meter.work += int(work / 10)  # so that a search with no method left still ends
        work = min(PARAMS.round_growth * work, PARAMS.longest_round * SECOND)


def _suits_listing(state: SearchState, machines: int) -> bool:
    problem = state.problem
    few = machines <= PARAMS.few_machines or len(problem.price) <= PARAMS.few_types
    return few and not state.spent and (not state.closed or problem.copies <= PARAMS.tie_copies)


def _suits_patterns(problem: Problem, machines: int) -> bool:
    shapes, roomy = len(problem.demand), problem.copies <= PARAMS.crowded_copies * machines
    return shapes <= PARAMS.most_pattern_shapes and (roomy or shapes <= PARAMS.few_shapes)


def _search_with_choices(state: SearchState) -> Duals:
    """The stages for a problem whose rules tie machines to types."""
    problem = state.problem
    relaxed = choices.without_choices(problem)
    if not relaxed.fits.any(axis=1).all():
        state.prove_exactly(np.inf)
        return Duals(np.zeros(len(problem.demand)), np.zeros(len(problem.price)), 0)
    free, duals = _search_without_choices(state, relaxed)
    if state.closed:
        return duals
    costs = _bound_by_choices(state, relaxed, duals)
    ways = _try_ways(state, costs, free.best)
    if not state.done:
        search_fleets(state, [duals], min(state.work_left / 8, SECOND))
    _search_best_ways(state, ways)
    if not state.done and len(problem.demand) <= PARAMS.listed_shapes:
        close_by_listing(state, duals, state.cost, PARAMS.listed_columns, state.work_left)
    return duals


def _search_without_choices(state: SearchState, relaxed: Problem) -> tuple[SearchState, Duals]:
    free = state.child(relaxed, min(state.work_left / 4, 4 * SECOND), state.gap)
    # With one type allowed, the free optimum is far off, and its first answer is guide enough.
    duals = first_answer(free) if state.problem.max_types == 1 else _search(free)
    state.prove_exactly(free.bound)
    state.offer(free.best)
    return free, duals


def _bound_by_choices(state: SearchState, relaxed: Problem, duals: Duals) -> Floats:
    """Prove the p-median bounds, and return what each shape's room costs on each type."""
    problem, relaxation = state.problem, VolumeProgram(relaxed, state.meter)
    volumes, _ = relaxation.bound()
    rates = volumes.rates * (problem.price / np.maximum(volumes.type_duals, TINY))[:, None]
    costs = relaxation.costs(rates, problem.quota)
    by_duals = np.outer(duals.shape_duals, problem.price / np.maximum(duals.type_duals, TINY))
    for table in (costs, by_duals):
        bound = choices.bound(problem, np.where(relaxed.fits, table, np.inf))
        state.prove(bound) if bound < np.inf else state.prove_exactly(bound)
    return costs


def _try_ways(state: SearchState, costs: Floats, free: Solution | None) -> list[SearchState]:
    """Give a first fleet to each promising way to settle the choices, lowest bound first."""
    ways = [state.child(way, np.inf) for way in choices.restrictions(state.problem, costs, free)]
    for way in ways:
        first_bound(way)
    tried: list[SearchState] = []
    kept_back = state.work_left * 0.6
    for way in sorted(ways, key=lambda way: way.bound):
        enough = len(tried) >= PARAMS.least_ways and state.work_left < kept_back
        if state.best and (state.done or enough or way.bound >= state.cost):
            break
        first_answer(way)
        state.offer(way.best)
        tried.append(way)
    return tried


def _search_best_ways(state: SearchState, ways: list[SearchState]) -> None:
    for way in sorted(ways, key=lambda way: way.cost + way.bound)[: PARAMS.searched_ways]:
        if not state.done and way.bound < state.cost:
            child = state.child(way.problem, min(state.work_left * 0.7, 10 * SECOND), state.gap)
            _search(child)
            state.offer(child.best)


def _close_tiny(state: SearchState, duals: Duals) -> None:
    tiny = state.problem.copies <= PARAMS.exact_copies
    if tiny and not state.closed and state.meter.seconds_left > 0:
        close_by_listing(state, duals, state.cost, 10**6, np.inf)


def _prove_impossible(state: SearchState) -> None:
    """Where machines are free, a bound above zero shows that quotas cannot hold the work."""
    problem = state.problem
    if state.best is not None or state.bound == np.inf or not problem.confined.any():
        return
    part, _ = problem.part(problem.demand * problem.confined, problem.quota)
    part = replace(part, price=np.zeros_like(part.price))
    part = choices.without_choices(part) if part.has_choices else part
    _, duals = VolumeProgram(part, state.meter).bound()
    if duals.bound < _NO_ROOM and len(part.demand) <= PARAMS.most_pattern_shapes:
        master = Master(SearchState(part, state.meter, Budget(SECOND)))
        relaxed = master.optimise(duals, 1e-6, SECOND, _NO_ROOM)
        duals = relaxed.duals if relaxed else duals
    if duals.bound >= _NO_ROOM:
        state.prove_exactly(np.inf)
