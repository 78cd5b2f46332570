# Matrix products for a few rows at a time, in register tiles.
#
# BLAS would copy the weights for every block of rows, and cannot skip the columns that are zero.

cdef enum:
    LINE = 64
    TILE_ROWS = 6
    TILE_VECTORS = VECTOR_REGISTERS >> 3
    DOT_ROWS = VECTOR_REGISTERS >> 3

cdef struct Matrix:
    real* start
    Py_ssize_t stride

# Entry [r, slots[k]] of `values` stands for entry [r, columns[k]] of a matrix that is otherwise 0.
cdef struct Factor:
    Matrix values
    const int* slots
    const int* columns
    Py_ssize_t n_rows, n_live

# Memory to fetch a little at a time during a product. Asking for it all at once would stall.
cdef struct Span:
    const real* start
    const real* stop

cdef struct Product:
    Factor left
    Matrix right, out
    bint adds
    Span wanted


cdef inline void fetch_some(Span* wanted, int n_lines) noexcept nogil:
    cdef int line
    if wanted.start < wanted.stop:
        for line in range(n_lines):
            prefetch_to_second_level(<char*>wanted.start + line * LINE)
        wanted.start += n_lines * (LINE // sizeof(real))


cdef inline real* row_of(Matrix matrix, Py_ssize_t row) noexcept nogil:
    return matrix.start + row * matrix.stride


cdef inline Matrix below(Matrix matrix, Py_ssize_t row) noexcept nogil:
    return Matrix(row_of(matrix, row), matrix.stride)


cdef inline void product_tile(
    const Product* p, bint transposed, int height, int width, Py_ssize_t top, Py_ssize_t edge
) noexcept nogil:
    """`height` rows of the result by `width` vectors. Rows past its end repeat the last one."""
    cdef Py_ssize_t n_rows = p.left.n_live if transposed else p.left.n_rows, k, at, row
    cdef vreal[TILE_ROWS * 4] sums
    cdef (const real*)[TILE_ROWS] lefts
    cdef vreal* line
    cdef int r, v
    for r in range(height):
        row = min(top + r, n_rows - 1)
        at = p.left.slots[row] if transposed else row * p.left.values.stride
        lefts[r] = p.left.values.start + at
        for v in range(width):
            sums[r * width + v] = splat(0)
    for k in range(p.left.n_rows if transposed else p.left.n_live):
        line = <vreal*>row_of(p.right, k if transposed else p.left.columns[k]) + edge
        at = k * p.left.values.stride if transposed else p.left.slots[k]
        for r in range(height):
            for v in range(width):
                sums[r * width + v] += lefts[r][at] * line[v]
    for r in range(height):
        if top + r < n_rows:
            line = <vreal*>row_of(p.out, p.left.columns[top + r] if transposed else top + r) + edge
            for v in range(width):
                if transposed or p.adds:
                    sums[r * width + v] += line[v]
                line[v] = sums[r * width + v]


cdef inline void product_panel(
    Product* p, bint transposed, int width, Py_ssize_t edge
) noexcept nogil:
    cdef Py_ssize_t n_rows = p.left.n_live if transposed else p.left.n_rows, top = 0
    while n_rows - top > 2 and width <= TILE_VECTORS:
        product_tile(p, transposed, TILE_ROWS, width, top, edge)
        top += TILE_ROWS
        if transposed:
            fetch_some(&p.wanted, 2 * width)
    while top < n_rows:
        product_tile(p, transposed, 1, width, top, edge)
        top += 1


cdef inline void product(Product* p, bint transposed, Py_ssize_t n_vectors) noexcept nogil:
    cdef Py_ssize_t edge = 0, width
    # One row needs more vectors to keep the adders busy.
    cdef bint thin = not transposed and p.left.n_rows <= 2
    while edge < n_vectors:
        width = min(n_vectors - edge, 4 if thin else <Py_ssize_t>TILE_VECTORS)
        if thin and n_vectors - edge >= 8:
            width = 8
            product_panel(p, transposed, 8, edge)
        elif width == 4:
            product_panel(p, transposed, 4, edge)
        elif width == 3:
            product_panel(p, transposed, 3, edge)
        elif width == 2:
            product_panel(p, transposed, 2, edge)
        else:
            product_panel(p, transposed, 1, edge)
        edge += width


cdef void multiply(
    const Factor* left, Matrix right, Py_ssize_t n_vectors, Matrix out, bint adds
) noexcept nogil:
    """out = left @ right, or out += left @ right"""
    cdef Product p = Product(left[0], right, out, adds, Span(NULL, NULL))
    product(&p, False, n_vectors)


cdef void add_crossed(
    const Factor* left, Matrix right, Py_ssize_t n_vectors, Matrix out, const Span* wanted=NULL
) noexcept nogil:
    """out += left.T @ right"""
    cdef Product p = Product(left[0], right, out, True, Span(NULL, NULL))
    cdef Py_ssize_t k
    if wanted != NULL:
        p.wanted = wanted[0]
    if left.n_rows > 1:
        product(&p, True, n_vectors)
        return
    for k in range(p.left.n_live):
        add_scaled(row_of(out, p.left.columns[k]), p.left.values.start[p.left.slots[k]],
                   right.start, n_vectors)


cdef inline void dot_rows(
    int height, Matrix left, Matrix right, Py_ssize_t n_right, Py_ssize_t n_vectors, Matrix out
) noexcept nogil:
    cdef vreal[DOT_ROWS * 4] sums
    cdef (vreal*)[4] rights
    cdef Py_ssize_t first, v
    cdef int r, j
    for first in range(0, n_right, 4):
        for j in range(4):
            rights[j] = <vreal*>row_of(right, min(first + j, n_right - 1))
            for r in range(height):
                sums[4 * r + j] = splat(0)
        for v in range(n_vectors):
            for r in range(height):
                for j in range(4):
                    sums[4 * r + j] += (<vreal*>row_of(left, r))[v] * rights[j][v]
        for r in range(height):
            store_four_sums(row_of(out, r) + first, &sums[4 * r])


cdef void dots(
    Matrix left, Py_ssize_t n_left, Matrix right, Py_ssize_t n_right, Py_ssize_t n_vectors,
    Matrix out,
) noexcept nogil:
    """out = left @ right.T. Up to three more columns of `out` are overwritten."""
    cdef Py_ssize_t top = 0
    while top + DOT_ROWS <= n_left:
        dot_rows(DOT_ROWS, below(left, top), right, n_right, n_vectors, below(out, top))
        top += DOT_ROWS
    while top < n_left:
        dot_rows(1, below(left, top), right, n_right, n_vectors, below(out, top))
        top += 1
