"""What a program can depend on, as data. Each release adds what it prints to tests/data/releases:

python tests/released.py > tests/data/releases/VERSION/interface.json
"""

import contextlib
import inspect
import io
import json
from pathlib import Path

import click

import fleetfit
from fleetfit.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"
QUESTIONS = (
    "plan compose.yaml",
    "plan release.yaml --max-cpus 16 --hours 2 --monthly-budget 1",
    "plan jobs.yaml --nodes nodes.yaml",
    "pick infer.nomad.hcl --why-not m5.large",
    "pick --cpus 9999",
    "pick --memory lots",
    "place jobs.yaml --nodes nodes.yaml",
    "show compose.yaml",
    "render infer.nomad.hcl --to kubernetes --allow-loss",
    "nodes nodes.yaml",
    "catalog list --type g4dn.xlarge",
    "run trials.yaml --dry-run",
)
NAMED_BY_USERS = (".workloads", ".attributes", ".labels")


def flags(command, path="fleetfit"):
    """Each command, each of its flags, and each choice of a flag."""
    yield path
    for parameter in command.params:
        for flag in (*parameter.opts, *parameter.secondary_opts):
            if flag.startswith("-"):
                yield f"{path} {flag}"
                yield from (f"{path} {flag} {x}" for x in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from flags(command.get_command(context, name), f"{path} {name}")


def arguments():
    """Each public name, and how each of its arguments may be passed."""
    for name in fleetfit.__all__:
        yield name
        with contextlib.suppress(ValueError):
            parameters = inspect.signature(getattr(fleetfit, name)).parameters.values()
            for position, each in enumerate(parameters):
                if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                    yield f"{name}({each.name}=)"
                if each.kind == each.POSITIONAL_OR_KEYWORD:
                    yield f"{name}({position}: {each.name})"
                if each.default is not each.empty:
                    yield f"{name}({each.name} is optional)"


def keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(NAMED_BY_USERS):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")


def answer(question):
    """The exit status and the keys of the JSON."""
    with contextlib.chdir(EXAMPLES), contextlib.redirect_stdout(io.StringIO()) as output:
        status = main.run([*question.split(), "--json"])
    return sorted({f"exit {status}", *keys(json.loads(output.getvalue()))})


def interface():
    [root] = (x for x in vars(main).values() if isinstance(x, click.Group))
    return {"flags": sorted(flags(root)), "library": sorted(arguments())}


if __name__ == "__main__":
    print(
        json.dumps(interface() | {question: answer(question) for question in QUESTIONS}, indent=0)
    )
