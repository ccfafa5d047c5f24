"""Gathering what a reader or a render target has to own up to."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

from fleetfit.explain import make_note
from fleetfit.model.notes import Note, Reason
from fleetfit.model.workload import Workload
from fleetfit.text.documents import Node


def node_notes(nodes_by_reason: Mapping[Reason, Sequence[str]]) -> tuple[Note, ...]:
    """Return one note for each reason, with the nodes that it is about in the field `nodes`."""
    return tuple(
        make_note(reason.code, nodes=tuple(nodes), **dict(reason.fields))
        for reason, nodes in nodes_by_reason.items()
    )


class Notes:
    """Assumptions and warnings. Each is about a workload, or about a place in a file."""

    def __init__(self, workload: str | None = None) -> None:
        self.workload = workload
        self.assumptions: list[Note] = []
        self.warnings: list[Note] = []

    def about(self, workload: str) -> Self:
        """Return a view that adds to the same notes, and names `workload` in each."""
        view = copy(self)
        view.workload = workload
        return view

    def assume(self, subject: Node | Workload, code: str, /, **fields: Any) -> None:
        self.assumptions.append(self._note(subject, code, fields))

    def warn(self, subject: Node | Workload, code: str, /, **fields: Any) -> None:
        self.warnings.append(self._note(subject, code, fields))

    def _note(self, subject: Node | Workload, code: str, fields: dict[str, Any]) -> Note:
        name = subject.name if isinstance(subject, Workload) else self.workload
        return make_note(code, name, subject.source, **fields)
