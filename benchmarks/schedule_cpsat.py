"""A small batch as a model for OR-Tools CP-SAT: JSON in; cost, bound and CPU seconds out."""

import json
import sys
import time

from ortools.sat.python import cp_model

from benchmarks.schedule_baselines import BOOT, Task, Type

RENTALS = 8  # that the model may use, each of any type
SCALE = 10_000  # of a price, which has four places


def solve(tasks, types, deadline, seconds):
    model, mib = cp_model.CpModel(), 2**20
    starts = [model.new_int_var(BOOT, deadline - task.seconds, "") for task in tasks]
    on = [[model.new_bool_var("") for _ in range(RENTALS)] for _ in tasks]
    for task, start, places in zip(tasks, starts, on, strict=True):
        model.add_exactly_one(places)
        for before in task.after:
            model.add(starts[before] + tasks[before].seconds <= start)
    bills = []
    for rental in range(RENTALS):
        first, last = (model.new_int_var(0, deadline, "") for _ in range(2))
        kinds = [model.new_bool_var("") for _ in types]
        held = [model.new_int_var(0, deadline, "") for _ in types]
        model.add_at_most_one(kinds)
        model.add(sum(held) == last - first)
        for kind, length in zip(kinds, held, strict=True):
            model.add(length <= deadline * kind)
        here, intervals = [places[rental] for places in on], []
        for task, start, chosen in zip(tasks, starts, here, strict=True):
            model.add(first + BOOT <= start).only_enforce_if(chosen)
            model.add(start + task.seconds <= last).only_enforce_if(chosen)
            intervals.append(
                model.new_optional_fixed_size_interval_var(start, task.seconds, chosen, "")
            )
        for needs, sizes in (
            ([task.cpus for task in tasks], [kind.cpus for kind in types]),
            ([-(-task.memory // mib) for task in tasks], [kind.memory // mib for kind in types]),
        ):
            capacity = model.new_int_var(0, max(sizes), "")
            model.add(capacity == cp_model.LinearExpr.weighted_sum(kinds, sizes))
            model.add_cumulative(intervals, needs, capacity)
            # Implied by the above, and what gives the solver a bound.
            areas = [need * task.seconds for need, task in zip(needs, tasks, strict=True)]
            working = [length - BOOT * kind for length, kind in zip(held, kinds, strict=True)]
            weighted = cp_model.LinearExpr.weighted_sum
            model.add(weighted(here, areas) <= weighted(working, sizes))
        bills.append(sum(round(k.price * SCALE) * n for k, n in zip(types, held, strict=True)))
    model.minimize(sum(bills))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, 8
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    cost = solver.objective_value / SCALE / 3600 if found else None
    return cost, solver.best_objective_bound / SCALE / 3600, time.process_time()


if __name__ == "__main__":
    tasks, types, deadline, seconds = json.load(sys.stdin)
    print(
        json.dumps(solve([Task(*t) for t in tasks], [Type(*t) for t in types], deadline, seconds))
    )
