"""The flags and the output that the priced answers share."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import floor
from typing import TYPE_CHECKING

import click
from click import Option

from fleetfit.cli import output
from fleetfit.cli.command import Flags, Parsed
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Note
from fleetfit.model.omissions import cannot_load, not_counted, rules_not_kept
from fleetfit.model.units import MAX_SECONDS, NANOS, parse_duration, parse_number, plural, quoted
from fleetfit.report import terminal
from fleetfit.report.answer import Terms
from fleetfit.report.blocks import Section, bullets
from fleetfit.report.objects import Json

if TYPE_CHECKING:
    from fleetfit.systems.target import Rendering

REFUSED = 1  # over the budget, or not enough for --strict


def seconds_parser(unit_seconds: int) -> Parsed:
    """A length of time above zero: a bare number of the flag's unit, or text such as `90m`."""

    def parse(text: str) -> Fraction:
        has_unit = text.strip()[-1:].isalpha() or ":" in text
        seconds = Fraction(parse_duration(text)) if has_unit else parse_number(text) * unit_seconds
        if not 0 < seconds <= MAX_SECONDS:
            raise Invalid(f"{quoted(text)} must be above 0, and under 100 years")
        return seconds

    return Parsed(parse, "H" if unit_seconds == 3600 else "SECONDS")


def _budget(text: str) -> int:
    amount = text.strip().removeprefix("$")
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?", amount):
        amount = amount.replace(",", "")
    if (number := parse_number(amount)) < 0:
        raise Invalid(f"{quoted(text)} is negative")
    return floor(number * NANOS)


def _terms(hours: Fraction | None, monthly_budget: int | None) -> Terms:
    return Terms(hours and hours / 3600, monthly_budget)


TERMS = Flags(
    "Cost",
    "terms",
    _terms,
    [
        Option(["--hours"], type=seconds_parser(3600), help="Price this long, and not a month."),
        Option(
            ["--monthly-budget"],
            type=Parsed(_budget, "USD_PER_MONTH"),
            help="Exit 1 if 730 hours cost more.",
        ),
    ],
)
MARKDOWN = Option(["--markdown"], is_flag=True, help="Print Markdown, for a pull request.")
VERBOSE = Option(
    ["--verbose/--no-verbose"],
    expose_value=False,
    callback=lambda ctx, _, value: ctx.meta.update(verbose=value),
    help="Show the details that would not fit on a screen.",
)
ADVICE = Option(["--advice/--no-advice"], default=True, help="Look for changes that would save.")
STRICT = Option(
    ["--strict/--no-strict"],
    help="Exit 1 if work is not counted or cannot load, or a rule not kept.",
)


def exit_status(warnings: Sequence[Note], *, strict: bool, over_budget: bool = False) -> int:
    """The status of a priced answer. Where `--strict` fails it, a line says why."""
    missing, rules = len(not_counted(warnings)), len(rules_not_kept(warnings))
    faults = [f"{plural(missing, 'thing is', 'things are')} not counted"] * bool(missing)
    faults += [f"{plural(rules, 'hard rule is', 'hard rules are')} not modelled"] * bool(rules)
    if models := len(cannot_load(warnings)):
        faults.append(f"{plural(models, 'model')} cannot load")
    if strict and faults:
        output.print_status(f"--strict: {' and '.join(faults)}; the warnings have each")
    return REFUSED if over_budget or (strict and faults) else 0


def one_view(**chosen: object) -> None:
    """Refuse two flags that each want standard output."""
    names = [f"--{name}" for name, value in chosen.items() if value]
    if len(names) > 1:
        message = f"{' and '.join(names)} each replace the usual output; give one of them"
        raise click.UsageError(message, click.get_current_context())


def print_for_programs(
    body: Json | None,
    rendering: "Rendering | None",
    assumptions: Iterable[Note],
    warnings: Iterable[Note],
) -> None:
    """The object of `--json`, which holds the text of `--to`, or else that text alone."""
    warnings = [*warnings, *(rendering.warnings if rendering else ())]
    if body is not None:
        text = {"configuration": rendering.text} if rendering else {}
        output.print_json(body | text, assumptions, warnings)
    elif rendering:
        click.echo(rendering.text, nl=False)
        output.print_notes(assumptions, warnings)


def print_report(sections: Iterable[Section], warnings: Iterable[Note], *, markdown: bool) -> None:
    """A comment has no standard error, so Markdown carries its warnings."""
    if markdown:
        from fleetfit.report.markdown import page

        output.print_text(page([*sections, bullets("Warnings", terminal.folded(warnings))]))
    else:
        verbose = click.get_current_context().meta.get("verbose")
        output.print_text(terminal.page(sections) if verbose else terminal.screen(sections))
        output.print_notes(warnings=warnings)
