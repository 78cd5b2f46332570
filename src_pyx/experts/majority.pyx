"""The weighted majority rule, with the predictions of exact arithmetic.

A stream is cut into blocks. While one thread votes on a block, the others turn the next one into
bits. In calm stretches there is no voter: all threads just confirm that their rounds were right.
"""

cimport cython
from cpython.ref cimport PyObject
from cython.parallel cimport prange, threadid
from libc.math cimport log1p
from libc.stdint cimport INT32_MAX, int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from common.checks cimport require
from common.masks cimport four_above
from common.simd cimport FLOAT_LANES, qfloat
from experts.codes cimport NOBODY, code, read_code, read_codes
from experts.packing cimport CODES, Counter, Layout, pack, pack_row, settle
from experts.pool cimport (
    LEAST_WEIGHT, MAX_PENDING, SUM_BLOCK, Pool, flush, keep_total, refresh, weigh
)
from experts.verdicts cimport Tally, allow_interrupt, winner
from experts.voter cimport LOOKAHEAD, count_sure, penalize, sure_share, vote

cdef extern from "common/inlining.h":
    """
    #if !defined(__clang__) /* Cython's code for an exception inside prange trips this warning. */
    #pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
    #endif
    """

SPARE_ROWS = LOOKAHEAD

cdef enum:
    MANY_LABELS = 1
    DOUBTS = 2


cdef int vote_block(
    Pool* pool, const code[:, ::1] advice, const code[::1] outcomes, Py_ssize_t block, int found,
    uint64_t[:, :, ::1] bits, Tally tally, code[::1] predictions,
) except -2 nogil:
    cdef Py_ssize_t size = bits.shape[1] - LOOKAHEAD, start = block * size
    size = min(size, advice.shape[0] - start)
    cdef const code* rows = &advice[start, 0]
    cdef code* out = &predictions[start]
    cdef uint64_t* words = &bits[block % 2, 0, 0]
    cdef bint binary = not found & MANY_LABELS
    # With a constant size, a small pool's loops unroll completely. The padding has no weight.
    if pool.n <= 32:
        return vote(32, pool, rows, &outcomes[start], size, words, binary, tally, out)
    if pool.n <= 64:
        return vote(64, pool, rows, &outcomes[start], size, words, binary, tally, out)
    return vote(pool.n, pool, rows, &outcomes[start], size, words, binary, tally, out)


cdef int read_part(
    const Pool* pool, const code* advice, const code* end, Py_ssize_t width, Layout layout,
    const code* outcomes, Py_ssize_t n_rounds, uint64_t* bits, int64_t* counter_row, bint checks,
) noexcept nogil:
    """Pack some rounds, and say which of MANY_LABELS and DOUBTS they hold.

    Only with `checks`, which needs weights that stay as they are, can they be free of doubts.
    """
    # A band's counts stay in registers. Memory serves a few rows at once best.
    cdef Py_ssize_t n_words = pool.n_words, size = LOOKAHEAD * max(1, 16 // n_words), t = 0, count
    cdef Counter counter = counter_in(counter_row, n_words)
    cdef unsigned labels = 0
    cdef qfloat unused
    while t < n_rounds:
        count = min(size, n_rounds - t)
        labels |= pack(advice + t * width, end, width, layout, outcomes + t, count, n_words,
                       bits + t * n_words, counter)
        if checks and n_words == 1:
            checks = count_sure(pool, 64, bits + t, count, &unused) >= count
        elif checks:
            checks = count_sure(pool, pool.n, bits + t * n_words, count, &unused) >= count
        t += count
    return (MANY_LABELS if labels > 1 else 0) | (0 if checks else DOUBTS)


cdef int play_blocks(
    Pool* pool, const code[:, ::1] advice, const code[::1] outcomes, Layout layout,
    Py_ssize_t part_rounds, uint64_t[:, :, ::1] bits, int64_t[:, ::1] counters, Tally tally,
    code[::1] predictions,
) except -2 nogil:
    cdef Py_ssize_t n_rounds = advice.shape[0], size = bits.shape[1] - LOOKAHEAD
    cdef Py_ssize_t n_parts = (size + part_rounds - 1) // part_rounds, block, item, start, stop
    cdef Py_ssize_t waiting = -1  # A block that has been read, and still needs the voter.
    cdef const code* end = &advice[0, 0] + n_rounds * advice.shape[1]
    cdef int n_threads = counters.shape[0], found, held = 0
    cdef int64_t mistakes_before
    cdef bint is_calm
    for block in range((n_rounds + size - 1) // size):
        found, mistakes_before, stop = 0, pool.n_mistakes[0], min((block + 1) * size, n_rounds)
        for item in prange(n_parts + 1, schedule="dynamic", num_threads=n_threads):
            start = block * size + (item - 1) * part_rounds
            if item and start < stop:
                found |= read_part(
                    pool, &advice[start, 0], end, advice.shape[1], layout, &outcomes[start],
                    min(part_rounds, stop - start), &bits[block % 2, start - block * size, 0],
                    &counters[threadid(), 0], waiting < 0,
                )
            elif not item and waiting >= 0:
                vote_block(pool, advice, outcomes, waiting, held, bits, tally, predictions)
        is_calm = waiting >= 0 and pool.n_mistakes[0] == mistakes_before and not held & MANY_LABELS
        waiting, held = block if found & DOUBTS else -1, found
        if waiting >= 0 and (is_calm or stop == n_rounds):
            vote_block(pool, advice, outcomes, waiting, held, bits, tally, predictions)
            waiting = -1
        allow_interrupt(pool)
    return 0


cdef int vote_only(
    Pool* pool, const code[:, ::1] advice, uint64_t* bits, Counter counter, Tally tally,
    code[::1] predictions,
) except -2 nogil:
    """Clear votes between the labels 0 and 1 are read off the weight of the ones."""
    cdef Py_ssize_t n_rounds = advice.shape[0], band, start, count, t
    cdef const code* end = &advice[0, 0] + n_rounds * pool.n
    cdef float under = sure_share(pool) * pool.total
    cdef unsigned labels, ones, sure
    cdef code[LOOKAHEAD] zeros
    cdef qfloat sums
    memset(zeros, 0, sizeof(zeros))
    for band in range((n_rounds + LOOKAHEAD - 1) // LOOKAHEAD):
        start = band * LOOKAHEAD
        count = min(<Py_ssize_t>LOOKAHEAD, n_rounds - start)
        labels = pack(&advice[start, 0], end, pool.n, CODES, &zeros[0], count, pool.n_words, bits,
                      counter)
        sums = weigh(pool.weights, pool.n, 1, NULL, bits, pool.n_words)
        ones = four_above(sums, pool.total - under)
        sure = ones | ~four_above(sums, under) if labels <= 1 else 0
        for t in range(count):
            if sure >> t & 1:
                predictions[start + t] = ones >> t & 1
            else:
                predictions[start + t] = winner(pool, &advice[start + t, 0], tally)
        allow_interrupt(pool)
    return 0


@cython.final
cdef class Voter:
    """Works in place on a learner's counts.

    counts[shrinks, mistakes or excused; expert] and reals[prior, log prior or scratch; expert] are
    padded to whole words, with log priors of minus infinity. totals is [rounds, mistakes]. The
    priors must have a sum below 2**51, and `scratch` takes 32 bytes of zeros for each column.
    Beta is exactly `numerator / denominator`.

    `referee(expert)` gives an exact sign: of that expert's weight less gamma / n of the total, or
    for -1 of the weights times the sides, which are the first bytes of `scratch`.
    """

    cdef Pool pool
    cdef int64_t[:, ::1] counts
    cdef int64_t[::1] totals
    cdef int32_t* row
    cdef uint64_t* bits
    cdef uint8_t* wrong
    cdef Tally tally
    cdef object held
    cdef bint busy  # The referee may let another Python thread in, which must not share scratch.

    def __init__(
        self, Py_ssize_t n, int64_t[:, ::1] counts, double[:, ::1] reals, int64_t[::1] totals,
        uint8_t[::1] scratch, double numerator, double denominator, double gamma, bint whole_priors,
        referee,
    ):
        cdef Py_ssize_t padded = counts.shape[1]
        cdef Pool* pool = &self.pool
        require(0 < n <= padded == reals.shape[1] == (n + 63) // 64 * 64, "whole words of experts")
        require(counts.shape[0] == reals.shape[0] == 3 and totals.shape[0] == 2, "all the state")
        require(scratch.shape[0] == 32 * padded, "scratch for each expert")
        self.counts, self.totals, self.held = counts, totals, (reals, scratch, referee)
        pool.n, pool.n_words, pool.referee = n, padded // 64, <PyObject*>referee
        pool.priors, pool.log_priors, pool.precise = &reals[0, 0], &reals[1, 0], &reals[2, 0]
        pool.shrinks, pool.excused, pool.n_mistakes = &counts[0, 0], &counts[2, 0], &totals[1]
        pool.sides, pool.pending = <int8_t*>&scratch[0], &scratch[padded]
        self.wrong, self.bits = &scratch[2 * padded], <uint64_t*>&scratch[3 * padded]
        pool.weights, self.row = <float*>&scratch[4 * padded], <int32_t*>&scratch[8 * padded]
        self.tally = Tally(<double*>&scratch[16 * padded], <int32_t*>&scratch[12 * padded])
        pool.beta = <float>(numerator / denominator)
        pool.log_beta = -log1p((denominator - numerator) / numerator)
        pool.inverse_beta, pool.gamma = <long double>denominator / numerator, gamma
        pool.whole_priors, pool.whole_inverse = whole_priors, numerator == 1
        # Two roundings for each shrink, and one for each step of a sum.
        pool.tolerance = 2 * MAX_PENDING + SUM_BLOCK // FLOAT_LANES + n // SUM_BLOCK + 32
        pool.tolerance /= 2**24
        pool.slack = 2 * n * LEAST_WEIGHT

    def refresh(self):
        """Call it after the counts were written to."""
        refresh(&self.pool)

    def run(
        self, const code[:, ::1] advice, const code[::1] outcomes, Layout layout,
        Py_ssize_t part_rounds, uint64_t[:, :, ::1] bits, int64_t[:, ::1] counters,
        double[::1] masses, code[::1] predictions,
    ):
        """Learn from codes below len(masses), or from bits for a `layout` other than 0.

        bits[2, block's rounds + SPARE_ROWS, words] is scratch. `masses` is zeros, and so is each
        thread's row of `counters`: 72 for each word, and 8 more.
        """
        cdef Py_ssize_t n_rounds = advice.shape[0], n = self.pool.n, n_words = self.pool.n_words
        cdef Py_ssize_t n_threads = counters.shape[0], item, i
        require(advice.shape[1] == (n if layout == CODES else (n + 7) // 8), "each expert's advice")
        require(outcomes.shape[0] == predictions.shape[0] == n_rounds > 0, "an outcome per round")
        require(bits.shape[0] == 2 and bits.shape[2] == n_words and bits.shape[1] > LOOKAHEAD,
                "room for two blocks")
        require(part_rounds > 0, "rounds in a part")
        require(n_threads > 0 and counters.shape[1] == 72 * n_words + 8, "a counter per thread")
        require(masses.shape[0] >= 256, "a mass for each byte")
        cdef Tally tally = Tally(&masses[0], self.tally.seen)
        predictions[:] = outcomes
        with nogil:
            play_blocks(&self.pool, advice, outcomes, layout, part_rounds, bits, counters, tally,
                        predictions)
        for item in range(n_threads):
            settle(counter_in(&counters[item, 0], n_words), n_words)
            for i in range(n):
                self.counts[1, i] += counters[item, i]
        flush(&self.pool)
        self.totals[0] += n_rounds

    def winners(
        self, const code[:, ::1] advice, uint64_t[:, ::1] bits, int64_t[::1] counter,
        double[::1] masses, code[::1] predictions,
    ):
        """Vote on each row without learning. bits[SPARE_ROWS, words] and `counter` are scratch."""
        cdef Py_ssize_t n_words = self.pool.n_words
        require(advice.shape[1] == self.pool.n, "advice from each expert")
        require(predictions.shape[0] == advice.shape[0] > 0 and masses.shape[0] >= 256, "room")
        require(bits.shape[0] == LOOKAHEAD and bits.shape[1] == n_words
                and counter.shape[0] == 72 * n_words + 8, "scratch for a band")
        cdef Tally tally = Tally(&masses[0], self.tally.seen)
        with nogil:
            vote_only(&self.pool, advice, &bits[0, 0], counter_in(&counter[0], n_words), tally,
                      predictions)

    cdef inline bint load(self, list row, int least) noexcept:
        return read_codes(row, self.pool.n, least, 128 * self.pool.n_words, self.row)

    def predict(self, list row, int least):
        """The winner, or None unless the row holds small integers from `least` up."""
        if self.busy or not self.load(row, least):
            return None
        self.busy = True
        try:
            return winner(&self.pool, self.row, self.tally)
        finally:
            self.busy = False

    def update(self, list row, outcome, int least):
        """Learn from one round and return True, or return False where `predict` gives None."""
        cdef int32_t truth = 0
        if not (read_code(outcome, 0, INT32_MAX, &truth) and self.load(row, least)):
            return False
        cdef Pool* pool = &self.pool
        cdef int32_t label = winner(pool, self.row, self.tally)
        cdef Py_ssize_t i
        memset(self.wrong, 0, pool.n)
        pack_row(self.row, truth, pool.n, self.bits, self.wrong)
        if label not in (truth, NOBODY) and penalize(pool, self.row, self.bits, pool.n_words):
            keep_total(pool, weigh(pool.weights, pool.n, pool.beta, self.bits, self.bits, 0))
            flush(pool)
        for i in range(pool.n):
            self.counts[1, i] += self.wrong[i]
        self.totals[0] += 1
        return True


cdef inline Counter counter_in(int64_t* row, Py_ssize_t n_words) noexcept nogil:
    return Counter(row, <uint8_t*>(row + 64 * n_words), row + 72 * n_words)
