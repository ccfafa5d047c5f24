"""The errors that fleetfit raises on purpose."""

from typing import ClassVar

from fleetfit.model.notes import Reason, Source


class FleetfitError(Exception):
    """Base of every expected failure. `kind` and `exit_status` are what the command reports."""

    kind: ClassVar[str]
    exit_status: ClassVar[int]

    def __init__(self, message: str, source: Source | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


class Invalid(FleetfitError):
    """Bad input or usage."""

    kind = "invalid"
    exit_status = 2


class NotConfigured(FleetfitError):
    """The catalog lists no machine types."""

    kind = "not_configured"
    exit_status = 2


class NoFit(FleetfitError):
    """No machine or fleet holds the work. The message's first line says what; the rest say why."""

    kind = "no_fit"
    exit_status = 1

    def __init__(
        self,
        message: str,
        source: Source | None = None,
        workload: str | None = None,
        reasons: tuple[Reason, ...] = (),
    ) -> None:
        super().__init__(message, source)
        self.workload = workload
        self.reasons = reasons


class BackendError(FleetfitError):
    """An outside system failed."""

    kind = "backend"
    exit_status = 3


def missing_extra(what: str, extra: str) -> Invalid:
    """The error for an optional client that is not installed."""
    return Invalid(
        f"{what} needs an optional package; in fleetfit's checkout run: pip install '.[{extra}]'"
    )
