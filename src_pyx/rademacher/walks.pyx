"""Suprema of stumps and intervals: the walk of the signs, in the order of a column's values.

A cut may follow only the last of a run of equal values. Sign vectors run along the lanes.
The walk goes in stretches that are short enough for a byte to hold each lane's position.
"""

from cython.parallel cimport prange
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from common.checks cimport require
from common.simd cimport prefetch

cpdef enum:
    LANES = 64

cdef enum:
    STRETCH = 127  # Steps in a stretch, and the position where it starts.
    AHEAD = 24  # Steps between asking for a row's signs and using them.

ctypedef fused count:
    int16_t
    int32_t
    int64_t

# The last position; the extreme ones at a cut; and the largest changes from a cut to a later one.
ctypedef struct Stretch:
    uint8_t[LANES] position, high, low, rise, fall


cdef inline bint walk_stretch(
    const Py_ssize_t* order, const uint8_t* may_cut, Py_ssize_t n_left, const uint8_t* bits,
    bint intervals, Stretch* out,
) noexcept nogil:
    """Returns whether the stretch has a cut."""
    cdef Stretch at
    cdef const uint8_t* signs
    cdef uint8_t mask
    cdef bint has_cut = False
    cdef Py_ssize_t step, lane
    for lane in range(LANES):
        at.position[lane], at.low[lane] = STRETCH, 2 * STRETCH
        at.high[lane] = at.rise[lane] = at.fall[lane] = 0
    for step in range(min(n_left, <Py_ssize_t>STRETCH)):
        prefetch(bits + (order[min(step + AHEAD, n_left - 1)] >> 3) * LANES)
        signs, mask = bits + (order[step] >> 3) * LANES, 1 << (order[step] & 7)
        for lane in range(LANES):
            at.position[lane] += 1 if signs[lane] & mask else -1
        if not may_cut[step]:
            continue
        has_cut = True
        for lane in range(LANES):
            at.high[lane] = max(at.high[lane], at.position[lane])
            at.low[lane] = min(at.low[lane], at.position[lane])
        if intervals:
            for lane in range(LANES):
                at.rise[lane] = max(at.rise[lane], <uint8_t>(at.position[lane] - at.low[lane]))
                at.fall[lane] = max(at.fall[lane], <uint8_t>(at.high[lane] - at.position[lane]))
    out[0] = at
    return has_cut


cdef void walk(
    const Py_ssize_t* order, const uint8_t* may_cut, Py_ssize_t n_rows, const uint8_t* bits,
    bint intervals, count* out,
) noexcept nogil:
    cdef count[LANES] position, high, low, rise, fall
    cdef count top, bottom
    cdef Stretch part
    cdef Py_ssize_t stretch, start, lane
    for lane in range(LANES):
        position[lane] = high[lane] = low[lane] = rise[lane] = fall[lane] = 0
    for stretch in range((n_rows + STRETCH - 1) // STRETCH):
        start = stretch * STRETCH
        if walk_stretch(order + start, may_cut + start, n_rows - start, bits, intervals, &part):
            for lane in range(LANES):
                top = position[lane] + (part.high[lane] - STRETCH)
                bottom = position[lane] + (part.low[lane] - STRETCH)
                rise[lane] = max(rise[lane], <count>part.rise[lane], <count>(top - low[lane]))
                fall[lane] = max(fall[lane], <count>part.fall[lane], <count>(high[lane] - bottom))
                high[lane], low[lane] = max(high[lane], top), min(low[lane], bottom)
        for lane in range(LANES):
            position[lane] += part.position[lane] - STRETCH
    for lane in range(LANES):
        if intervals:
            out[lane] = rise[lane] + (rise[lane] - position[lane])
            out[LANES + lane] = fall[lane] + (fall[lane] + position[lane])
        else:
            out[lane] = out[LANES + lane] = max(
                2 * high[lane] - position[lane], position[lane] - 2 * low[lane]
            )


def suprema(
    const Py_ssize_t[:, ::1] orders, const uint8_t[:, ::1] may_cut, const uint8_t[:, :, ::1] bits,
    bint intervals, count[:, :, :, ::1] out, int n_threads,
):
    """out[column, block, way, lane] = the supremum for the signs (way 0) and for their negation.

    bits[block, i // 8, lane] holds row i's sign. Each order is a permutation, and its length
    must fit `count`.
    """
    cdef Py_ssize_t n_columns = orders.shape[0], n_rows = orders.shape[1], item, column, block
    cdef size_t largest = 0
    require(may_cut.shape[0] == n_columns and may_cut.shape[1] == n_rows > 0, "a flag per step")
    require(8 * bits.shape[1] >= n_rows and bits.shape[2] == LANES, "a sign for each row and lane")
    require(out.shape[0] == n_columns and out.shape[1] == bits.shape[0] and out.shape[2] == 2
            and out.shape[3] == LANES, "two outputs for each column and draw")
    for column in range(n_columns):
        for item in range(n_rows):
            largest = max(largest, <size_t>orders[column, item])
    require(largest < <size_t>n_rows, "indices of rows")
    for item in prange(n_columns * bits.shape[0], nogil=True, schedule="static",
                       num_threads=n_threads):
        block, column = item // n_columns, item % n_columns
        walk(&orders[column, 0], &may_cut[column, 0], n_rows, &bits[block, 0, 0], intervals,
             &out[column, block, 0, 0])
