"""The worked cases of device assignment, through the command, in Nomad's long form."""

import json
from fractions import Fraction

import pytest

from fleetfit.model.values import UNITS, parse_value
from tests.support import cases

MESSAGES = {
    "no_devices": "no devices available",
    "no_match": "no devices match request",
    "zero_count": "invalid request of zero devices",
}


def long_form(rule):
    names = {"left": "attribute", "right": "value"}
    return {names.get(key, key): value for key, value in rule.items()}


@pytest.fixture
def place(cli, tmp_path):
    def run(groups, devices, *flags):
        machine = {"name": "n", "cpus": 8, "memory": "8GiB", "devices": groups}
        jobs, nodes = tmp_path / "jobs.json", tmp_path / "nodes.json"
        jobs.write_text(json.dumps({"workloads": [{"name": "w", "devices": devices}]}))
        nodes.write_text(json.dumps({"machines": [machine]}))
        return cli("place", jobs, "--nodes", nodes, "--json", *flags)

    return run


@pytest.mark.parametrize("order", ["best", "given"])
@cases("devices")
def test_devices(place, given, expect, order):
    taken = given.get("in_use", ())
    groups = [
        group | {"instances": [c | {"in_use": c["id"] in taken} for c in group["instances"]]}
        for group in given["groups"]
    ]
    devices = [
        {
            "name": request["name"],
            "count": request["count"],
            "where": [long_form(rule) for rule in request.get("constraints", ())],
            "prefer": [long_form(rule) for rule in request.get("affinities", ())],
        }
        for request in given["requests"]
    ]
    outcome = place(groups, devices, "--order", order)
    if expect.get("error") == "zero_count":
        assert outcome.status == 2
        assert MESSAGES["zero_count"] in outcome.json["error"]["message"]
    elif "error" in expect:
        assert (outcome.status, outcome.json["placements"]) == (1, [])
        assert outcome.json["unplaced"][0]["reason"].startswith(MESSAGES[expect["error"]])
    else:
        (placement,) = outcome.json["placements"]
        found = [{key: d[key] for key in ("group", "ids", "score")} for d in placement["devices"]]
        assert (outcome.status, found) == (0, expect["assignments"])
        assert placement["node_score"] == expect.get("node_score", placement["node_score"])


def as_text(value):
    text = value["value"] if value["type"] == "string" else json.dumps(value["value"])
    return f"{text} {value.get('unit', '')}".strip()


@cases("attr_check")
def test_attr_check(place, given, expect):
    attributes = {"x": as_text(given["left"])} if given["left"] else {}
    where = long_form(given | {"left": "${device.attr.x}", "right": as_text(given["right"])})
    group = {"name": "acme/npu/one", "attributes": attributes}
    outcome = place([group], [{"name": "npu", "where": [where]}])
    assert outcome.status == (0 if expect["holds"] else 1)


@cases("attr_parse")
def test_attr_parse(given, expect):
    value, wanted = parse_value(given["text"]), expect["value"]
    if wanted["type"] == "string":
        assert (value.kind, value.text) == ("string", wanted["value"])
    else:
        kind, factor = UNITS.get(unit := wanted.get("unit", ""), ("number", 1))
        amount = Fraction(str(wanted["value"])) * factor
        assert (value.kind, value.amount, value.unit) == (kind, amount, unit)
