"""What a task of an earlier run asked for, and what it used."""

from msgspec import Struct

from fleetfit.model.notes import Source
from fleetfit.model.resources import Resources


class TaskRecord(Struct, frozen=True, kw_only=True, gc=False):
    """One attempt at one task. A figure that the record lacks is None; each is for one node."""

    name: str
    process: str  # the kind of task: a Nextflow process, or the name of a Slurm job
    source: Source
    state: str = "COMPLETED"  # in its system's own word
    succeeded: bool = True
    after: tuple[str, ...] = ()
    nodes: int = 1

    requested: Resources = Resources()
    limit_seconds: int | None = None

    seconds: int | None = None  # that it ran, rounded up
    used_cpu_millis: int | None = None  # on average
    peak_memory_bytes: int | None = None
