"""A route in the cluster's own terms: its steps, the nodes at both ends, and what stayed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from msgspec.structs import replace

from fleetfit.answers import costs
from fleetfit.answers.audit.ground import Ground
from fleetfit.answers.audit.results import Blocker, Move, Standing, Step
from fleetfit.answers.audit.steps import Route
from fleetfit.answers.audit.today import as_sold
from fleetfit.answers.results import Fleet, Load
from fleetfit.match import devices
from fleetfit.model.cluster import Node
from fleetfit.model.notes import Reason
from fleetfit.solver.problem import Ints


def nodes_of(ground: Ground, route: Route) -> list[Node]:
    """The cluster's nodes, and then the new ones, which are numbered as the steps add them."""
    nodes = dict(enumerate(ground.cluster.nodes))
    taken = {node.name for node in nodes.values()}
    names = (name for n in count(1) if (name := f"new-{n}") not in taken)
    for number in (number for change in route.changes for number in change.new):
        option, zone = ground.options[route.rows[number] - ground.existing]
        machine = replace(option.machine, name=next(names), zones=(zone,) if zone else ())
        nodes[number] = Node(
            machine=machine,
            type=option.offer.name,
            provider=option.offer.provider,
            spot=option.offer.spot,
            inherited=frozenset(key for key, _ in option.pool.labels),
        )
    return [nodes[number] for number in sorted(nodes)]


def steps_of(ground: Ground, route: Route, nodes: Sequence[Node]) -> Iterator[Step]:
    scratch = False  # a pod that an earlier step moved may have landed anywhere
    for change, before, after in zip(route.changes, route.homes, route.homes[1:], strict=False):
        moved = np.flatnonzero((before != after) & (after >= 0)).tolist()
        scratch = scratch or any(ground.pods[pod].scratch for pod in moved)
        yield Step(
            remove=tuple(nodes[number] for number in change.gone),
            add=tuple(nodes[number] for number in change.new),
            moves=tuple(Move(ground.pods[pod], nodes[after[pod]].name) for pod in moved),
            saving_nanos=change.saving,
            scratch=scratch,
        )


def standings(
    ground: Ground, route: Route, nodes: Sequence[Node], *, after: bool
) -> Iterator[Standing]:
    """Each node with its load, today or after all the steps."""
    homes: Ints = route.homes[-1 if after else 0]
    gone = {number for change in route.changes for number in change.gone} if after else set()
    tenants: dict[int, Counter[int]] = defaultdict(Counter)
    for shape, home in zip(ground.shape.tolist(), homes.tolist(), strict=True):
        tenants[home][shape] += 1
    for number, node in enumerate(nodes if after else ground.cluster.nodes):
        if number not in gone:
            row = int(route.rows[number])
            offer = ground.offers[row]
            load = _load(ground, node, row, tenants[number])
            yield Standing(node, offer.price_nanos if offer else None, load)


def _load(ground: Ground, node: Node, row: int, tenants: Counter[int]) -> Load:
    """A node may hold more than its rules now allow, so nothing is checked."""
    is_new, offer = row >= ground.existing, ground.offers[row]
    left = ground.left[row].machine if is_new else node.machine
    free, copies, daemons = (
        devices.all_free(left.devices),
        Counter[str](),
        list(ground.left[row].daemons),
    )
    cards: list[list[tuple[tuple[str, int], ...]]] = [
        [() for _ in g.instances] for g in left.devices
    ]
    cpus = memory = 0
    for shape, pods in tenants.items():
        need, name = ground.tables.units[shape].need, ground.shapes[shape].whole
        if ground.shapes[shape].workload.count is None:
            daemons.append(name)
            left = replace(
                left,
                cpu_millis=max(left.cpu_millis - need.cpu_millis, 0),
                memory_bytes=max(left.memory_bytes - need.memory_bytes, 0),
            )
        else:
            copies[name] += pods
            cpus, memory = cpus + need.cpu_millis * pods, memory + need.memory_bytes * pods
        for _ in range(pods if need.devices else 0):
            for grant in devices.assign(need.devices, left.devices, free) or ():
                free = devices.after(free, grant)
                for card in grant.cards:
                    cards[grant.group][card] += ((name, grant.millis),)
    return Load(
        machine=as_sold(node, offer),
        usable=left,
        count=1,
        workloads=dict(copies),
        daemons=tuple(daemons),
        owned=offer is None,
        zone=node.zone,
        cpu_millis=cpus,
        memory_bytes=memory,
        cards=tuple(card for group in cards for card in group),
    )


def blockers_of(ground: Ground, after: Sequence[Standing], best: Fleet) -> list[Blocker]:
    """What keeps nodes, the costliest first.

    A kept node costs its price, less what its pods would cost in the best fleet. All together cost
    no more than the steps fall short of that fleet, and a node's blockers share its cost evenly.
    """
    split = costs.split(best).by_workload
    rate = best.cost_nanos / (sum(split.values()) or 1)
    counts = {workload.name: workload.count for workload in best.workloads}
    loads = {standing.node.name: standing.load for standing in after}
    nodes, excess = ground.cluster.nodes, dict[int, float]()
    for row in ground.blockers:
        held = loads[nodes[row].name].workloads.items()
        worth = sum(rate * split.get(name, 0) * n / (counts.get(name) or n) for name, n in held)
        excess[row] = 0 if nodes[row].control_plane else max(int(ground.price[row]) - worth, 0)
    short = max(sum(standing.price_nanos or 0 for standing in after) - best.cost_nanos, 0)
    scale = min(short / (sum(excess.values()) or 1), 1)

    found: dict[tuple[Reason, str | None], tuple[set[int], list[str]]] = {}
    for row, reasons in ground.blockers.items():
        for reason, number in reasons:
            pod = None if number is None else ground.pods[number]
            rows, pods = found.setdefault((reason, pod.owner if pod else None), (set(), []))
            rows.add(row)
            pods += [pod.name] if pod else []
    sharers = Counter(row for rows, _ in found.values() for row in rows)
    blockers = (
        Blocker(
            reason=reason,
            owner=owner,
            pods=tuple(pods),
            nodes=tuple(nodes[row].name for row in sorted(rows)),
            held_nanos=int(ground.price[sorted(rows)].sum()),
            cost_nanos=int(sum(excess[row] * scale / sharers[row] for row in rows)),
        )
        for (reason, owner), (rows, pods) in found.items()
    )
    return sorted(blockers, key=lambda blocker: (-blocker.cost_nanos, -blocker.held_nanos))
