cimport cython

from fleetfit.solver.kernel.bins cimport Bins, i64

cdef i64 QUICK_NODES, IMPROVING_NODES, MAX_DEPTH, FIRST_TABLED_NODES, MAX_TABLE_CELLS, TABLES, KEPT

@cython.final
cdef class Knapsack:
    cdef Bins bins
    cdef i64 count, dims, machine_type, nodes, node_limit, most_found, rows, columns, card_unit
    cdef public i64 work
    cdef bint listing, maximal, tabled
    cdef readonly bint cut_short
    cdef double best, slack
    cdef list found
    cdef i64[::1] item, limit, available, column_unit
    cdef double[::1] value, direction, multiplier, ratio, surplus, density, usage, trial, table

    cpdef tuple best_patterns(self, i64 machine_type, double above, double slack, i64 node_limit)
    @cython.locals(s=i64, copies=i64)
    cpdef object improve(self, tuple start, double above, i64 rounds)
    cpdef object all_patterns(
        self, i64 machine_type, double least, bint maximal, i64 most, i64 node_limit
    )
    cdef double _search(self, i64 machine_type, i64 node_limit) except? -1
    cdef int _search_with_tables(self, i64 node_limit) except -1
    cdef _gather(self)
    cdef void _drop_dominated(self) noexcept
    cdef bint _dominates(self, i64 s, i64 other) noexcept
    @cython.locals(ceiling=double)
    cdef double _drop_hopeless(self) noexcept
    cdef void _find_multipliers(self) noexcept
    cdef double _relax(self) noexcept
    cdef void _order(self) noexcept
    cdef double _priced(self, i64 s) noexcept
    cdef _build_tables(self, i64 size)
    cdef void _fill_table(self, i64 index) noexcept
    cdef double _bound(self, i64 position) noexcept
    cdef int _descend(self, i64 start, double value, i64 depth) except -1
    cdef int _record(self, double value) except -1
