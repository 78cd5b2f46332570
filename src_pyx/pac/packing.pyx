"""Turns columns into bits: row i of a variable is bit i % 64 of its word i // 64.

A variable is set where its column is above its threshold. Bits past the last row are clear.
"""

from cython.parallel cimport prange
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t

from common.checks cimport require
from common.masks cimport unequal_bits
from common.simd cimport VECTOR_BYTES, prefetch, vbyte

ctypedef fused number:
    uint8_t
    int8_t
    int64_t
    float
    double

cdef enum:
    TILE = 1024  # Columns transposed at once.


cdef inline void survey_row(
    const number* row, Py_ssize_t width, number* low, number* high, number* third
) noexcept nogil:
    cdef Py_ssize_t j
    cdef number x, least, largest, seen
    for j in range(width):
        x, least, largest, seen = row[j], low[j], high[j], third[j]
        seen = 1 if (x != least) & (x != largest) & (least != largest) & (seen == 0) else seen
        third[j] = seen + (x - x)
        low[j] = x if x < least else least
        high[j] = x if x > largest else largest


def survey(
    const number[::1] values, const Py_ssize_t[::1] cuts, number[:, :, ::1] parts, int n_threads
):
    """Read values[cuts[p]:cuts[p + 1]] in rows as wide as `parts`, and update parts[p] by lane.

    It holds the least value, the largest, and a flag: 1 once there is a third value, and NaN once
    one is not finite.
    """
    cdef Py_ssize_t width = parts.shape[2], p, row, start
    require(parts.shape[1] == 3 and width > 0, "three figures for each lane")
    require(cuts.shape[0] == parts.shape[0] + 1, "two cuts for each part")
    for p in range(parts.shape[0]):
        require(0 <= cuts[p] <= cuts[p + 1] <= values.shape[0], "cuts in order")
    for p in prange(parts.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for row in range((cuts[p + 1] - cuts[p] + width - 1) // width):
            start = cuts[p] + row * width
            survey_row(&values[start], min(width, cuts[p + 1] - start),
                       &parts[p, 0, 0], &parts[p, 1, 0], &parts[p, 2, 0])


cdef inline void compare_eight(
    const number* rows, Py_ssize_t stride, Py_ssize_t n_rows, const number* thresholds,
    Py_ssize_t width, uint8_t* out,
) noexcept nogil:
    cdef Py_ssize_t j, i
    cdef uint8_t byte
    for j in range(width):
        byte = 0
        for i in range(n_rows):
            byte |= (1 << i) if rows[i * stride + j] > thresholds[j] else 0
        out[j] = byte


cdef void transpose_word(
    const number* rows, Py_ssize_t stride, Py_ssize_t n_rows, const number* thresholds,
    Py_ssize_t width, uint64_t* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef uint8_t[8][TILE] eights
    cdef uint64_t[TILE] words
    cdef Py_ssize_t group, j, line
    cdef uint64_t word
    cdef const number* first
    for group in range(8):
        first = rows + 8 * group * stride
        if n_rows >= 8 * group + 8:
            # Eight short rows at once look like no stream to the processor.
            for line in range(8 * width * <Py_ssize_t>sizeof(number) // 64 * (width == stride)):
                prefetch(<char*>(first + 8 * stride) + 4096 + 64 * line)
            compare_eight(first, stride, 8, thresholds, width, eights[group])
        else:
            compare_eight(first, stride, n_rows - 8 * group, thresholds, width, eights[group])
    for j in range(width):
        word = 0
        for group in range(8):
            word |= <uint64_t>eights[group][j] << 8 * group
        words[j] = word
    for j in range(width):
        out[j * out_stride] = words[j]


def pack_rows(
    const number[:, ::1] rows, const number[::1] thresholds, uint64_t[:, :] bits, int n_threads
):
    """One variable for each column."""
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], word, tile
    require(thresholds.shape[0] == bits.shape[0] == width, "a variable for each column")
    require(bits.shape[1] == (n + 63) // 64, "a word for 64 rows")
    for word in prange(bits.shape[1], nogil=True, schedule="static", num_threads=n_threads):
        for tile in range((width + TILE - 1) // TILE):
            transpose_word(&rows[64 * word, tile * TILE], width, n - 64 * word,
                           &thresholds[tile * TILE], min(<Py_ssize_t>TILE, width - tile * TILE),
                           &bits[tile * TILE, word], bits.strides[0] // 8)


cdef inline uint64_t compare_word(const number* values, number threshold) noexcept nogil:
    cdef uint8_t[64] above
    cdef uint64_t word = 0
    cdef int i
    for i in range(64):
        above[i] = values[i] > threshold
    for i in range(64 // VECTOR_BYTES):
        word |= unequal_bits((<vbyte*>above)[i], 0) << i * VECTOR_BYTES
    return word


cdef void pack_block(
    const number[:, :] rows, Py_ssize_t first, Py_ssize_t stop, const Py_ssize_t[::1] columns,
    const number[::1] thresholds, uint64_t[:, :] bits,
) noexcept nogil:
    """Words `first` to `stop`. The variables of one column share the copy of its values."""
    cdef number[64] copy
    cdef const number* values
    cdef Py_ssize_t begin = 0, end, word, n_rows, i, v
    for i in range(64):
        copy[i] = 0
    while begin < columns.shape[0]:
        end = begin + 1
        while end < columns.shape[0] and columns[end] == columns[begin]:
            end += 1
        for word in range(first, stop):
            values, n_rows = &rows[64 * word, columns[begin]], min(64, rows.shape[0] - 64 * word)
            if n_rows < 64 or rows.strides[0] != sizeof(number):
                for i in range(n_rows):
                    copy[i] = (<const number*>(<char*>values + i * rows.strides[0]))[0]
                values = copy
            for v in range(begin, end):
                bits[v, word] = compare_word(values, thresholds[v]) & ~0ULL >> 64 - n_rows
        begin = end


def pack_columns(
    const number[:, :] rows, const Py_ssize_t[::1] columns, const number[::1] thresholds,
    uint64_t[:, :] bits, int n_threads,
):
    """Any variables, from rows in any memory order."""
    cdef Py_ssize_t n_words = bits.shape[1], v, item
    # Long runs of a contiguous column, or else as few rows as fill a cache line with bits.
    cdef Py_ssize_t block = 256 if rows.strides[0] == sizeof(number) else 8
    require(thresholds.shape[0] == bits.shape[0] == columns.shape[0], "a column for each variable")
    require(n_words == (rows.shape[0] + 63) // 64, "a word for 64 rows")
    for v in range(columns.shape[0]):
        require(0 <= columns[v] < rows.shape[1], "indices of columns")
    for item in prange((n_words + block - 1) // block, nogil=True, schedule="static",
                       num_threads=n_threads):
        pack_block(rows, item * block, min(n_words, (item + 1) * block), columns, thresholds, bits)
