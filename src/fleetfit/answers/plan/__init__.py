"""`plan`: from workloads to the solver, and from its solution back to machines."""
