"""Workloads from files, folders and pipes, in any mix of formats."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fleetfit.explain import make_note
from fleetfit.inputs import detection
from fleetfit.inputs.edits import Edits, edit
from fleetfit.inputs.models import with_model_needs
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Note, Source
from fleetfit.model.spelling import did_you_mean
from fleetfit.model.units import MHZ_PER_CPU, quoted
from fleetfit.model.workload import Workloads
from fleetfit.systems import registry
from fleetfit.systems.names import unique_names
from fleetfit.systems.reader import ReadOptions
from fleetfit.text.files import DATA, SourceFile, data_source, open_source, walk

StrPath = str | os.PathLike[str]
Readable = StrPath | Mapping[str, Any]


class _Input(NamedTuple):
    file: SourceFile
    format: str
    named: bool  # by the user, and not found in a folder


def read(
    *sources: Readable,
    input_format: str | None = None,
    profiles: Sequence[str] = (),
    env_files: Sequence[StrPath] = (),
    variables: Mapping[str, str] | None = None,
    var_files: Sequence[StrPath] = (),
    mhz_per_cpu: int = MHZ_PER_CPU,
    scale: Literal["min", "current", "max"] = "current",
    environment: Mapping[str, str] | None = None,
    set: Sequence[str] = (),
    skip: Sequence[str] = (),
    gpu_model: str | None = None,
    gpu_memory: str | None = None,
    gpu_where: Sequence[str] = (),
    spot: bool = False,
    ignore_constraints: Sequence[str] = (),
) -> Workloads:
    """Read files, folders or `-`, each in the format that its content shows.

    A mapping is the content of a YAML or JSON file.
    Compose files that are named merge, as under `docker compose -f a -f b`; all else adds up.
    Each keyword is the flag of that name, with its value as text: `set=["web.cpus=2"]`.
    `environment` stands in for the process's own when variables are filled in.
    """
    _check(sources, input_format, mhz_per_cpu, scale)
    options = ReadOptions(
        environment=dict(os.environ if environment is None else environment),
        profiles=_several(profiles),
        env_files=tuple(map(Path, _several(env_files))),
        variables=dict(variables or {}),
        var_files=tuple(map(Path, _several(var_files))),
        mhz_per_cpu=mhz_per_cpu,
        scale=scale,
    )
    edits = Edits(
        set=_several(set),
        skip=_several(skip),
        spot=spot,
        ignore_constraint=_several(ignore_constraints),
        gpu_model=gpu_model,
        gpu_memory=gpu_memory,
        gpu_where=_several(gpu_where),
    )
    workloads = unique_names(_read_sources(sources, input_format, options))
    workloads = with_model_needs(edit(workloads, edits), options.environment)
    return _own_up_to_all_gpus(workloads).bound_to_notes()


def _several(values: Iterable[StrPath] | StrPath) -> tuple[str, ...]:
    """One text where a list belongs is a list of one, not of its letters."""
    listed = [values] if isinstance(values, str | os.PathLike) else values
    return tuple(os.fspath(value) for value in listed)


def _check(sources: Sequence[Readable], input_format: str | None, mhz: int, scale: str) -> None:
    if not sources:
        raise Invalid("name a file, a folder, or - for standard input")
    for source in sources:
        if not isinstance(source, str | os.PathLike | Mapping):
            raise Invalid(f"read takes paths and mappings, not {type(source).__name__}")
    if input_format is not None and input_format not in registry.READERS:
        known = registry.READERS
        advice = did_you_mean(input_format, known) or f"; use one of {', '.join(known)}"
        raise Invalid(f"{quoted(input_format)} is not an input format{advice}")
    if scale not in ("min", "current", "max"):
        raise Invalid(f"scale {quoted(scale)} is not one of min, current, max")
    if mhz <= 0:
        raise Invalid("the MHz of one CPU must be above 0")


def _read_sources(
    sources: Sequence[Readable], input_format: str | None, options: ReadOptions
) -> Workloads:
    inputs: list[_Input] = []
    paths = [source for source in sources if not isinstance(source, Mapping)]
    folders = [path for path in paths if path != "-" and os.path.isdir(path)]
    seen = {os.path.realpath(path) for path in paths}
    named: set[str] = set()
    in_folders = 0
    warnings: list[Note] = []
    for number, path in enumerate(sources, 1):
        if isinstance(path, Mapping):
            name = DATA if len(sources) == 1 else f"<data {number}>"
            inputs.append(_named(data_source(path, name), input_format))
            continue
        if path != "-" and os.path.isfile(path) and os.path.realpath(path) in named:
            warnings.append(make_note("input.named-twice", source=Source(str(path))))
            continue
        if path not in folders:
            named.add(os.path.realpath(path))
            inputs.append(_named(open_source(path), input_format))
            continue
        for name in walk(path):
            if (real := os.path.realpath(name)) not in seen:
                seen.add(real)
                in_folders += 1
                inputs += _found(name, input_format, warnings)
    workloads = Workloads.joined([Workloads(warnings=warnings), _read_inputs(inputs, options)])
    fruitful = {workload.source.file for workload in workloads if workload.source}
    for file, kind, by_name in inputs:
        if file.name in fruitful or detection.changes_other_files(file, kind):
            in_folders -= not by_name
        elif by_name:
            for note in workloads.warnings:
                if note.source and note.source.file == file.name:
                    raise Invalid(f"holds no workload: {note.message}", note.source)
            raise detection.no_workload(file)
    if not workloads:
        raise _nothing(workloads, inputs, paths)
    if not in_folders:
        return workloads
    note = make_note(
        "input.files-without-workloads",
        source=Source(os.fspath(folders[0])) if len(folders) == 1 else None,
        in_folders=in_folders,
    )
    return Workloads(workloads, workloads.assumptions, (*workloads.warnings, note))


def _nothing(read: Workloads, inputs: list[_Input], paths: Sequence[StrPath]) -> Invalid:
    """A reader's note, such as one on profiles, is the likeliest explanation."""
    name = next((file.name for file, _, named in inputs if named), None) or os.fspath(paths[0])
    notes = (*read.assumptions, *read.warnings)
    return Invalid(f"holds no workload{f': {notes[0].message}' if notes else ''}", Source(name))


def _named(file: SourceFile, input_format: str | None) -> _Input:
    with _blaming_templates([file]):
        found = input_format or detection.detect(file)
        if found is None:
            raise detection.no_workload(file)
    return _Input(file, found, named=True)


def _found(name: str, input_format: str | None, warnings: list[Note]) -> list[_Input]:
    """The file, unless it is not text, holds no workload or is not in `input_format`."""
    try:
        file = open_source(name, pipes=False)
    except Invalid as error:
        if detection.is_named_as_data(name):
            warnings.append(make_note("input.skipped", source=error.source, problem=error.message))
        return []
    with _blaming_templates([file]):
        found = detection.detect_in_folder(file)
    return [_Input(file, found, named=False)] if found and input_format in (None, found) else []


def _read_inputs(inputs: list[_Input], options: ReadOptions) -> Workloads:
    """All files of a format go to its reader at once. The result is in the order of the files."""
    batches: dict[tuple[str, bool], list[SourceFile]] = defaultdict(list)
    for file, kind, named in inputs:
        batches[kind, kind == "compose" and not named].append(file)
    places = {entry.file.name: place for place, entry in enumerate(inputs)}
    parts, ranked = [], []
    for (kind, projects), files in batches.items():
        reader = registry.load(registry.READERS[kind])
        with _blaming_templates(files):
            parts.append((reader.read_projects if projects else reader.read)(files, options))
        place = places[files[0].name]
        for workload in parts[-1]:
            place = places.get(workload.source.file, place) if workload.source else place
            ranked.append((place, workload))
    ranked.sort(key=lambda pair: pair[0])
    return Workloads.joined(parts).having(workload for _, workload in ranked)


@contextmanager
def _blaming_templates(files: list[SourceFile]) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        broken = (file for file in files if error.source and file.name == error.source.file)
        raise next((detection.unrendered(file, error) for file in broken), error) from None


def _own_up_to_all_gpus(workloads: Workloads) -> Workloads:
    """Said after the edits, since `--set` may have given the number."""
    notes = [
        make_note("input.all-gpus", w.name, w.source, count=request.count, name=w.name)
        for w in workloads
        for request in w.resources.devices or ()
        if request.all and w.count != 0
    ]
    return Workloads(workloads, (*workloads.assumptions, *notes), workloads.warnings)
