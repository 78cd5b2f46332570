# An Elman network: two layers, of which the first also reads its own previous outputs, the state.

cdef struct Timeline:
    real* state  # Before the next row.
    real* checkpoints  # The state before each block of a batch.
    real* carried  # The derivative of later rows' losses by the state.


cdef inline Matrix feedback_in(real* flat, const Net* net) noexcept nogil:
    return below(weights_in(flat, net, 0), net.n_inputs)


cdef void run_block(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows,
    const real* state,
) noexcept nogil:
    """From the rows and the state before them to the last layer's sums."""
    cdef const Layer* layer = net.layers
    cdef Matrix outputs = layer_part(desk, desk.outputs, layer)
    cdef Factor previous = whole(net, Matrix(<real*>state, 0), 1, layer.n_out)
    cdef Py_ssize_t r
    begin_block(net, data, desk, position, n_rows)
    for r in range(n_rows):
        multiply(&previous, feedback_in(net.parameters, net), vectors_for(layer.n_out),
                 below(outputs, r), True)
        activate(layer, net.parameters + layer.biases, row_of(outputs, r))
        previous.values.start = row_of(outputs, r)
    weigh_outputs(net, desk, 1, n_rows)


cdef void unroll_block(
    const Net* net, const Data* data, Desk* desk, Py_ssize_t n_rows, const real* state,
    real* carried,
) noexcept nogil:
    """Backpropagation through time, which adds the block's gradient to the desk's."""
    cdef const Layer* layer = net.layers
    cdef Matrix outputs = layer_part(desk, desk.outputs, layer)
    cdef Matrix deltas = layer_part(desk, desk.deltas, layer)
    cdef Py_ssize_t n_vectors = vectors_for(layer.n_out), r, v
    cdef Factor previous
    pull_back(net, desk, 1, n_rows)
    for r in range(n_rows - 1, -1, -1):
        for v in range(n_vectors):
            (<vreal*>row_of(deltas, r))[v] += flushed(
                first_lanes(layer.n_out - v * LANES, (<vreal*>carried)[v], splat(0))
            )
        apply_slopes(layer, row_of(outputs, r), row_of(deltas, r))
        dots(below(deltas, r), 1, feedback_in(net.parameters, net), layer.n_out, n_vectors,
             Matrix(carried, 0))
    add_gradients(net, data, desk, n_rows, desk.gradient)
    previous = whole(net, Matrix(<real*>state, 0), 1, layer.n_out)
    add_crossed(&previous, deltas, n_vectors, feedback_in(desk.gradient, net))
    previous = whole(net, outputs, n_rows - 1, layer.n_out)
    if n_rows > 1:
        add_crossed(&previous, below(deltas, 1), n_vectors, feedback_in(desk.gradient, net))


cdef int run_through_time(
    const Net* net, const Data* data, Desk* desk, Timeline* line, Py_ssize_t start,
    Py_ssize_t stop, real* out, double* work,
) except -1 nogil:
    """Advance the state over the rows, and add their loss and any gradient to the desk's.

    Only the last block's outputs are still there on the way back, so the others are run again.
    """
    cdef Py_ssize_t stride = net.layers[0].stride, block, position, n_rows
    cdef Py_ssize_t n_blocks = (stop - start + desk.capacity - 1) // desk.capacity
    cdef double loss
    for block in range(n_blocks):
        position = start + block * desk.capacity
        n_rows = min(desk.capacity, stop - position)
        memcpy(line.checkpoints + block * stride, line.state, stride * sizeof(real))
        run_block(net, data, desk, position, n_rows, line.state)
        end_block(net, data, desk, position, n_rows, 1)
        memcpy(line.state, desk.outputs + (n_rows - 1) * stride, stride * sizeof(real))
        if out != NULL:
            store_outputs(net, desk, n_rows, out + position * net.layers[1].n_out)
        heed_signals(work, n_rows * row_cost(net, data))
    if desk.gradient == NULL:
        return 0
    loss = desk.loss
    memset(line.carried, 0, stride * sizeof(real))
    for block in range(n_blocks - 1, -1, -1):
        position = start + block * desk.capacity
        n_rows = min(desk.capacity, stop - position)
        if block < n_blocks - 1:
            run_block(net, data, desk, position, n_rows, line.checkpoints + block * stride)
            end_block(net, data, desk, position, n_rows, 1)
        unroll_block(net, data, desk, n_rows, line.checkpoints + block * stride, line.carried)
        heed_signals(work, 2 * n_rows * row_cost(net, data))
    desk.loss = loss
    return 0
