# Exact per-sample descent, which reads the first layer's weights once for a block of rows.
#
# Each step adds a multiple of x' delta to those weights W. So with W as it was before the block,
# row t's sums are x_t W, plus <x_t, x_s> delta_s for each earlier row s. The products with W, and
# the inner products, are matrix products that threads share by columns. Only the later layers go
# row by row. Momentum and the penalty are a linear map of each weight and its velocity, so they
# only put factors on those terms. A zero input's weights wait, and catch up by a power of the map.

cdef enum:
    LONGEST_BLOCK = 24
    MOST_STRIPS = 8

cdef struct Map:  # (w, v) becomes (ww * w + wv * v, vw * w + vv * v).
    double ww, wv, vw, vv

cdef struct Strip:  # A part's columns of a block of rows.
    Desk desk
    Matrix velocity_sums, gram

cdef struct Online:
    Job* job
    bint plain, has_velocity  # Plain descent has neither momentum nor a penalty.
    Strip* current  # The block to step through, part by part.
    Strip* coming
    Py_ssize_t position, n_current, n_coming  # The position is that of the coming block.
    Py_ssize_t* clocks  # For each column, the steps that its weights have taken.
    Matrix deltas, weight_moves, velocity_moves
    real* shares
    Map[LONGEST_BLOCK + 1] powers
    # What a unit of gradient has added to the weight and the velocity, so many steps later.
    double[LONGEST_BLOCK] to_weight, to_velocity
    Strip[2 * MOST_STRIPS] strips
    Desk desk  # For one row's way through the later layers.


cdef inline Map composed(Map a, Map b) noexcept nogil:
    return Map(a.ww * b.ww + a.wv * b.vw, a.ww * b.wv + a.wv * b.vv,
               a.vw * b.ww + a.vv * b.vw, a.vw * b.wv + a.vv * b.vv)


cdef inline Map power_of(const Online* online, Py_ssize_t exponent) noexcept nogil:
    cdef Map result = online.powers[exponent % LONGEST_BLOCK], square = online.powers[LONGEST_BLOCK]
    exponent //= LONGEST_BLOCK
    while exponent:
        if exponent & 1:
            result = composed(result, square)
        square = composed(square, square)
        exponent >>= 1
    return result


cdef void tabulate_rule(Online* online) noexcept nogil:
    cdef Rule rule = online.job.rule
    cdef double lead = rule.momentum if rule.nesterov else 0, decay = rule.rate * rule.penalty
    cdef double step = -rule.rate / rule.mean_weight
    cdef Map one = Map(1 - (1 + lead) * decay, rule.momentum * (lead if rule.nesterov else 1),
                       -decay, rule.momentum)
    cdef Py_ssize_t t
    online.powers[0] = Map(1, 0, 0, 1)
    for t in range(LONGEST_BLOCK):
        online.powers[t + 1] = composed(one, online.powers[t])
        online.to_weight[t] = step * ((1 + lead) * online.powers[t].ww + online.powers[t].wv)
        online.to_velocity[t] = step * ((1 + lead) * online.powers[t].vw + online.powers[t].vv)


cdef inline void catch_up(const Online* online, Py_ssize_t column) noexcept nogil:
    cdef const Net* net = online.job.net
    cdef Py_ssize_t behind = online.position - online.clocks[column], v
    if not behind:
        return
    cdef Map power = power_of(online, behind)
    cdef real growth = power.ww - 1, wv = power.wv, vw = power.vw, vv = power.vv
    cdef vreal* w = <vreal*>row_of(weights_in(net.parameters, net, 0), column)
    cdef vreal* velocity
    online.clocks[column] = online.position
    if not online.has_velocity:
        add_scaled(<real*>w, growth, <real*>w, vectors_for(net.layers[0].n_out))
        return
    velocity = <vreal*>row_of(weights_in(online.job.velocity, net, 0), column)
    for v in range(vectors_for(net.layers[0].n_out)):
        w[v], velocity[v] = (
            w[v] + (growth * w[v] + wv * velocity[v]), flushed(vw * w[v] + vv * velocity[v])
        )


cdef void catch_up_live(const Online* online, const Desk* desk) noexcept nogil:
    cdef Py_ssize_t k
    if not online.plain:
        for k in range(desk.inputs.n_live):
            catch_up(online, desk.first_column + desk.columns[k])


cdef inline Py_ssize_t first_column_of(const Job* job, Py_ssize_t part) noexcept nogil:
    """The first part is narrower, since the others load their rows while it takes the steps."""
    return job.net.n_inputs * max(8 * part - 1, 0) // (8 * job.n_parts - 1)


cdef void load_strip(const Online* online, Py_ssize_t part) noexcept nogil:
    """A part's columns of the coming block, and their inner products."""
    cdef const Job* job = online.job
    cdef Strip* strip = &online.coming[part]
    cdef Py_ssize_t first = first_column_of(job, part), n_rows = online.n_coming, top
    if not n_rows:
        return
    load_inputs(job.net, &job.data, &strip.desk, online.position, n_rows, first,
                first_column_of(job, part + 1) - first)
    for top in range(0, n_rows, 4):
        dots(below(strip.desk.inputs.values, top), min(4, n_rows - top), strip.desk.inputs.values,
             min(top + 4, n_rows), vectors_for(n_slots(&job.data, &strip.desk)),
             below(strip.gram, top))
    for top in range(n_rows if part else 0):
        claim_row(layer_part(&strip.desk, strip.desk.outputs, job.net.layers), top)


cdef void turn_strip(void* pointer, Py_ssize_t part) noexcept nogil:
    """For a part's columns: apply the current block's steps, and weigh the coming block."""
    cdef const Online* online = <Online*>pointer
    cdef const Job* job = online.job
    cdef const Net* net = job.net
    cdef Desk* desk = &online.current[part].desk
    cdef Py_ssize_t upcoming = online.position + online.n_coming, column
    if part == 0:
        load_strip(online, 0)
    if online.n_current:
        if part:  # Another core wrote these, and one by one each would wait for it.
            prefetch_bytes(online.weight_moves.start,
                           online.n_current * online.deltas.stride * sizeof(real))
        catch_up_live(online, desk)
        add_first_gradient(net, &job.data, desk, online.weight_moves, net.parameters, upcoming)
        if online.has_velocity:
            add_first_gradient(net, &job.data, desk, online.velocity_moves, job.velocity,
                               job.data.n_rows)
    if online.n_coming:
        desk = &online.coming[part].desk
        catch_up_live(online, desk)
        weigh_inputs(net, desk, net.parameters, layer_part(desk, desk.outputs, net.layers))
        if online.has_velocity:
            weigh_inputs(net, desk, job.velocity, online.coming[part].velocity_sums)
    elif not online.plain:
        for column in range(first_column_of(job, part), first_column_of(job, part + 1)):
            catch_up(online, column)


cdef inline void claim_row(Matrix rows, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(rows.stride * <Py_ssize_t>sizeof(real) // LINE):
        prefetch_to_write(<char*>row_of(rows, row) + line * LINE)


cdef inline void prefetch_sums(const Online* online, Py_ssize_t t) noexcept nogil:
    """Start to fetch what row t shares with other cores, which can take as long as its step."""
    cdef Py_ssize_t stride = online.deltas.stride, part
    if online.job.n_threads == 1 or t >= online.n_current:
        return
    claim_row(online.weight_moves, t)
    for part in range(1, online.job.n_parts):
        prefetch_bytes(online.current[part].desk.outputs + t * stride, stride * sizeof(real))
        prefetch_bytes(row_of(online.current[part].gram, t), t * sizeof(real))
        if online.has_velocity:
            prefetch_bytes(row_of(online.current[part].velocity_sums, t), stride * sizeof(real))


cdef inline void current_sums(const Online* online, Py_ssize_t t) noexcept nogil:
    """The first layer's sums for row t of the block, after the steps on the rows before it."""
    cdef const Job* job = online.job
    cdef Py_ssize_t n_vectors = vectors_for(job.net.layers.n_out), part, s
    cdef Factor shares = whole(job.net, Matrix(online.shares, 0), 1, t)
    cdef real* sums = online.desk.outputs
    cdef const Strip* strip
    set_scaled(online.shares, 1, row_of(online.current.gram, t), vectors_for(t))
    for part in range(1, job.n_parts):
        add_scaled(online.shares, 1, row_of(online.current[part].gram, t), vectors_for(t))
    for s in range(0 if online.plain else t):
        online.shares[s] *= online.to_weight[t - 1 - s]
    multiply(&shares, online.deltas, n_vectors, Matrix(sums, 0), False)
    for part in range(job.n_parts):
        strip = &online.current[part]
        add_scaled(sums, online.powers[t].ww, strip.desk.outputs + t * online.deltas.stride,
                   n_vectors)
        if online.has_velocity:
            add_scaled(sums, online.powers[t].wv, row_of(strip.velocity_sums, t), n_vectors)


cdef inline bint step_row(Online* online, Py_ssize_t t) noexcept nogil:
    """Step all but the first layer's weights, unless the loss is not finite."""
    cdef const Job* job = online.job
    cdef const Net* net = job.net
    cdef Desk* desk = &online.desk
    cdef Py_ssize_t n_vectors = vectors_for(net.layers.n_out), age = online.n_current - 1 - t
    cdef Py_ssize_t position = online.position - 1 - age, later = net.n_inputs * net.layers.stride
    cdef const real* targets = online.current.desk.targets + t * net.layers[net.last].stride
    current_sums(online, t)
    forward(net, desk, position, 1, job.dropout)
    # Plain descent scales the deltas, and adds the gradient straight to the parameters.
    judge_rows(net, &job.data, desk, position, 1, targets,
               online.to_weight[0] if online.plain else 1)
    if not isfinite(desk.loss):
        return False
    backward(net, desk, 1, job.dropout != NULL)
    set_scaled(row_of(online.deltas, t), 1, desk.deltas, n_vectors)
    if online.plain:
        add_later_gradients(net, desk, 1, net.parameters)
        return True
    memset(desk.gradient + later, 0, (net.size - later) * sizeof(real))
    add_later_gradients(net, desk, 1, desk.gradient)
    update(job, desk, 1, later // LANES, net.size // LANES)
    set_scaled(row_of(online.weight_moves, t), online.to_weight[age], desk.deltas, n_vectors)
    if online.has_velocity:
        set_scaled(row_of(online.velocity_moves, t), online.to_velocity[age], desk.deltas,
                   n_vectors)
    return True


cdef void step_or_load(void* pointer, Py_ssize_t part) noexcept nogil:
    cdef Online* online = <Online*>pointer
    cdef Py_ssize_t t
    if part:
        load_strip(online, part)
        return
    prefetch_sums(online, 0)
    prefetch_sums(online, 1)
    load_targets(online.job.net, &online.job.data, &online.current.desk,
                 online.position - online.n_current, online.n_current)
    for t in range(online.n_current):
        prefetch_sums(online, t + 2)
        if not step_row(online, t):
            return


cdef int descend_by_rows(Online* online) except -1 nogil:
    """Stops at a loss that is not finite. That changes no parameter if it is the first."""
    cdef Job* job = online.job
    cdef Py_ssize_t part
    cdef double work = 0
    tabulate_rule(online)
    job.batch_rows, online.position, online.n_current = 1, 0, 0
    online.n_coming = online.coming.desk.capacity
    while online.n_current or online.n_coming:
        each_part(step_or_load, online, job.n_parts, job.n_threads)
        if not isfinite(online.desk.loss):
            break
        each_part(turn_strip, online, job.n_parts, job.n_threads)
        for part in range(job.n_parts):
            if online.coming[part].desk.bad_input:
                online.desk.loss = NAN
                return 0
        online.current, online.coming = online.coming, online.current
        online.position += online.n_coming
        online.n_current = online.n_coming
        online.n_coming = min(online.n_coming, job.data.n_rows - online.position)
        heed_signals(&work, 4 * online.n_current * row_cost(job.net, &job.data))
    return 0


cdef void furnish_online(Arena* arena, Online* online, Job* job, Py_ssize_t n_rows) noexcept nogil:
    """Take the memory for blocks of `n_rows`."""
    cdef const Net* net = job.net
    cdef Py_ssize_t stride = net.layers[0].stride, part
    online.job, online.has_velocity = job, job.rule.momentum != 0
    online.plain = not online.has_velocity and job.rule.penalty == 0
    online.desk = new_desk(arena, net, &job.data, 1, True)
    online.shares = take_matrix(arena, 1, n_rows).start
    online.deltas = online.weight_moves = take_matrix(arena, n_rows, stride)
    if not online.plain:
        online.desk.gradient = take_matrix(arena, 1, net.size).start
        online.clocks = <Py_ssize_t*>take(arena, net.n_inputs, sizeof(Py_ssize_t))
        online.weight_moves = take_matrix(arena, n_rows, stride)
        online.velocity_moves = take_matrix(arena, n_rows, stride)
    online.current, online.coming = &online.strips[0], &online.strips[job.n_parts]
    for part in range(2 * job.n_parts):
        online.strips[part].desk = new_desk(arena, net, &job.data, n_rows, True)
        online.strips[part].velocity_sums = take_matrix(arena, n_rows, stride)
        online.strips[part].gram = take_matrix(arena, n_rows, stride_for(n_rows))
