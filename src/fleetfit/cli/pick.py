"""`fleetfit pick`: which one machine type."""

import click
from click import Option

from fleetfit.answers import pick as picking
from fleetfit.answers.quotes import Question
from fleetfit.answers.whatif import beside_pick
from fleetfit.cli import flags, output, pricing
from fleetfit.cli.command import Flags, command
from fleetfit.cli.settings import CommandLineOnly
from fleetfit.explain import say
from fleetfit.inputs.edits import Edits, workload_from_flags
from fleetfit.model.errors import Invalid
from fleetfit.model.options import Options
from fleetfit.model.workload import Workloads
from fleetfit.report import answer
from fleetfit.report.pick import (
    PickReport,
    pick_assumptions,
    pick_cautions,
    pick_object,
    pick_sections,
)

NEED = Flags(
    "One job, in place of files",
    "need",
    lambda **figures: {name: text for name, text in figures.items() if text is not None},
    [
        CommandLineOnly(["--cpus"], metavar="N", help="Such as 4, 0.5 or 500m."),
        CommandLineOnly(["--memory"], metavar="SIZE", help="Such as 16GiB."),
        CommandLineOnly(["--disk"], metavar="SIZE", help="Such as 100GiB."),
        CommandLineOnly(["--gpus"], metavar="N", help="Whole GPUs, or a share such as 0.5."),
    ],
)


@command(
    flags.OPTIONAL_FILES,
    Option(["--together/--no-together"], help="All copies on one machine, as Compose runs them."),
    flags.repeatable("--why-not", metavar="TYPE", help="Explain why this type was not picked."),
    flags.JSON,
    pricing.MARKDOWN,
    pricing.ADVICE,
    NEED,
    pricing.TERMS,
    flags.INPUT,
    flags.CATALOG,
    flags.SIZING,
    example="fleetfit pick --cpus 8 --memory 32GiB --gpus 1 --gpu-memory 24GB\n"
    "fleetfit pick compose.yaml --together",
)
def pick(
    files: tuple[str, ...],
    together: bool,
    why_not: tuple[str, ...],
    as_json: bool,
    markdown: bool,
    advice: bool,
    need: dict[str, str],
    terms: answer.Terms,
    read: flags.Read,
    load_catalog: flags.LoadCatalog,
    options: Options,
) -> int:
    """Find the cheapest machine type on which each workload fits alone.

    FILE is a file, a folder, or - for standard input.
    """
    pricing.one_view(json=as_json, markdown=markdown)
    workloads, catalog = _workloads(files, need, read), load_catalog()
    choice = picking.pick(workloads, catalog, options, together=together)
    price = choice.machine.price_nanos
    if price is None and terms.budget_nanos is not None:
        raise Invalid(f"--monthly-budget needs a price, and {choice.machine.name} has none")
    question = Question(workloads=workloads, catalog=catalog, options=options)
    report = PickReport(
        choice,
        workloads,
        beside_pick(question, choice, advice=advice),
        terms,
        picking.machines_needed(choice) if sum(w.count or 0 for w in workloads) > 1 else 1,
        {
            t: [*map(say, picking.why_not(workloads, catalog, t, options, together=together))]
            for t in why_not
        },
    )
    if as_json:
        notes = [*pick_assumptions(report), *pick_cautions(report), answer.COMPUTE_ONLY]
        output.print_json(pick_object(report), notes, choice.warnings)
    else:
        pricing.print_report(pick_sections(report), choice.warnings, markdown=markdown)
    return pricing.OVER_BUDGET if terms.over_budget(price or 0) else 0


def _workloads(files: tuple[str, ...], need: dict[str, str], read: flags.Read) -> Workloads:
    context = click.get_current_context()
    if files and need:
        key, value = next(iter(need.items()))
        problem = f"--{key} stands in for files; to change what they say: --set '*.{key}={value}'"
        raise click.UsageError(problem, context)
    if files:
        return read(*files)
    edits = Edits(**{k: v for k, v in read.keywords.items() if k in Edits.__struct_fields__})
    if not (need or edits.gpu_model or edits.gpu_memory or edits.gpu_where):
        raise click.UsageError("name a file, or give --cpus, --memory, --disk or --gpus", context)
    return workload_from_flags(edits, **need)
