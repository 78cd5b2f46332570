"""The network kernels in double precision."""

cdef extern from "common/simd.h" nogil:
    ctypedef double vreal "vdouble"
    enum:
        LANES "DOUBLE_LANES"
    vreal splat "splat_double"(double value)

ctypedef double real

include "engine.pxi"
