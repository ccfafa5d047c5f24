"""What a node's free cards are worth to the expected work, in thousandths of a card.

The three constants were chosen on two of Alibaba's 2023 GPU traces; see docs/reference/place.md.
"""

from collections import Counter
from collections.abc import Mapping
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfit.answers.place.bindings import device_millis
from fleetfit.model.devices import DeviceRequest
from fleetfit.model.need import Need
from fleetfit.model.resources import TASK_DEFAULTS
from fleetfit.model.units import WHOLE

Floats = NDArray[np.float64]
Amount = Floats | float  # of many nodes, or of one

# The rate at which a card gives up waiting, where work for one whole card arrives at rate 1.
IMPATIENCE = 0.02
# What whole cards gain from being together, in the numbers that multi-card work asks for.
TOGETHER = 0.12
# A node can wait for the leaner work, so it needs less CPU and memory than the mix suggests.
LEAN = 0.8

# Where no work is known to want cards, they are still kept usable, for this.
_ANY_TASK = Need(
    cpu_millis=TASK_DEFAULTS.cpu_millis or 0,
    memory_bytes=TASK_DEFAULTS.memory_bytes or 0,
    devices=(DeviceRequest(),),
)


class Usability:
    """Tables made from how often each need occurs. The order of the work never enters."""

    def __init__(self, mix: Mapping[Need, int], most_cards: int, all_cards: int) -> None:
        mix = {need: copies for need, copies in mix.items() if need.devices} or {_ANY_TASK: 1}
        shares: Counter[int] = Counter()
        counts: Counter[int] = Counter()
        cpus: Counter[float] = Counter()
        memory: Counter[float] = Counter()
        for need, copies in mix.items():
            millis = device_millis(need)
            cpus[LEAN * need.cpu_millis / millis] += copies * millis
            memory[LEAN * need.memory_bytes / millis] += copies * millis
            for request in need.devices:
                shares[request.share_millis] += copies * request.count
                counts[request.count] += copies * request.millis
        self.of_card = _card_table(shares)
        if counts.total() <= WHOLE * all_cards:
            # With cards to spare, one left untouched loses nothing, so shares fill open ones first.
            self.of_card[WHOLE] = WHOLE
        self.of_whole_cards = _together_table(counts, most_cards)
        self._cpu_curve, self._memory_curve = _curve(cpus), _curve(memory)

    def backed(self, cpu: Amount, memory: Amount, millis: Amount) -> Any:
        """The part of `millis` of free cards that so much CPU and memory can put to work."""
        millis = millis + 1e-9
        by_cpu = np.interp(cpu / millis, *self._cpu_curve)
        return by_cpu * np.interp(memory / millis, *self._memory_curve)


def _card_table(shares: Mapping[int, int]) -> Floats:
    """For each amount left on a card, how much of it will be used.

    This is a stochastic knapsack: shares arrive at their rates, and the card takes the kinds that
    leave it better off than waiting does.
    """
    sizes, rates = np.array(sorted(shares.items()), dtype=float).T
    rates *= WHOLE / (sizes @ rates)
    steps = sizes.astype(int)
    grain = gcd(*shares)
    table = np.zeros(WHOLE + 1)
    for left in range(steps[0], WHOLE + 1, grain):
        fitting = steps[steps <= left]
        gains = fitting + table[left - fitting]
        best_first = np.argsort(-gains, kind="stable")
        taken = rates[best_first]
        table[left:] = np.max((taken * gains[best_first]).cumsum() / (IMPATIENCE + taken.cumsum()))
    return table


def _together_table(counts: Mapping[int, int], most_cards: int) -> Floats:
    """For each number of whole cards in a group, what multi-card work could use of them."""
    whole = np.arange(most_cards + 1)
    table = np.zeros(most_cards + 1)
    total = sum(counts.values())
    for count, demand in sorted(counts.items()):
        if count > 1:
            table += TOGETHER * demand / total * WHOLE * (whole - whole % count)
    return table


def _curve(demand: Mapping[float, int]) -> tuple[Floats, Floats]:
    """The mean of min(1, x / ratio), over the demand at each ratio, as points to interpolate."""
    ratios, weights = np.array(sorted({0.0: 0, **demand}.items()), dtype=float).T
    weights /= weights.sum()
    slopes = np.append(np.cumsum((weights[1:] / ratios[1:])[::-1])[::-1], 0)
    return ratios.copy(), weights.cumsum() + ratios * slopes
