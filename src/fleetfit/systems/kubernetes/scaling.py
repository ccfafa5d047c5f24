"""How the number of an object's pods changes: in a rolling update, and on a timetable."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import takewhile

from fleetfit.model.errors import Invalid
from fleetfit.model.topology import Scaling
from fleetfit.model.units import quoted
from fleetfit.systems.kubernetes.kinds import PodSet
from fleetfit.systems.kubernetes.manifests import Manifest

_NAMED = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@hourly": "0 * * * *",
}
_TIMED = ("CronJob", "RayCronJob")
_START = datetime(2025, 12, 31, 23, 59, tzinfo=UTC)  # of the year in which runs are counted


def scaling_of(manifest: Manifest, pods: PodSet) -> Scaling:
    surge, percent = _surge(manifest)
    schedule = manifest.spec["schedule"].text() if manifest.kind in _TIMED else None
    return Scaling(
        least=pods.scales.least if pods.scales else None,
        most=pods.scales.most if pods.scales else None,
        on=pods.scales.on if pods.scales else frozenset(),
        surge=surge,
        surge_percent=percent,
        runs_per_month=_runs_per_month(schedule) if schedule else None,
    )


def _surge(manifest: Manifest) -> tuple[int, int]:
    """So many pods, and so many percent. Other kinds end a pod before they replace it."""
    if manifest.kind == "Rollout":
        strategy = manifest.spec["strategy"]
        stated = strategy["canary"]["maxSurge"].parse(_pods_or_percent)
        in_full = strategy["blueGreen"] or strategy["canary"]["trafficRouting"]
        return (0, 100) if in_full else stated or (0, 25)
    if manifest.kind != "Deployment":
        return 0, 0
    strategy = manifest.spec["strategy"]
    if not isinstance(strategy.value, dict):
        return 0, 25
    if strategy["type"].text() == "Recreate":
        return 0, 0
    return strategy["rollingUpdate"]["maxSurge"].parse(_pods_or_percent) or (0, 25)


def _pods_or_percent(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([0-9]{1,4})(%?)", text.strip())):
        raise Invalid(f"{quoted(text)} is neither a number of pods nor a percentage such as 25%")
    return (0, int(found[1])) if found[2] else (int(found[1]), 0)


@lru_cache(maxsize=256)
def _runs_per_month(schedule: str) -> float | None:
    """The mean over a year: the days on which it runs, times its runs on one of them."""
    from cronsim import CronSim, CronSimError

    fields = _NAMED.get(schedule.strip(), schedule).replace("?", "*").split()
    fields = [field for field in fields if "TZ=" not in field]
    if len(fields) != 5:
        return None
    try:
        days = CronSim(" ".join(("0", "0", *fields[2:])), _START)
        one_day = CronSim(" ".join((*fields[:2], "*", "*", "*")), _START)
    except CronSimError:
        return None
    in_a_year = sum(1 for _ in takewhile((_START + timedelta(days=365)).__ge__, days))
    return in_a_year * len(one_day.minutes) * len(one_day.hours) / 12
