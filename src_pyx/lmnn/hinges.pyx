"""The smoothed hinge loss of a list of pairs, and its gradient.

Row a's threshold for its target j is d(a, j) + 1 + corner * width. A pair (a, b) makes one triplet
with each target of a and of b, whose excess is z = threshold - d(a, b). Its loss has the slope
clip(z / width, 0, 1): the hinge [z - corner * width]+, with its corner rounded over `width`.
A row may stand for several equal ones, so a triplet counts copies[a] * copies[b] times.

The gradient is gathered in two passes. The first keeps the pairs that have a slope. In the
second each thread adds to the rows that it owns, in list order, so sums do not depend on threads.
Where the pairs are a good share of all, both passes use square tables in place of the rows, and the
caller does the rest by matrix products.
"""

from cython cimport floating
from cython.parallel cimport prange
from libc.string cimport memset

from common.checks cimport require
from common.simd cimport (
    add_difference, clip_to_unit, is_padded, positive_part, prefetch_row, qdouble, qfloat, quad,
    squared_distance, sum_four,
)

cdef enum:
    CHUNK = 1024  # Pairs to a work item.
    GROUP = 4  # Targets are padded to whole groups, each a `quad`.
    AHEAD = 4  # Rows are fetched this many pairs early.
    STRIPE_BITS = 4  # A thread owns stripes of 16 rows,
    N_STRIPES = 64  # in a pattern that repeats after this many.

cdef enum:
    # The sums over triplets that a chunk reports.
    HINGE
    SMOOTHED
    SLOPES
    N_TOTALS

CHUNK_PAIRS, TARGET_GROUP = CHUNK, GROUP


cdef inline bint owns(int thread, int n_threads, int row) noexcept nogil:
    return ((row >> STRIPE_BITS) & (N_STRIPES - 1)) * n_threads // N_STRIPES == thread


def thresholds(
    const floating[:, ::1] embedded, const int[:, ::1] targets, double margin,
    floating[:, ::1] out, floating[::1] radii, int n_threads,
):
    """out[a, j] = d(a, target j) + margin, or 0 without a target; radii[a] is the row's largest."""
    cdef Py_ssize_t n = embedded.shape[0], width = embedded.shape[1], a, j
    cdef floating radius
    require(is_padded(width, sizeof(floating)), "padded rows")
    require(targets.shape[0] == out.shape[0] == radii.shape[0] == n
            and targets.shape[1] == out.shape[1], "a threshold for each target")
    for a in prange(n, nogil=True, schedule="static", num_threads=n_threads):
        radius = 0
        for j in range(targets.shape[1]):
            out[a, j] = 0
            if 0 <= targets[a, j] < n:
                out[a, j] = <floating>margin + squared_distance(
                    &embedded[a, 0], &embedded[targets[a, j], 0], width
                )
                radius = max(radius, out[a, j])
        radii[a] = radius


cdef Py_ssize_t keep_active(
    const floating* embedded, Py_ssize_t width, const floating* radii, const int* pairs,
    Py_ssize_t n_pairs, const floating* table, Py_ssize_t n, int* active, floating* terms,
) noexcept nogil:
    cdef Py_ssize_t count = 0, i
    cdef int a, b
    cdef floating distance
    for i in range(n_pairs):
        a, b = pairs[2 * i], pairs[2 * i + 1]
        if table != NULL:
            distance = max(table[b * n + a], 0)
        else:
            if width > 32 and i + AHEAD < n_pairs:
                prefetch_row(embedded + pairs[2 * (i + AHEAD) + 1] * width, width)
            distance = squared_distance(embedded + a * width, embedded + b * width, width)
        active[2 * count], active[2 * count + 1], terms[2 * count] = a, b, distance
        count += distance < max(radii[a], radii[b])
    return count


cdef void weigh(
    const quad* limits, Py_ssize_t n_groups, floating width, floating corner,
    const floating* copies, const int* active, Py_ssize_t n_active, floating* terms, double* totals,
) noexcept nogil:
    cdef quad excess, slope, weight, hinge, smoothed, slopes, zero
    cdef floating inverse_width = 1 / width, half = width / 2, offset = corner * width, times
    cdef Py_ssize_t i, end, group
    if quad is qfloat and floating is float or quad is qdouble and floating is double:
        memset(&zero, 0, sizeof(zero))
        hinge = smoothed = slopes = zero
        for i in range(n_active):
            weight, times = zero, copies[active[2 * i]] * copies[active[2 * i + 1]]
            for group in range(n_groups):
                for end in range(2 * i, 2 * i + 2):
                    excess = limits[active[end] * n_groups + group] - terms[2 * i]
                    slope = clip_to_unit(excess * inverse_width)
                    weight += times * slope
                    hinge += times * positive_part(excess - offset)
                    smoothed += times * slope * (excess - half * slope)
            terms[2 * i + 1] = sum_four(weight)
            slopes += weight
        totals[HINGE], totals[SMOOTHED] = sum_four(hinge), sum_four(smoothed)
        totals[SLOPES] = sum_four(slopes)


def score(
    const floating[:, ::1] embedded, const floating[:, ::1] limits, const floating[::1] radii,
    const floating[::1] copies, double width, double corner, const int[:, ::1] pairs,
    int[:, ::1] active, floating[:, ::1] terms, Py_ssize_t[::1] counts, double[:, ::1] totals,
    const floating[:, ::1] distances, int n_threads,
):
    """First pass. For each chunk of pairs, write the sums (hinge, smoothed, slopes) to `totals`.

    The chunk's `counts` pairs with a slope go to the start of its stretch of `active`, and their
    (distance, sum of slopes) to `terms`. `pairs` must hold rows of `embedded`. `distances` is the
    table of all their squared distances, or None.
    """
    cdef Py_ssize_t n = pairs.shape[0], chunk, start
    require(is_padded(embedded.shape[1], sizeof(floating)), "padded rows")
    require(limits.shape[0] == radii.shape[0] == copies.shape[0] == embedded.shape[0]
            and limits.shape[1] % GROUP == 0, "padded thresholds for each row")
    require(min(active.shape[0], terms.shape[0]) >= n
            and pairs.shape[1] == active.shape[1] == terms.shape[1] == 2, "room for each pair")
    require(counts.shape[0] == totals.shape[0] == (n + CHUNK - 1) // CHUNK
            and totals.shape[1] == N_TOTALS, "room for each chunk")
    cdef const floating* table = NULL
    if distances is not None:
        require(distances.shape[0] == distances.shape[1] == embedded.shape[0], "a square table")
        table = &distances[0, 0]
    for chunk in prange(counts.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        start = chunk * CHUNK
        counts[chunk] = keep_active(
            &embedded[0, 0], embedded.shape[1], &radii[0], &pairs[start, 0],
            min(<Py_ssize_t>CHUNK, n - start), table, embedded.shape[0], &active[start, 0],
            &terms[start, 0],
        )
        if floating is float:
            weigh[qfloat, float](
                <qfloat*>&limits[0, 0], limits.shape[1] // GROUP, width, corner, &copies[0],
                &active[start, 0], counts[chunk], &terms[start, 0], &totals[chunk, 0],
            )
        else:
            weigh[qdouble, double](
                <qdouble*>&limits[0, 0], limits.shape[1] // GROUP, width, corner, &copies[0],
                &active[start, 0], counts[chunk], &terms[start, 0], &totals[chunk, 0],
            )


cdef inline void add_slopes(
    quad* out, const quad* limits, Py_ssize_t n_groups, floating distance, floating inverse_width,
    floating times,
) noexcept nogil:
    cdef Py_ssize_t group
    if quad is qfloat and floating is float or quad is qdouble and floating is double:
        for group in range(n_groups):
            out[group] += times * clip_to_unit((limits[group] - distance) * inverse_width)


cdef void push_chunk(
    const floating* rows, Py_ssize_t width, const floating* limits, Py_ssize_t k,
    const floating* copies, floating inverse_width, const int* active, const floating* terms,
    Py_ssize_t n_active, floating* forces, floating* table, Py_ssize_t n, floating* target_weights,
    int thread, int n_threads,
) noexcept nogil:
    cdef int owned[2 * CHUNK + 1]
    cdef Py_ssize_t count = 0, i, end, a, b
    for end in range(2 * n_active):
        owned[count] = end
        count += owns(thread, n_threads, active[end])
    for i in range(count):
        if table == NULL and width > 32 and i + AHEAD < count:
            end = owned[i + AHEAD]
            prefetch_row(rows + active[end | 1] * width, width)
            prefetch_row(forces + active[end] * width, width)
        end = owned[i]
        a, b = active[end], active[end ^ 1]
        if table != NULL:
            table[a * n + b] += terms[end | 1]
        else:
            add_difference(
                forces + a * width, terms[end | 1], rows + b * width, rows + a * width, width
            )
        if floating is float:
            add_slopes[qfloat, float](<qfloat*>(target_weights + a * k), <qfloat*>(limits + a * k),
                                      k // GROUP, terms[end & ~1], inverse_width,
                                      copies[a] * copies[b])
        else:
            add_slopes[qdouble, double](<qdouble*>(target_weights + a * k),
                                        <qdouble*>(limits + a * k), k // GROUP, terms[end & ~1],
                                        inverse_width, copies[a] * copies[b])


def push(
    const floating[:, ::1] rows, const floating[:, ::1] limits, const floating[::1] copies,
    double width, const int[:, ::1] active, const floating[:, ::1] terms,
    const Py_ssize_t[::1] counts, floating[:, ::1] forces, floating[:, ::1] target_weights,
    floating[:, ::1] pair_weights, int n_threads,
):
    """Second pass, over what `score` kept: at both ends a of each pair (a, b), subtract
    weight * (rows[a] - rows[b]) from forces[a], and add a's slopes to target_weights[a].
    Given the table `pair_weights`, the weight goes to its entry [a, b] in place of the forces.
    """
    cdef Py_ssize_t n = rows.shape[0], chunk
    cdef int thread
    require(is_padded(rows.shape[1], sizeof(floating)) and forces.shape[1] == rows.shape[1]
            and forces.shape[0] == limits.shape[0] == target_weights.shape[0] == n
            and copies.shape[0] == n
            and target_weights.shape[1] == limits.shape[1], "padded rows of matching shapes")
    cdef floating* table = NULL
    if pair_weights is not None:
        require(pair_weights.shape[0] == pair_weights.shape[1] == n, "a square table")
        table = &pair_weights[0, 0]
    for thread in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        for chunk in range(counts.shape[0]):
            push_chunk(
                &rows[0, 0], rows.shape[1], &limits[0, 0], limits.shape[1], &copies[0],
                <floating>(1 / width), &active[chunk * CHUNK, 0], &terms[chunk * CHUNK, 0],
                counts[chunk], &forces[0, 0], table, n, &target_weights[0, 0], thread, n_threads,
            )


def pull(
    const floating[:, ::1] rows, const int[:, ::1] targets, const floating[:, ::1] target_weights,
    floating[:, ::1] forces, int n_threads,
):
    """At both ends a of each (row, target) pair (a, b), add weight * (rows[a] - rows[b])."""
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], j
    cdef int thread, a, b
    cdef floating weight
    require(is_padded(width, sizeof(floating)) and forces.shape[1] == width
            and forces.shape[0] == targets.shape[0] == target_weights.shape[0] == n
            and target_weights.shape[1] == targets.shape[1], "padded rows of matching shapes")
    for thread in prange(n_threads, nogil=True, schedule="static", num_threads=n_threads):
        for a in range(n):
            for j in range(targets.shape[1]):
                b, weight = targets[a, j], target_weights[a, j]
                if owns(thread, n_threads, a) and weight != 0 and 0 <= b < n:
                    add_difference(&forces[a, 0], weight, &rows[a, 0], &rows[b, 0], width)
                if owns(thread, n_threads, b) and weight != 0 and 0 <= b < n:
                    add_difference(&forces[b, 0], weight, &rows[b, 0], &rows[a, 0], width)
