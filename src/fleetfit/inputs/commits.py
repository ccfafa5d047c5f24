"""The files of a git commit, in a scratch folder. No hook, filter or fetch is run for them."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from fleetfit.explain import note_of
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Note, Reason, Source
from fleetfit.model.units import MIB, quoted
from fleetfit.model.workload import Workloads
from fleetfit.text.files import MAX_FOLDER_FILES, walk

MAX_SECONDS = 120  # for one call of git
MAX_BYTES = 1024 * MIB  # of a commit's files together
_LARGEST = 16 * MIB  # a larger file is no manifest, unless its name says so
_MANIFESTS = (".yaml", ".yml", ".json", ".csv", ".tgz", ".gz")
_LINK = b"120000"


class Commit(NamedTuple):
    """A commit whose files stand in `copy` as the working tree's do in `top`."""

    name: str
    top: str
    copy: str

    def path_of(self, path: str) -> str | None:
        """Return the commit's version of a path: None if it has none, or it is outside."""
        inner = os.path.relpath(os.path.realpath(path), self.top)
        found = os.path.normpath(os.path.join(self.copy, inner))
        return found if inner.split(os.sep)[0] != os.pardir and os.path.exists(found) else None

    def version_of(self, path: str) -> str | None:
        """As `path_of`, but a file outside the repository has only the one version."""
        return self.path_of(path) if Path(os.path.realpath(path)).is_relative_to(self.top) else path

    def named(self, text: str) -> str:
        """Return a text with each path of the copy written as git does: `main:app.yaml`."""
        return text.replace(self.copy + os.sep, f"{self.name}:").replace(self.copy, f"{self.name}:")

    def relabelled(self, workloads: Workloads) -> Workloads:
        def source(place: Source | None) -> Source | None:
            return place and replace(place, file=self.named(place.file))

        def note(old: Note) -> Note:
            fields = ((k, self.named(v) if isinstance(v, str) else v) for k, v in old.reason.fields)
            return note_of(Reason(old.code, tuple(fields)), old.workload, source(old.source))

        items = (replace(workload, source=source(workload.source)) for workload in workloads)
        return Workloads(items, map(note, workloads.assumptions), map(note, workloads.warnings))


@contextmanager
def checked_out(name: str, paths: Sequence[str]) -> Iterator[Commit]:
    """Yield a commit of the repository that holds `paths`.

    What git ignores, such as `.env` or a chart's dependencies, is taken from the working tree.

    Raises:
        Invalid: There is no such repository or commit, or the input fails to be read from it.
    """
    start = Path(os.path.realpath(paths[0]))
    folder = next(str(folder) for folder in (start, *start.parents) if folder.is_dir())
    top = os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")).rstrip("\n")
    for path in paths:
        if path == "-" or not Path(os.path.realpath(path)).is_relative_to(top):
            raise Invalid(f"is not in the git repository at {top}", Source(path))
    try:
        found = _git(top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except Invalid:
        advice = "a shallow clone may lack it, and `git fetch origin BRANCH` gets it"
        raise Invalid(f"--base: {quoted(name)} is no commit here; {advice}") from None
    with TemporaryDirectory(prefix="fleetfit-") as scratch:
        # The folder keeps its name, which Compose gives to a project.
        copy = Path(os.path.realpath(scratch), os.path.basename(top) or "root")
        copy.mkdir()
        _write_files(top, found.decode().strip(), copy)
        _link_the_rest(top, copy)
        commit = Commit(name, top, str(copy))
        try:
            yield commit
        except Invalid as error:
            place = error.source and replace(error.source, file=commit.named(error.source.file))
            raise Invalid(commit.named(error.message), place) from None


def _write_files(top: str, commit: str, copy: Path) -> None:
    entries, links, total = [], [], 0
    for entry in filter(None, _git(top, "ls-tree", "-r", "-z", "-l", commit).split(b"\0")):
        about, _, raw = entry.partition(b"\t")
        mode, kind, blob, size = about.split()
        path = os.fsdecode(raw)
        if not {os.pardir, ".git", ""}.isdisjoint(path.split("/")):
            continue
        if kind == b"commit":  # a submodule, which is taken as it is now
            links.append((copy / path, os.path.join(top, path)))
        elif size.isdigit() and (int(size) <= _LARGEST or path.endswith(_MANIFESTS)):
            entries.append((copy / path, mode, blob, int(size)))
            total += int(size)
    if total > MAX_BYTES or len(entries) > MAX_FOLDER_FILES:
        raise Invalid("--base: the commit is too large; check it out, and give diff both folders")
    wanted = b"".join(blob + b"\n" for _, _, blob, _ in entries)
    blobs, start = _git(top, "cat-file", "--batch", given=wanted), 0
    for target, mode, _, length in entries:
        start = blobs.index(b"\n", start) + 1
        content, start = blobs[start : start + length], start + length + 1
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode == _LINK:
            links.append((target, os.fsdecode(content)))
        else:
            target.write_bytes(content)
    for target, original in links:  # last, so that nothing is written through one
        if os.path.isabs(original) and os.path.isdir(original) and original.startswith(top):
            _link_each(original, top, copy)
        else:
            _link(target, original, copy)


def _link_the_rest(top: str, copy: Path) -> None:
    (copy / ".git").symlink_to(os.path.join(top, ".git"))
    listed = _git(
        top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    for name in map(os.fsdecode, filter(None, listed.split(b"\0"))):
        path = os.path.join(top, name)
        if not name.endswith("/"):
            _link(copy / name, path, copy)
        elif not any(part.startswith((".", "node_modules")) for part in name.split("/")):
            with suppress(Invalid):  # too large to be read in the working tree either
                _link_each(path, top, copy)


def _link_each(folder: str, top: str, copy: Path) -> None:
    for path in walk(folder):
        _link(copy / os.path.relpath(path, top), path, copy)


def _link(target: Path, original: str, copy: Path) -> None:
    if Path(os.path.realpath(target.parent)).is_relative_to(copy):
        with suppress(OSError, ValueError):  # the commit has a file of that name
            target.parent.mkdir(parents=True, exist_ok=True)
            if original.endswith((".yaml", ".yml", ".tgz")) and os.path.isabs(original):
                if not os.path.lexists(target) and os.path.isfile(original):
                    shutil.copyfile(original, target)  # overlays take no file from outside
            else:
                target.symlink_to(original)


def _git(folder: str, *arguments: str, given: bytes = b"") -> bytes:
    if (git := shutil.which("git")) is None:
        raise Invalid("--base needs git on the path")
    try:
        done = subprocess.run(
            [git, "-C", folder, "-c", "core.fsmonitor=false", *arguments],
            input=given,
            capture_output=True,
            timeout=MAX_SECONDS,
            env={**os.environ, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"},
        )
    except subprocess.TimeoutExpired:
        raise Invalid(f"--base: git took more than {MAX_SECONDS} seconds") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Invalid(f"--base: git says: {said}")
    return done.stdout
