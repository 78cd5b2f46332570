"""Suprema of stumps and intervals: the walk of the signs, in the order of a column's values.

A cut may follow only the last of a run of equal values. Sign vectors run along the lanes.
"""

from cython.parallel cimport prange
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from common.checks cimport require

cpdef enum:
    LANES = 64

ctypedef fused count:
    int16_t
    int32_t
    int64_t


cdef void walk(
    const Py_ssize_t* order, const uint8_t* may_cut, Py_ssize_t n_rows, const uint8_t* bits,
    bint intervals, count* out,
) noexcept nogil:
    cdef count[LANES] position, high, low, rise, fall
    cdef const uint8_t* signs
    cdef uint8_t mask
    cdef Py_ssize_t step, lane
    for lane in range(LANES):
        position[lane] = high[lane] = low[lane] = rise[lane] = fall[lane] = 0
    for step in range(n_rows):
        signs, mask = bits + (order[step] >> 3) * LANES, 1 << (order[step] & 7)
        for lane in range(LANES):
            position[lane] += 1 if signs[lane] & mask else -1
        if not may_cut[step]:
            continue
        for lane in range(LANES):
            high[lane], low[lane] = max(high[lane], position[lane]), min(low[lane], position[lane])
        if intervals:
            for lane in range(LANES):
                rise[lane] = max(rise[lane], <count>(position[lane] - low[lane]))
                fall[lane] = max(fall[lane], <count>(high[lane] - position[lane]))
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
