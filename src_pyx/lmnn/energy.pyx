"""The energy of each label for a query, from the training rows that a scan found near it.

    E(c) = s * sum over the query's targets j in c of (d(q, j) + w * own hinges) + w * invasions

The own hinges are [1 + d(q, j) - d(q, l)]+ for each row l outside c, and the invasions are
[limit - d(q, i)]+ for each limit of each row i outside c. For a class of m < k rows, s is k / m.

The list holds every row within the query's reach, and every row that it invades. A target beyond
the reach is taken to lie at it, which gives a lower bound, since E grows with each d(q, j).
"""

from cython.parallel cimport prange, threadid

from common.checks cimport require
from common.simd cimport (
    DOUBLE_LANES, is_padded, larger, prefetch_row, splat_double, squared_distance, sum_doubles,
    vdouble,
)

cdef struct Training:
    const double* rows
    const Py_ssize_t* labels
    const double* limits
    const Py_ssize_t* sizes
    Py_ssize_t width, n_limits, n_classes, k
    double push_weight


cdef inline double hinge_sum(
    double limit, const double* distances, Py_ssize_t count
) noexcept nogil:
    cdef vdouble total = splat_double(0)
    cdef double rest = 0
    cdef Py_ssize_t i
    for i in range(count // DOUBLE_LANES):
        total += larger(limit - (<vdouble*>distances)[i], splat_double(0))
    for i in range(count - count % DOUBLE_LANES, count):
        rest += max(limit - distances[i], 0.0)
    return sum_doubles(total) + rest


cdef inline void insert(double* nearest, Py_ssize_t count, double distance) noexcept nogil:
    """Keep the `count` least, in order."""
    while count and distance < nearest[count - 1]:
        count -= 1
        nearest[count + 1] = nearest[count]
        nearest[count] = distance


cdef void weigh_labels(
    const Training* training, const double* query, double reach, const int* near, Py_ssize_t n_near,
    double* distances, double* nearest, double* energies, double* needs,
) noexcept nogil:
    """`near` is sorted by class. `nearest` has room for k + 1."""
    cdef Py_ssize_t i, j, label, n_targets, start = 0, stop, width = training.width
    cdef double invaded, all_invaded = 0, own, limit, absent = -1
    for label in range(training.n_classes):
        energies[label] = 0
    for i in range(n_near):
        if i + 2 < n_near:
            prefetch_row(training.rows + near[i + 2] * width, width)
        distances[i] = squared_distance(query, training.rows + near[i] * width, width)
        invaded = 0
        for j in range(training.n_limits):
            invaded += max(training.limits[near[i] * training.n_limits + j] - distances[i], 0.0)
        energies[training.labels[near[i]]] -= invaded
        all_invaded += invaded
    for label in range(training.n_classes):
        n_targets, stop, own = min(training.k, training.sizes[label]), start, 0
        for j in range(n_targets):
            nearest[j] = reach
        while stop < n_near and training.labels[near[stop]] == label:
            insert(nearest, n_targets, distances[stop])
            stop += 1
        if stop == start and absent >= 0:
            own = absent
        else:
            for j in range(n_targets):
                limit = nearest[j] + 1
                own += nearest[j] + training.push_weight * (
                    hinge_sum(limit, distances, start)
                    + hinge_sum(limit, distances + stop, n_near - stop)
                )
            own *= <double>training.k / n_targets
            absent = own if stop == start else absent
        energies[label] = own + training.push_weight * (all_invaded + energies[label])
        needs[label], start = nearest[n_targets - 1] + 1, stop


def energies(
    const double[:, ::1] rows, const Py_ssize_t[::1] labels, const double[:, ::1] limits,
    const Py_ssize_t[::1] sizes, Py_ssize_t k, double push_weight, const double[:, ::1] queries,
    const double[::1] reaches, const Py_ssize_t[::1] bounds, const int[::1] near,
    double[:, ::1] scratch, double[:, ::1] out, double[:, ::1] needs,
):
    """Fill `out` with lower bounds, which are exact where `needs` is at most the query's reach.

    Query q's list is near[bounds[q]:bounds[q + 1]], ascending, and `labels` is sorted. One thread
    runs for each row of `scratch`.
    """
    cdef Py_ssize_t n = queries.shape[0], n_rows = rows.shape[0], n_classes = sizes.shape[0], i, at
    cdef int n_threads = scratch.shape[0]
    cdef const int* listed = NULL
    cdef bint in_order = True
    require(is_padded(rows.shape[1], 8) and queries.shape[1] == rows.shape[1], "padded rows")
    require(labels.shape[0] == limits.shape[0] == n_rows > 0 and k > 0, "limits for each row")
    require(out.shape[0] == needs.shape[0] == reaches.shape[0] == bounds.shape[0] - 1 == n
            and out.shape[1] == needs.shape[1] == n_classes, "a result for each query and class")
    for i in range(n):
        require(0 <= bounds[i] <= bounds[i + 1] <= near.shape[0]
                and bounds[i + 1] - bounds[i] + k < scratch.shape[1], "lists that fit")
        for at in range(bounds[i], bounds[i + 1]):
            in_order &= (near[at - 1] if at > bounds[i] else -1) < near[at] < n_rows
    require(in_order, "ascending lists of rows")
    for i in range(n_rows):
        require(0 <= labels[i] < n_classes, "class numbers")
    if near.shape[0]:
        listed = &near[0]
    for i in range(n_classes):
        require(sizes[i] > 0, "a row in each class")
    cdef Training training = Training(
        &rows[0, 0], &labels[0], &limits[0, 0], &sizes[0], rows.shape[1], limits.shape[1],
        n_classes, k, push_weight,
    )
    for i in prange(n, nogil=True, schedule="dynamic", chunksize=4, num_threads=n_threads):
        weigh_labels(
            &training, &queries[i, 0], reaches[i], listed + bounds[i], bounds[i + 1] - bounds[i],
            &scratch[threadid(), 0] + k + 1, &scratch[threadid(), 0], &out[i, 0], &needs[i, 0],
        )
