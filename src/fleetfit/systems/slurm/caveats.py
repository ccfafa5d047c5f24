"""What the reading of a batch script assumes, and what it leaves out."""

from collections.abc import Iterator

from fleetfit.explain import make_note, note_of
from fleetfit.model.notes import Note
from fleetfit.model.spelling import closest
from fleetfit.model.workload import Workload
from fleetfit.systems.slurm import labels, values
from fleetfit.systems.slurm.directives import (
    MODELLED,
    SWITCHES,
    UNMODELLED,
    VALUED,
    Option,
    Options,
    value_of,
)
from fleetfit.systems.slurm.shape import Shape, hosts_of, wants_whole_node

_COUNTS_OF_TASKS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus")


def assumptions(workload: Workload, job: Options, shape: Shape) -> list[Note]:
    return _about(workload, *shape.assumptions, *_assumptions(job, shape))


def warnings(workload: Workload, job: Options, shape: Shape) -> list[Note]:
    cards = _cards_among_features(workload.name, job, shape)
    return _about(workload, *shape.warnings, *_warnings(job, shape), *cards)


def _assumptions(job: Options, shape: Shape) -> Iterator[Note]:
    for name, _, source in job.values():
        if source.line is None:
            yield make_note("slurm.from-variable", name=name, file=source.file)
    if shape.memory_bytes == 0:
        yield make_note("slurm.all-memory")
    if wants_whole_node(job):
        yield make_note("slurm.exclusive", source=job["exclusive"].source)


def _warnings(job: Options, shape: Shape) -> Iterator[Note]:
    for option in job.values():
        if problem := _not_modelled(option, job, shape):
            yield make_note("slurm.option-not-modelled", source=option.source, problem=problem)
    if "gpus-per-task" in job and not any(name in job for name in _COUNTS_OF_TASKS):
        yield make_note("slurm.gpus-per-task", source=job["gpus-per-task"].source)
    if shape.other_gres:
        listed = ", ".join(map(str, shape.other_gres))
        source = (job.get("gres") or job["tres-per-task"]).source
        yield make_note("slurm.other-resources", source=source, listed=listed)


def _cards_among_features(name: str, job: Options, shape: Shape) -> Iterator[Note]:
    """Many sites choose the card this way, and a catalog's cheapest GPU is then the wrong price."""
    stated = value_of(job, "constraint") or ""
    cards = "|".join(dict.fromkeys(filter(values.names_card, labels.FEATURE.findall(stated))))
    if cards and "!" not in stated and any(gpu.type.lower() != cards.lower() for gpu in shape.gpus):
        yield make_note(
            "slurm.constraint",
            source=job["constraint"].source,
            set_key="gpu_model",
            name=name,
            cards=cards,
        )


def _not_modelled(option: Option, job: Options, shape: Shape) -> str | None:
    name, value, _ = option
    if name not in VALUED and name not in SWITCHES:
        close = closest(name.replace("_", "-"), MODELLED, 0.65)
        guess = f"; did you mean --{close}?" if close else ", so it was taken for a site's own"
        return f"--{name} is no option of sbatch and plays no part in fit{guess}"
    if name in UNMODELLED:
        return f"--{name} bears on where the job fits, and is not modelled"
    if name == "threads-per-core" or (name == "hint" and value != "multithread"):
        return f"with --{name} each CPU may be a whole core, but a cloud's vCPU is often one thread"
    if name == "exclusive" and not wants_whole_node(job):
        return f"--exclusive={value} is not modelled: the job was allowed to share its nodes"
    if name == "constraint" and option.parse(labels.parse_features).partial:
        return "counted (*) and negated (!) features in --constraint are not modelled"
    if name in ("nodelist", "exclude") and "/" in (value or ""):
        return f"--{name} names a file, which is not read"
    if name == "nodelist" and len(hosts_of(job, name)) < shape.nodes:
        return "--nodelist names only some of the job's nodes, which is not modelled"
    return None


def _about(workload: Workload, *notes: Note) -> list[Note]:
    return [note_of(note.reason, workload.name, note.source or workload.source) for note in notes]
