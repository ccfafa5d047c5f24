"""The manual's examples run, and its links lead somewhere.

Blocks marked `sh` or `python` run in order, in a folder that holds examples/.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fleetfit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if any(blocks(page, language) for language in RUNNERS)])
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, runner in RUNNERS.items():
        if script := "".join(blocks(page, language)):
            done = subprocess.run(
                [*runner, script],
                cwd=tmp_path,
                env={**os.environ, "PATH": path},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_readme_shows_the_real_output_and_lists_every_page(cli):
    shown = blocks(PAGES[0], "text")[0].removesuffix("  ...\n")
    assert cli("plan", ROOT / "examples" / "compose.yaml").out.startswith(shown)
    assert [
        page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in PAGES[0].read_text()
    ] == []


def test_every_public_name_exists_and_is_in_the_manual():
    manual = (ROOT / "docs" / "reference" / "library.md").read_text()
    for name in fleetfit.__all__:
        assert callable(getattr(fleetfit, name))
        assert re.search(rf"`{name}[`(]", manual), name
