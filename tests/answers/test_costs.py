import random

import pytest

from tests.shop import MACHINES, amounts, card, job, machine, shop


def test_shares_of_one_machine(cli, tmp_path):
    # A CPU weighs as much as 9 GiB, so 4 CPUs and 36 GiB are each half of the price.
    asked = shop(tmp_path, [job("a", 2, 9), job("b", 1, 9)], [machine("m", 4, 36, 1)])
    found = cli("plan", *asked, "--reserve-memory", "9GiB", "--json").json
    assert found["cost_split_per_hour"] == {
        "workloads": {"a": 0.375, "b": 0.25},
        "idle": 0.25,
        "overhead": 0.125,
    }


def test_work_without_a_gpu_does_not_pay_for_one(cli, tmp_path):
    rows = [machine("plain", 4, 16, 0.2), machine("dear", 4, 16, 10, **card("H100", "80GB"))]
    asked = shop(tmp_path, [job("llm", 2, 8, gpus=1), job("web", 2, 8)], rows)
    split = cli("plan", *asked, "--json").json["cost_split_per_hour"]
    assert split["workloads"] == pytest.approx({"llm": 9.9, "web": 0.1})


@pytest.mark.parametrize("seed", range(8))
def test_the_parts_sum_to_the_total_to_the_last_digit(cli, tmp_path, seed):
    draw = random.Random(seed)
    work = [
        job(f"w{n}", draw.randint(1, 9) / 7, draw.randint(1, 5), gpus=draw.choice([0, 0.3, 1]))
        for n in range(draw.choice([3, 5]))
    ]
    work += [job(f"tiny{n}", 0.01, 0.01) for n in range(30 * (seed % 2))]
    rows = [row | {"price": round(row["price"] * draw.uniform(1, 2), 5)} for row in MACHINES]
    hours = ("--hours", draw.choice([0.5, 1, 7, 730]))
    asked = "plan", *shop(tmp_path, work, rows, "vm"), "--no-advice", "--gpu-memory", "1GB", *hours

    text = cli(*asked).out
    *parts, total = amounts(text.partition("Cost by workload")[2].partition("\n\n")[0])
    assert sum(parts) == total == amounts(text)[0]

    found = cli(*asked, "--json").json
    split = found["cost_split_per_hour"]
    parts = [*split["workloads"].values(), split["idle"], split["overhead"]]
    assert sum(parts) == pytest.approx(found["cost_per_hour"], abs=1e-9) and min(parts) >= 0
