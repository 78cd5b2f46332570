"""Lays rows out for the sieve: orders them by a k-d tree with panels for leaves; packs them."""

from cython.parallel cimport prange

from common.checks cimport require
from common.simd cimport squared_norm
from lmnn.sieve cimport BLOCK, BOX, PANEL, SLOTS, Panels, rounding_bound, view_panels

PANEL_ROWS, BOX_COLUMNS, BLOCK_ROWS, BLOCK_SLOTS = PANEL, BOX, BLOCK, SLOTS

cdef enum:
    SPREAD_SAMPLE = 48  # Rows that decide which column a node splits.

cdef struct Tree:
    const double* rows
    Py_ssize_t stride, width
    Py_ssize_t* order
    float* keys
    int* split_columns
    float* split_values


cdef inline Py_ssize_t middle_panel(Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    """The panel at which a node's upper half starts, or 0 for a node inside one panel."""
    cdef Py_ssize_t first = begin // PANEL, last = (end - 1) // PANEL
    return (first + last + 1) // 2 if last > first else 0


cdef int widest_column(const Tree* tree, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    cdef double sums[BOX]
    cdef double squares[BOX]
    cdef Py_ssize_t count = min(end - begin, <Py_ssize_t>SPREAD_SAMPLE), i, j
    cdef Py_ssize_t step = (end - begin) // count
    cdef const double* first = tree.rows + tree.order[begin] * tree.stride
    cdef const double* row
    cdef int widest = 0
    for j in range(tree.width):
        sums[j] = squares[j] = 0
    for i in range(count):
        row = tree.rows + tree.order[begin + i * step] * tree.stride
        for j in range(tree.width):
            sums[j] += row[j] - first[j]
            squares[j] += (row[j] - first[j]) * (row[j] - first[j])
    for j in range(tree.width):
        squares[j] -= sums[j] * sums[j] / count
        if squares[j] > squares[widest]:
            widest = j
    return widest


cdef inline Py_ssize_t partition(
    Tree* tree, Py_ssize_t begin, Py_ssize_t end, float pivot, bint or_equal
) noexcept nogil:
    """Move the keys below the pivot to the front, without a branch; return where they end."""
    cdef Py_ssize_t i
    cdef float key
    for i in range(begin, end):
        key = tree.keys[i]
        tree.keys[i], tree.keys[begin] = tree.keys[begin], key
        tree.order[i], tree.order[begin] = tree.order[begin], tree.order[i]
        begin += (not key > pivot) if or_equal else key < pivot
    return begin


cdef void select(Tree* tree, Py_ssize_t begin, Py_ssize_t end, Py_ssize_t rank) noexcept nogil:
    """Quickselect: put the key of this rank in its place, with no larger one before it."""
    cdef float a, b, pivot
    cdef Py_ssize_t cut
    while end - begin > 1:
        a, b = tree.keys[begin + (end - begin) // 4], tree.keys[end - 1 - (end - begin) // 4]
        pivot = max(min(a, b), min(max(a, b), tree.keys[(begin + end) // 2]))
        cut = partition(tree, begin, end, pivot, False)
        if cut == begin:
            cut = partition(tree, begin, end, pivot, True)
            if rank < cut:
                return
        if rank < cut:
            end = cut
        else:
            begin = cut


cdef void split(Tree* tree, Py_ssize_t begin, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t panel = middle_panel(begin, end), i
    if not panel:
        return
    cdef int column = widest_column(tree, begin, end)
    for i in range(begin, end):
        tree.keys[i] = <float>tree.rows[tree.order[i] * tree.stride + column]
    select(tree, begin, end, panel * PANEL)
    tree.split_columns[panel], tree.split_values[panel] = column, tree.keys[panel * PANEL]
    split(tree, begin, panel * PANEL)
    split(tree, panel * PANEL, end)


cdef int require_rows(const Py_ssize_t[::1] order, Py_ssize_t n_rows) except -1:
    cdef Py_ssize_t i
    cdef bint inside = True
    for i in range(order.shape[0]):
        inside &= <size_t>order[i] < <size_t>n_rows
    return require(inside, "indices of rows")


def arrange(
    const double[:, ::1] rows, const Py_ssize_t[::1] bounds, Py_ssize_t[::1] order,
    float[::1] keys, int[::1] split_columns, float[::1] split_values, int n_threads,
):
    """Reorder each group order[bounds[g]:bounds[g + 1]] so that a panel's rows are close together.

    Entry p of the splits describes the node that is cut where panel p starts. `keys` is scratch.
    """
    cdef Py_ssize_t n = order.shape[0], group
    require_rows(order, rows.shape[0])
    require(n > 0 and rows.shape[1] > 0 and keys.shape[0] == n, "rows, columns, and a key per row")
    require(split_columns.shape[0] == split_values.shape[0] == (n + PANEL - 1) // PANEL,
            "a split per panel")
    for group in range(bounds.shape[0] - 1):
        require(0 <= bounds[group] <= bounds[group + 1] <= n, "ordered bounds")
    cdef Tree tree = Tree(&rows[0, 0], rows.shape[1], min(rows.shape[1], <Py_ssize_t>BOX),
                          &order[0], &keys[0], &split_columns[0], &split_values[0])
    for group in prange(bounds.shape[0] - 1, nogil=True, schedule="dynamic", num_threads=n_threads):
        split(&tree, bounds[group], bounds[group + 1])


def locate(
    const double[:, ::1] queries, Py_ssize_t n_rows, const int[::1] split_columns,
    const float[::1] split_values, Py_ssize_t[::1] homes,
):
    """The panel that each query falls in, for a tree over one group of `n_rows`."""
    cdef Py_ssize_t i, begin, end, panel
    require(homes.shape[0] == queries.shape[0], "a home per query")
    require(split_columns.shape[0] == split_values.shape[0] == (n_rows + PANEL - 1) // PANEL,
            "a split per panel")
    with nogil:
        for i in range(queries.shape[0]):
            begin, end = 0, n_rows
            panel = middle_panel(begin, end)
            while panel and 0 <= split_columns[panel] < queries.shape[1]:
                if queries[i, split_columns[panel]] < split_values[panel]:
                    end = panel * PANEL
                else:
                    begin = panel * PANEL
                panel = middle_panel(begin, end)
            homes[i] = begin // PANEL


cdef void pack_row(
    const Panels* panels, Py_ssize_t panel, Py_ssize_t lane, const double* row, double radius
) noexcept nogil:
    cdef Py_ssize_t start = 0, n_columns = panels.n_columns, stage, j
    cdef Py_ssize_t height = n_columns + panels.n_stages
    cdef float* values = <float*>panels.values + panel * height * PANEL + lane
    cdef float* box = <float*>panels.boxes + panel * 2 * BOX
    cdef float* radii = <float*>panels.radii + panel * (1 + PANEL)
    cdef double norm = 0, part
    for stage in range(panels.n_stages):
        part = squared_norm(row + start, panels.stops[stage] - start)
        for j in range(start, panels.stops[stage]):
            values[j * PANEL] = <float>(-2 * row[j])
        values[(n_columns + stage) * PANEL] = <float>part
        norm += part
        start = panels.stops[stage]
    for j in range(min(n_columns, <Py_ssize_t>BOX)):
        box[j] = min(box[j], <float>row[j]) if lane else <float>row[j]
        box[BOX + j] = max(box[BOX + j], <float>row[j]) if lane else <float>row[j]
    radii[1 + lane] = <float>(radius + rounding_bound(norm, radius, n_columns)) if radius else 0
    radii[0] = max(radii[0], radii[1 + lane]) if lane else radii[1]


def pack(
    const double[:, ::1] rows, const double[::1] row_radii, const Py_ssize_t[::1] order,
    const Py_ssize_t[::1] stops, float[:, :, ::1] values, float[:, :, ::1] boxes,
    float[:, ::1] radii, int n_threads,
):
    """Write rows[order] into panels. The last row is repeated to fill the last panel."""
    cdef Panels panels = view_panels(order.shape[0], stops, values, boxes, radii)
    cdef Py_ssize_t panel, lane, row
    require_rows(order, rows.shape[0])
    require(panels.n_columns <= rows.shape[1], "a column for each stop")
    require(row_radii.shape[0] == rows.shape[0], "a radius per row")
    for panel in prange(values.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for lane in range(PANEL):
            row = order[min(panel * PANEL + lane, panels.n_rows - 1)]
            pack_row(&panels, panel, lane, &rows[row, 0], row_radii[row])
