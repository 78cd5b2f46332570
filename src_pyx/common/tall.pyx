"""Threaded operations on tall matrices.

Each runs over fixed blocks of rows, with single-threaded BLAS inside, so one thread pool is busy
and the result does not depend on the number of threads.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from common.blas cimport add_gram, gemm
from common.checks cimport require

cdef enum:
    BLOCK = 384


def multiply(
    const floating[:, ::1] rows, const floating[:, ::1] matrix, floating[:, ::1] out, int n_threads
):
    """out = rows @ matrix. Surplus columns of `rows` are ignored, and those of `out` are kept."""
    cdef Py_ssize_t n = rows.shape[0], start
    require(out.shape[0] == n, "an output row for each row")
    require(0 < matrix.shape[0] <= rows.shape[1], "a column for each row of the matrix")
    require(0 < matrix.shape[1] <= out.shape[1], "room for each column of the matrix")
    for start in prange(0, n, BLOCK, nogil=True, schedule="dynamic", num_threads=n_threads):
        gemm(False, min(<Py_ssize_t>BLOCK, n - start), matrix.shape[1], matrix.shape[0],
             &rows[start, 0], rows.shape[1], &matrix[0, 0], matrix.shape[1],
             &out[start, 0], out.shape[1])


def cross(
    const floating[:, ::1] left, const floating[:, ::1] right, floating[:, :, ::1] parts,
    int n_threads,
):
    """Fill `parts` so that they sum to the leading corner of left.T @ right."""
    cdef Py_ssize_t n = left.shape[0], n_parts = parts.shape[0], part, start
    require(right.shape[0] == n and n_parts <= n, "equal row counts, and a row for each part")
    require(0 < parts.shape[1] <= left.shape[1] and 0 < parts.shape[2] <= right.shape[1],
            "parts no larger than the product")
    for part in prange(n_parts, nogil=True, schedule="dynamic", num_threads=n_threads):
        start = part * n // n_parts
        gemm(True, parts.shape[1], parts.shape[2], (part + 1) * n // n_parts - start,
             &left[start, 0], left.shape[1], &right[start, 0], right.shape[1],
             &parts[part, 0, 0], parts.shape[2])


def add_grams(const floating[:, ::1] rows, floating[:, :, ::1] parts, int n_threads):
    """Add rows.T @ rows to the sum of `parts`, in their upper triangles."""
    cdef Py_ssize_t n = rows.shape[0], n_parts = parts.shape[0], part, start, stop
    require(parts.shape[1] == parts.shape[2] == rows.shape[1] > 0, "square parts as wide as a row")
    for part in prange(n_parts, nogil=True, schedule="static", num_threads=n_threads):
        start, stop = part * n // n_parts, (part + 1) * n // n_parts
        if start < stop:
            add_gram(stop - start, rows.shape[1], &rows[start, 0], &parts[part, 0, 0])


def gather(
    const double[:, ::1] rows, const Py_ssize_t[::1] order, const double[::1] origin, double scale,
    floating[:, ::1] out, int n_threads,
):
    """out = (rows[order] - origin) * scale, over the origin's columns; the others become zero."""
    cdef Py_ssize_t i, j, width = origin.shape[0], strays = 0
    require(out.shape[0] == order.shape[0], "an output row for each index")
    require(width <= min(rows.shape[1], out.shape[1]), "a column for each entry of the origin")
    for i in prange(order.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        if not 0 <= order[i] < rows.shape[0]:
            strays += 1
            continue
        for j in range(width):
            out[i, j] = <floating>((rows[order[i], j] - origin[j]) * scale)
        for j in range(width, out.shape[1]):
            out[i, j] = 0
    require(strays == 0, "indices of rows")


def clear(floating[:, ::1] out, int n_threads):
    """out[:] = 0"""
    cdef Py_ssize_t n = out.shape[0], start
    for start in prange(0, n, BLOCK, nogil=True, schedule="static", num_threads=n_threads):
        memset(&out[start, 0], 0,
               min(<Py_ssize_t>BLOCK, n - start) * out.shape[1] * sizeof(floating))


cdef inline void add_row(const double* row, Py_ssize_t width, double* summary) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        summary[j] = min(summary[j], row[j])
        summary[width + j] = max(summary[width + j], row[j])
    for j in range(width):
        summary[2 * width + j] += row[j]
        summary[3 * width + j] += row[j] * row[j]


def summarize(const double[:, ::1] rows, double[:, :, ::1] parts, int n_threads):
    """Update each part's least, largest, sum and sum of squares by column, over its own rows."""
    cdef Py_ssize_t n = rows.shape[0], n_parts = parts.shape[0], part, i
    require(parts.shape[1] == 4 and parts.shape[2] == rows.shape[1], "four figures per column")
    for part in prange(n_parts, nogil=True, schedule="static", num_threads=n_threads):
        for i in range(part * n // n_parts, (part + 1) * n // n_parts):
            add_row(&rows[i, 0], rows.shape[1], &parts[part, 0, 0])


cdef inline uint64_t hash_row(const double* row, Py_ssize_t width, uint64_t state) noexcept nogil:
    cdef Py_ssize_t j
    cdef uint64_t bits = 0
    cdef double value
    for j in range(width):
        value = row[j] + 0.0  # Turns -0.0 into 0.0.
        memcpy(&bits, &value, sizeof(bits))
        state = (state ^ (state >> 29) ^ bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
    return state


def hash_rows(const double[:, ::1] rows, uint64_t[::1] hashes, int n_threads):
    """Mix each row into its entry of `hashes`: equal rows with equal entries stay equal."""
    cdef Py_ssize_t i
    require(hashes.shape[0] == rows.shape[0], "a hash for each row")
    for i in prange(rows.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        hashes[i] = hash_row(&rows[i, 0], rows.shape[1], hashes[i] * 0xD6E8FEB86659FD93ULL)
