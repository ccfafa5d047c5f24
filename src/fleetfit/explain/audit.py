"""Running clusters: what an audit assumed, and what keeps a node from going."""

WORDS = {
    "folded": (
        "folded {pods:#running pod} into {workloads:#workload}, by owner; they are taken as free"
        " to move"
    ),
}
