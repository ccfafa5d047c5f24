"""Rewrite the table of docs/reference/render.md from what each target declares."""

from collections import defaultdict
from pathlib import Path
from textwrap import fill

from fleetfit.systems import registry
from fleetfit.systems.features import ESSENTIAL, Feature

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "render.md"
START, END = "<!-- tools/render_table.py writes from here -->", "<!-- to here -->"


def current_page() -> str:
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    after = rest.partition(END)[2]
    return "\n\n".join((before + START, _table(), _conditions(), END + after))


def _table() -> str:
    targets = [registry.load(module) for module in registry.TARGETS.values()]
    rows = [["", *registry.TARGETS], ["---"] * (len(targets) + 1)]
    for feature in Feature:
        cells = ("yes" if feature in t.KEEPS else "part" * (feature in t.PARTLY) for t in targets)
        name = f"**{feature}**" if feature in ESSENTIAL else feature
        rows.append([name, *(cell or "-" for cell in cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _conditions() -> str:
    items = []
    for name, module in registry.TARGETS.items():
        features = defaultdict(list)
        for feature, condition in registry.load(module).PARTLY.items():
            features[condition].append(feature)
        said = "; ".join(f"{', '.join(some)} ({when})" for when, some in features.items())
        if said:
            item = f"- `{name}` in part: {said}."
            items.append(fill(item, 100, subsequent_indent="  ", break_on_hyphens=False))
    return "\n".join(items)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
