"""An inventory as single nodes, and what is true of them however full they are."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from os import PathLike, fspath
from typing import TypeVar

from msgspec.structs import replace

from fleetfit.market.overhead import Usable
from fleetfit.match.labels import selects
from fleetfit.match.room import mismatches
from fleetfit.model.constraints import IDS
from fleetfit.model.devices import DeviceGroup, DeviceRequest
from fleetfit.model.errors import Invalid
from fleetfit.model.machine import Inventory, Machine
from fleetfit.model.need import Need
from fleetfit.model.notes import Reason
from fleetfit.model.selectors import INSTANCE_TYPE, Selector
from fleetfit.model.units import quoted

MAX_NODES = 200_000

Nodes = Inventory | Machine | Iterable[Machine]

T = TypeVar("T")

_CACHED_CELLS = 6_000_000


def as_inventory(nodes: Nodes) -> Inventory:
    if isinstance(nodes, Inventory):
        return nodes
    if isinstance(nodes, str | PathLike):
        raise Invalid(f"the nodes must be read first: pass load_nodes({fspath(nodes)!r})")
    return Inventory((nodes,) if isinstance(nodes, Machine) else tuple(nodes))


def single_nodes(inventory: Inventory) -> list[Machine]:
    """`gpu` with a count of 2 becomes `gpu-0` and `gpu-1`, passing over names that are taken."""
    machines = inventory.machines
    total = sum(1 if machine.count is None else machine.count for machine in machines)
    if total > MAX_NODES:
        raise Invalid(f"{total:,} nodes are over the limit of {MAX_NODES:,}")
    taken: set[str] = set()
    for machine in machines:
        if machine.name in taken:
            raise Invalid(f"two nodes are named {quoted(machine.name)}; rename one")
        taken.add(machine.name)

    nodes = []
    for machine in machines:
        node = replace(machine, count=None, opt_in=(), devices=_with_distinct_ids(machine.devices))
        if machine.count in (None, 1):
            nodes.append(node)
            continue
        if machine.label(INSTANCE_TYPE) is None:  # until now, its name answered for this label
            node = replace(node, labels=(*node.labels, (INSTANCE_TYPE, machine.name)))
        names = _unused(f"{machine.name}-", taken)
        nodes += [replace(node, name=next(names)) for _ in range(machine.count or 0)]
    return nodes


def _with_distinct_ids(groups: tuple[DeviceGroup, ...]) -> tuple[DeviceGroup, ...]:
    """Groups given by a count each start at 0, so later ones carry on the numbering."""
    ids = [card.id for group in groups for card in group.instances]
    if len(set(ids)) == len(ids):
        return groups
    taken: set[str] = set()
    numbers = _unused("", taken)
    distinct = []
    for group in groups:
        cards = []
        for card in group.instances:
            if card.id in taken:
                spare = numbers if card.id.isdecimal() else _unused(f"{card.id}-", taken)
                card = replace(card, id=next(spare))
            taken.add(card.id)
            cards.append(card)
        distinct.append(replace(group, instances=tuple(cards)))
    return tuple(distinct)


def _unused(prefix: str, taken: set[str]) -> Iterator[str]:
    for number in count():
        if (name := f"{prefix}{number}") not in taken:
            taken.add(name)
            yield name


class Alike:
    """Positions, in classes by a key."""

    def __init__(self, keys: Iterable[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self.classes: list[int] = []
        self.firsts: list[int] = []
        for position, key in enumerate(keys):
            if (number := numbers.setdefault(key, len(numbers))) == len(self.firsts):
                self.firsts.append(position)
            self.classes.append(number)

    def each(self, answer: Callable[[int], T]) -> list[T]:
        """The answer for every position, asking only the first of each class."""
        answers = [answer(position) for position in self.firsts]
        return [answers[number] for number in self.classes]


class Survey:
    def __init__(self, nodes: Sequence[Machine], left: Sequence[Usable]) -> None:
        self.machines = machines = [usable.machine for usable in left]
        self.crowded_out = [usable.crowded_out for usable in left]
        self.types = Alike(map(machine_type, nodes)).classes
        self.hardware = Alike(tuple(map(group_kind, m.devices)) for m in machines).classes
        self._platforms = Alike((m.arch, m.os, m.spot, m.taints) for m in machines)
        # How many answers with one entry for each node a cache may keep.
        self.cached_rows = max(16, _CACHED_CELLS // (len(machines) or 1))
        self._mismatch = lru_cache(self.cached_rows)(self._find_mismatch)
        self._selected = lru_cache(self.cached_rows)(self._find_selected)

    def of_type(self, wanted: int | None) -> bytearray:
        """A flag for each node of that type, or of any."""
        if wanted is None:
            return bytearray(b"\1" * len(self.types))
        return bytearray(found == wanted for found in self.types)

    def mismatch(self, need: Need) -> list[Reason | None]:
        """For each node, why it is the wrong kind for `need`, or None."""
        return self._mismatch(conditions(need))

    def _find_mismatch(self, need: Need) -> list[Reason | None]:
        def first(node: int) -> Reason | None:
            return next((found.reason for found in mismatches(need, self.machines[node])), None)

        if not need.selectors:
            return self._platforms.each(first)
        verdicts = zip(self._platforms.classes, *map(self._selected, need.selectors), strict=True)
        return Alike(verdicts).each(first)

    def _find_selected(self, selector: Selector) -> bytes:
        return bytes(selects(selector, machine) for machine in self.machines)


def conditions(need: Need) -> Need:
    """`need` without its amounts and devices: all that `mismatches` looks at."""
    return Need(
        preemptible=need.preemptible,
        arch=need.arch,
        os=need.os,
        selectors=need.selectors,
        tolerations=need.tolerations,
    )


def group_kind(group: DeviceGroup) -> Hashable:
    """All that a request can see of a group, unless it looks at ids."""
    health = tuple(card.healthy for card in group.instances)
    return group.name, group.attributes, group.nominal, health


def looks_at_ids(request: DeviceRequest) -> bool:
    rules = (*request.where, *(affinity.when for affinity in request.prefer))
    return any(IDS in (rule.left, rule.right) for rule in rules)


def machine_type(node: Machine) -> Hashable:
    """What `uniform` compares: the instance-type label, else the hardware."""
    if label := node.label(INSTANCE_TYPE):
        return label
    cards = tuple((group.name, group.memory_bytes, len(group.instances)) for group in node.devices)
    # A scheduler reports the CPUs and memory that are free, which say nothing of the type.
    return node.arch, cards, None if node.system else (node.cpu_millis, node.memory_bytes)
