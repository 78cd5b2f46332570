"""Plays a block of rounds from their bits.

Weights change only on a mistake, so the voter weighs several rounds at once, and moves on to the
first that is not surely right. A vote within the float32 weights' error is settled exactly.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from common.masks cimport (
    add_where, count_where, four_above, if_lane_positive, lane_of, scale_where, sums_of_four
)
from common.simd cimport FLOAT_LANES, lowest_bit, qfloat, splat, sum_floats, vfloat
from experts.codes cimport NOBODY, code
from experts.pool cimport MAX_PENDING, Pool, keep_total, record, weigh
from experts.verdicts cimport Tally, binary_winner, spare_the_light, winner

cdef enum:
    LOOKAHEAD = 4
    WORD_VECTORS = 64 // FLOAT_LANES


cdef inline bint penalize(
    Pool* pool, const code* row, uint64_t* against, Py_ssize_t n_words
) except -2 nogil:
    """After a mistake, leave in `against` the experts to shrink, and return as `record` does."""
    cdef Py_ssize_t i
    if pool.gamma:
        spare_the_light(pool, against)
    if code is int32_t:
        for i in range(pool.n):
            pool.excused[i] += row[i] == NOBODY
        for i in range(pool.n):
            against[i // 64] &= ~(<uint64_t>(row[i] == NOBODY) << i % 64)
    return record(pool, against, n_words)


cdef inline float sure_share(const Pool* pool) noexcept nogil:
    """A side with less than this share of the total weight has surely lost."""
    # Twice the tolerance covers the slack as well, which `keep_total` holds below it.
    return 0.5 - 2 * pool.tolerance


cdef inline Py_ssize_t count_sure(
    const Pool* pool, Py_ssize_t n, const uint64_t* bits, Py_ssize_t n_rounds, qfloat* against
) noexcept nogil:
    """Skip groups of rounds that are surely right. `against` is left with the next group's sums."""
    cdef Py_ssize_t step = (n + 63) // 64, t = 0
    cdef float limit = sure_share(pool) * pool.total
    while t < n_rounds:
        against[0] = weigh(pool.weights, n, 1, NULL, bits + t * step, step)
        if four_above(against[0], limit):
            break
        t += LOOKAHEAD
    return t


cdef inline Py_ssize_t vote_in_pairs(
    Py_ssize_t n, Pool* pool, const uint64_t* bits, const code* outcomes, Py_ssize_t n_rounds,
    code* predictions,
) noexcept nogil:
    """Decide two rounds at a time while mistakes abound, and return the number decided.

    In a pool of one word, a sum takes longer to wait for than to compute. So the second round is
    weighed both with and without a mistake in the first, and no branch or address awaits either.
    """
    cdef vfloat[WORD_VECTORS] weights
    cdef vfloat beta = splat(pool.beta), after, first, second, both, whole, whole_after
    cdef float error = 2 * pool.tolerance * pool.total
    cdef float faint = pool.slack / (pool.tolerance * pool.beta * pool.beta)
    cdef Py_ssize_t t = 0, v, quiet = 0
    cdef unsigned sure, errs, errs_next
    cdef uint64_t[2] shrunk
    cdef qfloat excess
    for v in range(n // FLOAT_LANES):
        weights[v] = (<vfloat*>pool.weights)[v]
    while t + 2 <= n_rounds and pool.n_pending + 2 < MAX_PENDING and quiet < 4:
        first = second = both = whole = whole_after = splat(0)
        for v in range(n // FLOAT_LANES):
            after = scale_where(bits + t, v, weights[v], beta)
            whole += weights[v]
            whole_after += after
            first = add_where(bits + t, v, first, weights[v])
            second = add_where(bits + t + 1, v, second, weights[v])
            both = add_where(bits + t + 1, v, both, after)
        excess = sums_of_four(
            first - splat(0.5) * whole, second - splat(0.5) * whole,
            both - splat(0.5) * whole_after, whole,
        )
        sure = four_above(excess, error)
        errs = sure & 1
        errs_next = sure >> (1 + errs) & 1
        if (four_above(excess, -error) ^ sure) & (1 | 2 << errs) or lane_of(excess, 3) < faint:
            break
        for v in range(n // FLOAT_LANES):
            after = scale_where(bits + t, v, weights[v], beta)
            weights[v] = if_lane_positive(excess, 0, after, weights[v])
        shrunk[0], shrunk[1] = bits[t] & -<uint64_t>errs, bits[t + 1] & -<uint64_t>errs_next
        for v in range(n // FLOAT_LANES):
            after = scale_where(bits + t + 1, v, weights[v], beta)
            weights[v] = if_lane_positive(
                excess, 0, if_lane_positive(excess, 2, after, weights[v]),
                if_lane_positive(excess, 1, after, weights[v]),
            )
        count_where(shrunk[0], pool.pending)
        count_where(shrunk[1], pool.pending)
        predictions[t], predictions[t + 1] = outcomes[t] ^ errs, outcomes[t + 1] ^ errs_next
        pool.n_pending += errs + errs_next
        pool.n_mistakes[0] += errs + errs_next
        error = 2 * pool.tolerance * lane_of(excess, 3)
        t, quiet = t + 2, (quiet + 1) & ((errs | errs_next) - 1)
    whole = splat(0)
    for v in range(n // FLOAT_LANES):
        (<vfloat*>pool.weights)[v] = weights[v]
        whole += weights[v]
    pool.total = sum_floats(whole)
    return t


cdef inline int vote(
    Py_ssize_t n, Pool* pool, const code* advice, const code* outcomes, Py_ssize_t n_rounds,
    uint64_t* bits, bint binary, Tally tally, code* predictions,
) except -2 nogil:
    """The predictions must start as the outcomes, and LOOKAHEAD spare rows must follow the bits."""
    cdef Py_ssize_t t = 0, step = (n + 63) // 64, last_doubt = -3, paired
    cdef float* weights = pool.weights
    cdef uint64_t* shrunk = NULL
    cdef float beta = pool.beta, under = sure_share(pool), total
    cdef qfloat against
    cdef unsigned doubtful, first
    cdef int label
    # Narrower vectors have no mask registers, without which the extra sums do not pay.
    cdef bint has_pairs = FLOAT_LANES == 16 and n <= 64 and binary and not pool.gamma
    memset(bits + n_rounds * step, 0, LOOKAHEAD * step * sizeof(uint64_t))
    while t < n_rounds or shrunk:
        if shrunk:
            against = weigh(weights, n, beta, shrunk, bits + t * step, step)
            shrunk, total = NULL, lane_of(against, 3)
            if not keep_total(pool, against):
                continue
            doubtful = four_above(against, under * total) & 7
            if not doubtful:
                t += LOOKAHEAD - 1
                continue
        else:
            t += count_sure(pool, n, bits + t * step, n_rounds - t, &against)
            if t >= n_rounds:
                break
            total = pool.total
            doubtful = four_above(against, under * total)
        if has_pairs and t - last_doubt < 3 and doubtful & 3:
            paired = vote_in_pairs(n, pool, bits + t, outcomes + t, n_rounds - t, predictions + t)
            if paired:
                t, last_doubt = t + paired, -3
                continue
        first = lowest_bit(doubtful)
        last_doubt = t + first
        t += first
        if not binary:
            label = winner(pool, advice + t * pool.n, tally)
        elif four_above(against, (1 - under) * total) >> first & 1:
            label = 1 - outcomes[t]
        else:
            label = binary_winner(pool, bits + t * step, outcomes[t])
        predictions[t] = label
        if label != outcomes[t] and label != NOBODY:
            if penalize(pool, advice + t * pool.n, bits + t * step, step):
                shrunk = bits + t * step
        t += 1
    return 0
