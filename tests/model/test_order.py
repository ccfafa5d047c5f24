"""What `after` may say, and what renaming and --skip make of it."""

import pytest

import fleetfit
from fleetfit.model.order import in_order


def work(**after):
    return {"workloads": [{"name": name, "after": names} for name, names in after.items()]}


def test_each_workload_comes_behind_what_it_waits_for():
    ordered = in_order(fleetfit.read(work(c=["b", "a"], b=["a"], a=[])))
    assert [workload.name for workload in ordered] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (work(align=[], call=["algin"]), "after 'algin', but no workload .* did you mean 'align'"),
        (work(a=["a"]), "none can start: a after a"),
        (work(a=["b"], b=["c"], c=["a"], d=[]), "a after b after c after a"),
        (
            {"workloads": [{"name": "db", "kind": "service"}, {"name": "a", "after": ["db"]}]},
            "a service and never ends",
        ),
    ],
)
def test_an_order_that_cannot_be_kept_is_named(given, message):
    with pytest.raises(fleetfit.Invalid, match=message):
        in_order(fleetfit.read(given))


def test_skipping_a_step_keeps_the_order_of_the_rest():
    read = fleetfit.read(work(a=[], b1=["a"], b2=["b1", "a"], c=["b2"]), skip=["b*"])
    assert {w.name: w.after for w in read} == {"a": (), "c": ("a",)}


def test_a_renamed_workload_is_still_waited_for(tmp_path):
    for name in ("x", "y"):
        (tmp_path / f"{name}.yaml").write_text("workloads: [{name: a}, {name: b, after: [a]}]")
    (tmp_path / "z.yaml").write_text("workloads: [{name: c, after: [b]}]")
    after = {w.name: w.after for w in fleetfit.read(tmp_path)}
    assert after == {"x/a": (), "x/b": ("x/a",), "y/a": (), "y/b": ("y/a",), "c": ("x/b", "y/b")}
