"""Every operator of a device condition, on a node's attribute."""

import pytest

import fleetfit
from fleetfit.model.constraints import Affinity, constraint, parse_constraint
from tests.answers.place.builders import cards, gpu, job, node


@pytest.mark.parametrize(
    ("have", "condition", "holds"),
    [
        ("4", "== 4.0", True),
        ("4", "not 5", True),
        ("1e3", "<= 1000", True),
        ("1 kW", "> 999 W", True),
        ("abc", "< abd", True),
        ("TRUE", "is true", True),
        ("T", "= true", False),
        ("inf", "> 1", False),
        ("12.10", "version > 12.9", True),
        ("v1.2.9+build", "version ~> 1.2.3", True),
        ("1.3.0", "version ~> 1.2.3", False),
        ("1.9", "version ~> 1.2, != 1.8", True),
        ("1.3.0-beta", "version >= 1.2", False),
        ("1.3.0-beta", "semver >= 1.2.0", True),
        ("1.3.0-beta.2", "semver < 1.3.0-beta.10", True),
        ("fp8, bf16", "set_contains bf16,fp8", True),
        ("fp8, bf16", "set_contains_all bf16,fp4", False),
        ("fp8, bf16", "set_contains_any bf16,fp4", True),
        ("sxm4", "regexp m[0-9]", True),
        ("a" * 50 + "!", "regexp ^(a+)+$", False),
        ("0", "is_set", True),
        ("0", "is_not_set", False),
        (None, "is_not_set", True),
        (None, "!= 1", True),
        (None, "regexp .*", False),
        (None, "!= ${device.attr.absent}", False),
    ],
)
def test_operators(have, condition, holds):
    group = cards("acme/npu/one", **({} if have is None else {"x": have}))
    layout = fleetfit.place(job("w", gpu(name="npu", where=[f"x {condition}"])), node("n", group))
    assert bool(layout.placements) == holds


@pytest.mark.parametrize(
    "build",
    [
        lambda: parse_constraint("memory"),
        lambda: parse_constraint("memory >="),
        lambda: parse_constraint("x is_set 1"),
        lambda: parse_constraint("x regexp ("),
        lambda: parse_constraint("x version newest"),
        lambda: parse_constraint("x semver ~> 1.2"),
        lambda: parse_constraint("architecture >= ampre"),
        lambda: constraint("${device.model}", "distinct_hosts", "true"),
        lambda: Affinity(parse_constraint("x is_set")),
        lambda: Affinity(parse_constraint("x = 1"), 0),
        lambda: Affinity(parse_constraint("x = 1"), 101),
    ],
)
def test_a_condition_that_could_never_be_meant_is_refused(build):
    with pytest.raises(fleetfit.Invalid):
        build()


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("model !== T4", "no known operator"),
        ("model not in T4", "no known operator"),
        ("model is not T4", "no known operator"),
        ("compute_capability => 8", "no known operator"),
        ("model != T4 and memory > 8GB", "joins conditions"),
        ("model != T4, memory > 8GB", "joins conditions"),
        ("model = T4 OR L4", "joins conditions"),
        ("architecture != turing|volta", "one condition for each"),
        ("id != 0,1", "one condition for each"),
        ("modle != T4", "did you mean 'model'"),
        ("Model != T4", "did you mean 'model'"),
        ("architecture != turin", "did you mean 'turing'"),
        ("vendor != nvida", "did you mean 'nvidia'"),
    ],
)
def test_a_slip_never_becomes_another_condition(condition, advice):
    with pytest.raises(fleetfit.Invalid, match=advice):
        parse_constraint(condition)


def test_a_quoted_value_is_taken_as_it_stands():
    assert parse_constraint("mode != 'a and b'") == constraint(
        "${device.attr.mode}", "!=", "a and b"
    )
