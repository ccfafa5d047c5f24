"""Each bound by itself: never above the optimum, and on some problems the one that reaches it."""

import numpy as np
import pytest

import fleetfit
from fleetfit.solver.bounds import choices
from fleetfit.solver.bounds.cards import card_bound
from fleetfit.solver.bounds.families import choose_families
from fleetfit.solver.bounds.volume import relax
from fleetfit.solver.columns.branch import Tree
from fleetfit.solver.columns.listing import close_by_listing
from fleetfit.solver.columns.master import Master
from fleetfit.solver.heuristics.fleets import search_fleets
from fleetfit.solver.heuristics.greedy import greedy
from fleetfit.solver.state import BrokenBound, SearchState
from tests.shop import job, shop
from tests.solver.oracle import fresh, optimum, random_problem

NEAR = 0.99  # of the optimum, so that a bound that is 2% too high cannot pass


def volume_duals(state):
    problem = state.problem
    return relax(choices.without_choices(problem), state.meter).bound()[1]


def by_volume(state):
    return volume_duals(state).bound


def by_cards(state):
    found = card_bound(state.problem, state.meter)
    return found.duals.bound if found else 0


def by_cards_and_patterns(state):
    known = greedy(relax(state.problem, state.meter))
    return card_bound(state.problem, state.meter, known).duals.bound


def pattern_duals(state):
    return Master(state).optimise(volume_duals(state), 1e-6, 1e9).duals


def by_patterns(state):
    return pattern_duals(state).bound


def by_branching(state):
    Tree(Master(state), pattern_duals(state)).grow(1e-6, 3e6)
    return state.bound


def by_listing(state):
    duals = pattern_duals(state)
    state.offer(greedy(relax(state.problem, state.meter)))
    assert close_by_listing(state, duals, state.cost, 10**5, np.inf)
    return state.bound


def by_fleets(state):
    state.offer(greedy(relax(state.problem, state.meter)))
    search_fleets(state, [volume_duals(state)], 1e8)
    return state.bound


def by_medians(state):
    duals, problem = volume_duals(state), state.problem
    costs = np.outer(duals.shape_duals, problem.price / np.maximum(duals.type_duals, 1e-9))
    return choices.bound(problem, np.where(problem.fits, costs, np.inf))


def by_families(state):
    fits = choices.without_choices(state.problem).fits
    return choose_families(state.problem, fits, volume_duals(state), state.meter, 1e8).bound


@pytest.mark.parametrize(
    ("bound", "weaker", "rules", "seeds"),
    [
        (by_volume, None, {}, 60),
        (by_cards, by_volume, {"shares": True}, 150),
        (by_cards_and_patterns, by_cards, {"shares": True}, 40),
        (by_patterns, by_volume, {}, 30),
        (by_patterns, by_cards, {"shares": True}, 30),
        (by_branching, by_patterns, {}, 15),
        (by_listing, by_patterns, {}, 15),
        (by_fleets, by_patterns, {}, 15),
        (by_medians, by_volume, {"max_types": 1}, 20),
        (by_medians, None, {"max_types": 2}, 60),
        (by_families, by_medians, {"max_types": 2}, 15),
        (by_families, by_medians, {"groups": True}, 15),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_a_bound_holds_and_is_sometimes_the_one_that_binds(bound, weaker, rules, seeds):
    binding = 0
    for seed in range(seeds):
        problem = random_problem(seed, **rules)
        best, proven = optimum(problem), bound(fresh(problem))
        assert proven <= best * (1 + 1e-9), seed
        binding += proven >= NEAR * best > (weaker(fresh(problem)) if weaker else 0)
        if binding >= 3 and seed >= 15:
            break
    assert binding


def test_a_bound_that_proves_too_much_is_reported_and_never_shown(monkeypatch, tmp_path):
    prove = SearchState.prove
    monkeypatch.setattr(SearchState, "prove", lambda state, bound: prove(state, 2 * bound))
    workloads = fleetfit.read(shop(tmp_path, [job("web", 3, 5, count=40)])[0])
    with pytest.warns(BrokenBound):
        fleet = fleetfit.plan(workloads, fleetfit.load_catalog())
    assert fleet.lower_bound_nanos == 0 < fleet.cost_nanos
