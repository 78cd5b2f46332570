# Turns Python's arguments into the structures, and checks all that the loops rely on.

cdef object ndarray = np.ndarray, empty = np.empty, DTYPE = np.dtype(f"f{sizeof(real)}")
cdef tuple NUMBERS = (int, float, np.integer, np.floating)


cdef int check_table(const Py_ssize_t[:, ::1] table, Py_ssize_t size) except -1:
    require(table.shape[0] > 0 and table.shape[1] * sizeof(Py_ssize_t) == sizeof(Layer), "layers")
    cdef const Layer* layers = <const Layer*>&table[0, 0]
    cdef Py_ssize_t index, weights = 0, before = 0
    cdef Layer layer
    for index in range(table.shape[0]):
        layer = layers[index]
        require(0 < layer.n_out <= layer.stride and layer.stride * sizeof(real) % LINE == 0
                and layer.n_in > 0 and (not index or layer.n_in == layers[index - 1].n_out)
                and layer.weights == weights and layer.before == before
                and layer.biases == layers.biases + before, "layers that follow each other")
        weights += layer.n_out * layers[index - 1].stride if index else layer.n_in * layer.stride
        before += layer.stride
    return require(layers.biases == weights and weights + before == size, "all parameters")


cdef inline real* address_of(array) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef real* start = <real*>view.buf
    PyBuffer_Release(&view)
    return start


cdef inline int view_plain(array, Py_ssize_t width, Data* data) except -1:
    """The axes of a contiguous array of rows of `real`, and 0 for anything else.

    A typed memoryview would take longer than a small network's forward pass.
    """
    cdef Py_buffer view
    memset(data, 0, sizeof(Data))
    if type(array) is not ndarray or array.dtype is not DTYPE:
        return 0
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef int n_axes = view.ndim
    data.values, data.n_rows = <real*>view.buf, view.len // (width * sizeof(real))
    if not (
        1 <= n_axes <= 2 and data.n_rows and <size_t>view.buf % sizeof(real) == 0
        and view.shape[n_axes - 1] == width and view.strides[n_axes - 1] == sizeof(real)
        and (data.n_rows == 1 or view.strides[0] == width * <Py_ssize_t>sizeof(real))
    ):
        n_axes = 0
    PyBuffer_Release(&view)
    return n_axes


cdef bint targets_suit(
    const Net* net, const real* targets, Py_ssize_t n_rows, Py_ssize_t n_targets
) noexcept:
    """Whether they are finite outputs, probabilities or class numbers, as the network needs."""
    cdef const Layer* layer = &net.layers[net.last]
    cdef Py_ssize_t j, r
    cdef double total
    if n_targets != layer.n_out:
        return n_targets == 1 and layer.activation == SOFTMAX and are_classes(
            targets, n_rows, layer.n_out
        )
    for r in range(n_rows):
        total = 0
        for j in range(r * n_targets, (r + 1) * n_targets):
            if not (0 <= targets[j] <= 1 if net.loss == CROSS_ENTROPY else isfinite(targets[j])):
                return False
            total += targets[j]
        if net.loss == CROSS_ENTROPY and layer.activation == SOFTMAX and fabs(total - 1) > 1e-4:
            return False
    return True


cdef inline bint are_classes(const real* numbers, Py_ssize_t count, Py_ssize_t limit) noexcept:
    cdef Py_ssize_t r
    for r in range(count):
        if not (0 <= numbers[r] < limit and numbers[r] == <Py_ssize_t>numbers[r]):
            return False
    return True


cdef inline int view_example(const Net* net, x, y, Data* data, real* number) except -1:
    """Whether `x` is one plain row, and `y` its target or None. `number` may come to hold `y`."""
    cdef Py_ssize_t n_outputs = net.layers[net.last].n_out
    cdef Data wanted
    if view_plain(x, net.n_inputs, data) != 1 or net.recurrent:
        return False
    if y is None:
        return True
    if isinstance(y, NUMBERS):
        number[0] = y
        data.targets, data.n_targets = number, 1
    elif view_plain(y, n_outputs, &wanted) == 1:
        data.targets, data.n_targets = wanted.values, n_outputs
    return targets_suit(net, data.targets, 1, data.n_targets)


cdef inline void* open_desk(Desk* desk, const Net* net, Data* data, bint goes_back) except NULL:
    """For a quick call. The caller frees the result."""
    cdef Arena arena = Arena(NULL, 0)
    cdef Py_ssize_t capacity = min(data.n_rows, 2 * <Py_ssize_t>TILE_ROWS)
    new_desk(&arena, net, data, capacity, goes_back)
    cdef void* memory = open_arena(&arena)
    desk[0] = new_desk(&arena, net, data, capacity, goes_back)
    return memory


cdef class Rows:
    """Dense rows, or CSR's (data, indices, indptr) without repeats; targets and weights or None."""

    cdef Data data
    cdef Py_ssize_t width, n_outputs
    cdef object held
    cdef readonly bint targets_suit

    def __init__(
        self, Engine engine not None, inputs, const real[:, ::1] targets, const real[::1] weights
    ):
        cdef const real[:, ::1] dense
        self.width, self.held = engine.net.n_inputs, (inputs, targets, weights)
        if isinstance(inputs, tuple):
            self.hold_sparse(inputs[0], inputs[1], inputs[2])
        else:
            dense = inputs
            require(dense.shape[0] and dense.shape[1] == self.width, "a column for each input")
            self.data.values, self.data.n_rows = &dense[0, 0], dense.shape[0]
        if weights is not None:
            require(weights.shape[0] == self.data.n_rows, "a weight for each row")
            self.data.weights = &weights[0]
        if targets is not None:
            require(targets.shape[0] == self.data.n_rows and targets.shape[1], "targets")
            self.data.targets, self.data.n_targets = &targets[0, 0], targets.shape[1]
        self.targets_suit = targets is None or targets_suit(
            &engine.net, self.data.targets, self.data.n_rows, self.data.n_targets
        )
        self.n_outputs = engine.n_outputs

    cdef int hold_sparse(
        self, const real[::1] values, const int[::1] indices, const Py_ssize_t[::1] starts
    ) except -1:
        cdef Py_ssize_t n_rows = starts.shape[0] - 1, r
        require(n_rows > 0 and starts[0] >= 0
                and starts[n_rows] <= min(values.shape[0], indices.shape[0]), "CSR's arrays")
        for r in range(n_rows):
            require(starts[r] <= starts[r + 1], "row starts that rise")
            self.data.longest = max(self.data.longest, starts[r + 1] - starts[r])
        self.data.starts, self.data.n_rows = &starts[0], n_rows
        # The loader passes over a column that is out of range.
        self.data.values = &values[0] if values.shape[0] else NULL
        self.data.indices = &indices[0] if indices.shape[0] else <int*>&starts[0]
        return 0


cdef class Call:
    """One call's job, and the memory behind it."""

    cdef Job job
    cdef Desk[MOST_PARTS] desks
    cdef Py_ssize_t capacity
    cdef void* memory

    def __cinit__(
        self, Engine engine, Rows rows, const Py_ssize_t[::1] order, tuple plan, real[::1] state
    ):
        cdef Job* job = &self.job
        cdef size_t highest = 0
        cdef Py_ssize_t position
        require(engine.held is not None and rows.width == engine.net.n_inputs
                and rows.n_outputs == engine.n_outputs and rows.targets_suit, "the network's rows")
        job.net, job.data, job.desks = &engine.net, rows.data, &self.desks[0]
        self.capacity, job.n_parts, job.n_threads = plan
        require(self.capacity > 0 and 0 < job.n_parts <= MOST_PARTS and job.n_threads > 0, "a plan")
        if order is not None:
            for position in range(order.shape[0]):
                highest = max(highest, <size_t>order[position])
            require(order.shape[0] and highest < <size_t>job.data.n_rows, "indices of rows")
            job.data.order, job.data.n_rows = &order[0], order.shape[0]
        self.capacity = min(self.capacity, job.data.n_rows)
        if engine.net.recurrent:
            require(state is not None and state.shape[0] == engine.net.layers.stride
                    and job.n_parts == 1, "a state, and one part")
            job.line.state = &state[0]

    def __dealloc__(self):
        free(self.memory)

    cdef int open(self, bint with_gradients, Online* online) except -1:
        cdef Arena arena = Arena(NULL, 0)
        self.furnish(&arena, with_gradients, online)
        self.memory = open_arena(&arena)
        self.furnish(&arena, with_gradients, online)
        return 0

    cdef void furnish(self, Arena* arena, bint with_gradients, Online* online) noexcept:
        cdef Job* job = &self.job
        cdef Py_ssize_t stride = job.net.layers.stride, part
        if online != NULL:
            furnish_online(arena, online, job, self.capacity)
            return
        for part in range(job.n_parts):
            self.desks[part] = new_desk(arena, job.net, &job.data, self.capacity, True)
            if with_gradients:
                self.desks[part].gradient = take_matrix(arena, 1, job.net.size).start
        if job.net.recurrent:
            job.line.carried = take_matrix(arena, 1, stride).start
            job.line.checkpoints = take_matrix(
                arena, job.data.n_rows // self.capacity + 1, stride
            ).start
