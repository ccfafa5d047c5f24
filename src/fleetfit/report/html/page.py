"""The pages of `plan --html` and `place --html`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fleetfit.answers.place.results import Layout
from fleetfit.model.notes import Note
from fleetfit.model.units import plural
from fleetfit.report import figures, plan, terminal
from fleetfit.report.blocks import Bullets, Section, Table, bullets
from fleetfit.report.html.drawing import Drawing, draw, styles
from fleetfit.report.place import place_sections

MOST_ROWS = 60
MOST_NOTES = 200
MOST_DRAWN = 5000
MOST_OPEN = 24  # drawings; more than that fold into groups
GROUP_SIZE = 100


class Group(NamedTuple):
    """Drawings behind one line, or in plain view if it has no title."""

    title: str | None
    drawings: Sequence[Drawing]


def plan_page(report: plan.PlanReport) -> str:
    style = styles([*report.split.by_workload])
    loads = plan.costliest_first(report.fleet)
    by_type: dict[str, list[Drawing]] = defaultdict(list)
    for load in loads[:MOST_DRAWN]:
        cost = "" if load.owned else report.period.phrase(load.cost_nanos)
        drawing = draw(plan.load_name(load), cost, load, report.sized, style)
        by_type["Owned" if load.owned else figures.type_name(load.machine)].append(drawing)
    return _page(
        [*plan.opening_sections(report, MOST_ROWS)],
        _groups(by_type, "layout"),
        len(loads),
        [*plan.closing_sections(report, MOST_ROWS), warnings_section(report.fleet.warnings)],
    )


def layout_page(layout: Layout) -> str:
    sized = {workload.name: workload for workload in layout.workloads}
    style = styles([*sized])
    by_use: dict[str, list[Drawing]] = defaultdict(list)
    for node in sorted(layout.nodes, key=lambda node: not node.workloads)[:MOST_DRAWN]:
        about = plural(sum(node.workloads.values()), "copy", "copies") if node.workloads else "idle"
        drawing = draw(node.machine.name, about, node, sized, style)
        by_use["In use" if node.workloads else "Idle"].append(drawing)
    headline, left_over, *rest = place_sections(layout)
    warnings = warnings_section(layout.warnings)
    return _page(
        [headline, left_over], _groups(by_use, "node"), len(layout.nodes), [*rest, warnings]
    )


def warnings_section(notes: Iterable[Note]) -> Section:
    return bullets("Warnings", terminal.folded(notes, MOST_NOTES))


def _groups(kinds: dict[str, list[Drawing]], noun: str) -> list[Group]:
    drawings = [drawing for alike in kinds.values() for drawing in alike]
    if len(drawings) <= MOST_OPEN:
        return [Group(None, drawings)] if drawings else []
    groups = [Group(None, [alike[0] for alike in kinds.values()][:6])]
    for kind, alike in kinds.items():
        for start in range(0, len(alike), GROUP_SIZE):
            some = alike[start : start + GROUP_SIZE]
            span = f"{start + 1:,} to {start + len(some):,} of " * (len(some) < len(alike))
            groups.append(Group(f"{kind}: {span}{plural(len(alike), noun)}", some))
    return groups


def _page(opening: list[Section], groups: list[Group], total: int, closing: list[Section]) -> str:
    return render_page(
        "page.html", opening, closing, groups=groups, not_drawn=max(total - MOST_DRAWN, 0)
    )


def render_page(
    template: str, opening: list[Section], closing: list[Section], **drawn: object
) -> str:
    """Fill page.html, or a template that extends it, with sections around what is `drawn`."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_harmless,
    )
    environment.tests |= {
        "table": lambda part: isinstance(part, Table),
        "bullets": lambda part: isinstance(part, Bullets),
    }
    (_, (headline, *lead)), *rest = opening
    return environment.get_template(template).render(
        headline=headline,
        lead=lead,
        opening=rest,
        closing=closing,
        **drawn,
    )


def _harmless(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return terminal.harmless(str(value)) if is_plain else value
