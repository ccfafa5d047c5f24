"""Each method of the search, on a problem where the gap is much wider without it.

`tools/mutate_solver.py` switches each one off, and checks that its test then fails.
"""

import pytest

from tests.solver.instances import gap, jobs, services

SHARES = 300, 550, 700, 810


@pytest.mark.parametrize(
    ("workloads", "effort", "limits", "most"),
    [
        pytest.param(jobs(2, 30, 60, SHARES), 0.05, {}, 2, id="cards"),
        pytest.param(services(3, 400), 0.2, {"max_cpu_millis": 32000}, 0.35, id="squeeze"),
        pytest.param(jobs(4, 30, 4), 0.6, {}, 0.6, id="branch"),
        pytest.param(jobs(2, 25, 30), 0.1, {}, 1.5, id="dive"),
        pytest.param(jobs(5, 6, 20), 0.6, {}, 0.4, id="listing"),
        pytest.param(services(0, 12), 0.2, {}, 1, id="fleets"),
        pytest.param(jobs(3, 12, 10), 0.1, {"max_types": 2}, 4, id="families"),
        pytest.param(jobs(4, 40, 40, (0, 1000, 1000), uniform=True), 0.4, {}, 3.2, id="groups"),
        pytest.param(jobs(4, 10, 4), 1e-6, {}, 9.1, id="tidy"),
    ],
)
def test_the_gap_is_narrow(workloads, effort, limits, most):
    assert gap(workloads, effort, **limits) < most
