"""Vector arithmetic. Cython takes a vector for one number, and C applies each operator by lane."""

from cython cimport floating

cdef extern from "common/simd.h" nogil:
    ctypedef signed char vchar
    ctypedef unsigned char vbyte
    ctypedef short vshort
    ctypedef unsigned long long vword
    ctypedef float vfloat
    ctypedef double vdouble
    ctypedef float qfloat
    ctypedef double qdouble
    enum:
        VECTOR_BYTES
        FLOAT_LANES
        DOUBLE_LANES
    vfloat splat(float value)
    vdouble splat_double(double value)
    vdouble larger(vdouble a, vdouble b)  # Where a is NaN, these two give b.
    vdouble smaller(vdouble a, vdouble b)
    vdouble if_number(vdouble x, vdouble a, vdouble b)  # a, or b where x is NaN.
    vdouble if_above(vdouble x, double limit, vdouble a, vdouble b)
    vdouble rounded(vdouble v)  # Keeps a product from being fused into a sum.
    vdouble magnitude(vdouble v)
    vdouble doubles_from(const int* integers)
    double largest_double(vdouble v)
    vfloat vmin(vfloat a, vfloat b)
    vfloat vmax(vfloat a, vfloat b)
    # These two update their first argument, a vchar, vshort, vfloat or vdouble, from the second.
    void lower_to(...)
    void raise_to(...)
    unsigned lanes_below(vfloat a, vfloat b)  # Bit i is set where a[i] < b[i].
    float sum_floats(vfloat v)
    double sum_doubles(vdouble v)
    # These three are macros, which take a qfloat as well.
    qdouble positive_part(qdouble v)
    qdouble clip_to_unit(qdouble v)
    double sum_four(qdouble v)
    double opaque_one()  # The compiler cannot drop a product with it.
    int lowest_bit(unsigned long long mask)
    int count_bits(unsigned long long word)
    void prefetch(const void* address)

ctypedef fused vector:
    vfloat
    vdouble

ctypedef fused quad:
    qfloat
    qdouble


cdef inline vector squared_gaps(const vector* a, const vector* b, Py_ssize_t count) noexcept nogil:
    cdef vector total = (a[0] - b[0]) * (a[0] - b[0])
    cdef Py_ssize_t i
    for i in range(1, count):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


cdef inline void add_gaps(
    vector* out, floating weight, const vector* a, const vector* b, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if vector is vfloat:
            out[i] += <float>weight * (a[i] - b[i])
        else:
            out[i] += <double>weight * (a[i] - b[i])


cdef inline bint is_padded(Py_ssize_t width, Py_ssize_t itemsize) noexcept nogil:
    """Whether a row fills whole vectors on every build, as the four functions below need."""
    return width > 0 and width * itemsize % 64 == 0


cdef inline floating squared_distance(
    const floating* a, const floating* b, Py_ssize_t width
) noexcept nogil:
    if floating is float:
        return sum_floats(squared_gaps[vfloat](<vfloat*>a, <vfloat*>b, width // FLOAT_LANES))
    else:
        return sum_doubles(squared_gaps[vdouble](<vdouble*>a, <vdouble*>b, width // DOUBLE_LANES))


cdef inline void add_difference(
    floating* out, floating weight, const floating* a, const floating* b, Py_ssize_t width
) noexcept nogil:
    """out += weight * (a - b)"""
    if floating is float:
        add_gaps[vfloat, float](<vfloat*>out, weight, <vfloat*>a, <vfloat*>b, width // FLOAT_LANES)
    else:
        add_gaps[vdouble, double](
            <vdouble*>out, weight, <vdouble*>a, <vdouble*>b, width // DOUBLE_LANES
        )


cdef inline double inner_product(const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    cdef vdouble total = splat_double(0)
    cdef Py_ssize_t i
    for i in range(width // DOUBLE_LANES):
        total += (<vdouble*>a)[i] * (<vdouble*>b)[i]
    return sum_doubles(total)


cdef inline void add_multiple(
    double* out, double weight, const double* row, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(width // DOUBLE_LANES):
        (<vdouble*>out)[i] += weight * (<vdouble*>row)[i]


cdef inline void prefetch_row(const floating* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(width * <Py_ssize_t>sizeof(floating) // 64):
        prefetch(<char*>row + 64 * line)


cdef inline double squared_norm(const double* row, Py_ssize_t width) noexcept nogil:
    """For a row of any width."""
    cdef Py_ssize_t n_quads = width // 4, i
    cdef double total = 0
    cdef qdouble squares
    if n_quads:
        squares = (<qdouble*>row)[0] * (<qdouble*>row)[0]
        for i in range(1, n_quads):
            squares += (<qdouble*>row)[i] * (<qdouble*>row)[i]
        total = sum_four(squares)
    for i in range(4 * n_quads, width):
        total += row[i] * row[i]
    return total
