# Backpropagation for the rows on a desk. A delta is a derivative by a unit's weighted sum.

cdef struct Dropout:
    double rate
    uint64_t key  # Of the row at position 0. Each row and layer takes the next.


cdef inline void weigh_inputs(
    const Net* net, const Desk* desk, real* flat, Matrix out
) noexcept nogil:
    """The first layer's sums, with the weights in `flat`."""
    cdef Matrix weights = below(weights_in(flat, net, 0), desk.first_column)
    cdef Py_ssize_t n_vectors = vectors_for(net.layers[0].n_out)
    if desk.scattered:
        memset(out.start, 0, desk.inputs.n_rows * out.stride * sizeof(real))
        add_scattered(&desk.inputs, &desk.masks, False, weights, n_vectors, out, Span(NULL, NULL))
    else:
        multiply(&desk.inputs, weights, n_vectors, out, False)


cdef void add_first_gradient(
    const Net* net, const Data* data, const Desk* desk, Matrix deltas, real* flat,
    Py_ssize_t upcoming,
) noexcept nogil:
    """The work is cut into slices, and a row from `upcoming` on is fetched during each."""
    cdef Factor inputs = desk.inputs
    cdef Span wanted
    cdef Py_ssize_t n_slices = inputs.n_rows, position, done = 0, share
    cdef Py_ssize_t n_vectors = vectors_for(net.layers[0].n_out)
    cdef Matrix out = below(weights_in(flat, net, 0), desk.first_column)
    share = max(inputs.n_live // (TILE_ROWS * n_slices) + 1, 2) * TILE_ROWS
    for position in range(upcoming, upcoming + n_slices):
        wanted = span_of_row(net, data, desk, position)
        if done < desk.inputs.n_live:
            inputs.slots, inputs.columns = desk.inputs.slots + done, desk.inputs.columns + done
            inputs.n_live = min(share, desk.inputs.n_live - done)
            if desk.scattered:
                add_scattered(&inputs, &desk.masks, True, deltas, n_vectors, out, wanted)
            else:
                add_crossed(&inputs, deltas, n_vectors, out, &wanted)
            done += share
        else:
            prefetch_bytes(wanted.start, (wanted.stop - wanted.start) * sizeof(real))


cdef inline void weigh_outputs(
    const Net* net, Desk* desk, Py_ssize_t index, Py_ssize_t n_rows
) noexcept nogil:
    """The sums of a later layer."""
    cdef const Layer* layer = &net.layers[index]
    dots(layer_part(desk, desk.outputs, layer - 1), n_rows, weights_in(net.parameters, net, index),
         layer.n_out, vectors_for(layer.n_in), layer_part(desk, desk.outputs, layer))


cdef void forward(
    const Net* net, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows, const Dropout* dropout
) noexcept nogil:
    """From the first layer's sums to the last one's."""
    cdef const Layer* layer
    cdef Py_ssize_t index, r, v
    cdef real* row
    cdef real* gates
    for index in range(net.last):
        layer = &net.layers[index]
        for r in range(n_rows):
            row = row_of(layer_part(desk, desk.outputs, layer), r)
            activate(layer, net.parameters + layer.biases, row)
            if dropout != NULL:
                gates = row_of(layer_part(desk, desk.gates, layer), r)
                draw_gates(dropout.key + (position + r) * net.last + index, dropout.rate,
                           layer.n_out, gates)
                for v in range(vectors_for(layer.n_out)):
                    # Backward, a gate carries the slope too, which needs the output as it was.
                    (<vreal*>row)[v], (<vreal*>gates)[v] = (
                        (<vreal*>row)[v] * (<vreal*>gates)[v],
                        through_slope(layer.activation, (<vreal*>row)[v], (<vreal*>gates)[v]),
                    )
        weigh_outputs(net, desk, index + 1, n_rows)


cdef void activate_last(const Net* net, Desk* desk, Py_ssize_t n_rows) noexcept nogil:
    cdef const Layer* layer = &net.layers[net.last]
    cdef Py_ssize_t r
    for r in range(n_rows):
        activate(layer, net.parameters + layer.biases,
                 row_of(layer_part(desk, desk.outputs, layer), r))


cdef void judge_rows(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows,
    const real* targets, double factor,
) noexcept nogil:
    """Add the rows' weighted losses to the desk's, and set the last layer's deltas."""
    cdef const Layer* layer = &net.layers[net.last]
    cdef Matrix outputs = layer_part(desk, desk.outputs, layer)
    cdef Matrix deltas = layer_part(desk, desk.deltas, layer)
    cdef double weight, loss = 0
    cdef Py_ssize_t r
    for r in range(n_rows):
        weight = weight_at(data, position + r)
        loss += weight * judge(net, row_of(outputs, r), targets + r * layer.stride,
                               weight * factor, row_of(deltas, r))
    desk.loss += loss


cdef inline void pull_back(
    const Net* net, Desk* desk, Py_ssize_t index, Py_ssize_t n_rows
) noexcept nogil:
    """From a layer's deltas to the derivatives by the outputs of the one before."""
    cdef const Layer* layer = &net.layers[index]
    cdef Factor deltas = whole(net, layer_part(desk, desk.deltas, layer), n_rows, layer.n_out)
    multiply(&deltas, weights_in(net.parameters, net, index), vectors_for(layer.n_in),
             layer_part(desk, desk.deltas, layer - 1), False)


cdef void backward(const Net* net, Desk* desk, Py_ssize_t n_rows, bint gated) noexcept nogil:
    """From the last layer's deltas to all the others."""
    cdef const Layer* layer
    cdef Py_ssize_t index, r, v
    cdef real* row
    for index in range(net.last, 0, -1):
        pull_back(net, desk, index, n_rows)
        layer = &net.layers[index - 1]
        for r in range(n_rows):
            row = row_of(layer_part(desk, desk.deltas, layer), r)
            if gated:
                for v in range(vectors_for(layer.n_out)):
                    (<vreal*>row)[v] *= (<vreal*>row_of(layer_part(desk, desk.gates, layer), r))[v]
            else:
                apply_slopes(layer, row_of(layer_part(desk, desk.outputs, layer), r), row)


cdef void add_later_gradients(
    const Net* net, const Desk* desk, Py_ssize_t n_rows, real* flat
) noexcept nogil:
    """Of all parameters but the first layer's weights."""
    cdef const Layer* layer
    cdef Factor deltas
    cdef Py_ssize_t index, r
    for index in range(net.last + 1):
        layer = &net.layers[index]
        deltas = whole(net, layer_part(desk, desk.deltas, layer), n_rows, layer.n_out)
        for r in range(n_rows):
            add_scaled(flat + layer.biases, 1, row_of(deltas.values, r), vectors_for(layer.n_out))
        if index:
            add_crossed(&deltas, layer_part(desk, desk.outputs, layer - 1),
                        vectors_for(layer.n_in), weights_in(flat, net, index))


cdef inline void add_gradients(
    const Net* net, const Data* data, const Desk* desk, Py_ssize_t n_rows, real* flat
) noexcept nogil:
    add_later_gradients(net, desk, n_rows, flat)
    add_first_gradient(net, data, desk, layer_part(desk, desk.deltas, net.layers), flat,
                       desk.next_position)


cdef inline void begin_block(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows
) noexcept nogil:
    load_inputs(net, data, desk, position, n_rows, 0, net.n_inputs)
    weigh_inputs(net, desk, net.parameters, layer_part(desk, desk.outputs, net.layers))


cdef inline void end_block(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows,
    double factor,
) noexcept nogil:
    if data.n_targets > 0:
        load_targets(net, data, desk, position, n_rows)
        judge_rows(net, data, desk, position, n_rows, desk.targets, factor)
    else:
        activate_last(net, desk, n_rows)


cdef inline void run_forward(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows,
    const Dropout* dropout, double factor,
) noexcept nogil:
    """From the rows to the outputs and, given targets, to the loss and the last layer's deltas."""
    begin_block(net, data, desk, position, n_rows)
    forward(net, desk, position, n_rows, dropout)
    end_block(net, data, desk, position, n_rows, factor)


cdef int step_repeatedly(
    const Net* net, const Data* data, Desk* desk, double rate, Py_ssize_t n_steps, double* loss
) except -1 nogil:
    """Plain descent on the first row. `loss` gets the first, or the one that is not finite."""
    cdef double work = 0
    cdef Py_ssize_t turn
    for turn in range(n_steps):
        desk.loss = 0
        run_forward(net, data, desk, 0, 1, NULL, -rate)
        if not turn or not isfinite(desk.loss):
            loss[0] = desk.loss
        if desk.bad_input or not isfinite(desk.loss):
            break
        backward(net, desk, 1, False)
        add_gradients(net, data, desk, 1, net.parameters)
        heed_signals(&work, 4 * row_cost(net, data))
    return 0
