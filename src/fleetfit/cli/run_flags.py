"""What `run`, `status`, `logs` and `cancel` share."""

import json
import re
import sys
from typing import TYPE_CHECKING, Any

import click
import msgspec

from fleetfit.cli import flags, output, settings
from fleetfit.cli.settings import CommandLineOnly
from fleetfit.report import objects, terminal

if TYPE_CHECKING:
    from fleetfit.engine.results import Run

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
RUN = click.Argument(["run"], required=False, type=flags.PATH, metavar="[RUN]")
LOGS = click.Option(
    ["--logs"], type=flags.PATH, metavar="FOLDER", help="Where runs keep logs and ledgers."
)


def task_option(help: str) -> click.Option:
    return CommandLineOnly(["--task"], metavar="NAME[/COPY]", help=help)


def backend_tables() -> Any:
    found = settings.backends()
    return found.value if found else []


def print_run(run: "Run", as_json: bool) -> None:
    from fleetfit.report.run import run_object, run_sections

    if not as_json:
        output.print_text(terminal.page(run_sections(run)))
        return
    # The standard library indents in Python, which for many tasks takes longer than all else.
    body = objects.envelope(run_object(run), run.assumptions, run.warnings)
    try:
        click.echo(msgspec.json.format(json.dumps(body), indent=2))
    except msgspec.DecodeError:  # a name that is not valid Unicode
        click.echo(json.dumps(body, indent=2))


def print_piece(stream: str, text: str) -> None:
    """A task's own output, which a pipe gets as it is, and a terminal without its controls."""
    file = sys.stderr if stream == "stderr" else sys.stdout
    if file.isatty():
        text = "\r".join(
            map(terminal.harmless_lines, _COLOURS.sub("", text).expandtabs().split("\r"))
        )
    file.write(text)
    file.flush()
