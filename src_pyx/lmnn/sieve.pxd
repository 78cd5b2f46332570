"""The float32 distance tile behind target search, the impostor scan and prediction.

Stored rows lie in panels of PANEL nearby rows, transposed. A block of queries meets one panel at
a time, and is thinned out in stages: first by the panel's bounding box, then by the distance over
more and more leading columns. The survivors of each stage are regrouped into full register tiles.

A pair passes if its squared distance may be below the larger of the two rows' radii. Radii are
widened by a bound on the rounding error, so no true pair is lost; callers decide in float64.
"""

from libc.math cimport INFINITY

from common.checks cimport require
from common.simd cimport (
    FLOAT_LANES, lanes_below, lowest_bit, splat, squared_norm, vfloat, vmax, vmin,
)

cdef extern from "common/simd.h":
    """
    /* A tile's sums must stay in registers, beside its strip of a panel row and one query. */
    enum { TILE_ROWS = VECTOR_REGISTERS == 32 ? 8 : 6 };
    """
    enum:
        TILE_ROWS

cdef enum:
    PANEL = 32
    TILE_VECTORS = 2
    BLOCK = 128
    SLOTS = BLOCK + 1  # The last slot fills up a short tile, and never passes.
    BOX = 16  # Leading columns that bounding boxes cover.
    MAX_STAGES = 16

cdef struct Panels:
    Py_ssize_t n_rows, n_columns, n_stages
    const Py_ssize_t* stops  # [n_stages] the column at which each stage ends
    const float* values  # [panel, n_columns + n_stages, PANEL] -2 x, then each stage's norms
    const float* boxes  # [panel, 2, BOX] lower and upper corners
    const float* radii  # [panel, 1 + PANEL] the largest widened radius, then each row's

cdef struct Block:
    # Queries first, for alignment.
    float sums[SLOTS][PANEL]
    float leading[BOX][BLOCK]
    float radii[BLOCK + 16]
    float norms[MAX_STAGES][SLOTS]  # Squared norms up to each stage's end.
    float box[2][BOX]
    float largest_radius
    float* values  # [stage, SLOTS, the stage's columns]
    Py_ssize_t size
    Py_ssize_t work  # Multiply-adds so far, in units of PANEL.
    Py_ssize_t begin[BLOCK]  # Each query meets the stored positions from begin to end.
    Py_ssize_t end[BLOCK]
    int alive[BLOCK + 16]


ctypedef Py_ssize_t (*Stage)(
    Block*, const Panels*, Py_ssize_t, Py_ssize_t, Py_ssize_t
) noexcept nogil

cdef extern from "common/simd.h" nogil:
    Stage not_inlined(Stage function)


cdef inline Panels view_panels(
    Py_ssize_t n_rows, const Py_ssize_t[::1] stops, const float[:, :, ::1] values,
    const float[:, :, ::1] boxes, const float[:, ::1] radii,
) except *:
    cdef Py_ssize_t n_stages = stops.shape[0], n_panels = (n_rows + PANEL - 1) // PANEL, stage
    require(n_rows > 0 and 0 < n_stages <= MAX_STAGES, "rows, and 1 to 16 stages")
    for stage in range(n_stages):
        require(stops[stage] > (stops[stage - 1] if stage else 0), "increasing stops")
    require(values.shape[0] == boxes.shape[0] == radii.shape[0] == n_panels, "a panel per 32 rows")
    require(values.shape[1] == stops[n_stages - 1] + n_stages and values.shape[2] == PANEL
            and boxes.shape[1] == 2 and boxes.shape[2] == BOX and radii.shape[1] == 1 + PANEL,
            "panels of the packed shape")
    return Panels(n_rows, stops[n_stages - 1], n_stages, &stops[0], &values[0, 0, 0],
                  &boxes[0, 0, 0], &radii[0, 0])


cdef inline double rounding_bound(double norm, double radius, Py_ssize_t n_columns) noexcept nogil:
    """The most that float32 can err on a pair within `radius` of a row of squared norm `norm`.

    The terms of |a|^2 - 2ab + |b|^2 add up to at most 2(|a|^2 + |b|^2) <= 6 norm + 4 radius in
    size, and each is rounded at most n_columns + 2 MAX_STAGES times. 1e-30 covers underflow.
    """
    return (n_columns + 2 * MAX_STAGES) * 6e-8 * 6 * (norm + radius) + 1e-30


cdef inline void set_radius(
    Block* block, const Panels* panels, Py_ssize_t slot, double radius
) noexcept nogil:
    cdef double norm = block.norms[panels.n_stages - 1][slot]
    block.radii[slot] = <float>(radius + rounding_bound(norm, radius, panels.n_columns))


cdef inline void start_block(Block* block, const Panels* panels, float* scratch) noexcept nogil:
    """Empty the block. `scratch` holds SLOTS * n_columns finite numbers."""
    cdef Py_ssize_t i, j
    block.values, block.size, block.work = scratch, 0, 0
    for j in range(BOX):
        block.box[0][j], block.box[1][j] = INFINITY, -INFINITY
        for i in range(BLOCK):
            block.leading[j][i] = 0
    for i in range(SLOTS):
        block.radii[i] = 0
    for j in range(panels.n_stages):
        block.norms[j][BLOCK] = INFINITY
    for i in range(PANEL):
        block.sums[BLOCK][i] = 0


cdef inline void add_query(
    Block* block, const Panels* panels, const double* row, double radius,
    Py_ssize_t begin, Py_ssize_t end,
) noexcept nogil:
    cdef Py_ssize_t slot = block.size, start = 0, stage, stop, j
    cdef double norm = 0
    cdef float* values
    for stage in range(panels.n_stages):
        stop = panels.stops[stage]
        values = block.values + start * SLOTS + slot * (stop - start)
        for j in range(start, stop):
            values[j - start] = <float>row[j]
        norm += squared_norm(row + start, stop - start)
        block.norms[stage][slot] = <float>norm
        start = stop
    for j in range(min(panels.n_columns, <Py_ssize_t>BOX)):
        block.leading[j][slot] = <float>row[j]
        block.box[0][j] = min(block.box[0][j], <float>row[j])
        block.box[1][j] = max(block.box[1][j], <float>row[j])
    block.begin[slot], block.end[slot] = begin, end
    set_radius(block, panels, slot, radius)
    block.size += 1


cdef inline void update_largest_radius(Block* block) noexcept nogil:
    cdef Py_ssize_t slot
    block.largest_radius = 0
    for slot in range(block.size):
        block.largest_radius = max(block.largest_radius, block.radii[slot])


cdef inline Py_ssize_t pass_box(
    Block* block, const Panels* panels, Py_ssize_t panel
) noexcept nogil:
    """List in `alive` the queries that come near enough to the panel's bounding box."""
    cdef const float* lower = panels.boxes + panel * 2 * BOX
    cdef const float* upper = lower + BOX
    cdef float panel_radius = panels.radii[panel * (1 + PANEL)], apart = 0, step
    cdef Py_ssize_t width = min(panels.n_columns, <Py_ssize_t>BOX), count = 0, group, slot, j
    cdef vfloat total, gap
    cdef unsigned near
    for j in range(min(width, 4)):
        step = max(lower[j] - block.box[1][j], block.box[0][j] - upper[j], 0)
        apart += step * step
    if apart > max(block.largest_radius, panel_radius):
        return 0
    block.work += block.size
    for group in range((block.size + FLOAT_LANES - 1) // FLOAT_LANES):
        total = splat(0)
        for j in range(width):
            gap = (<vfloat*>block.leading[j])[group]
            gap -= vmin(vmax(gap, splat(lower[j])), splat(upper[j]))
            total += gap * gap
        near = lanes_below(total, vmax((<vfloat*>block.radii)[group], splat(panel_radius)))
        while near:
            slot = group * FLOAT_LANES + lowest_bit(near)
            near &= near - 1
            block.alive[count] = slot
            count += slot < block.size
    return count


cdef inline unsigned run_tile(
    Block* block, const Panels* panels, Py_ssize_t panel, Py_ssize_t stage, const int* slots,
    Py_ssize_t lane,
) noexcept nogil:
    """Add a stage's columns to the sums of TILE_ROWS queries, with the strip of rows from `lane`.

    Returns a bit for each query that is still near one of those rows.
    """
    cdef Py_ssize_t start = panels.stops[stage - 1] if stage else 0
    cdef Py_ssize_t width = panels.stops[stage] - start, i, j, v
    cdef const float* strip = (
        panels.values + panel * (panels.n_columns + panels.n_stages) * PANEL + lane
    )
    cdef const vfloat* norms = <vfloat*>(strip + (panels.n_columns + stage) * PANEL)
    cdef const vfloat* radii = <vfloat*>(panels.radii + panel * (1 + PANEL) + 1 + lane)
    cdef const float* queries[TILE_ROWS]
    cdef vfloat sums[TILE_ROWS][TILE_VECTORS]
    cdef const vfloat* column
    cdef vfloat left, right
    cdef unsigned near = 0
    for i in range(TILE_ROWS):
        queries[i] = block.values + start * SLOTS + slots[i] * width
        for v in range(TILE_VECTORS):
            if stage:
                sums[i][v] = norms[v] + (<vfloat*>&block.sums[slots[i]][lane])[v]
            else:
                # A stored row with the larger radius gets the difference as a head start.
                sums[i][v] = norms[v] + vmin(splat(0), block.radii[slots[i]] - radii[v])
    for j in range(width):
        column = <vfloat*>(strip + (start + j) * PANEL)
        left, right = column[0], column[1]
        for i in range(TILE_ROWS):
            sums[i][0] += queries[i][j] * left
            sums[i][1] += queries[i][j] * right
    for i in range(TILE_ROWS):
        for v in range(TILE_VECTORS):
            (<vfloat*>&block.sums[slots[i]][lane])[v] = sums[i][v]
        near |= (
            lanes_below(vmin(sums[i][0], sums[i][1]), splat(limit(block, stage, slots[i]))) != 0
        ) << i
    return near


cdef inline Py_ssize_t pass_stage(
    Block* block, const Panels* panels, Py_ssize_t panel, Py_ssize_t stage, Py_ssize_t n_alive
) noexcept nogil:
    """Run a stage for the live queries, and keep those that are still near a row."""
    cdef Py_ssize_t count = 0, tile, strip, i
    cdef int slots[TILE_ROWS]
    cdef unsigned near
    block.work += n_alive * (panels.stops[stage] - (panels.stops[stage - 1] if stage else 0))
    for i in range(TILE_ROWS):
        block.alive[n_alive + i] = BLOCK
    for tile in range((n_alive + TILE_ROWS - 1) // TILE_ROWS):
        near = 0
        for i in range(TILE_ROWS):
            slots[i] = block.alive[tile * TILE_ROWS + i]
        for strip in range(PANEL // (TILE_VECTORS * FLOAT_LANES)):
            near |= run_tile(block, panels, panel, stage, slots, strip * TILE_VECTORS * FLOAT_LANES)
        for i in range(TILE_ROWS):
            block.alive[count] = slots[i]
            count += near >> i & 1
    return count


cdef inline float limit(const Block* block, Py_ssize_t stage, Py_ssize_t slot) noexcept nogil:
    """What a query's sums must stay below, after `stage`."""
    return block.radii[slot] - block.norms[stage][slot]


cdef inline Py_ssize_t pass_stages(
    Block* block, const Panels* panels, Py_ssize_t panel, Py_ssize_t n_alive
) noexcept nogil:
    cdef Py_ssize_t stage
    for stage in range(panels.n_stages):
        if n_alive:
            n_alive = not_inlined(pass_stage)(block, panels, panel, stage, n_alive)
    return n_alive


cdef inline unsigned passed_rows(
    const Block* block, const Panels* panels, Py_ssize_t panel, Py_ssize_t slot
) noexcept nogil:
    """A bit for each row of the panel that passed with a live query and is in its range."""
    cdef vfloat below = splat(limit(block, panels.n_stages - 1, slot))
    cdef unsigned long long passed = 0
    cdef Py_ssize_t v
    for v in range(PANEL // FLOAT_LANES):
        passed |= lanes_below((<vfloat*>block.sums[slot])[v], below) << (v * FLOAT_LANES)
    passed &= ~0ULL << min(max(block.begin[slot] - panel * PANEL, 0), <Py_ssize_t>PANEL)
    passed &= ~(~0ULL << min(max(block.end[slot] - panel * PANEL, 0), <Py_ssize_t>PANEL))
    return <unsigned>passed
