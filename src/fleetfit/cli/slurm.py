"""`fleetfit slurm features`: keep instance types known to Slurm."""

import shlex
import time
from collections.abc import Sequence
from typing import NoReturn

import click

from fleetfit.cli import flags, output
from fleetfit.cli.command import Parsed, command, example_text
from fleetfit.cli.settings import CommandLineOnly
from fleetfit.explain import make_note
from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.units import parse_number, plural, quoted
from fleetfit.systems.slurm.features import Upkeep, apply, survey, wanted_features

_DAY = 86400


def _seconds(text: str) -> float:
    if not 0 < (seconds := parse_number(text)) <= _DAY:
        raise Invalid(f"{quoted(text)} must be over 0 and at most {_DAY}")
    return float(seconds)


@click.group(epilog=example_text("fleetfit slurm features --node placeholder --dry-run"))
def slurm() -> None:
    """Look after a Slurm cluster that rents its nodes."""


@command(
    CommandLineOnly(
        ["--node"], required=True, metavar="NAME", help="The placeholder node. It is drained."
    ),
    CommandLineOnly(["--watch"], is_flag=True, help="Keep checking until interrupted."),
    click.Option(
        ["--interval"],
        type=Parsed(_seconds, "SECONDS"),
        default="60",
        help="Between checks under --watch. Default: 60.",
    ),
    CommandLineOnly(["--dry-run"], is_flag=True, help="Print the commands, and change nothing."),
    flags.JSON,
    flags.CATALOG,
    example="fleetfit slurm features --catalog types.yaml --node placeholder --watch",
)
def features(
    node: str,
    watch: bool,
    interval: float,
    dry_run: bool,
    as_json: bool,
    load_catalog: flags.LoadCatalog,
) -> None:
    """Keep every instancetype=NAME of a catalog known to Slurm.

    Slurm then queues jobs for types that have no running node. The features go on one
    placeholder node, which keeps its own and is drained so that no job lands on it.
    """
    if watch and as_json:
        raise Invalid("--json prints one object, so it cannot go with --watch")
    catalog = load_catalog()
    wanted = wanted_features(machine.name for machine in catalog.machines)
    if watch:
        _watch(node, wanted, interval, dry_run)
    upkeep = _round(node, wanted, dry_run)
    if as_json:
        done = {"added": upkeep.added, "drained": upkeep.drains, "commands": upkeep.commands}
        output.print_json({"node": node, "dry_run": dry_run, **done})
    else:
        output.print_text(_summary(node, upkeep, dry_run))


slurm.add_command(features)


def _watch(node: str, wanted: Sequence[str], interval: float, dry_run: bool) -> NoReturn:
    """A round speaks when it changes something, or when its outcome is not the last one's."""
    last: Upkeep | str | None = None
    while True:
        try:
            upkeep = _round(node, wanted, dry_run)
        except BackendError as error:
            if last != error.message:
                output.print_notes(
                    warnings=[make_note("slurm.trying-again", problem=error.message)]
                )
            last = error.message
        else:
            if last != upkeep or (upkeep.commands and not dry_run):
                output.print_text(_summary(node, upkeep, dry_run))
            last = upkeep
        time.sleep(interval)


def _round(node: str, wanted: Sequence[str], dry_run: bool) -> Upkeep:
    upkeep = survey(node, wanted)
    if not dry_run:
        apply(upkeep)
    return upkeep


def _summary(node: str, upkeep: Upkeep, dry_run: bool) -> str:
    if not upkeep.commands:
        return f"{node} is drained and has every instance type; nothing to do"
    if dry_run:
        return "\n".join(map(shlex.join, upkeep.commands))
    lines = [f"drained {node}, so that no job lands on it"] if upkeep.drains else []
    if upkeep.added:
        lines.append(f"added {plural(len(upkeep.added), 'instance type')} to {node}")
    return "\n".join(lines)
