"""The votes of weighted stumps."""

from cython cimport floating
from cython.parallel cimport prange

from common.checks cimport require

cdef enum:
    BLOCK = 128


cdef void vote_on_block(
    const floating[:, :] rows, Py_ssize_t first, const Py_ssize_t[:, ::1] choices,
    const double[::1] thresholds, const double[::1] weights, double[:, :] votes,
) noexcept nogil:
    cdef double[BLOCK] values
    cdef Py_ssize_t count = min(<Py_ssize_t>BLOCK, rows.shape[0] - first), stump, i
    cdef double* left
    cdef double* right
    cdef double threshold, weight
    for stump in range(choices.shape[0]):
        if not stump or choices[stump, 0] != choices[stump - 1, 0]:
            for i in range(count):
                values[i] = rows[first + i, choices[stump, 0]]
        left, right = &votes[choices[stump, 1], first], &votes[choices[stump, 2], first]
        threshold, weight = thresholds[stump], weights[stump]
        for i in range(count):
            left[i] += 0 if values[i] > threshold else weight
        for i in range(count):
            right[i] += weight if values[i] > threshold else 0


def add_votes(
    const floating[:, :] rows, const Py_ssize_t[:, ::1] choices, const double[::1] thresholds,
    const double[::1] weights, double[:, :] votes, int n_threads,
):
    """A stump's choices are its column, and its classes up to and above the threshold.

    `votes` is by class and then by row. Stumps are quickest in the order of their columns.
    """
    cdef Py_ssize_t n = rows.shape[0], stump, first
    cdef bint fit = True
    require(choices.shape[0] == thresholds.shape[0] == weights.shape[0], "whole stumps")
    require(choices.shape[1] == 3 and votes.shape[1] == n, "votes for each row")
    require(n == 1 or votes.strides[1] == 8, "contiguous votes")
    for stump in range(choices.shape[0]):
        fit &= <size_t>choices[stump, 0] < <size_t>rows.shape[1]
        fit &= max(<size_t>choices[stump, 1], <size_t>choices[stump, 2]) < <size_t>votes.shape[0]
    require(fit, "indices of columns and classes")
    for first in prange(0, n, BLOCK, nogil=True, schedule="static", num_threads=n_threads):
        vote_on_block(rows, first, choices, thresholds, weights, votes)
