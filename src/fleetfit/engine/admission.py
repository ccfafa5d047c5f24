"""Giving out one machine's CPUs, memory and devices as they come free."""

import platform
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from fleetfit.answers.place.allocator import Allocator
from fleetfit.answers.place.nodes import single_nodes
from fleetfit.answers.place.results import GivenDevices, Placement
from fleetfit.model.constraints import IDS, Constraint
from fleetfit.model.devices import DeviceRequest
from fleetfit.model.errors import Invalid
from fleetfit.model.machine import Inventory, Machine
from fleetfit.model.options import Options
from fleetfit.model.resources import Resources
from fleetfit.model.workload import Workload
from fleetfit.systems.backend import Attempt


class Admission:
    """The first task in line waits only for what was running when it got there.

    Others may pass it, if it would still fit beside all that have passed.
    """

    def __init__(self, machine: Machine, options: Options) -> None:
        self._room = Allocator(machine, options)
        self._held: dict[Attempt, tuple[Hashable, Placement]] = {}  # with the need, if it is met
        self._first: Attempt | None = None
        self._room_beside_passers = Allocator(machine, options)
        self._passers: dict[Attempt, Placement] = {}
        # Two short cuts for a stream of like tasks, whose time would else go to the allocator.
        self._vacated: list[tuple[Hashable, Placement]] = []  # and not yet given back to it
        self._too_big: set[Hashable] = set()  # needs that it has refused since it last got room

    def admit(self, attempt: Attempt, need: Hashable, passing: Attempt | None) -> bool:
        """Take room for `attempt` and set its devices. `passing` is first in line, if it is not.

        Attempts with an equal `need` can take each other's places.
        """
        placement = self._allocate(attempt.work.workload, need)
        if placement is None:
            return False
        if passing and not self._may_pass(attempt, placement, passing):
            self._room.release(placement)
            return False
        self._held[attempt], attempt.devices = (need, placement), placement.devices
        return True

    def adopt(self, attempt: Attempt) -> None:
        """Count a task that was started before a resume, on the cards that it was given."""
        pinned = _pinned(attempt.work.workload, attempt.devices)
        # If the machine or the task has changed size since, the cards are held all the same.
        cards = Resources(cpu_millis=0, memory_bytes=0, devices=pinned.resources.devices)
        cards_alone = Workload(name=pinned.name, resources=cards)
        if placement := self._room.allocate(pinned) or self._room.allocate(cards_alone):
            self._held[attempt] = None, placement

    def release(self, attempt: Attempt) -> None:
        if held := self._held.pop(attempt, None):
            self._vacated.append(held)
        if placement := self._passers.pop(attempt, None):
            self._room_beside_passers.release(placement)

    def _allocate(self, workload: Workload, need: Hashable) -> Placement | None:
        vacated = self._vacated
        if vacated and vacated[-1][0] == need and not workload.resources.devices:
            return vacated.pop()[1]
        while vacated:
            self._room.release(vacated.pop()[1])
            self._too_big.clear()
        placement = None if need in self._too_big else self._room.allocate(workload)
        if placement is None:
            self._too_big.add(need)
        return placement

    def _may_pass(self, attempt: Attempt, placement: Placement, first: Attempt) -> bool:
        room = self._room_beside_passers
        if first is not self._first:
            self._first = first
            while self._passers:
                room.release(self._passers.popitem()[1])
        seat = room.allocate(_pinned(attempt.work.workload, placement.devices))
        if seat is None:
            return False
        if kept := room.allocate(first.work.workload):
            room.release(kept)
            self._passers[attempt] = seat
            return True
        room.release(seat)
        return False


def _pinned(workload: Workload, devices: Sequence[GivenDevices]) -> Workload:
    """`workload`, asking for exactly these cards."""
    requests = tuple(
        DeviceRequest(
            name=given.group,
            count=len(given.ids),
            share_millis=given.share_millis,
            where=(Constraint(IDS, "set_contains", ",".join(given.ids)),),
        )
        for given in devices
    )
    return replace(workload, resources=replace(workload.resources, devices=requests))


def the_machine(inventory: Inventory, adopted: Iterable[Attempt] = ()) -> Machine:
    """The one machine of `inventory`. Cards that only seem in use, by `adopted`, are free."""
    nodes = listed = single_nodes(inventory)
    here = platform.node()
    if len(nodes) != 1:
        nodes = [node for node in listed if node.name in (here, here.partition(".")[0])]
    if len(nodes) != 1:
        names = ", ".join(node.name for node in listed[:5]) + (", ..." if listed[5:] else "")
        raise Invalid(
            f"this backend runs on one machine, and --nodes lists {names or 'none'}; list only"
            f" one, or name one {here}, or leave the flag out to ask the machine itself"
        )
    ours = {card for attempt in adopted for given in attempt.devices for card in given.ids}
    groups = []
    for group in nodes[0].devices:
        cards = (replace(c, in_use=False) if c.id in ours else c for c in group.instances)
        groups.append(replace(group, instances=tuple(cards)))
    return replace(nodes[0], devices=tuple(groups))
