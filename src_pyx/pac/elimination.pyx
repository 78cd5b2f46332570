"""Linear equations over GF(2). An equation is packed bits, whose last word is its right side."""

from libc.stdint cimport uint64_t

from common.checks cimport require
from common.simd cimport count_bits, lowest_bit


cdef int require_pivots(
    const Py_ssize_t[::1] pivots, Py_ssize_t rank, Py_ssize_t n_words
) except -1:
    cdef Py_ssize_t i
    require(0 <= rank <= pivots.shape[0] and n_words > 1, "a pivot for each equation")
    for i in range(rank):
        require(0 <= pivots[i] < 64 * (n_words - 1), "pivots among the unknowns")
    return 0


def extend_basis(
    uint64_t[:, ::1] equations, uint64_t[:, ::1] basis, Py_ssize_t[::1] pivots, Py_ssize_t rank
):
    """Reduce each equation by the basis, and add it if anything is left. They are overwritten.

    Returns the new rank, and how many equations contradicted those before them.
    """
    cdef Py_ssize_t n_words = basis.shape[1], n_contradictions = 0, row, i, word
    cdef uint64_t* equation
    cdef const uint64_t* known
    require(equations.shape[1] == n_words and pivots.shape[0] == basis.shape[0], "equal widths")
    require_pivots(pivots, rank, n_words)
    with nogil:
        for row in range(equations.shape[0]):
            equation = &equations[row, 0]
            for i in range(rank):
                if equation[pivots[i] >> 6] >> (pivots[i] & 63) & 1:
                    known = &basis[i, 0]
                    for word in range(pivots[i] >> 6, n_words):
                        equation[word] ^= known[word]
            word = 0
            while word < n_words - 1 and not equation[word]:
                word += 1
            if word == n_words - 1:
                n_contradictions += equation[word] != 0
            elif rank < basis.shape[0]:
                pivots[rank] = 64 * word + lowest_bit(equation[word])
                for word in range(n_words):
                    basis[rank, word] = equation[word]
                rank += 1
    return rank, n_contradictions


def substitute(const uint64_t[:, ::1] basis, const Py_ssize_t[::1] pivots, uint64_t[::1] solution):
    """Solve a basis from `extend_basis`, with zero for each unknown that it leaves free."""
    cdef Py_ssize_t n_words = basis.shape[1], i, word
    cdef uint64_t total
    require(solution.shape[0] == n_words - 1, "a bit for each unknown")
    require_pivots(pivots, basis.shape[0], n_words)
    with nogil:
        solution[:] = 0
        for i in reversed(range(basis.shape[0])):
            total = basis[i, n_words - 1]
            for word in range(n_words - 1):
                total ^= basis[i, word] & solution[word]
            solution[pivots[i] >> 6] |= <uint64_t>(count_bits(total) & 1) << (pivots[i] & 63)
