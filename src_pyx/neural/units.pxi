# Activations and losses, for one row. Each keeps the row's padding zero.

from libc.math cimport INFINITY, log
from libc.stdint cimport uint32_t

# Probabilities stop at exp(-FAINTEST), so that neither they nor their products are subnormal.
cdef enum:
    FAINTEST = 40 + 65 * (sizeof(real) - 4)


cdef inline vreal activated(Py_ssize_t activation, vreal z) noexcept nogil:
    cdef vreal rise
    if activation == RELU:
        return vmax(splat(0), z)
    if activation == TANH:
        rise = vexpm1(vmax(splat(-80), vmin(splat(80), z + z)))
        return rise / (rise + splat(2))
    if activation == LOGISTIC:
        z = vmin(splat(FAINTEST), -z)
        return if_below(z, splat(INFINITY), splat(1) / (splat(1) + vexp(z)), z)  # Keeps NaN.
    return z


cdef inline vreal through_slope(Py_ssize_t activation, vreal output, vreal delta) noexcept nogil:
    if activation == RELU:
        return if_below(splat(0), output, delta, splat(0))
    if activation == TANH:
        return delta * (splat(1) - output * output)
    if activation == LOGISTIC:
        return delta * (output * (splat(1) - output))
    return delta


cdef inline void activate_as(
    Py_ssize_t activation, Py_ssize_t count, const real* biases, real* row
) noexcept nogil:
    cdef Py_ssize_t v
    cdef vreal output
    for v in range(vectors_for(count)):
        output = activated(activation, (<vreal*>row)[v] + (<vreal*>biases)[v])
        (<vreal*>row)[v] = first_lanes(count - v * LANES, output, splat(0))


cdef inline double softmax(
    Py_ssize_t count, const real* biases, real* row, const real* targets
) noexcept nogil:
    """Returns the cross-entropy, if there are targets."""
    cdef vreal* scores = <vreal*>row
    cdef vreal top = splat(-INFINITY), total = splat(0), matched = splat(0), z
    cdef Py_ssize_t v
    cdef real norm
    for v in range(vectors_for(count)):
        z = scores[v] + (<vreal*>biases)[v]
        scores[v] = first_lanes(count - v * LANES, z, splat(-INFINITY))
        top = vmax(top, scores[v])
    top = splat(largest_lane(top))
    for v in range(vectors_for(count)):
        z = scores[v] - top
        if targets != NULL:
            matched += first_lanes(count - v * LANES, z, splat(0)) * (<vreal*>targets)[v]
        scores[v] = if_below(z, splat(INFINITY), vexp(vmax(splat(-FAINTEST), z)), z)
        scores[v] = first_lanes(count - v * LANES, scores[v], splat(0))
        total += scores[v]
    norm = sum_lanes(total)
    set_scaled(row, 1 / norm, row, vectors_for(count))
    return 0 if targets == NULL else log(norm) - sum_lanes(matched)


cdef inline void activate(const Layer* layer, const real* biases, real* row) noexcept nogil:
    """From weighted sums to outputs."""
    if layer.activation == RELU:
        activate_as(RELU, layer.n_out, biases, row)
    elif layer.activation == SOFTMAX:
        softmax(layer.n_out, biases, row, NULL)
    else:
        activate_as(layer.activation, layer.n_out, biases, row)


cdef inline void apply_slopes(const Layer* layer, const real* outputs, real* row) noexcept nogil:
    """From derivatives by the outputs to derivatives by the weighted sums."""
    cdef const vreal* output = <vreal*>outputs
    cdef vreal* delta = <vreal*>row
    cdef vreal mean = splat(0)
    cdef Py_ssize_t v, n_vectors = vectors_for(layer.n_out), activation = layer.activation
    if activation != SOFTMAX:
        for v in range(n_vectors):
            delta[v] = through_slope(activation, output[v], delta[v])
        return
    for v in range(n_vectors):
        mean += output[v] * delta[v]
    mean = splat(sum_lanes(mean))
    for v in range(n_vectors):
        delta[v] = output[v] * (delta[v] - mean)


cdef inline double binary_cross_entropy(
    Py_ssize_t count, const real* biases, const real* sums, const real* targets, real* spare
) noexcept nogil:
    cdef double total = 0, product = 1, z
    cdef Py_ssize_t j
    for j in range(vectors_for(count)):
        (<vreal*>spare)[j] = vexp(-absolute((<vreal*>sums)[j] + (<vreal*>biases)[j]))
    for j in range(count):
        z = sums[j] + biases[j]
        total += max(z, 0.0) - z * targets[j]
        product *= 1.0 + spare[j]
        if j % 512 == 511:  # One logarithm serves as many factors as cannot overflow.
            total, product = total + log(product), 1
    return total + log(product)


cdef inline double judge(
    const Net* net, real* row, const real* targets, real factor, real* deltas
) noexcept nogil:
    """Activate the last layer's sums, and return the loss. `deltas` gets `factor` x its slopes."""
    cdef const Layer* layer = &net.layers[net.last]
    cdef const real* biases = net.parameters + layer.biases
    cdef vreal error, total = splat(0), sign
    cdef double loss = 0
    cdef Py_ssize_t v
    if net.loss == CROSS_ENTROPY and layer.activation == SOFTMAX:
        loss = softmax(layer.n_out, biases, row, targets)
    else:
        if net.loss == CROSS_ENTROPY:
            loss = binary_cross_entropy(layer.n_out, biases, row, targets, deltas)
        activate(layer, biases, row)
    for v in range(vectors_for(layer.n_out)):
        error = (<vreal*>row)[v] - (<vreal*>targets)[v]
        if net.loss == ABSOLUTE:
            total += absolute(error)
            sign = if_below(splat(0), error, splat(1), splat(0))
            error = if_below(error, splat(0), splat(-1), sign)
        elif net.loss == SQUARED:
            total += splat(0.5) * error * error
        (<vreal*>deltas)[v] = factor * error
    if net.loss == CROSS_ENTROPY:
        return loss
    apply_slopes(layer, row, deltas)
    return sum_lanes(total)


cdef inline void draw_gates(uint64_t key, double rate, Py_ssize_t count, real* out) noexcept nogil:
    """Dropout's factors: 0 with probability `rate`, and else 1 / (1 - rate). A hash of `key`."""
    cdef uint32_t limit = <uint32_t>(rate * 4294967296.0), start, bits
    cdef real kept = 1 / (1 - rate)
    cdef Py_ssize_t j
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ key >> 27) * 0x94D049BB133111EBULL
    start = <uint32_t>(key >> 32)
    for j in range(vectors_for(count) * LANES):
        bits = start + <uint32_t>j * 0x9E3779B9U
        bits = (bits ^ bits >> 16) * 0x85EBCA6BU
        bits = (bits ^ bits >> 13) * 0xC2B2AE35U
        out[j] = kept if bits >= limit else 0
