cimport cython

from fleetfit.solver.kernel.bins cimport i64

cdef double MET

@cython.final
cdef class Fleets:
    cdef i64 types, tests, min_machines, max_families, most_machines, families
    cdef i64 floor, ceiling, ceiling_count, wanted, nodes, node_limit
    cdef readonly bint complete
    cdef public i64 work
    cdef list found
    cdef i64[::1] price, pool, quota, family, family_use, redundant, blocked, chosen
    cdef double[::1] gives, cheapest, lacks

    cpdef list cheapest_fleets(
        self, i64 floor, i64 ceiling, i64 ceiling_count, i64 wanted, i64 node_limit
    )
    cdef int _extend(self, i64 start, i64 cost, i64 count) except -1
    cdef void _rent(self, i64 t, i64 sign) noexcept
    cdef int _keep(self, i64 cost, i64 count) except -1
