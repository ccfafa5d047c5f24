cimport cython

ctypedef long long i64

cdef i64 DEVICES, CARD, CARD_STEPS

@cython.final
cdef class Bins:
    cdef readonly i64 shapes, types, dims, marks
    cdef public bint unsure
    cdef bint has_shares
    cdef i64 seed
    cdef public i64 work
    cdef object confirm
    cdef i64[::1] weight, capacity, kind_of, eligible, per_machine, share, pieces, intricate
    cdef i64[::1] mark_start, mark_list, avoid_start, avoid_list
    cdef i64[::1] type_of, room, held, member, size, marked, avoided
    cdef i64[::1] piece, piece_card, card_load

    cpdef reset(self, i64 b, i64 machine_type)
    cdef bint allows(self, i64 b, i64 s) noexcept
    cdef bint admits(self, i64 b, i64 s) except -1
    cpdef Py_ssize_t most(self, i64 b, i64 s, i64 limit) except -1
    cpdef void add(self, i64 b, i64 s, i64 copies) noexcept
    cpdef tuple pattern(self, i64 b)
    cdef i64 random(self, i64 below) noexcept
    cdef bint _clashes(self, i64 b, i64 s) noexcept
    cdef bint _cards_hold(self, i64 b, i64 s, i64 copies) except -1
    cdef i64 _insert(self, i64 count, i64 s, i64 copies) noexcept
    cdef bint _pack_cards(self, i64 count, i64 cards) noexcept
