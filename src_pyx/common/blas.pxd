"""Row-major matrix products on SciPy's BLAS. Sizes must fit in 32 bits."""

from cython cimport floating
from scipy.linalg.cython_blas cimport dgemm, dsyrk, sgemm, ssyrk


cdef inline void gemm(
    bint transpose_a, int n_rows, int n_columns, int n_terms,
    const floating* a, int a_stride, const floating* b, int b_stride,
    floating* out, int out_stride,
) noexcept nogil:
    """out[:n_rows, :n_columns] = (a.T if transpose_a else a) @ b"""
    # BLAS is column-major, so it computes the transpose, b.T @ a.T.
    cdef char* a_mode = "T" if transpose_a else "N"
    cdef floating one = 1, zero = 0
    if floating is float:
        sgemm("N", a_mode, &n_columns, &n_rows, &n_terms, &one, <float*>b, &b_stride,
              <float*>a, &a_stride, &zero, out, &out_stride)
    else:
        dgemm("N", a_mode, &n_columns, &n_rows, &n_terms, &one, <double*>b, &b_stride,
              <double*>a, &a_stride, &zero, out, &out_stride)


cdef inline void add_gram(int n_rows, int width, const floating* a, floating* out) noexcept nogil:
    """The upper triangle of out += a.T @ a"""
    cdef floating one = 1
    if floating is float:
        ssyrk("L", "N", &width, &n_rows, &one, <float*>a, &width, &one, out, &width)
    else:
        dsyrk("L", "N", &width, &n_rows, &one, <double*>a, &width, &one, out, &width)
