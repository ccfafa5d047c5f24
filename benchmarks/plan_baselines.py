"""Other ways to choose a fleet. The two plain ones take a share of a GPU as a whole one."""

import csv
import json
import subprocess
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.plan_workloads import Demand
from fleetfit.model.units import parse_size
from fleetfit.solver.problem import Problem

MAX_VARIABLES = 200_000


class Market(NamedTuple):
    """Dimensions are millicores, MiB, GPUs and pods."""

    needs: np.ndarray  # shape x dimension
    copies: np.ndarray
    room: np.ndarray  # type x dimension
    price: np.ndarray
    fits: np.ndarray  # shape x type


def market(demand: Demand, catalog: Path) -> Market:
    """Of the types, only those are kept that no cheaper one can replace."""
    with catalog.open() as lines:
        rows = sorted(csv.DictReader(lines), key=lambda row: float(row["price"]))
    kept, prices = [], []
    for row in rows:
        offer = (
            round(float(row["cpus"]) * 1000),
            parse_size(row["memory"]) // 2**20,
            int(row["gpus"]),
            int(row.get("max_pods") or 10**6),
            parse_size(row["gpu_memory"] or "0B"),
        )
        if not kept or not (np.array(kept) >= offer).all(axis=1).any():
            kept.append(offer)
            prices.append(float(row["price"]))
    types = np.array(kept)
    needs = np.array(
        [
            (s.cpu_millis, s.memory_mib, -(-s.gpu_millis // 1000), 1, s.gpu_gb * 10**9)
            for s in demand
        ]
    )
    fits = (needs[:, None] <= types).all(axis=2)
    copies = np.array(list(demand.values()))
    return Market(needs[:, :4], copies, types[:, :4], np.array(prices), fits)


def machine_for_each_job(m: Market) -> float:
    return float(m.copies @ np.where(m.fits, m.price, inf).min(axis=1))


def best_single_type(m: Market) -> float:
    """First fit decreasing, on each type whose volume alone does not rule it out."""
    least = np.ceil((m.copies @ m.needs / np.maximum(m.room, 1)).max(axis=1)) * m.price
    best = inf
    for t in np.argsort(least):
        if least[t] < best and m.fits[:, t].all():
            best = min(best, _first_fit_decreasing(m, m.room[t]) * m.price[t])
    return best


def _first_fit_decreasing(m: Market, size: np.ndarray) -> int:
    free = np.zeros((len(size), 0), dtype=np.int64)
    for shape in np.argsort(-(m.needs / np.maximum(size, 1)).max(axis=1), kind="stable"):
        need, copies = m.needs[shape, :, None], m.copies[shape]
        used = need[:, 0] > 0
        holds = (free[used] // need[used]).min(axis=0)
        if (missing := copies - holds.sum()) > 0:
            each = (size[used] // need[used, 0]).min()
            new = -(-missing // each)
            free = np.hstack([free, np.tile(size[:, None], new)])
            holds = np.append(holds, np.full(new, each))
        free -= need * np.diff(np.minimum(np.cumsum(holds), copies), prepend=0)
    return free.shape[1]


def cp_sat(problem: Problem, slots: int, seconds: float, python: str) -> str:
    """The cost and the bound that CP-SAT reaches, in USD an hour, or why it was not asked."""
    if problem.pieces.any() or problem.has_choices or problem.owned.any():
        return "not modelled"
    if slots * sum(problem.fits.shape) > MAX_VARIABLES:
        return "too large"
    names = "weights", "demand", "capacity", "price", "most"
    given = {name: getattr(problem, name).tolist() for name in names}
    # OR-Tools has its own HiGHS, which cannot share a process with highspy.
    command = [python, "-m", "benchmarks.plan_cpsat", str(slots), str(seconds)]
    return subprocess.check_output(command, input=json.dumps(given), text=True).strip()
