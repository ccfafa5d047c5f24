import gc
import json
import os
import sys
from typing import NamedTuple
from uuid import uuid4

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Hundreds of tests start Python, and with no cached bytecode each compiles all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads spin in every such process
gc.set_threshold(50_000)  # as the command does


def pytest_collection_finish():
    """Spare every later collection of garbage a walk over all the tests."""
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Bytes can hold a time stamp, as gzip's do, and every worker must see the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _own_folders(tmp_path_factory, monkeypatch):
    """Keep the user's settings, caches and ledgers out of every test."""
    home = tmp_path_factory.getbasetemp() / "homes" / uuid4().hex  # numbering them is quadratic
    home.mkdir(parents=True)
    for name in ("CONFIG", "DATA", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
    for name in [name for name in os.environ if name.startswith(("COMPOSE_", "NOMAD_VAR_"))]:
        monkeypatch.delenv(name)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command in this process: `cli("plan", path, "--json").json`."""

    def run(*arguments):
        from fleetfit.cli.main import run as run_command

        capsys.readouterr()
        status = run_command([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
