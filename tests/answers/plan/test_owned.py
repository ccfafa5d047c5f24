import fleetfit
from tests.support import DATA


def test_nothing_is_rented_where_place_fits_everything():
    workloads = fleetfit.read(DATA / "faults" / "fits-owned.yaml")
    nodes = fleetfit.load_nodes(DATA / "faults" / "fits-owned-nodes.yaml")
    assert not fleetfit.place(workloads, nodes).unplaced
    hasty = fleetfit.Search(effort=1e-6)
    fleet = fleetfit.plan(workloads, fleetfit.load_catalog(), nodes=nodes, search=hasty)
    assert fleet.cost_nanos == 0
    placed = sum(load.count * sum(load.workloads.values()) for load in fleet.machines)
    assert placed == sum(workload.count for workload in workloads)
