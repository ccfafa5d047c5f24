import json
import shlex
import subprocess
import sys

import click
import pytest

from fleetfit.cli.main import COMMANDS, fleetfit
from tests.shop import EXAMPLES, job, shop


def leaves(command=fleetfit, path=()):
    if not isinstance(command, click.Group):
        return [path]
    context = click.Context(command)
    inner = ((name, command.get_command(context, name)) for name in command.list_commands(context))
    return [leaf for name, one in inner for leaf in leaves(one, (*path, name))]


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_overview_lists_every_command(cli):
    done = cli("--help")
    assert done.status == 0
    assert all(f"\n  {name} " in done.out for name in COMMANDS)
    assert cli().status == 2


@pytest.mark.parametrize("group", ["catalog", "slurm"])
def test_the_help_of_a_group_has_an_example(cli, group):
    assert f"fleetfit {group} " in cli(group, "--help").out.partition("Example:")[2]


def test_each_help_page_has_an_example_with_real_flags(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for path in leaves():
        page = cli(*path, "--help").out
        before, _, after = page.partition("Example:\n")[2].partition("\n\n")
        assert f"fleetfit {' '.join(path)}" in before, path
        flags = [word for word in shlex.split(before) if word.startswith("--")]
        assert [flag for flag in flags if flag not in after] == [], path
        assert max(map(len, page.splitlines())) <= 80, path


def test_version_says_which_search_is_in_use(cli):
    done = cli("--version")
    assert done.out.startswith("fleetfit 0.") and "compiled" in done.out


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("pik", "'pick'"),
        ("pick --cpu 2", "'--cpus'"),
        ("pick", "name a file, or give --cpus"),
        ("pick --memory 16", "needs a unit, such as 16GiB"),
        ("pick --cpus -1", "negative"),
        ("pick --cpus 1 --overhead huge", "--overhead"),
        ("pick --cpus 1 --hours 0", "must be above 0"),
        ("pick --cpus 1 --monthly-budget lots", "'lots' is not a number"),
        ("pick --cpus 1 --headroom 100", "--headroom"),
        ("pick --cpus 1 --markdown", "give one of them"),
        ("pick work.yaml --cpus 1", "--set '*.cpus=1'"),
        ("show", "FILE"),
        ("show missing.yaml", "missing.yaml: cannot be read"),
        ("plan missing.yaml --gap -1", "negative"),
        ("plan missing.yaml --max-types 0", "max-types must be at least 1"),
        ("plan missing.yaml --solve-time soon", "not a length of time"),
    ],
)
def test_bad_usage_exits_2_with_an_error_object(cli, arguments, hint):
    done = cli(*arguments.split(), "--json")
    assert done.status == 2
    assert done.json["error"]["kind"] == "invalid"
    assert done.json.keys() == {"schema_version", "error", "assumptions", "warnings"}
    assert hint in done.json["error"]["message"] and hint in done.err


def test_without_json_an_error_leaves_standard_output_empty(cli):
    done = cli("show", "missing.yaml")
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith("error: missing.yaml")


@pytest.mark.parametrize("command", ["pick", "plan"])
def test_an_empty_catalog_is_not_the_same_as_no_fit(cli, tmp_path, command):
    empty = cli(command, *shop(tmp_path, [job("a")], machines=[]), "--json")
    assert (empty.status, empty.json["error"]["kind"]) == (2, "not_configured")
    too_big = cli(command, *shop(tmp_path, [job("a", cpus=99)]), "--json")
    assert (too_big.status, too_big.json["error"]["kind"]) == (1, "no_fit")


def test_schema_is_json_schema(cli):
    assert "json-schema.org" in cli("schema").json["$schema"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_script(cli, shell):
    assert f"_FLEETFIT_COMPLETE={shell}_complete" in cli("completion", shell).out


def test_the_shell_is_given_flags_to_complete(monkeypatch):
    monkeypatch.setenv("_FLEETFIT_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "fleetfit pick --gpu-m")
    monkeypatch.setenv("COMP_CWORD", "2")
    done = python("from fleetfit.cli.main import main; main()")
    assert done.stdout.split() == ["plain,--gpu-model", "plain,--gpu-memory"]


def test_pick_reads_standard_input_and_loads_nothing_heavy():
    code = (
        "import sys; from fleetfit.cli.main import run; run(sys.argv[1:]);"
        "heavy = {'numpy', 'highspy', 'httpx', 'jinja2', 'kubernetes'};"
        "print(heavy & {*sys.modules}, file=sys.stderr)"
    )
    done = python(code, "pick", "-", "--json", input=(EXAMPLES / "compose.yaml").read_text())
    assert json.loads(done.stdout)["machine"]["gpus"] == 1
    assert done.stderr.strip() == "set()"


def test_a_reader_that_stops_early_causes_no_traceback():
    command = [sys.executable, "-m", "fleetfit", "schema"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_while_the_command_is_imported_is_quiet():
    done = python(
        "import runpy, signal, sys;"
        "stop = lambda event, given: event == 'import' and given[0] == 'click'"
        " and signal.raise_signal(signal.SIGINT);"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "sys.addaudithook(stop); runpy.run_module('fleetfit', run_name='__main__')"
    )
    assert (done.returncode, done.stderr) == (130, "")
