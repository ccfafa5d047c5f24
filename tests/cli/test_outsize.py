"""Figures that are too large, or in no unit, get a refusal or a warning that can be acted on."""

import json

import pytest

from tests.shop import job, machine, shop, words


@pytest.mark.parametrize("command", ["pick", "plan", "schedule"])
def test_no_cloud_sells_a_volume_of_100_tib(cli, tmp_path, command):
    work, *own = shop(
        tmp_path,
        [job("lake", disk="100TiB", duration="1h")],
        [machine("nas", 4, 8, 1, disk="200TiB")],
    )
    done = cli(command, work, "--type", "m5.large")
    assert done.status == 1 and "a volume of at most 64 TiB" in words(done.err)
    assert "--set lake.disk=64TiB" in words(done.err)
    assert cli(command, work, "--type", "m5.large", "--set", "lake.disk=64TiB").status == 0
    assert cli(command, work, *own).status == 0


@pytest.mark.parametrize(
    ("service", "advice"),
    [
        ({"shm_size": "40gb"}, "memory=41GiB"),
        ({"shm_size": "4g", "mem_limit": "2g"}, "memory=6GiB"),
        ({"tmpfs": "/run:mode=755,size=8g"}, "memory=9GiB"),
        ({"volumes": [{"type": "tmpfs", "target": "/a", "tmpfs": {"size": "2g"}}]}, "memory=3GiB"),
        ({"shm_size": "256m", "tmpfs": ["/run:size=50%"]}, None),
        ({"shm_size": "4g", "mem_limit": "8g"}, None),
    ],
)
def test_shared_memory_beyond_what_is_counted(cli, tmp_path, service, advice):
    work, *_ = shop(tmp_path, {"db": {"image": "x", **service}})
    said = [note["message"] for note in cli("show", work, "--json").json["warnings"]]
    assert [message.rpartition("db.")[2] for message in said] == [advice] * bool(advice)


@pytest.mark.parametrize(
    ("number", "advice"),
    [
        (1073741824, "1GiB, if it is bytes"),
        (65536, "65536MiB"),
        (512, "512MiB or 512GiB"),
        (4, "4GiB"),
    ],
)
def test_a_bare_size_gets_a_likely_unit(cli, tmp_path, number, advice):
    work, *_ = shop(tmp_path, [{"name": "a", "memory": number}])
    assert words(cli("show", work).err).endswith(f"such as {advice}")


@pytest.mark.parametrize(("limit", "warned"), [("40Gi", True), ("1Gi", False), (None, False)])
def test_an_empty_dir_in_memory_beyond_the_request(cli, tmp_path, limit, warned):
    container = {"name": "a", "image": "x", "resources": {"requests": {"memory": "2Gi"}}}
    volume = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": limit}}
    spec = {"containers": [container], "volumes": [volume]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    done = cli("show", tmp_path / "pod.json")
    assert (done.status, "in memory allows 40 GiB" in words(done.err)) == (0, warned)
