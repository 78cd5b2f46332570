# Copies a block of dense or sparse rows to a desk, scaled, and lists the columns that are not zero.

from libc.math cimport isfinite
from libc.string cimport memcpy, memset


cdef inline void copy_dense(
    const Net* net, const real* row, Py_ssize_t first, Py_ssize_t width, real* out
) noexcept nogil:
    cdef Py_ssize_t j
    if net.centre == NULL:
        for j in range(width):
            out[j] = row[first + j]
    else:
        for j in range(width):
            out[j] = (row[first + j] - net.centre[first + j]) * net.inverse_unit[first + j]


cdef inline void list_live_columns(Desk* desk, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t n_vectors = vectors_for(width), n_live = 0, first = 0, v, r
    cdef vreal size, probe = splat(0)
    cdef uint64_t live
    while first < n_vectors:
        live = 0
        for v in range(first, min(first + 64 // LANES, n_vectors)):
            size = splat(0)
            for r in range(desk.inputs.n_rows):
                size += absolute((<vreal*>row_of(desk.inputs.values, r))[v])
            probe += size * splat(0)
            live |= nonzero_lanes(size) << (v - first) * LANES
        while live:
            desk.columns[n_live] = first * LANES + lowest_bit(live)
            n_live += 1
            live &= live - 1
        first += 64 // LANES
    desk.inputs.n_live, desk.inputs.slots = n_live, desk.columns
    desk.bad_input |= sum_lanes(probe) != 0


cdef inline void load_dense(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t r
    cdef const real* row
    desk.inputs.values.stride = stride_for(width)
    for r in range(desk.inputs.n_rows):
        row = data.values + row_at(data, position + r) * net.n_inputs
        copy_dense(net, row, desk.first_column, width, row_of(desk.inputs.values, r))
    list_live_columns(desk, width)


cdef inline void claim_slot(Desk* desk, Py_ssize_t column, Py_ssize_t width) noexcept nogil:
    # A slot counts only if it points back, so that `slot_of` never needs clearing.
    cdef Py_ssize_t slot = desk.inputs.n_live
    if 0 <= column < width and not (
        desk.slot_of[column] < slot and desk.columns[desk.slot_of[column]] == column
    ):
        desk.slot_of[column], desk.columns[slot], desk.slots[slot] = slot, column, slot
        desk.inputs.n_live += 1


cdef inline void load_sparse(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t first = desk.first_column, n_shifted, r, k, row, column
    cdef real* out
    cdef real value
    desk.inputs.n_live, desk.inputs.slots = 0, desk.slots
    for k in range(net.n_shifted):
        claim_slot(desk, net.shifted[k] - first, width)
    n_shifted = desk.inputs.n_live
    for r in range(desk.inputs.n_rows):
        row = row_at(data, position + r)
        for k in range(data.starts[row], data.starts[row + 1]):
            claim_slot(desk, data.indices[k] - first, width)
    desk.inputs.values.stride = stride_for(desk.inputs.n_live)
    for r in range(desk.inputs.n_rows):
        row, out = row_at(data, position + r), row_of(desk.inputs.values, r)
        memset(out, 0, desk.inputs.values.stride * sizeof(real))
        for k in range(n_shifted):
            column = first + desk.columns[k]
            out[k] = -net.centre[column] * net.inverse_unit[column]
        for k in range(data.starts[row], data.starts[row + 1]):
            column, value = data.indices[k], data.values[k]
            if 0 <= column - first < width:
                if net.centre != NULL:
                    value = (value - net.centre[column]) * net.inverse_unit[column]
                out[desk.slot_of[column - first]] = value
                desk.bad_input |= not isfinite(value)


cdef inline Py_ssize_t n_slots(const Data* data, const Desk* desk) noexcept nogil:
    return desk.width if data.indices == NULL else desk.inputs.n_live


cdef void load_inputs(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows,
    Py_ssize_t first_column, Py_ssize_t width,
) noexcept nogil:
    """The desk's columns count from `first_column`."""
    cdef Py_ssize_t n_entries
    desk.inputs.n_rows, desk.inputs.columns = n_rows, desk.columns
    desk.first_column, desk.width, desk.next_position = first_column, width, position + n_rows
    if data.indices == NULL:
        load_dense(net, data, desk, position, width)
    else:
        load_sparse(net, data, desk, position, width)
    # Dense rows that leave no column empty are taken to be full, and spared the count.
    desk.scattered = desk.may_scatter and (data.indices != NULL or desk.inputs.n_live < width)
    if desk.scattered:
        desk.masks.columns = NULL if data.indices == NULL else desk.columns
        n_entries = find_masks(&desk.inputs, n_slots(data, desk), &desk.masks)
        desk.scattered = 2 * n_entries < n_rows * desk.inputs.n_live


cdef inline Span span_of_row(
    const Net* net, const Data* data, const Desk* desk, Py_ssize_t position
) noexcept nogil:
    if position >= data.n_rows:
        return Span(NULL, NULL)
    cdef Py_ssize_t row = row_at(data, position), count
    cdef const real* start
    if data.indices == NULL:
        start, count = data.values + row * net.n_inputs + desk.first_column, desk.width
    else:
        start, count = data.values + data.starts[row], data.starts[row + 1] - data.starts[row]
        prefetch_bytes(data.indices + data.starts[row], count * sizeof(int))
    return Span(start, start + count + LINE // sizeof(real))


cdef void load_targets(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows
) noexcept nogil:
    cdef const Layer* layer = &net.layers[net.last]
    cdef const real* given
    cdef real* out = desk.targets
    cdef Py_ssize_t r, j
    if data.n_targets != layer.n_out:
        memset(out, 0, n_rows * layer.stride * sizeof(real))
    for r in range(n_rows):
        given = data.targets + row_at(data, position + r) * data.n_targets
        if position + r + n_rows < data.n_rows:
            prefetch(data.targets + row_at(data, position + r + n_rows) * data.n_targets)
        if data.n_targets != layer.n_out:
            out[<Py_ssize_t>given[0]] = 1
        else:
            for j in range(layer.n_out):
                out[j] = given[j]
        out += layer.stride


cdef inline void store_outputs(
    const Net* net, const Desk* desk, Py_ssize_t n_rows, real* out
) noexcept nogil:
    cdef const Layer* layer = &net.layers[net.last]
    cdef Py_ssize_t r
    for r in range(n_rows):
        memcpy(out + r * layer.n_out, row_of(layer_part(desk, desk.outputs, layer), r),
               layer.n_out * sizeof(real))
