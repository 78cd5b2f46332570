"""Counts and decisions on packed variables.

Not every vector unit counts bits. Carry-save adders, which are plain logic, reduce eight vectors to
one whose bits are worth eight, and only that one is counted a word at a time.
"""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from common.checks cimport require
from common.simd cimport VECTOR_BYTES, count_bits, lowest_bit, vword

cdef enum:
    LANES = VECTOR_BYTES // 8
    BLOCK = 256  # Words. A block of some hundred variables fits the second-level cache.
    STRETCH = 4096  # Variables whose changes are summed in bytes at once.


cdef inline vword carry_of(vword* total, vword a, vword b) noexcept nogil:
    cdef vword either = total[0] ^ a, carry = (total[0] & a) | (either & b)
    total[0] = either ^ b
    return carry


cdef inline vword carry_of_four(
    vword* ones, vword* twos, const vword* a, const vword* b
) noexcept nogil:
    cdef vword first = carry_of(ones, a[0] & b[0], a[1] & b[1])
    cdef vword second = carry_of(ones, a[2] & b[2], a[3] & b[3])
    return carry_of(twos, first, second)


cdef inline int64_t ones_in(vword v) noexcept nogil:
    cdef uint64_t[LANES] words
    cdef int64_t total = 0
    cdef int lane
    (<vword*>words)[0] = v
    for lane in range(LANES):
        total += count_bits(words[lane])
    return total


cdef inline int64_t count_common(
    const uint64_t* a, const uint64_t* b, Py_ssize_t n_words
) noexcept nogil:
    cdef Py_ssize_t n_groups = n_words // (8 * LANES), i
    cdef int64_t total = 0
    cdef vword ones, twos, fours, first, second
    if n_groups:
        ones = twos = fours = (<vword*>a)[0] & 0
        for i in range(n_groups):
            first = carry_of_four(&ones, &twos, <vword*>a + 8 * i, <vword*>b + 8 * i)
            second = carry_of_four(&ones, &twos, <vword*>a + 8 * i + 4, <vword*>b + 8 * i + 4)
            total += ones_in(carry_of(&fours, first, second))
        total = 8 * total + 4 * ones_in(fours) + 2 * ones_in(twos) + ones_in(ones)
    for i in range(n_groups * 8 * LANES, n_words):
        total += count_bits(a[i] & b[i])
    return total


cdef inline bint same_rest(const Py_ssize_t[:, ::1] subsets, Py_ssize_t subset) noexcept nogil:
    cdef Py_ssize_t member
    for member in range(1, subsets.shape[1]):
        if subsets[subset, member] != subsets[subset - 1, member]:
            return False
    return True


cdef void count_some(
    const uint64_t[:, ::1] bits, const Py_ssize_t[:, ::1] subsets, Py_ssize_t first,
    Py_ssize_t stop, const uint64_t[:, ::1] masks, int64_t[:, :] counts,
) noexcept nogil:
    """The mask and all members but the first are multiplied once for a run that shares them."""
    cdef uint64_t[BLOCK + 8] room
    cdef uint64_t* rest = &room[-<size_t>&room[0] % 64 // 8]  # On a cache line.
    cdef const uint64_t* other
    cdef Py_ssize_t block, start, length, subset, member, mask, i
    for mask in range(masks.shape[0]):
        for subset in range(first, stop):
            counts[mask, subset] = 0
    for block in range((bits.shape[1] + BLOCK - 1) // BLOCK):
        start = block * BLOCK
        length = min(<Py_ssize_t>BLOCK, bits.shape[1] - start)
        for mask in range(masks.shape[0]):
            for subset in range(first, stop):
                if subset == first or not same_rest(subsets, subset):
                    memcpy(rest, &masks[mask, start], 8 * length)
                    for member in range(1, subsets.shape[1]):
                        other = &bits[subsets[subset, member], start]
                        for i in range(length):
                            rest[i] &= other[i]
                counts[mask, subset] += count_common(&bits[subsets[subset, 0], start], rest, length)


cdef int require_below(const Py_ssize_t[:, ::1] indices, Py_ssize_t limit) except -1:
    cdef Py_ssize_t i, j
    cdef bint fit = True
    for i in range(indices.shape[0]):
        for j in range(indices.shape[1]):
            fit &= <size_t>indices[i, j] < <size_t>limit
    return require(fit, "indices of variables")


def count_subsets(
    const uint64_t[:, ::1] bits, const Py_ssize_t[:, ::1] subsets, const uint64_t[:, ::1] masks,
    int64_t[:, :] counts, int n_threads,
):
    """counts[m, s] = the rows of mask m in which all the variables of subset s are set."""
    cdef Py_ssize_t n = subsets.shape[0], item
    # Single variables stream best a few at a time. Larger subsets share their blocks in the cache.
    cdef Py_ssize_t size = 16 if subsets.shape[1] == 1 else 1 + n // max(n_threads, 1)
    require(subsets.shape[1] > 0 and masks.shape[1] == bits.shape[1], "masks as long as variables")
    require(counts.shape[0] == masks.shape[0] and counts.shape[1] == n, "a count for each pair")
    require_below(subsets, bits.shape[0])
    for item in prange((n + size - 1) // size, nogil=True, schedule="static",
                       num_threads=n_threads):
        count_some(bits, subsets, item * size, min(n, (item + 1) * size), masks, counts)


def sizes(const uint64_t[:, ::1] masks, int64_t[::1] out):
    """out[m] = the rows of mask m."""
    cdef Py_ssize_t mask
    require(out.shape[0] == masks.shape[0], "a size for each mask")
    for mask in range(masks.shape[0]):
        out[mask] = count_common(&masks[mask, 0], &masks[mask, 0], masks.shape[1])


# The words in which a mask has changed.
ctypedef struct Change:
    const uint64_t* before
    const uint64_t* after
    const Py_ssize_t* words
    Py_ssize_t n_words


cdef inline void settle(
    int8_t* changes, Py_ssize_t width, int64_t net, int64_t* if_set, int64_t* if_clear
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        if_set[j], if_clear[j] = if_set[j] + changes[j], if_clear[j] + net - changes[j]


cdef inline void recount_run(
    const uint8_t* table, Py_ssize_t stride, Py_ssize_t width, const uint64_t[:, ::1] bits,
    const Py_ssize_t* rest, Py_ssize_t rest_size, Py_ssize_t negated, Change change,
    int64_t* if_set, int64_t* if_clear,
) noexcept nogil:
    """Recount each of `width` variables, and its negation, in the rows that satisfy the rest."""
    cdef int8_t[STRETCH] changes
    cdef Py_ssize_t padded = (width + 63) // 64 * 64, n_rows = 0, i, word, member, place, j
    cdef const uint8_t* eight
    cdef uint64_t moved
    cdef uint8_t bit
    cdef int8_t sign, net = 0
    for i in range(change.n_words):
        word = change.words[i]
        moved = change.before[word] ^ change.after[word]
        for member in range(rest_size):
            moved &= bits[rest[member], word] ^ -<uint64_t>(negated >> member & 1)
        while moved:
            if not n_rows:
                memset(changes, 0, padded)
            place = lowest_bit(moved)
            moved &= moved - 1
            eight, bit = table + (8 * word + place // 8) * stride, 1 << place % 8
            sign = 1 if change.after[word] >> place & 1 else -1
            for j in range(padded):
                changes[j] += sign if <uint8_t>(eight[j] & bit) else 0
            n_rows, net = n_rows + 1, net + sign
            if n_rows == 127:
                settle(changes, width, net, if_set, if_clear)
                n_rows = net = 0
    if n_rows:
        settle(changes, width, net, if_set, if_clear)


def recount(
    const uint8_t[:, ::1] table, const uint64_t[:, ::1] bits, const Py_ssize_t[:, ::1] rests,
    const Py_ssize_t[::1] edges, const uint64_t[:, ::1] before, const uint64_t[:, ::1] after,
    int64_t[:, :, :] counts, int n_threads,
):
    """Turn the terms' counts in the masks `before` into those `after`, by the rows that differ.

    counts[m, s, edges[r] + v] is for variable v and rests[r], with the members in the bits of s
    negated. Bit i % 8 of table[i // 8, v] is variable v in row i.
    """
    cdef Py_ssize_t n_runs = rests.shape[0], size = rests.shape[1], n_words = bits.shape[1]
    cdef Py_ssize_t mask, word, run, width, negated, stretch, start
    cdef Py_ssize_t[::1] words = np.empty(n_words, np.intp)
    cdef Change change
    require(before.shape[0] == after.shape[0] == counts.shape[0], "counts for each mask")
    require(before.shape[1] == after.shape[1] == n_words and table.shape[0] == 8 * n_words,
            "masks as long as variables")
    require(edges.shape[0] == n_runs + 1 and edges[0] >= 0, "edges around the runs")
    for run in range(n_runs):
        require(0 <= edges[run + 1] - edges[run] <= table.shape[1] // 64 * 64, "a padded table")
    require(size < 32 and counts.shape[1] == 2LL << size and counts.shape[2] >= edges[n_runs]
            and (counts.strides[2] == 8 or counts.shape[2] == 1), "adjacent counts for each term")
    require_below(rests, bits.shape[0])
    with nogil:
        for mask in range(after.shape[0]):
            if not memcmp(&before[mask, 0], &after[mask, 0], 8 * n_words):
                continue
            change = Change(&before[mask, 0], &after[mask, 0], &words[0], 0)
            for word in range(n_words):
                words[change.n_words] = word
                change.n_words += before[mask, word] != after[mask, word]
            for run in prange(n_runs, schedule="static", chunksize=16, num_threads=n_threads):
                width = edges[run + 1] - edges[run]
                for negated in range(counts.shape[1] // 2):
                    for stretch in range((width + STRETCH - 1) // STRETCH):
                        start = stretch * STRETCH
                        recount_run(
                            &table[0, start], table.shape[1],
                            min(<Py_ssize_t>STRETCH, width - start), bits,
                            &rests[run, 0] if size else NULL, size, negated, change,
                            &counts[mask, 2 * negated, edges[run] + start],
                            &counts[mask, 2 * negated + 1, edges[run] + start],
                        )


def first_terms(
    const uint64_t[:, ::1] bits, const Py_ssize_t[:, ::1] terms, Py_ssize_t[::1] out, int n_threads
):
    """out[i] = the first term that holds in row i, or the number of terms.

    Literal 2v is variable v, and 2v + 1 its negation.
    """
    cdef Py_ssize_t n = out.shape[0], word, term, member, literal, i
    cdef uint64_t left, caught
    require(bits.shape[1] == (n + 63) // 64, "a word for 64 rows")
    require_below(terms, 2 * bits.shape[0])
    for word in prange(bits.shape[1], nogil=True, schedule="static", num_threads=n_threads):
        left = ~0ULL >> max(0, 64 * word + 64 - n)
        for i in range(64 * word, min(n, 64 * word + 64)):
            out[i] = terms.shape[0]
        for term in range(terms.shape[0]):
            caught = left
            for member in range(terms.shape[1]):
                literal = terms[term, member]
                caught = caught & (bits[literal >> 1, word] ^ -<uint64_t>(literal & 1))
            left = left ^ caught
            while caught:
                out[64 * word + lowest_bit(caught)] = term
                caught = caught & (caught - 1)
            if not left:
                break
