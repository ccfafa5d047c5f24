"""`plan` against brute force, on seeded puzzles with every rule that a fleet can have."""

from random import Random

import pytest

import fleetfit
from fleetfit.solver.params import Params
from tests.answers.plan.puzzles import ask, check, optimum, random_puzzle

pytestmark = pytest.mark.filterwarnings("error")
UNPROVEN = "no proof"


@pytest.mark.parametrize("batch", range(6))
def test_a_small_plan_is_the_optimum_on_the_fewest_machines(batch):
    refused = 0
    for seed in range(80 * batch, 80 * batch + 80):
        puzzle = random_puzzle(Random(seed))
        if (best := optimum(puzzle)) is None:
            with pytest.raises(fleetfit.NoFit) as refusal:
                ask(puzzle)
            assert UNPROVEN not in str(refusal.value), seed
            refused += 1
            continue
        fleet = ask(puzzle)
        check(puzzle, fleet)
        machines = sum(load.count for load in fleet.machines)
        assert (fleet.cost_nanos, machines) == best, seed
        assert fleet.lower_bound_nanos == fleet.cost_nanos, seed
    assert 0 < refused < 50


@pytest.mark.parametrize("effort", [1e-6, 0.02])
def test_the_methods_for_large_inputs_never_prove_too_much(monkeypatch, effort):
    monkeypatch.setattr("fleetfit.solver.solve.PARAMS", Params(exact_copies=0))
    monkeypatch.setattr("fleetfit.solver.solve.search_fleets", lambda *_: None)
    planned = 0
    for seed in range(1000, 1100):
        puzzle = random_puzzle(Random(seed))
        best = optimum(puzzle)
        try:
            fleet = ask(puzzle, effort=effort)
        except fleetfit.NoFit as refusal:
            assert best is None or UNPROVEN in str(refusal), seed
            continue
        check(puzzle, fleet)
        assert fleet.lower_bound_nanos <= best[0] <= fleet.cost_nanos, seed
        planned += 1
    assert planned > 50


def test_larger_plans_are_valid_and_no_bound_passes_another_search_s_fleet():
    planned = 0
    for seed in range(2000, 2040):
        puzzle = random_puzzle(Random(seed), 40)
        try:
            hasty = ask(puzzle, effort=1e-6)
        except fleetfit.NoFit:
            continue
        careful = ask(puzzle, effort=0.2)
        for fleet, other in ((hasty, careful), (careful, hasty)):
            check(puzzle, fleet)
            assert fleet.lower_bound_nanos <= other.cost_nanos, seed
        planned += 1
    assert planned > 10
