"""A bound that knows that a share of a GPU must lie on one card.

It is the volume relaxation with one more step. A share needs a slot of its size, and slots come
from layouts: ways to cut up one card. Layouts are generated as the duals call for them.
"""

import numpy as np

from fleetfit.model.units import WHOLE
from fleetfit.solver.bounds.duals import Duals, lower_bound
from fleetfit.solver.bounds.volume import VolumeProgram
from fleetfit.solver.problem import DEVICES, TINY, Floats, Ints, Problem
from fleetfit.solver.state import Meter

MAX_SIZES = 40
MAX_COLUMNS = 12_000
MAX_ROUNDS = 40


def card_duals(problem: Problem, meter: Meter) -> Duals | None:
    """None where the shares are not of the plain kind: one size to a shape."""
    if not problem.pieces.any() or problem.uneven_shares:
        return None
    sizes, slots = _slots(problem)
    weights = np.hstack([problem.weights, slots])
    weights[:, DEVICES] -= problem.share * problem.pieces  # what is left is whole cards
    capacity = np.pad(problem.capacity, ((0, 0), (0, len(sizes))))
    dims = problem.capacity.shape[1]
    volumes = VolumeProgram(problem, meter, (weights, capacity), MAX_COLUMNS)
    program, rows, unit = volumes.program, volumes.resource_rows, volumes.unit
    one_of_each = np.unique(volumes.block, return_index=True)[1]

    best = None
    for _ in range(MAX_ROUNDS):
        if meter.seconds_left <= 0 or (answer := program.solve()) is None:
            break
        rates = np.maximum(-answer.duals[rows], 0) * problem.price_scale / unit
        per_card, layouts = _best_layouts(sizes, rates[one_of_each, dims:])
        gains = (per_card - rates[one_of_each, DEVICES] * WHOLE) * (unit[one_of_each, DEVICES] > 1)
        rates[:, DEVICES] = np.maximum(rates[:, DEVICES], per_card[volumes.block] / WHOLE)
        type_duals = (rates * capacity).sum(axis=1)
        # The room of a type that is not wanted may as well be priced at all that the type costs.
        raised = np.where(
            type_duals > 0, np.maximum(problem.price / np.maximum(type_duals, TINY), 1), 1
        )
        shape_duals = volumes.costs(rates * raised[:, None], problem.quota).min(axis=1)
        duals = lower_bound(problem, shape_duals, type_duals * raised)
        best = duals if best is None or duals.bound > best.bound else best
        meter.work += 600_000 + problem.fits.size
        wanted = np.flatnonzero(gains > 1e-4 * problem.price_scale).tolist()
        if not wanted or best.bound >= answer.objective * problem.price_scale * 0.9998:
            break
        columns = [
            [
                (rows[t, DEVICES], WHOLE / unit[t, DEVICES]),
                *((rows[t, dims + k], -float(n)) for k, n in enumerate(layout) if n),
            ]
            for t, layout in zip(one_of_each[wanted], layouts[wanted], strict=True)
        ]
        program.add_sparse(np.zeros(len(wanted)), columns)
    return best


def _slots(problem: Problem) -> tuple[Ints, Ints]:
    """The sizes of slot, and how many of each a shape takes. Too many sizes are rounded down."""
    sizes = np.unique(problem.share[problem.pieces > 0])
    if len(sizes) > MAX_SIZES:
        sizes = sizes[np.linspace(0, len(sizes), MAX_SIZES, endpoint=False).astype(np.int64)]
    which = np.searchsorted(sizes, problem.share, side="right") - 1
    return sizes, (which[:, None] == np.arange(len(sizes))) * problem.pieces[:, None]


def _best_layouts(sizes: Ints, rates: Floats) -> tuple[Floats, Ints]:
    """For each type, the most that one card's slots are worth, and how many of each size."""
    step = int(np.gcd.reduce([*sizes, WHOLE]))
    lengths, width = sizes // step, WHOLE // step
    every = np.arange(len(rates))
    value = np.zeros((len(rates), width + 1))
    last = np.full(value.shape, -1)
    for room in range(int(lengths[0]), width + 1):
        fitting = np.searchsorted(lengths, room, side="right")
        options = value[:, room - lengths[:fitting]] + rates[:, :fitting]
        last[:, room] = options.argmax(axis=1)
        value[:, room] = options[every, last[:, room]]
    layouts = np.zeros(rates.shape, dtype=np.int64)
    left = np.full(len(rates), width)
    while (open_ := last[every, left] >= 0).any():
        taken = last[every, left][open_]
        layouts[open_, taken] += 1
        left[open_] -= lengths[taken]
    return value[:, width], layouts
