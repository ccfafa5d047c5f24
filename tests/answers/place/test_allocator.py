import pytest

import fleetfit
from tests.answers.place.builders import cards, gpu, job, node


def test_a_released_card_is_given_out_again_but_cannot_be_released_twice():
    allocator, train = fleetfit.Allocator(node("n", cards("T4", 2))), job("train", gpu())
    first, second = allocator.allocate(train), allocator.allocate(train)
    assert [(one.copy, one.devices[0].ids) for one in (first, second)] == [(0, ("0",)), (1, ("1",))]
    assert allocator.allocate(train) is None
    assert allocator.why_not(train).endswith("1 node: both matching cards in use")

    allocator.release(first)
    assert [device.millis for device in allocator.free()["n"].devices] == [1000, 0]
    assert allocator.allocate(train).devices[0].ids == ("0",)
    with pytest.raises(fleetfit.Invalid, match="copy 0 of train is not allocated"):
        allocator.release(first)


def test_a_first_users_slips_get_advice():
    allocator = fleetfit.Allocator(node("n"), expected=job("w"))
    for slip, advice in (
        (lambda: fleetfit.Allocator("nodes.yaml"), r"pass load_nodes\('nodes.yaml'\)"),
        (lambda: allocator.allocate([job("w")]), "pass one workload"),
        (lambda: allocator.release(allocator.allocate(job("w", gpu()))), "not NoneType"),
    ):
        with pytest.raises(fleetfit.Invalid, match=advice):
            slip()


def test_work_without_devices_keeps_off_a_gpu_node_whose_cards_may_come_free():
    allocator = fleetfit.Allocator([node("gpu", cards("T4"), cpus=8), node("cpu", cpus=64)])
    allocator.allocate(job("train", gpu()))
    assert allocator.allocate(job("etl", cpus=7)).node == "cpu"


def test_expected_work_keeps_its_rare_card():
    nodes = [node("rare", cards("H100")), node("common", cards("T4", 4))]
    anything, picky = job("any", gpu(), count=4), job("picky", gpu(1, "H100"))
    allocator = fleetfit.Allocator(nodes, expected=[anything, picky])
    assert {allocator.allocate(anything).node for _ in range(4)} == {"common"}


def test_a_uniform_job_is_held_to_its_type_until_its_last_copy_is_released():
    allocator = fleetfit.Allocator([node("a", cards("T4")), node("b", cards("L4"))])
    train = job("train", gpu(), uniform="train")
    first = allocator.allocate(train)
    assert allocator.allocate(train) is None
    assert "not the type of node that the rest of its job is on" in allocator.why_not(train)
    allocator.release(first)
    assert allocator.allocate(job("other", gpu(1, "T4"))).node == "a"
    assert allocator.allocate(train).node == "b"
