"""The full scan: every pair of a query and a stored row that is closer than either's radius.

A query meets a stretch of the stored rows. For impostors both are the training rows, ordered by
class, and a row meets only later classes, so each pair is found once. A task is one block of
queries. It pauses when its output is full or its time is up, and goes on in the next call: memory
stays bounded, and the order of the pairs does not depend on the threads.
"""

from cython.parallel cimport prange, threadid

from common.checks cimport require
from common.simd cimport is_padded, lowest_bit, squared_distance
from lmnn.sieve cimport (
    BLOCK, PANEL, SLOTS, Block, Panels, add_query, limit, pass_box, pass_stages, passed_rows,
    rounding_bound, start_block, update_largest_radius, view_panels,
)

cdef struct Side:
    const double* rows
    const double* radii
    const Py_ssize_t* order

cdef struct Scan:
    Panels panels
    Side queries, stored
    const Py_ssize_t* begins
    const Py_ssize_t* ends
    Py_ssize_t n_queries, width, capacity, max_work

cdef enum:
    # The columns of a task.
    START
    NEXT_PANEL
    N_FOUND
    TASK_WIDTH

cdef enum:
    TEAM = 16  # Tasks whose rows fit in cache together.
    BUCKETS = 4096


cdef inline Py_ssize_t emit(
    const Scan* scan, const Block* block, Py_ssize_t panel, Py_ssize_t slot, Py_ssize_t row,
    int* pairs,
) noexcept nogil:
    """Write one row's pairs with the panel. Only those near the boundary need float64."""
    cdef const Panels* panels = &scan.panels
    cdef unsigned passed = passed_rows(block, panels, panel, slot)
    cdef Py_ssize_t last = panels.n_stages - 1, count = 0, lane, other
    cdef double radius = max(block.radii[slot], panels.radii[panel * (1 + PANEL)])
    # The other row's widening is at most 3 times this row's, and the rounding adds one more.
    cdef double surely_below = limit(block, last, slot) - 5 * rounding_bound(
        block.norms[last][slot], radius, panels.n_columns
    )
    while passed:
        lane = lowest_bit(passed)
        passed &= passed - 1
        other = scan.stored.order[panel * PANEL + lane]
        if block.sums[slot][lane] < surely_below or squared_distance(
            scan.queries.rows + row * scan.width, scan.stored.rows + other * scan.width, scan.width
        ) < max(scan.queries.radii[row], scan.stored.radii[other]):
            pairs[2 * count], pairs[2 * count + 1] = <int>row, <int>other
            count += 1
    return count


cdef void advance(const Scan* scan, Py_ssize_t* task, int* pairs, float* scratch) noexcept nogil:
    cdef const Panels* panels = &scan.panels
    cdef Block block
    cdef Py_ssize_t start = task[START], count = 0, position, row, i, slot
    cdef Py_ssize_t panel = max(task[NEXT_PANEL], scan.begins[start] // PANEL)
    cdef Py_ssize_t last = min(start + BLOCK, scan.n_queries) - 1
    cdef Py_ssize_t stop = (min(scan.ends[last], panels.n_rows) + PANEL - 1) // PANEL
    start_block(&block, panels, scratch)
    for position in range(start, last + 1):
        row = scan.queries.order[position]
        add_query(&block, panels, scan.queries.rows + row * scan.width, scan.queries.radii[row],
                  scan.begins[position], scan.ends[position])
    update_largest_radius(&block)
    while panel < stop and count + BLOCK * PANEL <= scan.capacity and block.work <= scan.max_work:
        for i in range(pass_stages(&block, panels, panel, pass_box(&block, panels, panel))):
            slot = block.alive[i]
            row = scan.queries.order[start + slot]
            count += emit(scan, &block, panel, slot, row, pairs + 2 * count)
        panel += 1
    task[NEXT_PANEL], task[N_FOUND] = panel if panel < stop else panels.n_rows, count


def find(
    const double[:, ::1] queries, const double[::1] query_radii, const Py_ssize_t[::1] query_order,
    const Py_ssize_t[::1] begins, const Py_ssize_t[::1] ends, const double[:, ::1] rows,
    const double[::1] row_radii, const Py_ssize_t[::1] order, const Py_ssize_t[::1] stops,
    const float[:, :, ::1] values, const float[:, :, ::1] boxes, const float[:, ::1] radii,
    Py_ssize_t max_work, float[:, ::1] scratch, Py_ssize_t[:, ::1] tasks, int[:, :, ::1] pairs,
):
    """Advance each task (first position, next panel, pairs found) by `max_work` multiply-adds.

    Task t writes to pairs[t]. Query p of the order meets `order[begins[p]:ends[p]]`, and neither
    bound may fall as p rises. One thread runs for each row of `scratch`.
    """
    cdef Panels panels = view_panels(order.shape[0], stops, values, boxes, radii)
    cdef Py_ssize_t n = queries.shape[0], i
    cdef int n_threads = scratch.shape[0]
    require(rows.shape[0] == row_radii.shape[0] == panels.n_rows < 2 ** 31, "a radius for each row")
    require(query_radii.shape[0] == query_order.shape[0] == begins.shape[0] == ends.shape[0] == n
            and n < 2 ** 31, "a radius and a stretch for each query")
    require(is_padded(rows.shape[1], 8) and queries.shape[1] == rows.shape[1] >= panels.n_columns,
            "padded rows")
    require(n_threads > 0 and scratch.shape[1] == SLOTS * panels.n_columns, "scratch for a block")
    require(tasks.shape[1] == TASK_WIDTH and pairs.shape[0] >= tasks.shape[0]
            and pairs.shape[1] >= BLOCK * PANEL and pairs.shape[2] == 2, "room for each task")
    for i in range(tasks.shape[0]):
        require(0 <= tasks[i, START] < n and tasks[i, NEXT_PANEL] >= 0, "tasks within bounds")
    cdef Scan scan = Scan(
        panels, Side(&queries[0, 0], &query_radii[0], &query_order[0]),
        Side(&rows[0, 0], &row_radii[0], &order[0]), &begins[0], &ends[0], n, rows.shape[1],
        pairs.shape[1], max_work // PANEL,
    )
    for i in prange(tasks.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        advance(&scan, &tasks[i, 0], &pairs[i, 0, 0], &scratch[threadid(), 0])


cdef void merge_team(
    const int* found, Py_ssize_t capacity, const Py_ssize_t* starts, Py_ssize_t n_tasks, int shift,
    int* out,
) noexcept nogil:
    """A counting sort by the leading bits of the second row."""
    cdef int places[BUCKETS]
    cdef int total = 0, bucket
    cdef Py_ssize_t task, i
    cdef const int* pair
    for bucket in range(BUCKETS):
        places[bucket] = 0
    for task in range(n_tasks):
        for i in range(starts[task + 1] - starts[task]):
            places[(found[2 * (task * capacity + i) + 1] >> shift) & (BUCKETS - 1)] += 1
    for bucket in range(BUCKETS):
        places[bucket], total = total, total + places[bucket]
    for task in range(n_tasks):
        for i in range(starts[task + 1] - starts[task]):
            pair = found + 2 * (task * capacity + i)
            bucket = (pair[1] >> shift) & (BUCKETS - 1)
            out[2 * places[bucket]], out[2 * places[bucket] + 1] = pair[0], pair[1]
            places[bucket] += 1


def merge(
    const int[:, :, ::1] found, const Py_ssize_t[::1] starts, Py_ssize_t n_rows, int[:, ::1] out,
    int n_threads,
):
    """Join the tasks' pairs, of which task t has starts[t + 1] - starts[t].

    They are reordered so that a later pass fetches a second row once for a whole team of tasks.
    """
    cdef Py_ssize_t n_tasks = starts.shape[0] - 1, task
    cdef int shift = 0
    require(0 < n_tasks <= found.shape[0] and found.shape[2] == out.shape[1] == 2
            and starts[0] == 0 and starts[n_tasks] == out.shape[0], "room for each pair")
    for task in range(n_tasks):
        require(0 <= starts[task + 1] - starts[task] <= found.shape[1], "counts within capacity")
    while n_rows >> shift >= BUCKETS:
        shift += 1
    for task in prange(0, n_tasks, TEAM, nogil=True, schedule="dynamic", num_threads=n_threads):
        if starts[task] < out.shape[0]:
            merge_team(&found[task, 0, 0], found.shape[1], &starts[task],
                       min(<Py_ssize_t>TEAM, n_tasks - task), shift, &out[starts[task], 0])
