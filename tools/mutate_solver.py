"""Break the solver in one way at a time, and check that the tests of tests/solver notice.

    python -m tools.mutate_solver [MUTATION...]

Each bound is raised by 2%, and each search method is switched off. No file is changed.
"""

import pkgutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import pytest

from tests.solver.test_methods import OFF

RAISED = 1.02
Change = Callable[[Any], Any]  # from a function to its broken form


def result(change: Callable[[Any], Any]) -> Change:
    return lambda function: lambda *arguments: change(function(*arguments))


def instead(idle: Any) -> Change:
    return lambda _: idle


def raised(found: Any) -> Any:
    return found._replace(bound=found.bound * RAISED)


def proving_more(function: Any) -> Any:
    """For a method that proves its bounds to the search's state as it goes."""

    def broken(owner: Any, *arguments: Any) -> Any:
        state = owner.master.state if hasattr(owner, "master") else owner
        prove = state.prove_exactly
        with patch.object(state, "prove_exactly", lambda bound: prove(bound * RAISED)):
            return function(owner, *arguments)

    return broken


MUTATIONS: dict[str, tuple[str, Change]] = {
    "volume bound": ("bounds.volume.lower_bound", result(raised)),
    "card bound": ("bounds.cards.lower_bound", result(raised)),
    "pattern bound": ("columns.master.lower_bound", result(raised)),
    "branch bound": ("columns.branch.Tree.grow", proving_more),
    "listing bound": ("columns.listing.close_by_listing", proving_more),
    "fleet bound": ("heuristics.fleets.search_fleets", proving_more),
    "median bound": ("bounds.choices.bound", result(lambda bound: bound * RAISED)),
    "family bound": ("bounds.families.choose_families", result(raised)),
    **{f"no {name}": (target, instead(idle)) for name, (target, idle) in OFF.items()},
}


def tests_under(name: str) -> int:
    """Run in a process of its own, so that the tests import the broken form."""
    target, change = MUTATIONS[name]
    target = f"fleetfit.solver.{target}"
    tests = ["test_methods.py", "-k", name[3:]] if name.startswith("no ") else ["test_bounds.py"]
    with patch(target, change(pkgutil.resolve_name(target))):
        return pytest.main(["-xq", "--tb=no", f"tests/solver/{tests[0]}", *tests[1:]])


def main() -> int:
    missed = 0
    for name in sys.argv[1:] or MUTATIONS:
        code = f"from tools.mutate_solver import tests_under; exit(tests_under({name!r}))"
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        failed = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
        print(f"{name}: {failed[0].partition('::')[2] if failed else 'NOT CAUGHT'}", flush=True)
        missed += not failed
    return missed


if __name__ == "__main__":
    sys.exit(main())
