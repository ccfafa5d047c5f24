"""Run the examples of a page of the manual, and hold them to the output that the page shows.

Blocks marked `sh` or `python` run in order, in a folder that holds examples/. A `text` block that
directly follows an `sh` block is part of its output, with `...` for lines that are left out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
_EXAMPLE = r"^```{}\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?"
_END = "-- end of block --"


def examples(page, language):
    """Each block's code, and the output that is shown for it."""
    return re.findall(_EXAMPLE.format(language), page.read_text(), re.M | re.S)


def each_with_examples(pages):
    chosen = [page for page in pages if examples(page, "sh") or examples(page, "python")]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def shows(shown, output):
    parts = re.split(r"^\.\.\.\n", shown, flags=re.M)
    return bool(re.search(".*".join(f"^{re.escape(part)}" for part in parts), output, re.M | re.S))


def check_examples(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    commands = examples(page, "sh")
    script = f"echo '{_END}'\n".join(code for code, _ in commands)
    outputs = _run(["bash", "-euo", "pipefail", "-c", script], folder).split(f"{_END}\n")
    for (code, shown), output in zip(commands, outputs, strict=bool(commands)):
        assert shows(shown, output), f"{code}\nThe page shows:\n{shown}\nIt printed:\n{output}"
    _run([sys.executable, "-c", "".join(code for code, _ in examples(page, "python"))], folder)


def _run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path, "COLUMNS": "80"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout
