"""Hinges at the worst point of each row's trajectory, and their gradient.

Row a moves by the sum over terms m of monomial_m(theta) * moves[a, m]. That adds
2 <move, z_b - z_j> to the excess of its triplet with target j and impostor b (see hinges.pyx):
a polynomial in theta. The smoothed hinge also damps theta, so that it has one worst value.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, fabs

from common.checks cimport require
from common.simd cimport add_difference, add_multiple, inner_product, is_padded, squared_distance
from lmnn.worst cimport MAX_PARAMETERS, MAX_TERMS, Polynomials, maximum

MOST_PARAMETERS, MOST_TERMS = MAX_PARAMETERS, MAX_TERMS

cdef struct Frame:
    const double* rows
    const double* moves
    Py_ssize_t width

cdef struct Sweep:
    Polynomials polynomials
    Frame embedded, pushed  # Distances are those of the first, and forces are made of the second.
    const int* targets
    const double* copies
    const Py_ssize_t* bounds
    const int* others
    Py_ssize_t k
    double width, corner
    bint exact
    double* shortfalls
    double* move_forces

cdef enum:
    HINGE, SMOOTHED, SLOPES, N_ACTIVE, N_TOTALS


cdef inline void project(
    const Sweep* s, Py_ssize_t a, Py_ssize_t b, double* products
) noexcept nogil:
    cdef Py_ssize_t width = s.embedded.width, n_terms = s.polynomials.n_terms, m
    for m in range(n_terms):
        products[m] = 2 * inner_product(
            s.embedded.moves + (a * n_terms + m) * width, s.embedded.rows + b * width, width
        )


cdef inline double distance(const Sweep* s, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t width = s.embedded.width
    return squared_distance(s.embedded.rows + a * width, s.embedded.rows + b * width, width)


cdef inline void add_forces(
    const Sweep* s, Py_ssize_t a, Py_ssize_t b, double sign, const double* weights, double* forces
) noexcept nogil:
    """Of sign * (weights[0] d(a, b) - 2 sum over m of weights[1 + m] <moves[a, m], row b>)."""
    cdef Py_ssize_t width = s.pushed.width, n_terms = s.polynomials.n_terms, m, at
    cdef const double* rows = s.pushed.rows
    add_difference(forces + a * width, sign * weights[0], rows + a * width, rows + b * width, width)
    add_difference(forces + b * width, sign * weights[0], rows + b * width, rows + a * width, width)
    for m in range(n_terms):
        at = (a * n_terms + m) * width
        add_multiple(forces + b * width, -sign * weights[1 + m], s.pushed.moves + at, width)
        add_multiple(s.move_forces + at, -sign * weights[1 + m], rows + b * width, width)


cdef inline void weigh_pair(
    const Sweep* s, Py_ssize_t a, Py_ssize_t pair, double* of_targets, double* forces,
    double* totals,
) noexcept nogil:
    """For each target, `of_targets` has its limit, products, and weights for `add_forces`."""
    cdef Py_ssize_t n_terms = s.polynomials.n_terms, b = s.others[pair], j, m
    cdef double[MAX_TERMS] products, coefficients, terms
    cdef double[MAX_TERMS + 1] weights
    cdef double d = distance(s, a, b), times = s.copies[a] * s.copies[b], least = INFINITY
    cdef double excess, most, slope
    cdef double* target
    project(s, a, b, products)
    for m in range(n_terms + 1):
        weights[m] = 0
    for j in range(s.k):
        target, most = of_targets + j * (2 * n_terms + 2), 0
        if not target[0]:
            continue
        for m in range(n_terms):
            coefficients[m] = products[m] - target[1 + m]
            most += fabs(coefficients[m])
        if d - most >= (target[0] if forces else least * target[0]):
            continue
        if s.exact:
            most = maximum(&s.polynomials, coefficients, 0, terms)
            least = min(least, (d - most) / target[0])
            totals[HINGE] += times * max(target[0] - d + most - s.width * s.corner, 0.0)
        if forces == NULL:
            continue
        excess = target[0] - d + maximum(&s.polynomials, coefficients, s.width, terms)
        slope = min(max(excess / s.width, 0.0), 1.0)
        totals[SMOOTHED] += times * slope * (excess - s.width / 2 * slope)
        for m in range(n_terms + 1 if slope else 0):
            most = times * slope * (terms[m - 1] if m else 1)
            weights[m] += most
            target[1 + n_terms + m] += most
    if forces == NULL:
        s.shortfalls[pair] = least
    elif weights[0]:
        totals[SLOPES] += weights[0]
        totals[N_ACTIVE] += 1
        add_forces(s, a, b, -1, weights, forces)


cdef void weigh_row(
    const Sweep* s, Py_ssize_t a, double* of_targets, double* forces, double* totals
) noexcept nogil:
    cdef Py_ssize_t n_terms = s.polynomials.n_terms, stride = 2 * n_terms + 2, j, pair
    cdef const int* targets = s.targets + a * s.k
    if s.bounds[a] == s.bounds[a + 1]:
        return
    for j in range(s.k * stride):
        of_targets[j] = 0
    for j in range(s.k):
        if targets[j] >= 0:
            of_targets[j * stride] = distance(s, a, targets[j]) + 1 + s.width * s.corner
            project(s, a, targets[j], of_targets + j * stride + 1)
    for pair in range(s.bounds[a], s.bounds[a + 1]):
        weigh_pair(s, a, pair, of_targets, forces, totals)
    for j in range(s.k):
        if of_targets[j * stride + 1 + n_terms]:
            add_forces(s, a, targets[j], 1, of_targets + j * stride + 1 + n_terms, forces)


def weigh(
    const double[:, ::1] embedded, const double[:, ::1] embedded_moves, const int[:, ::1] powers,
    const double[:, ::1] box, bint mixed, const int[:, ::1] targets, const double[::1] copies,
    double width, double corner, const Py_ssize_t[::1] bounds, const int[::1] others,
    const Py_ssize_t[::1] cuts, bint exact, const double[:, ::1] rows, const double[:, ::1] moves,
    double[:, :, ::1] forces, double[:, ::1] move_forces, double[::1] shortfalls,
    double[:, ::1] scratch, double[:, ::1] totals, int n_threads,
):
    """Part p adds rows cuts[p] to cuts[p + 1] to its `totals`: hinges, smoothed, slopes, pairs.

    Row a's impostors are others[bounds[a]:bounds[a + 1]]; the box lies within [-1, 1]. The hinges
    need `exact`. The gradient is forces[p].T @ X summed over p, plus move_forces.T @ moves of X,
    as in hinges.pyx. Without `forces`, `shortfalls` gets each pair's least distance / limit.
    """
    cdef Py_ssize_t n = embedded.shape[0], n_terms = powers.shape[0], n_parts = totals.shape[0]
    cdef Py_ssize_t i, a
    cdef Sweep s
    cdef double* part_forces
    require(0 < n_terms <= MAX_TERMS and box.shape[1] == 2
            and 0 < powers.shape[1] == box.shape[0] <= MAX_PARAMETERS, "polynomials within limits")
    require(is_padded(embedded.shape[1], 8) and embedded_moves.shape[1] == embedded.shape[1]
            and embedded_moves.shape[0] == n * n_terms, "padded moves for each row")
    require(targets.shape[0] == copies.shape[0] == bounds.shape[0] - 1 == n and others.shape[0]
            and bounds[0] == 0 and bounds[n] == others.shape[0], "targets and impostors")
    require(cuts.shape[0] == n_parts + 1 and scratch.shape[0] == n_parts
            and scratch.shape[1] >= targets.shape[1] * (2 * n_terms + 2)
            and totals.shape[1] >= N_TOTALS and cuts[0] >= 0 and cuts[n_parts] <= n, "parts")
    s.polynomials = Polynomials(&powers[0, 0], &box[0, 0], n_terms, powers.shape[1], mixed)
    s.embedded = Frame(&embedded[0, 0], &embedded_moves[0, 0], embedded.shape[1])
    s.targets, s.k, s.copies = &targets[0, 0], targets.shape[1], &copies[0]
    s.bounds, s.others, s.width, s.corner, s.exact = &bounds[0], &others[0], width, corner, exact
    if forces is None:
        require(exact and shortfalls.shape[0] == others.shape[0], "room for each pair")
        s.shortfalls = &shortfalls[0]
    else:
        require(forces.shape[0] == n_parts and forces.shape[1] == rows.shape[0] == n
                and move_forces.shape[0] == moves.shape[0] == n * n_terms
                and forces.shape[2] == move_forces.shape[1] == moves.shape[1] == rows.shape[1]
                and is_padded(rows.shape[1], 8), "forces of the rows' shapes")
        s.pushed = Frame(&rows[0, 0], &moves[0, 0], rows.shape[1])
        s.move_forces = &move_forces[0, 0]
    cdef bint pushes = forces is not None
    for i in prange(n_parts, nogil=True, schedule="dynamic", num_threads=n_threads):
        part_forces = NULL
        if pushes:
            part_forces = &forces[i, 0, 0]
        for a in range(cuts[i], cuts[i + 1]):
            weigh_row(&s, a, &scratch[i, 0], part_forces, &totals[i, 0])
