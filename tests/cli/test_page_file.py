"""Where `--html` writes, and what is said when it cannot."""

import pytest

from tests.shop import job, shop


@pytest.mark.parametrize("command", ["plan", "schedule"])
def test_a_dash_is_standard_output(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    asked = command, *shop(tmp_path, [job("é", duration="1h")]), "--html", "-"
    done = cli(*asked)
    assert done.out.strip().startswith("<!doctype html>") and done.out.strip().endswith("</html>")
    assert "é" in done.out and "$0.1" in done.err and not (tmp_path / "-").exists()
    refused = cli(*asked, "--markdown")
    assert refused.status == 2 and "--html - and --markdown" in refused.err


@pytest.mark.parametrize("mistake", [["--set", "web.cpus=999"], ["--no-such-flag"], ["gone.yaml"]])
def test_a_failure_says_that_the_old_page_stays(cli, tmp_path, mistake):
    page = tmp_path / "page.html"
    asked = "plan", *shop(tmp_path, [job("web")]), f"--html={page}"
    assert "not updated" not in cli(*asked, *mistake).err + cli(*asked).err
    before = page.read_text()
    failed = cli(*asked, *mistake)
    assert failed.status and "page.html was not updated" in failed.err
    assert page.read_text() == before
