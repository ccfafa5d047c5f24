"""What an answer leaves out: pods and tasks that were not counted, and rules that were not kept.

Both travel as warnings, so the tables here say which codes mean what.
"""

from collections.abc import Iterable

from msgspec import Struct

from fleetfit.model.notes import Note, Source

# Each of these warnings names what is missing in its field `name`, or else by its workload.
_NOT_COUNTED = frozenset(
    (
        "argo.fan-out",
        "argo.hooks",
        "argo.not-found",
        "argo.resource",
        "audit.fits-nowhere",
        "audit.node-not-listed",
        "audit.unlisted-node",
        "audit.unpriced-node",
        "audit.untyped-node",
        "kubernetes.no-kind",
        "kubernetes.stray-kustomization",
        "kubernetes.unknown-kind",
    )
)
_NOT_COUNTED_AREA = "missing."  # every code of `fleetfit.explain.missing` is one too

_RULES_NOT_KEPT = frozenset(
    (
        "answer.selector-not-applied",
        "arvados.constraint-not-modelled",
        "audit.jobs-not-listed",
        "audit.may-not-list",
        "audit.no-pods",
        "audit.volumes-not-listed",
        "cluster.near-nothing",
        "cluster.not-filled",
        "cluster.other-topology",
        "cluster.too-big-for-rules",
        "compose.generic-resource",
        "compose.must-share-host",
        "compose.unknown-constraint",
        "ecs.constraint-not-modelled",
        "ecs.resource-not-counted",
        "kubernetes.amount-not-modelled",
        "kubernetes.anti-affinity-topology",
        "kubernetes.device-condition",
        "kubernetes.exclusive-topology",
        "kubernetes.gpu-share-annotation",
        "kubernetes.shared-device-claim",
        "kubernetes.volume-affinity",
        "nomad.constraint-not-checked",
        "nomad.distinct-property",
        "nomad.numa",
        "schedule.topology",
        "slurm.other-resources",
        "tes.not-counted",
    )
)


class NotCounted(Struct, frozen=True):
    """Something in the input that runs pods or tasks, and is not in the answer."""

    name: str
    source: Source | None
    reason: str


def missing_name(note: Note) -> str | None:
    """Return the name of what a warning says was not counted, or None for any other note."""
    if note.code not in _NOT_COUNTED and not note.code.startswith(_NOT_COUNTED_AREA):
        return None
    return str(note.fields.get("name") or note.workload or note.source)


def not_counted(warnings: Iterable[Note]) -> tuple[NotCounted, ...]:
    """Return what the warnings say was not counted, each once."""
    named = ((missing_name(note), note) for note in warnings)
    return tuple(dict.fromkeys(NotCounted(name, n.source, n.message) for name, n in named if name))


def rules_not_kept(warnings: Iterable[Note]) -> list[Note]:
    """Return the warnings that say that a hard rule was not modelled."""
    return [note for note in dict.fromkeys(warnings) if note.code in _RULES_NOT_KEPT]


def cannot_load(warnings: Iterable[Note]) -> set[str | None]:
    """Return the workloads whose model, the warnings say, cannot load on what they state."""
    return {note.workload for note in warnings if note.code.startswith("model.cannot-load")}


class Counted:
    """Gives a result that has `warnings` its `complete` and `not_counted`."""

    __slots__ = ()
    warnings: tuple[Note, ...]

    @property
    def not_counted(self) -> tuple[NotCounted, ...]:
        """What in the input runs pods or tasks, and could not be counted."""
        return not_counted(self.warnings)

    @property
    def complete(self) -> bool:
        """Whether all of the input was counted. If not, the cost is only a least figure."""
        return not self.not_counted
