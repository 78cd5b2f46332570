"""Exact k nearest neighbours: the sieve proposes, float64 decides.

Each query starts in its home panel and sweeps outwards, so that its radius shrinks early.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from common.checks cimport require
from common.simd cimport is_padded, lowest_bit, squared_distance
from lmnn.sieve cimport (
    BLOCK, PANEL, SLOTS, Block, Panels, add_query, limit, pass_box, pass_stages, passed_rows,
    set_radius, start_block, update_largest_radius, view_panels,
)

cdef struct Search:
    Panels panels
    const double* rows
    const double* queries
    const double* screened
    const Py_ssize_t* order
    double* distances
    Py_ssize_t* indices
    Py_ssize_t width, screened_width, k

cdef enum:
    # The columns of a plan.
    QUERY
    HOME
    BEGIN
    END
    PLAN_WIDTH


cdef inline double rounded(double distance) noexcept nogil:
    """Keep 36 bits, so that rounding error, which differs between builds, breaks no tie."""
    cdef uint64_t bits = 0
    memcpy(&bits, &distance, sizeof(bits))
    bits = (bits + (1 << 16)) >> 17 << 17
    memcpy(&distance, &bits, sizeof(bits))
    return distance


cdef inline bint precedes(double a, Py_ssize_t a_row, double b, Py_ssize_t b_row) noexcept nogil:
    # An empty place holds -1, which is the largest row when unsigned.
    return a < b or (a == b and <size_t>a_row < <size_t>b_row)


cdef inline void replace_farthest(
    double* distances, Py_ssize_t* rows, Py_ssize_t size, double distance, Py_ssize_t row
) noexcept nogil:
    """Sift a new entry down from the top of a max-heap."""
    cdef Py_ssize_t place = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += precedes(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not precedes(distance, row, distances[child], rows[child]):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row


cdef inline void sort_heap(double* distances, Py_ssize_t* rows, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t last, row
    cdef double distance
    for last in range(size - 1, 0, -1):
        distance, row = distances[last], rows[last]
        distances[last], rows[last] = distances[0], rows[0]
        replace_farthest(distances, rows, last, distance, row)


cdef inline void admit(
    const Search* search, Block* block, Py_ssize_t panel, Py_ssize_t slot, Py_ssize_t query
) noexcept nogil:
    """Offer the panel's rows that passed the sieve to one query's heap."""
    cdef unsigned passed = passed_rows(block, &search.panels, panel, slot)
    cdef double* distances = search.distances + query * search.k
    cdef Py_ssize_t* rows = search.indices + query * search.k
    cdef Py_ssize_t lane, row
    cdef double distance
    while passed:
        lane = lowest_bit(passed)
        passed &= passed - 1
        if not block.sums[slot][lane] < limit(block, search.panels.n_stages - 1, slot):
            continue
        row = search.order[panel * PANEL + lane]
        distance = rounded(squared_distance(
            search.queries + query * search.width, search.rows + row * search.width, search.width
        ))
        if precedes(distance, row, distances[0], rows[0]):
            replace_farthest(distances, rows, search.k, distance, row)
            set_radius(block, &search.panels, slot, distances[0])


cdef void visit(
    const Search* search, Block* block, const Py_ssize_t* plan, Py_ssize_t panel, Py_ssize_t n_alive
) noexcept nogil:
    cdef Py_ssize_t i, slot
    for i in range(pass_stages(block, &search.panels, panel, n_alive)):
        slot = block.alive[i]
        admit(search, block, panel, slot, plan[slot * PLAN_WIDTH + QUERY])


cdef void visit_homes(const Search* search, Block* block, const Py_ssize_t* plan) noexcept nogil:
    cdef Py_ssize_t slot = 0, count, home
    while slot < block.size:
        home, count = plan[slot * PLAN_WIDTH + HOME], 0
        while slot < block.size and plan[slot * PLAN_WIDTH + HOME] == home:
            block.alive[count] = slot
            count += 1
            slot += 1
        visit(search, block, plan, home, count)


cdef void visit_away(
    const Search* search, Block* block, const Py_ssize_t* plan, Py_ssize_t panel
) noexcept nogil:
    cdef Py_ssize_t count = 0, i, slot
    for i in range(pass_box(block, &search.panels, panel)):
        slot = block.alive[i]
        block.alive[count] = slot
        count += ((plan[slot * PLAN_WIDTH + HOME] != panel) & (block.end[slot] > panel * PANEL)
                  & (block.begin[slot] < (panel + 1) * PANEL))
    visit(search, block, plan, panel, count)


cdef void search_block(
    const Search* search, const Py_ssize_t* plan, Py_ssize_t size, float* scratch
) noexcept nogil:
    cdef Block block
    cdef Py_ssize_t first = search.panels.n_rows, last = 0, k = search.k, slot, i, step
    cdef Py_ssize_t centre = plan[size // 2 * PLAN_WIDTH + HOME]
    cdef const Py_ssize_t* entry
    start_block(&block, &search.panels, scratch)
    for slot in range(size):
        entry = plan + slot * PLAN_WIDTH
        add_query(&block, &search.panels, search.screened + entry[QUERY] * search.screened_width,
                  INFINITY, entry[BEGIN], entry[END])
        first, last = min(first, entry[BEGIN] // PANEL), max(last, (entry[END] - 1) // PANEL)
        for i in range(entry[QUERY] * k, (entry[QUERY] + 1) * k):
            search.distances[i], search.indices[i] = INFINITY, -1
    visit_homes(search, &block, plan)
    for step in range(max(last - centre, centre - first) + 1):
        if step % 16 == 0:
            update_largest_radius(&block)
        if centre + step <= last:
            visit_away(search, &block, plan, centre + step)
        if step and centre - step >= first:
            visit_away(search, &block, plan, centre - step)
    for slot in range(size):
        i = plan[slot * PLAN_WIDTH + QUERY] * k
        sort_heap(search.distances + i, search.indices + i, k)


def nearest(
    const double[:, ::1] rows, const Py_ssize_t[::1] order, const Py_ssize_t[::1] stops,
    const float[:, :, ::1] values, const float[:, :, ::1] boxes, const float[:, ::1] radii,
    const double[:, ::1] queries, const double[:, ::1] screened, const Py_ssize_t[:, ::1] plan,
    float[:, ::1] scratch, double[:, ::1] distances, Py_ssize_t[:, ::1] indices,
):
    """Fill the planned queries' squared distances and row numbers, nearest first.

    A row of `plan` is (query, home panel, begin, end): search rows[order[begin:end]]. Ties go to
    the lowest row, and unfilled places hold -1. `screened` has the queries in the panels' frame,
    which may be a rotation of that of `rows`. One thread runs for each row of `scratch`.
    """
    cdef Panels panels = view_panels(order.shape[0], stops, values, boxes, radii)
    cdef Py_ssize_t n = plan.shape[0], n_queries = queries.shape[0], k = indices.shape[1], i
    cdef int n_threads = scratch.shape[0]
    require(is_padded(rows.shape[1], 8) and queries.shape[1] == rows.shape[1], "padded rows")
    require(order.shape[0] <= rows.shape[0], "a row for each that was packed")
    require(screened.shape[0] == distances.shape[0] == indices.shape[0] == n_queries
            and screened.shape[1] >= panels.n_columns and distances.shape[1] == k > 0,
            "a screened row and a result row for each query")
    require(n_threads > 0 and scratch.shape[1] == SLOTS * panels.n_columns, "scratch for a block")
    require(n > 0 and plan.shape[1] == PLAN_WIDTH, "a plan with four columns")
    for i in range(n):
        require(0 <= plan[i, QUERY] < n_queries and 0 <= plan[i, HOME] < values.shape[0]
                and 0 <= plan[i, BEGIN] < plan[i, END] <= panels.n_rows, "a plan within bounds")
    cdef Search search = Search(
        panels, &rows[0, 0], &queries[0, 0], &screened[0, 0], &order[0],
        &distances[0, 0], &indices[0, 0], rows.shape[1], screened.shape[1], k,
    )
    cdef Py_ssize_t size = min((n + n_threads - 1) // n_threads, <Py_ssize_t>BLOCK)
    for i in prange(0, n, size, nogil=True, schedule="dynamic", num_threads=n_threads):
        search_block(&search, &plan[i, 0], min(size, n - i), &scratch[threadid(), 0])
