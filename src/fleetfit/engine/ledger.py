"""The record of one run, from which it can be resumed. It holds no command and no environment."""

import hashlib
import os
import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from platformdirs import user_state_path

from fleetfit.answers.place.results import GivenDevices
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.workload import Workload
from fleetfit.systems.backend import UNDER_WAY, Attempt, Work

FILE_NAME = "ledger.sqlite"
VERSION = 1  # of the whole run folder: the keepers' journals and the receipts too
_TABLES = """
CREATE TABLE run (id TEXT NOT NULL, closed INTEGER NOT NULL);
CREATE TABLE workloads (number INTEGER PRIMARY KEY, name BLOB UNIQUE, digest TEXT NOT NULL);
CREATE TABLE tasks (
    workload INTEGER, copy INTEGER, attempt INTEGER NOT NULL, state TEXT NOT NULL,
    ticket TEXT NOT NULL, handle TEXT, devices BLOB, started REAL, exit_code INTEGER, reason TEXT,
    PRIMARY KEY (workload, copy)
) WITHOUT ROWID;
"""
_DEVICES = msgspec.json.Decoder(tuple[GivenDevices, ...])


class Entered(NamedTuple):
    work: Work
    changed: bool  # its program is not the one that the run began with


class Ledger:
    """Each copy's latest attempt. One process holds it at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._changed: dict[Attempt, None] = {}
        source = Source(str(folder / FILE_NAME))
        self._db = sqlite3.connect(source.file, timeout=0)
        try:
            # With one holder the log needs no shared memory, which network disks lack.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                first = f"INSERT INTO run VALUES ('{secrets.token_hex(6)}', 1)"
                self._db.executescript(
                    f"BEGIN; {_TABLES} {first}; PRAGMA user_version = {VERSION}; COMMIT;"
                )
            elif version != VERSION:
                raise sqlite3.DatabaseError(f"it is version {version}; upgrade fleetfit")
            self.run_id, closed = self._db.execute("SELECT id, closed FROM run").fetchone()
        except sqlite3.Error as error:
            self._db.close()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise Invalid("another fleetfit is still driving this run", source) from None
            raise Invalid(f"cannot use this ledger: {error}", source) from None
        self.was_cut_off = not closed

    def outlast_power_cuts(self) -> None:
        """For tasks that would outlast one too. Without it, a commit outlasts only the process."""
        self._db.execute("PRAGMA synchronous = FULL")

    def enter(self, workload: Workload) -> Entered:
        """Find or add `workload`. Nothing is kept until a commit."""
        name = workload.name.encode(errors="surrogatepass")
        program = self.run_id, workload.image, workload.argv, workload.workdir
        # Three digits notice nearly every change of a value, and are too few to confirm a secret.
        digest = _digest(program) + _digest((self.run_id, sorted(workload.env)))[:3]
        query = "SELECT number, digest FROM workloads WHERE name = ?"
        number, before = self._db.execute(query, (name,)).fetchone() or (None, digest)
        row = self._db.execute("REPLACE INTO workloads VALUES (?, ?, ?)", (number, name, digest))
        return Entered(work_for(row.lastrowid or 0, workload), before != digest)

    def attempts(self, work: Work) -> Iterator[Attempt]:
        """By copy."""
        query = "SELECT * FROM tasks WHERE workload = ? AND copy < ? ORDER BY copy"
        for row in self._db.execute(query, (work.number, work.total)):
            _, copy, number, state, ticket, handle, devices, *rest = row
            cards = _DEVICES.decode(devices) if devices else ()
            yield Attempt(work, copy, number, state, ticket, handle, cards, *rest)

    def count_under_way(self) -> int:
        query = "SELECT count(*) FROM tasks WHERE state IN (?, ?, ?)"
        return int(self._db.execute(query, UNDER_WAY).fetchone()[0])

    def record(self, attempt: Attempt) -> None:
        """It is written, as it then stands, by the next commit."""
        self._changed[attempt] = None

    def strike(self, attempt: Attempt) -> None:
        """Its submission never arrived."""
        self._changed.pop(attempt, None)
        key = attempt.work.number, attempt.copy
        if attempt.number == 1:
            self._db.execute("DELETE FROM tasks WHERE workload = ? AND copy = ?", key)
        else:
            self._db.execute(
                "UPDATE tasks SET attempt = attempt - 1, state = 'canceled'"
                " WHERE workload = ? AND copy = ?",
                key,
            )

    def forget_failures(self) -> None:
        """A closed run is resumed to try again whatever did not succeed."""
        self._db.execute("UPDATE tasks SET state = 'canceled' WHERE state != 'succeeded'")

    def mark(self, *, closed: bool) -> None:
        self._db.execute("UPDATE run SET closed = ?", (closed,))
        self.commit()

    def commit(self) -> None:
        if self._changed:
            statement = "REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._db.executemany(statement, _rows(self._changed))
            self._changed.clear()
        self._db.commit()

    def close(self) -> None:
        self._db.close()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _rows(attempts: Iterable[Attempt]) -> Iterator[tuple[object, ...]]:
    for a in attempts:
        devices = msgspec.json.encode(a.devices) if a.devices else None
        where = a.work.number, a.copy, a.number
        yield *where, a.state, a.ticket, a.handle, devices, a.started, a.exit_code, a.reason


def work_for(number: int, workload: Workload) -> Work:
    """The number keeps the folders of names that differ only in case or odd characters apart."""
    return Work(number, workload, f"{number}-{plain(workload.name)}")


def plain(name: str) -> str:
    """A name that is safe in any path, shell or file pattern."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[:60]


def series(
    workloads: Sequence[Workload], backend: str, logs: str | os.PathLike[str] | None
) -> Path:
    """The folder of all runs of these files. Workloads made in code go by their names."""
    origins = sorted({w.source.file if w.source else w.name for w in workloads})
    identity = ascii([backend, *sorted(map(os.path.abspath, origins))])
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
    name = plain(Path(origins[0]).stem).strip("._-") if origins else ""
    root = user_state_path("fleetfit") / "runs" if logs is None else Path(logs).absolute()
    return root / f"{name or 'run'}-{digest}"


def latest(runs: Path) -> Path | None:
    numbers = [int(run.name) for run in runs.glob("*") if run.name.isdecimal()]
    return runs / str(max(numbers)) if numbers else None


def create(runs: Path) -> Path:
    runs.mkdir(parents=True, exist_ok=True)
    while True:
        last = latest(runs)
        folder = runs / str(int(last.name) + 1 if last else 1)
        with suppress(FileExistsError):  # another run took the number
            folder.mkdir()
            return folder
