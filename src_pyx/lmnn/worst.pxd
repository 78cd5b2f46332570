"""The largest value of a polynomial over a box that holds 0, one parameter at a time.

Each step is exact, for powers up to 3. So the result is the true maximum if no term mixes
parameters, and otherwise a local one.
"""

from libc.math cimport sqrt

cdef enum:
    MAX_PARAMETERS = 16
    MAX_TERMS = 128
    MIXED_SWEEPS = 3

cdef struct Polynomials:
    const int* powers  # [n_terms, n_parameters]
    const double* box  # [n_parameters, 2]
    Py_ssize_t n_terms, n_parameters
    bint mixed


cdef inline double raised(double t, int power) noexcept nogil:
    return 1 if power == 0 else t if power == 1 else t * t if power == 2 else t * t * t


cdef inline double cubic(const double* c, double t) noexcept nogil:
    return t * (c[1] + t * (c[2] + t * c[3]))


cdef inline double best_on_interval(const double* c, double lower, double upper) noexcept nogil:
    cdef double best = upper if cubic(c, upper) >= cubic(c, lower) else lower
    cdef double square = c[2] * c[2] - 3 * c[1] * c[3], peak
    if square > 0:  # The derivative's root at which the cubic bends down, without cancellation.
        if c[2] < 0:
            peak = c[1] / (sqrt(square) - c[2])
        else:
            peak = -(sqrt(square) + c[2]) / (3 * c[3]) if c[3] else best
        if lower < peak < upper and cubic(c, peak) > cubic(c, best):
            best = peak
    return best


cdef inline double term_without(
    const Polynomials* p, Py_ssize_t term, const double* theta, Py_ssize_t skipped
) noexcept nogil:
    cdef double product = 1
    cdef Py_ssize_t i
    for i in range(p.n_parameters):
        if i != skipped:
            product *= raised(theta[i], p.powers[term * p.n_parameters + i])
    return product


cdef inline double climb(
    const Polynomials* p, const double* coefficients, double damping, double* theta
) noexcept nogil:
    cdef double[4] c
    cdef double value = 0
    cdef Py_ssize_t i, m, _sweep
    cdef int power
    for _sweep in range(MIXED_SWEEPS if p.mixed else 1):
        for i in range(p.n_parameters):
            c[1], c[2], c[3] = 0, -damping / 2, 0
            for m in range(p.n_terms):
                power = p.powers[m * p.n_parameters + i]
                if power:
                    c[power] += coefficients[m] * (term_without(p, m, theta, i) if p.mixed else 1)
            theta[i] = best_on_interval(c, p.box[2 * i], p.box[2 * i + 1])
    for m in range(p.n_terms):
        value += coefficients[m] * term_without(p, m, theta, -1)
    for i in range(p.n_parameters):
        value -= damping / 2 * theta[i] * theta[i]
    return value


cdef inline double maximum(
    const Polynomials* p, const double* coefficients, double damping, double* terms
) noexcept nogil:
    """Of the polynomial less damping * |theta|^2 / 2. `terms` gets the monomials' values there."""
    cdef double[MAX_PARAMETERS] first, second
    cdef const double* theta = first
    cdef double value, other
    cdef Py_ssize_t i, m
    for i in range(p.n_parameters):
        first[i] = 0
    value = climb(p, coefficients, damping, first)
    if p.mixed:  # Try again from across the box.
        for i in range(p.n_parameters):
            second[i] = p.box[2 * i] + p.box[2 * i + 1] - first[i]
        other = climb(p, coefficients, damping, second)
        if other > value:
            value, theta = other, second
    for m in range(p.n_terms):
        terms[m] = term_without(p, m, theta, -1)
    return value
