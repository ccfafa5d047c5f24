"""The last word on a schedule: the matcher and whole numbers, with nothing from the searches."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from fleetfit.answers.schedule.batch import Host, Stock
from fleetfit.answers.schedule.params import Rules
from fleetfit.answers.schedule.steps import Step
from fleetfit.match.devices import Grant
from fleetfit.match.room import Room


def faults(
    steps: Sequence[Step],
    stock: Sequence[Stock],
    hosts: Sequence[Host],
    rules: Rules,
    deadline: int | None,
) -> Iterator[str]:
    """Yield each way in which `hosts` break a rule."""
    for host in hosts:
        yield from _host_faults(steps, stock[host.stock], host, rules)
        if deadline is not None and host.end > deadline:
            yield "it ends after the deadline"
    yield from _step_faults(steps, stock, hosts)
    yield from _rental_faults(stock, hosts, rules)


def _host_faults(steps: Sequence[Step], stock: Stock, host: Host, rules: Rules) -> Iterator[str]:
    up = host.start + (0 if stock.nodes else rules.boot_seconds)
    events = []
    for number, task in enumerate(host.tasks):
        end = task.start + steps[task.step].seconds
        if host.start < 0 or task.start < up or end > host.end:
            yield f"{steps[task.step].workload.name} runs while its machine does not"
        events += [(task.start, True, number), (end, False, number)]
    room, held = Room(stock.usable), dict[int, tuple[Grant, ...]]()
    for _, starts, number in sorted(events):
        unit = steps[host.tasks[number].step].parts[host.tasks[number].part]
        if not starts:
            room.release(unit.need, held.pop(number))
        elif (grants := room.fit(unit.need)) is None:
            yield f"{unit.name} does not fit on {stock.machine.name}"
            return
        else:
            room.take(unit.need, grants)
            held[number] = grants


def _step_faults(
    steps: Sequence[Step], stock: Sequence[Stock], hosts: Sequence[Host]
) -> Iterator[str]:
    placed: list[list[tuple[int, int, int, int]]] = [[] for _ in steps]
    types = defaultdict(set)
    for number, host in enumerate(hosts):
        for start, index, job, part in host.tasks:
            placed[index].append((job, part, start, number))
            if key := steps[index].parts[part].need.uniform:
                types[key].add(stock[host.stock].machine.name)
    yield from (f"{key} is on several types" for key, names in types.items() if len(names) > 1)
    ends: list[int] = []
    for step, tasks in zip(steps, placed, strict=True):
        name, parts = step.workload.name, len(step.parts)
        if [task[:2] for task in sorted(tasks)] != [
            divmod(n, parts) for n in range(step.jobs * parts)
        ]:
            yield f"{name} does not run each copy once"
            return
        starts = sorted(start for _, start in {(job, start) for job, _, start, _ in tasks})
        ends.append(starts[-1] + step.seconds)
        if len(starts) > step.jobs:
            yield f"the copies of one job of {name} do not start together"
        if step.apart and len({(job, host) for job, _, _, host in tasks}) < len(tasks):
            yield f"two nodes of one job of {name} are the same machine"
        if any(b - a < step.seconds for a, b in zip(starts, starts[step.at_once :], strict=False)):
            yield f"too many copies of {name} run at once"
        if any(ends[before] > starts[0] for before in step.after):
            yield f"{name} starts before what it waits for has ended"


def _rental_faults(stock: Sequence[Stock], hosts: Sequence[Host], rules: Rules) -> Iterator[str]:
    events = [(host.start, 1, host.stock) for host in hosts]
    events += [(host.end, -1, host.stock) for host in hosts]
    counts, cpu_millis, gpus = Counter[Hashable](), 0, 0
    for _, change, number in sorted(events):
        one = stock[number]
        counts[one.pool] += change
        if one.most is not None and counts[one.pool] > one.most:
            yield f"more of {one.machine.name} are used than exist"
        if not one.nodes:
            if change > 0 and not rules.allows(one.machine, cpu_millis, gpus):
                yield "more is rented at once than the quota allows"
            cpu_millis += change * one.machine.cpu_millis
            gpus += change * one.machine.gpus
    rented = {stock[host.stock].machine.name for host in hosts if not stock[host.stock].nodes}
    if len(rented) > (rules.max_types or len(rented)):
        yield "more types are rented than the limit allows"
