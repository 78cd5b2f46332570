"""Taking a column out of a least-squares fit, by a rank-one update."""

from cython.parallel cimport prange

from common.checks cimport require


cdef void remove_one(
    const double* left, double* inverse, Py_ssize_t n_inverse, double* tested, double* residuals,
    Py_ssize_t n_tested, Py_ssize_t width, Py_ssize_t column, double* out, Py_ssize_t n_targets,
) noexcept nogil:
    cdef double* step = out
    cdef double* diagonal = out + width
    cdef double* norms = out + 2 * width
    cdef double* row
    cdef Py_ssize_t i, j, target
    cdef double factor
    for j in range(width * (2 + n_targets)):
        diagonal[j] = 0
    for i in range(n_inverse):
        row, factor = inverse + i * width, inverse[i * width + column]
        for j in range(width):
            row[j] -= factor * step[j]
        for j in range(width):
            diagonal[j] += left[i * width + j] * row[j]
    for i in range(n_tested):
        row, factor = tested + i * width, tested[i * width + column]
        for j in range(width):
            row[j] -= factor * step[j]
            norms[j] += row[j] * row[j]
        for target in range(n_targets):
            factor = residuals[i * n_targets + target]
            for j in range(width):
                norms[(1 + target) * width + j] += factor * row[j]


def update(
    const double[:, :, ::1] left, double[:, :, ::1] inverse, double[:, :, ::1] tested,
    double[:, :, ::1] residuals, Py_ssize_t column, double[:, :, ::1] out, int n_threads,
):
    """In each fold, take the outer product of the column and out[0] from `inverse` and `tested`.

    The next rows of `out` get the column sums of left * inverse and of tested^2, and then
    residuals.T @ tested. `left` may be `inverse` itself.
    """
    cdef Py_ssize_t n_folds = out.shape[0], width = out.shape[2], fold
    require(left.shape[0] == inverse.shape[0] == tested.shape[0] == residuals.shape[0] == n_folds,
            "arrays for each fold")
    require(left.shape[2] == inverse.shape[2] == tested.shape[2] == width, "equal widths")
    require(left.shape[1] == inverse.shape[1] > 0 and tested.shape[1] == residuals.shape[1] > 0,
            "equal heights")
    require(0 <= column < width and out.shape[1] == 3 + residuals.shape[2], "room for the sums")
    for fold in prange(n_folds, nogil=True, schedule="static", num_threads=n_threads):
        remove_one(&left[fold, 0, 0], &inverse[fold, 0, 0], inverse.shape[1], &tested[fold, 0, 0],
                   &residuals[fold, 0, 0], tested.shape[1], width, column, &out[fold, 0, 0],
                   residuals.shape[2])
