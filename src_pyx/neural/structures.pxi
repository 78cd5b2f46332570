# A network, its data, and the memory that one thread works in.

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdlib cimport calloc

cdef enum:
    MOST_PARTS = 32
    WORK_BETWEEN_SIGNALS = 1_000_000_000

# Both in the order of their names in lt_fast/neural/_layout.py.
cdef enum:
    IDENTITY, LOGISTIC, TANH, RELU, SOFTMAX
cdef enum:
    SQUARED, ABSOLUTE, CROSS_ENTROPY

# The first layer's weights have a row for each input, so that zero inputs skip whole rows. Later
# layers have a row for each output, since those are often few. Rows are padded with zeros.
cdef struct Layer:
    Py_ssize_t n_in, n_out, activation
    Py_ssize_t stride  # Of a row of outputs.
    Py_ssize_t weights, biases  # Positions among the parameters; all weights come first.
    Py_ssize_t before  # The strides of the earlier layers, summed.

cdef struct Net:
    const Layer* layers
    Py_ssize_t last, n_inputs, size
    real* parameters
    int loss
    bint recurrent  # Then the first layer's inputs end with its own previous outputs.
    const int* counting  # 0, 1, 2, ...
    # The network sees (x - centre) * inverse_unit, or x itself where these are NULL.
    const real* centre
    const real* inverse_unit
    const int* shifted  # The columns whose centre is not 0.
    Py_ssize_t n_shifted

cdef struct Data:
    const real* values
    const int* indices  # NULL for dense rows; else CSR.
    const Py_ssize_t* starts
    Py_ssize_t n_rows, longest
    const real* targets
    Py_ssize_t n_targets  # For a softmax layer, one column holds class numbers.
    const real* weights
    const Py_ssize_t* order  # The rows to visit, or NULL for all in turn.

cdef struct Desk:
    Py_ssize_t capacity  # The most rows in a block.
    Factor inputs
    Masks masks
    bint scattered, may_scatter
    Py_ssize_t first_column, width, next_position
    int* columns
    int* slots
    int* slot_of
    real* outputs
    real* deltas
    real* gates
    real* targets
    real* gradient
    double loss
    bint bad_input
    char[LINE] gap  # Keeps two threads' desks off one cache line.

cdef struct Arena:
    char* start
    size_t used

ctypedef void (*Task)(void* job, Py_ssize_t part) noexcept nogil


cdef inline void prefetch_bytes(const void* start, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((count + <Py_ssize_t>(<size_t>start % LINE) + LINE - 1) // LINE):
        prefetch(<const char*>start + line * LINE)


cdef inline void* take(Arena* arena, Py_ssize_t count, size_t itemsize) noexcept nogil:
    cdef size_t at = arena.used
    arena.used += (count * itemsize + LINE - 1) // LINE * LINE
    return <void*>(<size_t>arena.start + at)


cdef inline Matrix take_matrix(Arena* arena, Py_ssize_t n_rows, Py_ssize_t stride) noexcept nogil:
    return Matrix(<real*>take(arena, n_rows * stride, sizeof(real)), stride)


cdef inline void* open_arena(Arena* arena) except NULL:
    """Allocate zeros for all that a dry run took. The caller takes it again, and frees this."""
    cdef void* memory = calloc(arena.used + LINE, 1)
    if memory == NULL:
        raise MemoryError(f"A network needs {arena.used:,} bytes of working memory.")
    arena.start, arena.used = <char*>memory + (LINE - <size_t>memory % LINE), 0
    return memory


cdef inline Py_ssize_t stride_for(Py_ssize_t count) noexcept nogil:
    """An odd number of cache lines, so that rows spread over the cache's sets."""
    return ((count * sizeof(real) + LINE - 1) // LINE | 1) * LINE // sizeof(real)


cdef Desk new_desk(
    Arena* arena, const Net* net, const Data* data, Py_ssize_t capacity, bint goes_back
) noexcept nogil:
    cdef Py_ssize_t width = net.n_inputs, stride = net.layers[net.last].stride
    cdef Py_ssize_t n_outputs = capacity * (net.layers[net.last].before + stride)
    cdef Desk desk
    desk.capacity, desk.loss, desk.bad_input, desk.gradient = capacity, 0, False, NULL
    if data.indices != NULL:
        width = min(width, capacity * data.longest + net.n_shifted)
        desk.slots = <int*>take(arena, width, sizeof(int))
        desk.slot_of = <int*>take(arena, net.n_inputs, sizeof(int))
    desk.may_scatter = 2 < capacity <= MASKED_ROWS
    if desk.may_scatter:
        desk.masks.of_rows = <uint64_t*>take(arena, (width // 64 + 1) * MASKED_ROWS, 8)
        desk.masks.of_slots = <real*>take(arena, width, sizeof(real))
    desk.columns = <int*>take(arena, width, sizeof(int))
    desk.inputs.values.start = <real*>take(arena, capacity * stride_for(width), sizeof(real))
    desk.outputs = <real*>take(arena, n_outputs, sizeof(real))
    if goes_back:
        desk.deltas = <real*>take(arena, n_outputs, sizeof(real))
        desk.gates = <real*>take(arena, n_outputs, sizeof(real))
        desk.targets = <real*>take(arena, capacity * stride, sizeof(real))
    return desk


cdef inline Matrix layer_part(const Desk* desk, real* area, const Layer* layer) noexcept nogil:
    """A layer's rows in the desk's outputs, deltas or gates."""
    return Matrix(area + desk.capacity * layer.before, layer.stride)


cdef inline Matrix weights_in(real* flat, const Net* net, Py_ssize_t index) noexcept nogil:
    return Matrix(flat + net.layers[index].weights, net.layers[max(index - 1, 0)].stride)


cdef inline Factor whole(
    const Net* net, Matrix values, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    return Factor(values, net.counting, net.counting, n_rows, n_columns)


cdef inline Py_ssize_t row_at(const Data* data, Py_ssize_t position) noexcept nogil:
    return position if data.order == NULL else data.order[position]


cdef inline double weight_at(const Data* data, Py_ssize_t position) noexcept nogil:
    return 1 if data.weights == NULL else data.weights[row_at(data, position)]


cdef void each_part(Task task, void* job, Py_ssize_t n_parts, int n_threads) noexcept nogil:
    cdef Py_ssize_t part
    if n_threads == 1 or n_parts == 1:  # Even a team of one costs more than a small step.
        for part in range(n_parts):
            task(job, part)
    else:
        for part in prange(n_parts, schedule="static", num_threads=n_threads):
            task(job, part)


cdef inline int heed_signals(double* work, double more) except -1 nogil:
    """Let Ctrl-C through after so many multiply-adds."""
    work[0] += more
    if work[0] >= WORK_BETWEEN_SIGNALS:
        work[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline double row_cost(const Net* net, const Data* data) noexcept nogil:
    """Roughly the multiply-adds that a row takes, forward and back, with its overheads."""
    cdef Py_ssize_t skipped = 0
    if data.indices != NULL:
        skipped = max(net.n_inputs - 12 * data.longest - net.n_shifted, 0) * net.layers[0].stride
    return 3.0 * (net.size - skipped) + 4000
