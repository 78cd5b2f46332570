"""The network kernels in single precision."""

cdef extern from "common/simd.h" nogil:
    ctypedef float vreal "vfloat"
    enum:
        LANES "FLOAT_LANES"
    vreal splat(float value)

ctypedef float real

include "engine.pxi"
