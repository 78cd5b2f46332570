# Products with a block of rows that is mostly zeros, whose other entries are listed by bit masks.
#
# They take about twice as long for each entry as the register tiles do. Both directions are one
# loop: a row of the result stays in registers, and gains a few rows from the first-level cache.

cdef enum:
    MASKED_ROWS = 24  # A float holds a mask of this many bits exactly.

cdef struct Masks:
    uint64_t* of_rows  # [w * MASKED_ROWS + r] has row r's entries among slots 64 w to 64 w + 63.
    real* of_slots  # Each slot's entries among the rows, as a whole number.
    Py_ssize_t n_words
    const int* columns  # Of each slot, or NULL where they are the same.


cdef inline void add_selected(
    int width, real* out, uint64_t mask, const real* values, Py_ssize_t step, Matrix rows,
    const int* picks,
) noexcept nogil:
    """For each bit b of the mask, out += values[b * step] * rows[picks[b]]."""
    cdef vreal[8] sums
    cdef const vreal* row
    cdef Py_ssize_t bit
    cdef int v
    for v in range(width):
        sums[v] = splat(0)
    while mask:
        bit = lowest_bit(mask)
        mask &= mask - 1
        row = <vreal*>row_of(rows, bit if picks == NULL else picks[bit])
        for v in range(width):
            sums[v] += values[bit * step] * row[v]
    for v in range(width):
        (<vreal*>out)[v] += sums[v]


cdef inline void scattered_panel(
    int width, Product* p, const Masks* masks, bint transposed
) noexcept nogil:
    cdef Factor left = p.left
    cdef Matrix right = p.right, out = p.out
    cdef Py_ssize_t word, r, k
    cdef uint64_t mask
    cdef real* values
    if transposed:
        for k in range(left.n_live):
            fetch_some(&p.wanted, 3)
            add_selected(width, row_of(out, left.columns[k]), <int>masks.of_slots[left.slots[k]],
                         left.values.start + left.slots[k], left.values.stride, right, NULL)
        return
    for word in range(masks.n_words):
        for r in range(left.n_rows):
            mask, values = masks.of_rows[word * MASKED_ROWS + r], row_of(left.values, r) + 64 * word
            if mask and masks.columns == NULL:
                add_selected(width, row_of(out, r), mask, values, 1, below(right, 64 * word), NULL)
            elif mask:
                add_selected(width, row_of(out, r), mask, values, 1, right,
                             masks.columns + 64 * word)


cdef void add_scattered(
    const Factor* left, const Masks* masks, bint transposed, Matrix right, Py_ssize_t n_vectors,
    Matrix out, Span wanted,
) noexcept nogil:
    """out += left @ right, or out += left.T @ right"""
    cdef Product p = Product(left[0], right, out, True, wanted)
    cdef Py_ssize_t width
    while n_vectors:
        width = min(n_vectors, 8)
        if width == 8:
            scattered_panel(8, &p, masks, transposed)
        elif width == 7:  # The default 100 units, in AVX-512's floats.
            scattered_panel(7, &p, masks, transposed)
        elif width >= 4:
            width = 4
            scattered_panel(4, &p, masks, transposed)
        elif width >= 2:
            width = 2
            scattered_panel(2, &p, masks, transposed)
        else:
            scattered_panel(1, &p, masks, transposed)
        n_vectors -= width
        p.right.start += width * LANES
        p.out.start += width * LANES


cdef inline Py_ssize_t find_masks(
    const Factor* block, Py_ssize_t n_slots, Masks* masks
) noexcept nogil:
    """Returns the number of entries that are not zero."""
    cdef Py_ssize_t n_vectors = vectors_for(n_slots), count = 0, word, r, v, first
    cdef vreal bit, value
    cdef uint64_t mask
    masks.n_words = (n_slots + 63) // 64
    for v in range(n_vectors):
        (<vreal*>masks.of_slots)[v] = splat(0)
    bit = splat(1)
    for r in range(block.n_rows):
        for word in range(masks.n_words):
            mask, first = 0, word * (64 // LANES)
            for v in range(first, min(first + 64 // LANES, n_vectors)):
                value = (<vreal*>row_of(block.values, r))[v]
                mask |= nonzero_lanes(value) << (v - first) * LANES
                (<vreal*>masks.of_slots)[v] += if_below(splat(0), absolute(value), bit, splat(0))
            masks.of_rows[word * MASKED_ROWS + r] = mask
            count += count_bits(mask)
        bit += bit
    return count
