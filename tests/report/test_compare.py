import pytest

from tests.shop import job, shop, words


@pytest.fixture
def asked(cli, tmp_path):
    given = "plan", *shop(tmp_path, [job("web", 2, count=2), job("cron", 2, count=0)])
    (tmp_path / "old.json").write_text(cli(*given, "--json").out)
    return *given, "--compare", tmp_path / "old.json"


def test_no_change(cli, asked):
    assert "No change in cost: $146.00 a month." in cli(*asked).out


def test_what_changed_and_by_how_much(cli, asked):
    more = "--set", "web.count=3", "--set", "cron.count=1"
    text = words(cli(*asked, *more).out)
    assert "+$73.00 a month (+50.0%), from $146.00 to $219.00." in text
    assert "large 0 1 +$219.00 small 2 0 -$146.00" in text
    assert "- web: copies 2 to 3 - cron: copies 0 to 1" in text
    found = cli(*asked, *more, "--json").json["comparison"]
    assert found["change_per_month"] == 73
    assert sum(one["change_per_month"] for one in found["machines"]) == 73


def test_a_change_of_price_alone(cli, asked):
    assert "small 2 2 -$14.60" in words(cli(*asked, "--discount", "small=10").out)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_plan_saved_by_powershell(cli, asked, encoding):
    asked[-1].write_text(asked[-1].read_text(), encoding=encoding, newline="\r\n")
    assert "No change in cost" in cli(*asked).out


@pytest.mark.parametrize(
    ("edit", "hint"),
    [
        (lambda _: "", "not a saved plan"),
        (lambda _: '{"schema_version": 1, "error": {}}', "fleetfit plan --json"),
        (lambda text: text[:200], "not a saved plan"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "version 2"),
    ],
)
def test_a_file_that_is_no_plan(cli, asked, edit, hint):
    asked[-1].write_text(edit(asked[-1].read_text()))
    done = cli(*asked)
    assert done.status == 2 and "old.json" in done.err and hint in done.err
