"""A catalog in price order, indexed so that a search skips offers that plainly do not fit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from fleetfit.match.room import Room
from fleetfit.model.machine import Machine
from fleetfit.model.need import Need

_DIGITS = bytes.maketrans(b"\0\1", b"01")
_SIZES = ("cpu_millis", "memory_bytes")
_TRAITS = ("devices", "arch", "os", "spot", "burstable", "cloud", "gpu_share_millis")
_KIND, _SHAPE = attrgetter(*_TRAITS), attrgetter(*_TRAITS, *_SIZES)
_MAX_MASKS = 4096

# An offer's price, its position in the catalog, its position in its row, and the row.
_Entry = tuple[float, int, int, list[int]]


class OfferIndex:
    """Offers that differ only in name, place and price form a row, cheapest first.

    Sets of rows are bits of an integer, the row with the cheapest offer lowest.
    """

    def __init__(self, offers: Sequence[Machine], mark: Callable[[Machine], Machine]) -> None:
        """`mark` adds to a type what a workload must ask for to run there."""
        self._offers, self._mark = offers, mark
        self._prices = [inf if m.price_nanos is None else m.price_nanos for m in offers]
        rows = defaultdict(list)
        for position, shape in enumerate(map(_SHAPE, offers)):
            rows[shape].append(position)
        for row in rows.values():
            row.sort(key=self._prices.__getitem__)
        self._rows = sorted(rows.values(), key=lambda row: self._entry(row, 0))
        firsts = [offers[row[0]] for row in reversed(self._rows)]
        self._columns = {name: list(map(attrgetter(name), firsts)) for name in _SIZES}
        self._steps = {name: sorted(set(column)) for name, column in self._columns.items()}
        kinds: dict[Hashable, int] = {}
        self._kinds = [kinds.setdefault(_KIND(m), len(kinds)) for m in firsts]
        self._examples = dict(zip(self._kinds, firsts, strict=True))
        self._masks: dict[Hashable, int] = {}

    def candidates(self, needs: Iterable[Need]) -> Iterator[Machine]:
        """Cheapest first, every offer that holds each of `needs`, and a few that do not.

        Equal prices, and offers without one, which come last, keep the catalog's order.
        """
        if len(self._masks) > _MAX_MASKS:
            self._masks.clear()
        mask = (1 << len(self._rows)) - 1
        for need in needs:
            mask &= self._at_least("cpu_millis", need.cpu_millis)
            mask &= self._at_least("memory_bytes", need.memory_bytes)
            mask &= self._right_kind(need)
        # A merge of the rows, in which each joins once the one before it has given its first.
        waiting: list[_Entry] = []
        taken = 0
        while True:
            if mask and taken == 0:
                lowest = mask & -mask
                heappush(waiting, self._entry(self._rows[lowest.bit_length() - 1], 0))
                mask ^= lowest
            if not waiting:
                return
            _, position, taken, row = heappop(waiting)
            yield self._offers[position]
            if taken + 1 < len(row):
                heappush(waiting, self._entry(row, taken + 1))

    def _entry(self, row: list[int], taken: int) -> _Entry:
        return self._prices[row[taken]], row[taken], taken, row

    def _at_least(self, name: str, amount: int) -> int:
        steps = self._steps[name]
        step = bisect_left(steps, amount)
        if step == len(steps):
            return 0
        if (name, step) not in self._masks:
            self._masks[name, step] = _bits(map(steps[step].__le__, self._columns[name]))
        return self._masks[name, step]

    def _right_kind(self, need: Need) -> int:
        key = need.devices, need.preemptible, need.arch, need.os, bool(need.selectors)
        if key not in self._masks:
            probe = Need(devices=key[0], preemptible=key[1], arch=key[2], os=key[3], pods=0)
            fits = set()
            for kind, example in self._examples.items():
                # A selector may ask for an unusual type, so only the matcher can rule those out.
                machine = example if need.selectors else self._mark(example)
                if Room(replace(machine, taints=())).fit(probe) is not None:
                    fits.add(kind)
            self._masks[key] = _bits(map(fits.__contains__, self._kinds))
        return self._masks[key]


def _bits(flags: Iterable[bool]) -> int:
    return int(b"0" + bytes(flags).translate(_DIGITS), 2)
