"""The sizes that an ECS task may have."""

from fleetfit.model.resources import Resources
from fleetfit.model.units import MIB, WHOLE

UNITS_PER_CPU = 1024
LEAST_UNITS, LEAST_MIB = 128, 6  # on EC2
FARGATE_DISK_GIB, FARGATE_MOST_DISK_GIB = 20, 200  # the first comes with every task

# CPU units, and the MiB of memory that Fargate sells with them.
FARGATE_SIZES = {
    256: (512, 1024, 2048),
    **{
        units: tuple(gib * 1024 for gib in range(least, most + 1, step))
        for units, least, most, step in (
            (512, 1, 4, 1),
            (1024, 2, 8, 1),
            (2048, 4, 16, 1),
            (4096, 8, 30, 1),
            (8192, 16, 60, 4),
            (16384, 32, 120, 8),
        )
    },
    32768: (60 * 1024, 120 * 1024, 244 * 1024),
}


def task_size(resources: Resources) -> tuple[int, int]:
    """Millicores and bytes. A task's size is also its ceiling, so the limit comes first."""
    return (
        resources.cpu_limit_millis or resources.cpu_millis or 0,
        resources.memory_limit_bytes or resources.memory_bytes or 0,
    )


def ec2_size(resources: Resources) -> tuple[int, int]:
    """CPU units and MiB, each 0 where nothing is stated."""
    millis, memory = task_size(resources)
    units, mib = cpu_units(millis), -(-memory // MIB)
    return units and max(units, LEAST_UNITS), mib and max(mib, LEAST_MIB)


def cpu_units(millis: int) -> int:
    return -(-millis * UNITS_PER_CPU // WHOLE)


def fargate_size(units: int, mib: int) -> tuple[int, int] | None:
    """The smallest pair of CPU units and MiB that covers both figures."""
    pairs = ((cpu, memory) for cpu, memories in FARGATE_SIZES.items() for memory in memories)
    return next(((cpu, memory) for cpu, memory in pairs if cpu >= units and memory >= mib), None)
