"""Programs written against a release keep working, and what it stored still opens.

Each folder of tests/data/releases was written by that release. tests/engine opens its run folder.
"""

import json
import shutil

import pytest

import fleetfit
from tests import released
from tests.support import DATA

each_release = pytest.mark.parametrize(
    "release", sorted((DATA / "releases").iterdir()), ids=lambda folder: folder.name
)
STORED_OFFERS = {
    ("m5.large", "us-east-1", False, 0.1, 0),
    ("m5.large", "us-east-1", True, 0.04, 0),
    ("m5.large", "eu-west-1", False, 0.12, 0),
    ("m5.large", "eu-west-1", True, 0.05, 0),
    ("g4dn.xlarge", "us-east-1", False, 0.5, 1),
    ("g4dn.xlarge", "us-east-1", True, 0.2, 1),
}


def offers(catalog):
    return {(m.name, m.region, m.spot, m.price_nanos / 1e9, m.gpus) for m in catalog.machines}


@each_release
def test_no_flag_argument_key_or_status_is_gone(release):
    today = released.interface()
    today |= {question: released.answer(question) for question in released.QUESTIONS}
    for what, promised in json.loads((release / "interface.json").read_text()).items():
        # A list may be empty for one question, so any question to the command may show its keys.
        same = (keys for other, keys in today.items() if other.split()[0] == what.split()[0])
        keys = {key for keys in same for key in keys if "[]" in key}
        assert set(promised) - keys - set(today[what]) == set(), what


@each_release
def test_its_catalog_cache_opens(release, tmp_path, monkeypatch):
    shutil.copytree(release / "cache", tmp_path / "cache")
    for name in ("CACHE", "DATA"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / "cache"))
    assert offers(fleetfit.load_catalog(region="any")) == STORED_OFFERS


@each_release
def test_its_catalog_export_opens(release):
    assert offers(fleetfit.load_catalog(release / "export.json", region="any")) == STORED_OFFERS
