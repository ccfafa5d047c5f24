"""`place` and `nodes` as commands."""

from pathlib import Path

import pytest

from tests.systems.inputs import write

EXAMPLES = Path(__file__).parents[2] / "examples"
JOBS, NODES = EXAMPLES / "jobs.yaml", EXAMPLES / "nodes.yaml"
SCONTROL = """\
NodeName=g1 Arch=x86_64 CoresPerSocket=8
   CPUAlloc=4 CPUTot=16 CPULoad=0.00
   Gres=gpu:a100:2
   RealMemory=65536 AllocMem=1024 FreeMem=100 Sockets=2 Boards=1
   State=MIXED ThreadsPerCore=1 TmpDisk=0 Weight=1
   Partitions=gpu
   Comment=one of the new machines: keep
"""


def test_the_json_answer(cli):
    outcome = cli("place", JOBS, "--nodes", NODES, "--json")
    answer = outcome.json
    assert (outcome.status, outcome.err, answer["unplaced"]) == (0, "", [])
    group = "nvidia/gpu/A100-SXM4-80GB"
    assert answer["placements"][1] == {
        "workload": "train",
        "copy": 1,
        "node": "gpu-1",
        "devices": [{"group": group, "ids": ["2", "3"], "score": 0, "share_millis": 1000}],
        "node_score": 0,
    }
    assert [node["name"] for node in answer["nodes"]] == ["gpu-1", "gpu-2", "cpu-0", "cpu-1"]
    assert answer["nodes"][0]["free"]["cpu_millis"] == 17_000
    assert cli("place", JOBS, "--nodes", NODES, "--json").out == outcome.out


def test_the_text_answer_says_what_is_left_over_and_what_is_free(cli):
    outcome = cli("place", JOBS, "--nodes", NODES, "--set", "serve.count=3", "--gpu-model", "L4")
    text = " ".join(outcome.out.split())
    assert outcome.status == 1
    assert "of 4 nodes, using" in text
    assert "of 6 available GPUs; " in text
    assert "Left over - " in text
    assert "model is A100-SXM4-80GB, not L4" in text
    assert "gpu-1 32 256 GiB 900 GiB 0, 1, 2, 3" in text


@pytest.mark.parametrize(
    ("flags", "node"),
    [
        (["--gpu-model", "l4,t4"], "gpu-2"),
        (["--gpu-memory", "25GB"], "gpu-1"),
        (["--gpu-where", "architecture > ampere"], "gpu-2"),
        (["--gpu-where", "memory_bandwidth > 1 TB/s"], "gpu-1"),
    ],
)
def test_gpu_flags_add_to_every_request(cli, tmp_path, flags, node):
    (jobs,) = write(tmp_path, {"jobs.csv": "name,gpus,count\nw,1,9\n"})
    answer = cli("place", jobs, "--nodes", NODES, "--json", *flags).json
    assert {one["node"] for one in answer["placements"]} == {node}
    assert "states no CPUs or memory" in answer["assumptions"][0]["message"]


def test_names_stay_text_in_every_view(cli, tmp_path):
    name = "<script>x|y</script>"
    jobs, nodes = write(
        tmp_path,
        {
            "jobs.yaml": f"workloads: [{{name: '{name}', gpus: 1, count: 2}}]",
            "nodes.csv": f"name,cpus,memory,gpus,gpu_model\n{name},4,8GiB,1,{name}\n",
        },
    )
    page = tmp_path / "page.html"
    outcome = cli("place", jobs, "--nodes", nodes, "--markdown", "--html", page)
    assert outcome.status == 1
    assert outcome.out.startswith("### Placed 1 of 2 copies on 1 of 1 node")
    assert "| &lt;script&gt;x\\|y&lt;/script&gt; | 0 |" in outcome.out
    assert "<h1>Placed 1 of 2 copies" in page.read_text()
    assert "&lt;script&gt;" in page.read_text()
    assert "<script" not in outcome.out and page.read_text().count("<script") == 1


def test_long_tables_are_cut_and_say_so(cli, tmp_path):
    files = {"j.csv": "name,cpus,count\nw,1,250\n", "n.csv": "name,cpus,memory,count\nn,1,2G,250\n"}
    jobs, nodes = write(tmp_path, files)
    text = cli("place", jobs, "--nodes", nodes, "--verbose").out
    assert "and 50 more placements, which --json lists" in text
    assert "and 50 more nodes, which --json lists" in text


def test_nothing_to_place(cli):
    outcome = cli("place", JOBS, "--nodes", NODES, "--set", "*.count=0")
    assert (outcome.status, outcome.out.splitlines()[0]) == (0, "Nothing to place.")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_what_nodes_prints_reads_back_the_same(cli, tmp_path, flags):
    (dump,) = write(tmp_path, {"scontrol.txt": SCONTROL})
    for source in (NODES, dump):
        (saved,) = write(tmp_path, {"saved": cli("nodes", source, *flags).out})
        direct, again = (cli("place", JOBS, "--nodes", n, "--json").json for n in (source, saved))
        assert again["placements"]
        assert (again["placements"], again["nodes"]) == (direct["placements"], direct["nodes"])


def test_nodes_ends_with_a_summary(cli):
    assert "\n# 4 nodes: 80 CPUs, 448 GiB, 7 GPUs (6 available)\n" in cli("nodes", NODES).out


def test_empty_frees_what_runs_now(cli, tmp_path):
    assert "in_use" not in cli("nodes", NODES, "--empty").out
    (dump,) = write(tmp_path, {"scontrol.txt": SCONTROL})
    now, idle = (cli("nodes", dump, "--json", flag).json for flag in ("--no-empty", "--empty"))
    assert (now["machines"][0]["cpus"], idle["machines"][0]["cpus"]) == (12, 16)
    (saved,) = write(tmp_path, {"saved.yaml": cli("nodes", dump).out})
    assert "save it with `nodes --empty`" in " ".join(cli("nodes", saved, "--empty").err.split())


def test_a_catalog_serves_as_nodes(cli, tmp_path):
    text = "machines:\n- {name: n, cpus: 1, memory: 1G, gpus: 0.5, price: 2, spot_price: 1}\n"
    answer = cli("nodes", *write(tmp_path, {"catalog.yaml": text}), "--json").json
    assert [machine["name"] for machine in answer["machines"]] == ["n"]
    assert "n has a slice of a card" in answer["warnings"][0]["message"]


def test_a_label_that_quotes_a_scheduler_does_not_change_the_format(cli, tmp_path):
    text = "machines:\n- name: n\n  cpus: 1\n  memory: 1G\n  labels:\n    kind: Node\n"
    answer = cli("nodes", *write(tmp_path, {"nodes.yaml": text}), "--json").json
    assert answer["machines"][0]["labels"] == {"kind": "Node"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no such file, and not one of local, slurm"),
        ("workloads: [{name: w}]\n", "nodes.yaml: lists no nodes"),
        ("machines:\n- {name: n, cpus: 4}\n", "nodes.yaml:2"),
        ("machines:\n- {name: n, cpus: 4, memory: 16}\n", "needs a unit"),
        ("machines: [\n", "nodes.yaml:"),
    ],
)
def test_a_bad_node_list_is_invalid(cli, tmp_path, text, message):
    write(tmp_path, {} if text is None else {"nodes.yaml": text})
    outcome = cli("place", JOBS, "--nodes", tmp_path / "nodes.yaml", "--json")
    assert (outcome.status, outcome.json["error"]["kind"]) == (2, "invalid")
    assert message in outcome.json["error"]["message"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([JOBS], "--nodes"),
        ([JOBS, "--nodes", NODES, "--json", "--markdown"], "give one of them"),
        (["-", "--nodes", "-"], "standard input"),
    ],
)
def test_bad_usage(cli, arguments, message):
    outcome = cli("place", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
