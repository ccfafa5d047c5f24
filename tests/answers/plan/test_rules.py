"""Fleets that can be worked out by hand."""

import json

import pytest

from tests.shop import MACHINES, card, job, machine, shop, words


@pytest.fixture
def rented(cli, tmp_path):
    def plan(workloads, *flags, machines=MACHINES):
        answer = cli("plan", *shop(tmp_path, workloads, machines), *flags, "--json").json
        assert answer["lower_bound_per_hour"] == answer["cost_per_hour"]
        counts = {}
        for entry in answer["machines"]:
            counts[entry["name"]] = counts.get(entry["name"], 0) + entry["count"]
        return counts

    return plan


def test_cpu_work_fills_the_room_beside_a_gpu(rented):
    assert rented([job("llm", 2, 8, gpus=1), job("web", count=2)]) == {"t4": 1}


def test_shares_are_packed_card_by_card(rented):
    only = [machine("pair", 16, 64, 4, **card("L4", "24GB", 2))]
    assert rented([job("a", count=3, gpus=0.6)], machines=only) == {"pair": 2}
    assert rented([job("a", count=2, gpus=0.6), job("b", count=2, gpus=0.4)], machines=only) == {
        "pair": 1
    }


def test_a_million_copies_are_counted_and_not_listed(rented):
    assert rented([job("web", 2, 8, count=1_000_001)]) == {"large": 250_000, "small": 1}


def test_of_equally_cheap_fleets_the_one_with_fewer_machines_wins(rented):
    assert rented([job("web", 2, 8, count=3)]) == {"large": 1}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), {"large": 1, "small": 1}),
        (("--max-types", 1), {"small": 5}),
        (("--min-machines", 3), {"large": 1, "small": 2}),
        (("--max-cpus", 4), {"small": 5}),
        (("--headroom", 25), {"large": 2}),
    ],
)
def test_an_operator_s_limits(rented, flags, expected):
    assert rented([job("web", 2, 4, count=5)], *flags) == expected


def test_a_quota_sends_the_rest_to_a_dearer_type(rented):
    machines = [machine("reserved", 2, 8, 0, count=2), machine("small", 2, 8, 0.1)]
    assert rented([job("web", 2, count=5)], machines=machines) == {"reserved": 2, "small": 3}


def test_owned_nodes_are_used_first(cli, tmp_path):
    nodes = tmp_path / "nodes.json"
    nodes.write_text(json.dumps({"machines": [machine("rack", 6, 64, None, count=2)]}))
    work = shop(tmp_path, [job("web", 2, count=7)])
    answer = cli("plan", *work, "--nodes", nodes, "--json").json
    assert answer["cost_per_hour"] == answer["lower_bound_per_hour"] == 0.1


def test_an_affinity_chooses_among_equal_prices_and_never_raises_one(rented):
    def wanting(model):
        prefer = [{"when": f"model = {model}", "weight": 50}]
        return [job("llm", devices=[{"name": "nvidia/gpu", "prefer": prefer}])]

    machines = [*MACHINES, machine("a10", 2, 8, 0.5, **card("A10", "24GB"))]
    assert rented(wanting("A10"), machines=machines) == {"a10": 1}
    assert rented(wanting("L4"), machines=machines) == {"t4": 1}


@pytest.mark.parametrize(
    ("count", "flags", "reason"),
    [
        (500, (), "only 2 machines can take the 500 copies of web"),
        (1, ("--min-machines", 2), "--min-machines 2, none of them empty, for 1 copy"),
        (1, ("--max-cpus", 4), "large, with 8 CPUs, holds it but is over --max-cpus 4"),
    ],
)
def test_a_refusal_names_what_limits_the_fleet(cli, tmp_path, count, flags, reason):
    machines = [machine("small", 2, 8, 0.1), machine("large", 8, 32, 0.3, count=2)]
    outcome = cli("plan", *shop(tmp_path, [job("web", 4, count=count)], machines), *flags)
    assert outcome.status == 1
    assert reason in words(outcome.err)
    assert "no proof" not in outcome.err
