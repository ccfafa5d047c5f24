import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from fleetfit.systems.native import machine_keys
from fleetfit.systems.native.machines import dump_machines
from fleetfit.systems.native.schema import json_schema
from fleetfit.systems.native.workload_keys import KEYS
from tests.systems.inputs import read_text, refusal
from tests.systems.native.test_machines import FULL

ROOT = Path(__file__).parents[3]
VALIDATOR = Draft7Validator(json_schema())


def test_the_stored_schema_is_sound_and_current():
    Draft7Validator.check_schema(json_schema())
    assert json.loads((ROOT / "docs/fleetfit.schema.json").read_text()) == json_schema()


@pytest.mark.parametrize("name", ["jobs.yaml", "nodes.yaml"])
def test_the_examples_are_valid(name):
    VALIDATOR.validate(yaml.safe_load((ROOT / "examples" / name).read_text()))


def test_null_is_unset_and_a_name_is_no_default():
    unset = dict.fromkeys(KEYS) | {"name": "a"}
    VALIDATOR.validate({"defaults": None, "machines": None, "workloads": [unset]})
    assert not VALIDATOR.is_valid({"defaults": {"name": "a"}})
    assert not VALIDATOR.is_valid({"defaults": {"cpu": 1}})


def test_dumped_machines_are_valid():
    VALIDATOR.validate(dump_machines([FULL], source="s", date="d"))


@pytest.mark.parametrize(
    "keys",
    [
        {"memroy": "1G"},
        {"memory": 16},
        {"memory": "16"},
        {"cpus": -1},
        {"kind": "job"},
        {"name": None},
        {"devices": [{"count": 1}]},
        {"devices": [{"name": "gpu", "prefer": [{"when": "a = 1", "weight": 101}]}]},
    ],
)
def test_the_schema_and_the_reader_refuse_alike(tmp_path, keys):
    data = {"workloads": [{"name": "a", **keys}]}
    assert not VALIDATOR.is_valid(data)
    assert refusal(read_text, tmp_path, json.dumps(data))


@pytest.mark.parametrize(
    ("section", "keys"), [("Workloads", KEYS), ("Machines", machine_keys.KEYS)]
)
def test_the_manual_lists_every_key_and_marks_those_that_are_not_flat(section, keys):
    text = (ROOT / "docs/reference/files.md").read_text().partition(f"\n## {section}\n")[2]
    cells = re.findall(r"^\| (`.*?) \|", text.partition("\n#")[0], re.MULTILINE)
    listed = dict(re.findall(r"`(\w+)`(\*?)", " ".join(cells)))
    assert listed == {name: "" if key.flat else "*" for name, key in keys.items()}
