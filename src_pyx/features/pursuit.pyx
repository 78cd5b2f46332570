"""Matching pursuit on the Gram matrix of unit columns.

For each column j a signal keeps c_j, its product with the residual, and d_j, the squared norm of
its part outside the chosen span. Choosing p adds a row b to a Cholesky factor of the Gram matrix;
then d -= b^2 and c -= b c_p / sqrt(d_p). The book's rule takes the largest c^2 / d, and
scikit-learn's the largest c^2.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from common.blas cimport gemm
from common.checks cimport require
from common.simd cimport (
    DOUBLE_LANES, if_above, larger, largest_double, splat_double, vdouble,
)

cpdef enum:
    PADDING = 32  # Rows are padded with zeros to a multiple of this.
    BLOCK = 48  # Signals whose products with the columns are found at once.
    # How a signal ends. Otherwise its status is the column that it wants next.
    FINISHED = -1
    EXHAUSTED = -2
    ILL_CONDITIONED = -3
    AT_BUDGET = -4

cdef enum:
    TILE = 4

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]
cdef double DEPENDENT = 1e-14  # A lower d is rounding.
cdef double LEAST_PIVOT = 1e-6  # Dividing by less would cost the Gram matrix too many digits.

cdef struct Problem:
    const double* gram
    const Py_ssize_t* slots  # Each column's row of the Gram matrix, or -1.
    Py_ssize_t width, budget
    bint by_projection

cdef struct Signal:
    double* products
    double* work  # Rows: d, the gains, and then the factor.
    Py_ssize_t* support
    double* weights
    Py_ssize_t* count
    double energy, goal


cdef inline vdouble gain(vdouble c, vdouble d, bint by_projection) noexcept nogil:
    cdef vdouble square = c * c
    if by_projection:
        square = square / d
    return if_above(d, DEPENDENT, square, splat_double(0))


cdef inline Py_ssize_t first_best(Problem problem, Signal signal, vdouble top) noexcept nogil:
    """Gains that differ only by rounding tie, and the lowest column wins."""
    cdef double best = largest_double(top)
    cdef vdouble* gains = <vdouble*>(signal.work + problem.width)
    cdef vdouble places = -(<vdouble*>LANE_NUMBERS)[0], first = splat_double(-1e18)
    cdef Py_ssize_t i
    if not best > 1e-24 * signal.energy:
        return EXHAUSTED
    for i in range(problem.width // DOUBLE_LANES):
        first = if_above(gains[i], best * (1 - 1e-12), larger(first, places), first)
        places = places - <double>DOUBLE_LANES
    i = <Py_ssize_t>min(-largest_double(first), 1e18)
    return i if i < problem.width else EXHAUSTED


cdef Py_ssize_t begin(Problem problem, Signal signal, const double* diagonal) noexcept nogil:
    cdef vdouble* work = <vdouble*>signal.work
    cdef vdouble top = splat_double(0)
    cdef Py_ssize_t n = problem.width // DOUBLE_LANES, i
    signal.count[0] = 0
    if signal.energy <= signal.goal:
        return FINISHED
    for i in range(n):
        work[i] = (<vdouble*>diagonal)[i]
        work[n + i] = gain((<vdouble*>signal.products)[i], work[i], False)
        top = larger(top, work[n + i])
    return first_best(problem, signal, top)


cdef inline vdouble project(
    Problem problem, Signal signal, Py_ssize_t pivot, Py_ssize_t count, double scale, double weight,
    bint by_projection,
) noexcept nogil:
    """Add the factor's next row, update c, d and the gains, and return the largest by lane."""
    cdef Py_ssize_t n = problem.width // DOUBLE_LANES, tile, i, j, k
    cdef const vdouble* gram = <vdouble*>problem.gram + problem.slots[pivot] * n
    cdef vdouble* products = <vdouble*>signal.products
    cdef vdouble* work = <vdouble*>signal.work
    cdef vdouble* factor = work + 2 * n
    cdef vdouble[TILE] row
    cdef vdouble top = splat_double(0), c, d, merit
    cdef double share
    for tile in range(n // TILE):
        for i in range(TILE):
            row[i] = gram[tile * TILE + i]
        for k in range(count):
            share = (<double*>(factor + k * n))[pivot]
            for i in range(TILE):
                row[i] -= share * factor[k * n + tile * TILE + i]
        for i in range(TILE):
            j = tile * TILE + i
            row[i] = scale * row[i]
            c, d = products[j] - weight * row[i], work[j] - row[i] * row[i]
            merit = gain(c, d, by_projection)
            factor[count * n + j], products[j], work[j], work[n + j] = row[i], c, d, merit
            top = larger(top, merit)
    return top


cdef inline void substitute(Problem problem, Signal signal, double last_norm) noexcept nogil:
    """Turn the weights on the orthonormal basis into those on the columns."""
    cdef Py_ssize_t count = signal.count[0], i, j
    cdef const double* row
    cdef double total
    for i in reversed(range(count)):
        row, total = signal.work + (2 + i) * problem.width, signal.weights[i]
        for j in range(i + 1, count):
            total -= row[signal.support[j]] * signal.weights[j]
        signal.weights[i] = total / (last_norm if i == count - 1 else row[signal.support[i]])


cdef Py_ssize_t advance_one(
    Problem problem, Signal signal, Py_ssize_t pivot, Py_ssize_t max_steps
) noexcept nogil:
    cdef Py_ssize_t count = signal.count[0], k
    cdef double left = signal.energy, norm = 1, weight
    cdef vdouble top
    for k in range(count):
        left -= signal.weights[k] * signal.weights[k]
    while pivot >= 0:
        if not signal.work[pivot] >= LEAST_PIVOT:
            return ILL_CONDITIONED
        norm = sqrt(signal.work[pivot])
        weight = signal.products[pivot] / norm
        left -= weight * weight
        signal.support[count], signal.weights[count] = pivot, weight
        if count + 1 == problem.budget or left <= signal.goal:
            signal.count[0], pivot = count + 1, FINISHED if left <= signal.goal else AT_BUDGET
            break
        if problem.slots[pivot] < 0 or not max_steps:
            return pivot
        signal.work[pivot] = 0
        if problem.by_projection:
            top = project(problem, signal, pivot, count, 1 / norm, weight, True)
        else:
            top = project(problem, signal, pivot, count, 1 / norm, weight, False)
        signal.count[0] = count = count + 1
        pivot, max_steps = first_best(problem, signal, top), max_steps - 1
    substitute(problem, signal, norm)
    return pivot


cdef class Pursuit:
    """The arrays of some signals. A signal stops once its residual's energy is down to its goal."""

    cdef const double[::1] diagonal, energies, goals
    cdef Py_ssize_t[:, ::1] support
    cdef double[:, ::1] weights
    cdef Py_ssize_t[::1] counts, status
    cdef bint by_projection

    def __cinit__(
        self, const double[::1] diagonal not None, const double[::1] energies not None,
        const double[::1] goals not None, Py_ssize_t[:, ::1] support not None,
        double[:, ::1] weights not None, Py_ssize_t[::1] counts not None,
        Py_ssize_t[::1] status not None, bint by_projection,
    ):
        cdef Py_ssize_t n = energies.shape[0]
        require(diagonal.shape[0] > 0 and diagonal.shape[0] % PADDING == 0, "padded columns")
        require(n == goals.shape[0] == counts.shape[0] == status.shape[0], "equal signal counts")
        require(n == support.shape[0] == weights.shape[0], "a code for each signal")
        require(support.shape[1] == weights.shape[1] > 0, "a weight for each column chosen")
        self.diagonal, self.energies, self.goals = diagonal, energies, goals
        self.support, self.weights, self.counts, self.status = support, weights, counts, status
        self.by_projection = by_projection

    cdef Problem problem(self, const double[:, ::1] gram, const Py_ssize_t[::1] slots) except *:
        cdef Py_ssize_t width = self.diagonal.shape[0], j
        require(gram.shape[1] == slots.shape[0] == width and gram.shape[0], "a padded Gram matrix")
        for j in range(width):
            require(slots[j] < gram.shape[0], "rows of the Gram matrix")
        return Problem(&gram[0, 0], &slots[0], width, self.support.shape[1], self.by_projection)

    cdef inline Signal signal(self, Py_ssize_t t, double* products, double* work) noexcept nogil:
        return Signal(products, work, &self.support[t, 0], &self.weights[t, 0], &self.counts[t],
                      self.energies[t], self.goals[t])

    def solve(
        self, const double[:, :] signals, const double[:, ::1] columns, const double[:, ::1] gram,
        const Py_ssize_t[::1] slots, double[:, :, ::1] scratch,
    ):
        """Every signal, given the whole Gram matrix. Each thread has its own `scratch`."""
        cdef Problem problem = self.problem(gram, slots)
        cdef Py_ssize_t n = signals.shape[0], length = signals.shape[1], start, t
        cdef bint transposed = signals.strides[1] != 8
        cdef Py_ssize_t stride = max(signals.strides[transposed] // 8, 1 if transposed else length)
        cdef int n_threads = scratch.shape[0]
        cdef double* products
        cdef Signal signal
        require(n == self.counts.shape[0] and signals.strides[not transposed] == 8, "dense signals")
        require(columns.shape[0] == length > 0 and columns.shape[1] == problem.width, "columns")
        require(n_threads > 0 and scratch.shape[1] == BLOCK + 2 + problem.budget
                and scratch.shape[2] == problem.width, "room for a block and a factor")
        for start in prange(0, n, BLOCK, nogil=True, schedule="dynamic", num_threads=n_threads):
            products = &scratch[threadid(), 0, 0]
            gemm(transposed, min(<Py_ssize_t>BLOCK, n - start), problem.width, length,
                 &signals[start, 0], stride, &columns[0, 0], problem.width, products, problem.width)
            for t in range(start, min(n, start + BLOCK)):
                signal = self.signal(t, products + (t - start) * problem.width,
                                     products + BLOCK * problem.width)
                self.status[t] = advance_one(
                    problem, signal, begin(problem, signal, &self.diagonal[0]), problem.budget
                )

    def advance(
        self, double[:, ::1] products, double[:, :, ::1] work, const double[:, ::1] gram,
        const Py_ssize_t[::1] slots, bint is_first, Py_ssize_t max_steps, int n_threads,
    ):
        """Go on with each signal, until it ends or needs a row that the Gram matrix lacks."""
        cdef Problem problem = self.problem(gram, slots)
        cdef Py_ssize_t n = self.counts.shape[0], t
        cdef Signal signal
        require(products.shape[0] == work.shape[0] == n, "room for each signal")
        require(products.shape[1] == work.shape[2] == problem.width
                and work.shape[1] == 2 + problem.budget, "room for a factor")
        for t in prange(n, nogil=True, schedule="dynamic", num_threads=n_threads):
            signal = self.signal(t, &products[t, 0], &work[t, 0, 0])
            if is_first:
                self.status[t] = begin(problem, signal, &self.diagonal[0])
            if 0 <= self.status[t] < problem.width and 0 <= self.counts[t] < problem.budget:
                self.status[t] = advance_one(problem, signal, self.status[t], max_steps)


cdef void add_code(
    const double* signal, Py_ssize_t length, const Py_ssize_t* support, const double* weights,
    Py_ssize_t count, double[:, :, ::1] parts, Py_ssize_t part,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double weight
    for i in range(count):
        row, weight = &parts[part, support[i], 0], weights[i]
        for j in range(length):
            row[j] += weight * signal[j]
        for j in range(count):
            row[length + support[j]] += weight * weights[j]


def add_moments(
    const double[:, ::1] signals, const Py_ssize_t[:, ::1] support, const double[:, ::1] weights,
    double[:, :, ::1] parts, int n_threads,
):
    """Add codes.T @ [signals, codes] to the sum of `parts`."""
    cdef Py_ssize_t n = signals.shape[0], n_parts = parts.shape[0], part, t, i
    cdef bint fit = True
    require(support.shape[0] == weights.shape[0] == n, "a code for each signal")
    require(support.shape[1] == weights.shape[1] > 0, "a weight for each atom chosen")
    require(parts.shape[2] == signals.shape[1] + parts.shape[1], "room for both products")
    for t in range(n):
        for i in range(support.shape[1]):
            fit &= <size_t>support[t, i] < <size_t>parts.shape[1]
    require(fit, "indices of atoms")
    for part in prange(n_parts, nogil=True, schedule="static", num_threads=n_threads):
        for t in range(part * n // n_parts, (part + 1) * n // n_parts):
            add_code(&signals[t, 0], signals.shape[1], &support[t, 0], &weights[t, 0],
                     support.shape[1], parts, part)
