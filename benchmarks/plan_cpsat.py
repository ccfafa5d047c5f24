"""OR-Tools CP-SAT on a planning problem, which comes as JSON on standard input.

    python -m benchmarks.plan_cpsat SLOTS SECONDS

Each slot takes at most one type, and a whole number of copies of each shape. Slots are ordered by
price, and the fleet's total room is stated as well, which gives the solver its bound.
"""

import json
import sys
from math import gcd

from ortools.sat.python import cp_model


def main(slots: int, seconds: float) -> str:
    given = json.load(sys.stdin)
    demand, most, step = given["demand"], given["most"], gcd(*given["price"])
    price = [each // step for each in given["price"]]
    model, dot = cp_model.CpModel(), cp_model.LinearExpr.weighted_sum
    rented = [[model.new_bool_var("") for _ in price] for _ in range(slots)]
    held = [[model.new_int_var(0, max(row), "") for row in most] for _ in range(slots)]
    counts = [sum(column) for column in zip(*rented, strict=True)]
    by_dimension = zip(
        *(zip(*given[name], strict=True) for name in ("weights", "capacity")), strict=True
    )
    for weights, capacity in by_dimension:
        unit = gcd(*weights) or 1
        weights = [weight // unit for weight in weights]
        total = sum(weight * copies for weight, copies in zip(weights, demand, strict=True))
        room = [min(size // unit, total) for size in capacity]
        model.add(dot(counts, room) >= total)
        for types, copies in zip(rented, held, strict=True):
            model.add(dot(copies, weights) <= dot(types, room))
    for slot, (types, copies) in enumerate(zip(rented, held, strict=True)):
        model.add_at_most_one(types)
        if slot:
            model.add(dot(types, price) <= dot(rented[slot - 1], price))
        for shape, row in enumerate(most):
            model.add(copies[shape] <= dot(types, row))
    for shape, copies in enumerate(demand):
        model.add(sum(row[shape] for row in held) == copies)
    model.minimize(dot(counts, price))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, 8
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return "none found"
    cost, bound = (x * step / 1e9 for x in (solver.objective_value, solver.best_objective_bound))
    return f"{cost:,.2f} (bound {bound:,.2f})"


if __name__ == "__main__":
    print(main(int(sys.argv[1]), float(sys.argv[2])))
