"""No part of a password in a user's file reaches a note, an error or a report."""

import pytest

SERVICE = "services:\n  db:\n    image: postgres\n    "
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    "
ARGO = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: a}\nspec: {source: "
PASSWORDS = ["x9$Tr0ub", "$Tr0ub", "x-$TR0UB", "x${Tr0ub}", "x9${TR0UB}", "x${Tr0ub?Tr0ub}"]
PASSWORDS += ["${PASS:?Tr0ub}", "${PASS:-x$Tr0ub}", "x${Tr0ub"]


def everything_said(cli, path):
    shown = cli("show", path, "--json")
    planned = cli("plan", path, "--markdown", "--no-advice", "--type", "m5.large")
    return shown.out + shown.err + planned.out + planned.err


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "line",
    [
        "environment: {PASSWORD: '%s'}",
        "command: [mysql, '%s']",
        "deploy: {labels: ['users=%s']}",
        "volumes: ['smb://me:%s@host:/data']",
        ".env",
    ],
)
def test_a_dollar_in_a_password_is_reported_by_its_line(cli, tmp_path, line, password):
    in_env = line == ".env"
    (tmp_path / ".env").write_text(f"PASSWORD={password}\n" * in_env)
    (tmp_path / "compose.yaml").write_text(SERVICE + ("" if in_env else line % password))
    done = cli("show", tmp_path / "compose.yaml")
    said = done.out + done.err
    assert "tr0ub" not in said.lower() and (".env:1" if in_env else "compose.yaml:4") in said


def test_a_variable_that_is_plainly_one_is_named(cli, tmp_path):
    (tmp_path / "compose.yaml").write_text(SERVICE + "environment: ['URL=db://me:${DB_PASS}@db']")
    assert "DB_PASS is not set" in cli("show", tmp_path / "compose.yaml").err


@pytest.mark.parametrize(
    "text",
    [
        SERVICE + "environment:\n      PASSWORD: x9$Tr0ub",
        SERVICE + "environment:\n      PASSWORD: *Tr0ub",
        SERVICE + "ports: ['http://me:Tr0ub@host']",
        SERVICE + "command: login -p 'Tr0ub",
        POD + "image: x\n    env: [{name: PASSWORD, value: 'x$(Tr0ub)'}]",
        POD + "image: vllm/vllm-openai\n    args: [--model, 'https://me:Tr0ub@host/m?key=Tr0ub']",
        'job "a" {\n group "g" {\n task "t" {\n env { PASSWORD = "x${Tr0ub}" }\n}\n}\n}',
        "#!/bin/bash\n#SBATCH -c 1 --exprt=PASSWORD=Tr0ub\nlogin Tr0ub",
        ARGO + "{repoURL: 'https://me:Tr0ub@host/charts', chart: a, targetRevision: 1.0.0}}",
        ARGO + "{repoURL: 'https://me:Tr0ub@host/a.git', path: a}}",
        "workloads: [{name: a, env: [PASSWORD=Tr0ub]}]",
    ],
)
def test_no_reader_repeats_a_password(cli, tmp_path, text):
    (tmp_path / "input").write_text(text)
    said = everything_said(cli, tmp_path / "input")
    assert said and "Tr0ub" not in said
