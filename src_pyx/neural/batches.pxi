# The loss and gradient of a batch, which every trainer shares, and the mini-batch updates.
#
# A batch is cut into parts by its shape alone. Each part sums its own gradient, and those are added
# in order, so the number of threads changes no result.

from libc.math cimport NAN, pow, sqrt

# One step: g = gradient / (rows * mean_weight) + penalty / rows * w, and then SGD or Adam on g.
cdef struct Rule:
    bint adam, nesterov
    double rate, penalty, mean_weight, momentum, second_momentum, epsilon
    long long n_steps  # Taken before this one.

cdef struct Job:
    const Net* net
    Data data
    Desk* desks
    Py_ssize_t n_parts, start, stop
    int n_threads
    double work
    bint clears  # Whether the desks' gradients start from zero.
    const Dropout* dropout
    real* out
    Timeline line
    Rule rule
    real* velocity
    real* squares
    Py_ssize_t batch_rows


cdef void run_part(void* pointer, Py_ssize_t part) noexcept nogil:
    cdef const Job* job = <Job*>pointer
    cdef const Net* net = job.net
    cdef Desk* desk = &job.desks[part]
    cdef Py_ssize_t position = job.start + (job.stop - job.start) * part // job.n_parts, n_rows
    cdef Py_ssize_t stop = job.start + (job.stop - job.start) * (part + 1) // job.n_parts
    if desk.gradient != NULL and job.clears:
        memset(desk.gradient, 0, net.size * sizeof(real))
    while position < stop:
        n_rows = min(desk.capacity, stop - position)
        run_forward(net, &job.data, desk, position, n_rows, job.dropout, 1)
        if job.out != NULL:
            store_outputs(net, desk, n_rows, job.out + position * net.layers[net.last].n_out)
        if desk.gradient != NULL:
            backward(net, desk, n_rows, job.dropout != NULL)
            add_gradients(net, &job.data, desk, n_rows, desk.gradient)
        position += n_rows


cdef int run_batch(Job* job, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    """Add to the desks' losses, and set their gradients if they have any."""
    cdef double cost = row_cost(job.net, &job.data)
    cdef Py_ssize_t n_rounds = 1 + <Py_ssize_t>((stop - start) * cost / WORK_BETWEEN_SIGNALS / 4)
    cdef Py_ssize_t turn
    if job.net.recurrent:
        if job.desks.gradient != NULL:
            memset(job.desks.gradient, 0, job.net.size * sizeof(real))
        return run_through_time(
            job.net, &job.data, job.desks, &job.line, start, stop, job.out, &job.work
        )
    for turn in range(n_rounds):
        job.clears = turn == 0
        job.start = start + (stop - start) * turn // n_rounds
        job.stop = start + (stop - start) * (turn + 1) // n_rounds
        each_part(run_part, job, job.n_parts, job.n_threads)
        heed_signals(&job.work, (job.stop - job.start) * cost)
    return 0


cdef double total_loss(const Job* job) noexcept nogil:
    """NaN if an input was not finite."""
    cdef double loss = 0
    cdef Py_ssize_t part
    for part in range(job.n_parts):
        loss += NAN if job.desks[part].bad_input else job.desks[part].loss
    return loss


cdef inline vreal summed_gradient(const Desk* desks, Py_ssize_t count, Py_ssize_t v) noexcept nogil:
    cdef vreal total = (<vreal*>desks.gradient)[v]
    cdef Py_ssize_t part
    for part in range(1, count):
        total += (<vreal*>desks[part].gradient)[v]
    return total


cdef inline void update_range(
    const Job* job, const Desk* desks, Py_ssize_t n_desks, Py_ssize_t start, Py_ssize_t stop,
    real penalty,
) noexcept nogil:
    cdef Rule rule = job.rule
    cdef vreal* w = <vreal*>job.net.parameters
    cdef vreal* velocity = <vreal*>job.velocity
    cdef vreal* squares = <vreal*>job.squares
    cdef real scale = 1 / (job.batch_rows * rule.mean_weight), rate = rule.rate
    cdef real momentum = rule.momentum, fresh = 1 - rule.momentum, epsilon = rule.epsilon
    cdef real second = rule.second_momentum, second_fresh = 1 - rule.second_momentum
    cdef vreal g, moved, square
    cdef Py_ssize_t v
    if rule.adam:
        rate = rule.rate * sqrt(1 - pow(rule.second_momentum, rule.n_steps + 1)) / (
            1 - pow(rule.momentum, rule.n_steps + 1)
        )
    for v in range(start, stop):
        g = scale * summed_gradient(desks, n_desks, v) + penalty * w[v]
        if rule.adam:
            moved = flushed(momentum * velocity[v] + fresh * g)
            square = flushed(second * squares[v] + second_fresh * (g * g))
            velocity[v], squares[v] = moved, square
            w[v] = flushed(w[v] - rate * (moved / (square_root(square) + splat(epsilon))))
        elif momentum:
            moved = flushed(momentum * velocity[v] - rate * g)
            velocity[v] = moved
            if rule.nesterov:
                moved = momentum * moved - rate * g
            w[v] += moved
        else:
            w[v] -= rate * g


cdef void update(
    const Job* job, const Desk* desks, Py_ssize_t n_desks, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Step a range of vectors of the parameters. Biases bear no penalty."""
    cdef Py_ssize_t biases = job.net.layers[0].biases // LANES
    update_range(job, desks, n_desks, start, min(stop, biases), job.rule.penalty / job.batch_rows)
    update_range(job, desks, n_desks, max(start, biases), stop, 0)


cdef void update_part(void* pointer, Py_ssize_t part) noexcept nogil:
    cdef const Job* job = <Job*>pointer
    cdef Py_ssize_t n_vectors = job.net.size // LANES
    update(job, job.desks, job.n_parts,
           n_vectors * part // job.n_threads, n_vectors * (part + 1) // job.n_threads)


cdef int descend_by_batches(Job* job, Py_ssize_t batch_size) except -1 nogil:
    """Stops before the update of a batch whose loss is not finite."""
    cdef Py_ssize_t start = 0
    while start < job.data.n_rows:
        job.batch_rows = min(batch_size, job.data.n_rows - start)
        run_batch(job, start, start + job.batch_rows)
        if not isfinite(total_loss(job)):
            break
        each_part(update_part, job, job.n_threads, job.n_threads)
        job.rule.n_steps += 1
        start += job.batch_rows
        heed_signals(&job.work, 30.0 * job.net.size)
    return 0
