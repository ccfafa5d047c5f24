"""A workload as a TES task."""

from collections.abc import Sequence
from fractions import Fraction
from math import inf, nextafter
from typing import Any

from fleetfit.model.devices import GPU
from fleetfit.model.errors import Invalid
from fleetfit.model.selectors import INSTANCE_TYPE, OLDER_KEYS
from fleetfit.model.units import GB, WHOLE
from fleetfit.model.workload import Workload
from fleetfit.systems.features import F, selector_feature
from fleetfit.systems.target import RenderNotes, RenderOptions
from fleetfit.systems.tes.rest import rest_of
from fleetfit.systems.writing import image_of, json_text, round_up, stated

KEEPS = frozenset(
    (
        *(F.CPUS, F.MEMORY, F.DISK, F.PREEMPTIBLE, F.ZONES, F.TASK),
        *(F.IMAGE, F.ENTRYPOINT, F.COMMAND, F.ENV, F.WORKDIR),
    )
)
PARTLY = {F.GPUS: "with `--tes-gpu-key`", F.SELECTORS: "one machine type, as `VmSize`"}


def render(workloads: Sequence[Workload], options: RenderOptions, notes: RenderNotes) -> str:
    write = task_resources if options.resources_only else task
    return json_text({workload.name: write(workload, options, notes) for workload in workloads})


def task(workload: Workload, options: RenderOptions, notes: RenderNotes) -> dict[str, Any]:
    """The body of `POST /tasks`, for one copy."""
    image, rest = image_of(workload), rest_of(workload)
    if not workload.argv:
        advice = f"give it one with --set '{workload.name}.command=COMMAND'"
        raise Invalid(f"{workload.name} has no command, which TES needs; {advice}", workload.source)
    if workload.entrypoint is not None:
        notes.warn(workload, "tes.no-entrypoint")
    notes.carry(workload, *rest.names())
    program = {"command": workload.argv, "env": dict(workload.env), "workdir": workload.workdir}
    executor = {"image": image, **stated(program), **rest.first_executor}
    return {
        "name": workload.name,
        **rest.task,
        "resources": task_resources(workload, options, notes),
        "executors": [executor, *rest.further_executors],
    }


def task_resources(
    workload: Workload, options: RenderOptions, notes: RenderNotes
) -> dict[str, Any]:
    resources, rest = workload.resources, rest_of(workload)
    for feature, request, limit in (
        (F.CPU_LIMIT, resources.cpu_millis, resources.cpu_limit_millis),
        (F.MEMORY_LIMIT, resources.memory_bytes, resources.memory_limit_bytes),
    ):
        if limit and request is None:
            notes.lose(workload, feature, "with no request beside it, nothing is reserved")
    gpu_key = options.gpu_key or rest.gpu_key
    ours = _gpus(workload, gpu_key, notes) | _machine(workload, notes)
    # A server's keys are the same in any letter case, and it refuses a repeat.
    theirs = {k: v for k, v in rest.parameters.items() if k.lower() not in map(str.lower, ours)}
    return stated(
        {
            "cpu_cores": round_up(resources.cpu_millis or 0, WHOLE) or None,
            "ram_gb": _gigabytes(resources.memory_bytes),
            "disk_gb": _gigabytes(resources.disk_bytes),
            "preemptible": resources.preemptible,
            "zones": list(resources.zones or ()),
            "backend_parameters": theirs | ours,
            # Else a server that does not know the key would run the task without its GPUs.
            "backend_parameters_strict": rest.strict or gpu_key in ours or None,
        }
    )


def _gigabytes(size: int | None) -> float | None:
    if not size:
        return None
    number = size / GB
    return number if Fraction(repr(number)) * GB >= size else nextafter(number, inf)


def _gpus(workload: Workload, key: str, notes: RenderNotes) -> dict[str, str]:
    count = sum(each.count for each in workload.resources.devices or () if each.type == GPU)
    if count and not key:
        notes.lose(workload, F.GPUS, "TES has no field for them; name yours with --tes-gpu-key")
    return {key: str(count)} if key and count else {}


def _machine(workload: Workload, notes: RenderNotes) -> dict[str, str]:
    found: dict[str, str] = {}
    for selector in workload.selectors:
        match selector.terms:
            case ((rule,),) if (
                OLDER_KEYS.get(rule.key, rule.key) == INSTANCE_TYPE
                and (rule.operator, len(rule.values)) == ("In", 1)
                and not found
            ):
                found["VmSize"] = rule.values[0]
            case _:
                notes.lose(workload, selector_feature(selector))
    return found
