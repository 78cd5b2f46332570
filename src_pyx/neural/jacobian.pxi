# Derivatives of each output by each parameter, in the order that users see: layer by layer, the
# weights by input and then by output, and then the biases.
#
# With `curvature`, rows are mixed so that J'J is the Gauss-Newton matrix of the weighted loss.

from cython cimport floating
from libc.math cimport fabs

cdef struct Jacobian:
    Job* job
    char* out
    Py_ssize_t width
    bint single, curvature
    double least_error  # The absolute loss is bounded by a parabola; this caps its curvature.
    Matrix sensitivity, spare  # Of a recurrent state to the first layer's parameters.


cdef inline Jacobian new_jacobian(const Net* net, Job* job) noexcept nogil:
    cdef Jacobian task
    cdef Py_ssize_t index
    memset(&task, 0, sizeof(task))
    task.job, task.single = job, sizeof(real) == sizeof(float)
    for index in range(net.last + 1):
        task.width += (net.layers[index].n_in + 1) * net.layers[index].n_out
    return task


cdef void seed_deltas(
    const Jacobian* task, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows, Py_ssize_t output
) noexcept nogil:
    cdef const Net* net = task.job.net
    cdef const Layer* layer = &net.layers[net.last]
    cdef double square
    cdef real* outputs
    cdef real* deltas
    cdef Py_ssize_t r
    for r in range(n_rows):
        outputs = row_of(layer_part(desk, desk.outputs, layer), r)
        deltas = row_of(layer_part(desk, desk.deltas, layer), r)
        square = weight_at(&task.job.data, position + r) if task.curvature else 1
        memset(deltas, 0, layer.stride * sizeof(real))
        if task.curvature and net.loss == CROSS_ENTROPY:
            square *= outputs[output]
            if layer.activation == SOFTMAX:
                set_scaled(deltas, -sqrt(square), outputs, vectors_for(layer.n_out))
            else:
                square *= 1 - outputs[output]
            deltas[output] += sqrt(square)
            continue
        if task.curvature and net.loss == ABSOLUTE:
            square /= max(
                fabs(outputs[output] - desk.targets[r * layer.stride + output]), task.least_error
            )
        deltas[output] = sqrt(square)
        apply_slopes(layer, outputs, deltas)


cdef inline void write_scaled(
    floating* out, real factor, const real* row, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        out[j] = <floating>(factor * row[j])


cdef inline void write_row(
    const Jacobian* task, const Desk* desk, Py_ssize_t r, floating* out
) noexcept nogil:
    cdef const Net* net = task.job.net
    cdef const Layer* layer = net.layers
    cdef const real* deltas = row_of(layer_part(desk, desk.deltas, layer), r)
    cdef const real* inputs = row_of(desk.inputs.values, r)
    cdef Py_ssize_t index, k, count = (layer.n_in + 1) * layer.n_out
    cdef Factor pulled = whole(net, Matrix(<real*>deltas, 0), 1, layer.n_out)
    if net.recurrent:
        multiply(&pulled, task.sensitivity, vectors_for(count), task.spare, False)
        write_scaled(out, 1, task.spare.start, count)
    else:
        if desk.inputs.n_live < layer.n_in:
            memset(out, 0, count * sizeof(floating))
        for k in range(desk.inputs.n_live):
            write_scaled(out + desk.columns[k] * layer.n_out, inputs[desk.inputs.slots[k]], deltas,
                         layer.n_out)
        write_scaled(out + layer.n_in * layer.n_out, 1, deltas, layer.n_out)
    for index in range(1, net.last + 1):
        out += (layer.n_in + 1) * layer.n_out
        inputs = row_of(layer_part(desk, desk.outputs, layer), r)
        layer = &net.layers[index]
        deltas = row_of(layer_part(desk, desk.deltas, layer), r)
        if layer.n_out == 1:
            write_scaled(out, deltas[0], inputs, layer.n_in)
        else:
            for k in range(layer.n_in):
                write_scaled(out + k * layer.n_out, inputs[k], deltas, layer.n_out)
        write_scaled(out + layer.n_in * layer.n_out, 1, deltas, layer.n_out)


cdef void write_block(
    const Jacobian* task, Desk* desk, Py_ssize_t position, Py_ssize_t n_rows
) noexcept nogil:
    cdef const Net* net = task.job.net
    cdef Py_ssize_t n_outputs = net.layers[net.last].n_out, output, r, at
    for output in range(n_outputs):
        seed_deltas(task, desk, position, n_rows, output)
        if net.recurrent:
            pull_back(net, desk, 1, n_rows)
        else:
            backward(net, desk, n_rows, False)
        for r in range(n_rows):
            at = ((position + r) * n_outputs + output) * task.width
            if task.single:
                write_row(task, desk, r, <float*>task.out + at)
            else:
                write_row(task, desk, r, <double*>task.out + at)


cdef void advance_sensitivity(const Jacobian* task, Desk* desk, const real* state) noexcept nogil:
    """Real-time recurrent learning: S = slopes * (W_feedback' S + the row's own derivatives)."""
    cdef const Net* net = task.job.net
    cdef const Layer* layer = net.layers
    cdef Py_ssize_t n_units = layer.n_out, n_vectors = vectors_for((layer.n_in + 1) * n_units), j, k
    cdef Factor feedback = whole(net, feedback_in(net.parameters, net), n_units, n_units)
    cdef real* row
    memset(task.spare.start, 0, n_units * task.spare.stride * sizeof(real))
    add_crossed(&feedback, task.sensitivity, n_vectors, task.spare)
    for j in range(vectors_for(n_units)):
        (<vreal*>desk.gates)[j] = through_slope(
            layer.activation, (<vreal*>desk.outputs)[j], splat(1)
        )
    for j in range(n_units):
        row = row_of(task.spare, j)
        for k in range(desk.inputs.n_live):
            row[desk.columns[k] * n_units + j] += desk.inputs.values.start[desk.inputs.slots[k]]
        for k in range(n_units):
            row[(net.n_inputs + k) * n_units + j] += state[k]
        row[layer.n_in * n_units + j] += 1
        for k in range(n_vectors):
            (<vreal*>row_of(task.sensitivity, j))[k] = flushed(desk.gates[j] * (<vreal*>row)[k])


cdef void write_part(void* pointer, Py_ssize_t part) noexcept nogil:
    cdef const Jacobian* task = <Jacobian*>pointer
    cdef const Job* job = task.job
    cdef const Net* net = job.net
    cdef Desk* desk = &job.desks[part]
    cdef Py_ssize_t position = job.data.n_rows * part // job.n_parts, n_rows
    cdef Py_ssize_t stop = job.data.n_rows * (part + 1) // job.n_parts
    while position < stop:
        n_rows = min(desk.capacity, stop - position)
        if net.recurrent:  # One row at a time.
            run_block(net, &job.data, desk, position, 1, job.line.state)
            advance_sensitivity(task, desk, job.line.state)
            memcpy(job.line.state, desk.outputs, net.layers[0].stride * sizeof(real))
            end_block(net, &job.data, desk, position, 1, 1)
        else:
            run_forward(net, &job.data, desk, position, n_rows, NULL, 1)
        write_block(task, desk, position, n_rows)
        position += n_rows
