# Arithmetic on `vreal`, a vector of LANES numbers of type `real`.

from libc.stdint cimport uint64_t

cdef extern from "common/inlining.h":
    pass

cdef extern from "common/elementary.h" nogil:
    vreal vexp(vreal x)
    vreal vexpm1(vreal x)

cdef extern from "common/reals.h" nogil:
    enum:
        VECTOR_REGISTERS
    vreal vmin(vreal a, vreal b)  # Where b is NaN, these two give it.
    vreal vmax(vreal a, vreal b)
    vreal if_below(vreal x, vreal limit, vreal a, vreal b)
    vreal first_lanes(Py_ssize_t count, vreal a, vreal b)
    vreal square_root(vreal v)
    real sum_lanes(vreal v)
    real largest_lane(vreal v)
    uint64_t nonzero_lanes(vreal v)
    void store_four_sums(real* out, const vreal* four)
    int lowest_bit(uint64_t mask)
    int count_bits(uint64_t mask)
    void prefetch(const void* address)
    void prefetch_to_write(const void* address)
    void prefetch_to_second_level(const void* address)


cdef inline Py_ssize_t vectors_for(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES


cdef inline vreal absolute(vreal v) noexcept nogil:
    return vmax(-v, v)


cdef inline vreal flushed(vreal v) noexcept nogil:
    """Zero for a decaying value before it turns subnormal, which many processors find slow."""
    return if_below(absolute(v), splat(1e-30 if sizeof(real) == 4 else 1e-290), splat(0), v)


cdef inline void add_scaled(
    real* out, real factor, const real* row, Py_ssize_t n_vectors
) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(n_vectors):
        (<vreal*>out)[v] += factor * (<vreal*>row)[v]


cdef inline void set_scaled(
    real* out, real factor, const real* row, Py_ssize_t n_vectors
) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(n_vectors):
        (<vreal*>out)[v] = factor * (<vreal*>row)[v]
