"""What the best choice of experts would have lost."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from common.checks cimport require
from common.simd cimport DOUBLE_LANES, if_number, splat_double, vdouble
from experts.losses cimport Target, add_loss, target_of


cdef inline void add_row(
    int loss, Target target, const double* advice, Py_ssize_t n, double* out
) noexcept nogil:
    cdef vdouble x
    cdef vdouble* totals = <vdouble*>out
    cdef double[DOUBLE_LANES] last
    cdef Py_ssize_t v, rest = n % DOUBLE_LANES
    for v in range(n // DOUBLE_LANES):
        x = (<vdouble*>advice)[v]
        totals[v] = if_number(x, add_loss(loss, target, x, totals[v]), x)
    if rest:
        # The last vector overlaps the one before it, or else is padded.
        if n >= DOUBLE_LANES:
            x = (<vdouble*>(advice + n - DOUBLE_LANES))[0]
        else:
            for v in range(DOUBLE_LANES):
                last[v] = advice[max(0, n - DOUBLE_LANES + v)]
            x = (<vdouble*>last)[0]
        (<vdouble*>last)[0] = if_number(x, add_loss(loss, target, x, splat_double(0)), x)
        for v in range(rest):
            out[n - rest + v] += last[DOUBLE_LANES - rest + v]


def add_losses(
    const double[:, ::1] advice, const double[::1] outcomes, int loss, double quantile,
    double[:, ::1] out,
):
    """Add each forecast's loss, or NaN for NaN, to its round's row of `out`, or to its only row."""
    cdef Py_ssize_t step = out.shape[0] > 1, t
    require(outcomes.shape[0] == advice.shape[0], "an outcome for each round")
    require(out.shape[0] in (1, advice.shape[0]), "one row of output, or one for each round")
    require(out.shape[1] == advice.shape[1] > 0, "an output for each expert")
    with nogil:
        for t in range(advice.shape[0]):
            add_row(loss, target_of(loss, quantile, outcomes[t]), &advice[t, 0], advice.shape[1],
                    &out[t * step, 0])


cdef inline void extend(
    const double* losses, Py_ssize_t n, double fresh, int64_t now, double* costs, int64_t* starts
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        starts[i] = now if fresh < costs[i] else starts[i]
        costs[i] = min(fresh, costs[i]) + (losses[i] if losses[i] == losses[i] else INFINITY)


cdef inline Py_ssize_t first_least(const double* costs, Py_ssize_t n) noexcept nogil:
    # Costs are not negative, so they order as their bits do, and integers vectorise.
    cdef const int64_t* keys = <int64_t*>costs
    cdef int64_t least = keys[0]
    cdef Py_ssize_t i, first = n
    for i in range(n):
        least = min(least, keys[i])
    for i in range(n):
        first = min(first, i if keys[i] == least else n)
    return first


def follow(
    const double[:, ::1] losses, int64_t first_round, double[:, ::1] costs, int64_t[:, ::1] starts,
    double[::1] least, int64_t[:, :, ::1] trail,
):
    """Extend the best sequences with at most k switches over these rounds. NaN bars an expert.

    costs[k, i] is the loss of the best one that now follows expert i, as it has since starts[k, i];
    least[k] is the least of them. trail[round, k] gets that one's expert and start.
    """
    cdef Py_ssize_t n = losses.shape[1], n_levels = costs.shape[0], t, k, best
    require(costs.shape[1] == starts.shape[1] == n > 0, "a cost and a start for each expert")
    require(starts.shape[0] == least.shape[0] == trail.shape[1] == n_levels, "each switch count")
    require(trail.shape[0] == losses.shape[0] and trail.shape[2] == 2, "a trail for each round")
    with nogil:
        for t in range(losses.shape[0]):
            for k in range(n_levels - 1, -1, -1):
                extend(&losses[t, 0], n, least[k - 1] if k else INFINITY, first_round + t,
                       &costs[k, 0], &starts[k, 0])
                best = first_least(&costs[k, 0], n)
                least[k], trail[t, k, 0], trail[t, k, 1] = costs[k, best], best, starts[k, best]
