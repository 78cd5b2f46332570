"""What scaling needs to know of each column, from the gaps between its values and a pivot.

There are four figures: the weight of the gaps that are not 0, the weighted sums of the gaps and of
their squares, and the largest gap. Rows of weight 0 count for nothing.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport fabs

from common.checks cimport require


cdef inline void add_gap(double gap, double weight, double* first, Py_ssize_t width) noexcept nogil:
    first[0] += weight if gap != 0 else 0
    first[width] += weight * gap
    first[2 * width] += weight * gap * gap
    first[3 * width] = max(first[3 * width], fabs(gap))


cdef inline void add_row(
    const floating* row, double weight, const double* pivot, Py_ssize_t width, double* figures
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width if weight else 0):
        add_gap(row[j] - pivot[j], weight, figures + j, width)


def add_dense(
    const floating[:, ::1] rows, const double[::1] weights, const double[::1] pivot,
    double[:, :, ::1] parts, int n_threads,
):
    """Update each part's figures with its own rows. `weights` may be None."""
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], n_parts = parts.shape[0], part, i
    require(parts.shape[1] == 4 and pivot.shape[0] == parts.shape[2] == width > 0, "four figures")
    require(weights is None or weights.shape[0] == n, "a weight for each row")
    cdef const double* given = NULL
    if weights is not None:
        given = &weights[0]
    for part in prange(n_parts, nogil=True, schedule="static", num_threads=n_threads):
        for i in range(part * n // n_parts, (part + 1) * n // n_parts):
            add_row(&rows[i, 0], given[i] if given else 1, &pivot[0], width, &parts[part, 0, 0])


def add_sparse(
    const floating[::1] values, const int[::1] indices, const Py_ssize_t[::1] starts,
    const double[::1] weights, const double[::1] pivot, const Py_ssize_t[::1] shifted,
    Py_ssize_t[::1] last_seen, double[:, ::1] figures,
):
    """For CSR rows. `shifted` lists the pivots that are not 0, and `last_seen` starts as zeros."""
    cdef Py_ssize_t n = starts.shape[0] - 1, width = pivot.shape[0], i, k, j
    cdef double weight
    require(figures.shape[0] == 4 and figures.shape[1] == last_seen.shape[0] == width, "figures")
    require(weights is None or weights.shape[0] == n, "a weight for each row")
    for k in range(shifted.shape[0]):
        require(0 <= shifted[k] < width, "indices of columns")
    for i in range(n):
        require(0 <= starts[i] <= starts[i + 1] <= min(values.shape[0], indices.shape[0]), "CSR")
        weight = 1 if weights is None else weights[i]
        if not weight:
            continue
        for k in range(starts[i], starts[i + 1]):
            j = indices[k]
            if 0 <= j < width:
                add_gap(values[k] - pivot[j], weight, &figures[0, j], width)
                last_seen[j] = i + 1
        for k in range(shifted.shape[0]):
            j = shifted[k]
            if last_seen[j] != i + 1:
                add_gap(-pivot[j], weight, &figures[0, j], width)


def all_within(const floating[:, ::1] rows, const double[::1] pivot, const double[::1] reach):
    """Whether every gap is a number no larger than its column's reach."""
    cdef Py_ssize_t i, j, n_within = 0
    require(rows.shape[1] == pivot.shape[0] == reach.shape[0], "a reach for each column")
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            n_within += fabs(rows[i, j] - pivot[j]) <= reach[j]
    return n_within == rows.shape[0] * rows.shape[1]
