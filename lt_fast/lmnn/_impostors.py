"""The full scan for pairs of rows that violate a margin, in batches of bounded size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.threads import threads_for
from lt_fast._kernels.lmnn import impostors
from lt_fast._kernels.lmnn.panels import BLOCK_ROWS, PANEL_ROWS
from lt_fast.lmnn._panels import count_panels, group_bounds, grow_tree, pack

TASKS_PER_CALL = 128
PAIRS_PER_TASK = 2 * BLOCK_ROWS * PANEL_ROWS
# Smaller batches are joined, so that each keeps the threads of a later kernel busy.
MIN_BATCH = 2**18
# Multiply-adds in one call if the sieve spared none, so that Ctrl-C is seen in time.
WORK_PER_CALL = 2e10


def scan(embedded: NDArray, n_columns: int, labels: NDArray, radii: NDArray) -> Iterator[NDArray]:
    """Yield each pair of different classes whose squared distance is below either row's radius.

    `labels` are sorted. A batch is an int32 array [n_pairs, 2] of at most 1.4 million pairs.
    """
    n_rows = len(labels)
    bounds = group_bounds(np.bincount(labels))
    packed = pack(embedded, n_columns, grow_tree(embedded, np.arange(n_rows), bounds).order, radii)
    class_ends = bounds[labels + 1]

    starts = np.arange(0, bounds[-2], BLOCK_ROWS)
    tasks = np.zeros((len(starts), 3), np.intp)  # First position, next panel, pairs found.
    tasks[:, 0] = starts
    found = np.empty((min(len(tasks), TASKS_PER_CALL), PAIRS_PER_TASK, 2), np.intc)
    max_panels = 1 + int(WORK_PER_CALL / (len(found) * BLOCK_ROWS * PANEL_ROWS * n_columns))
    scratch = packed.scratch(min(len(tasks), threads_for(n_rows**2 * n_columns / 4)))
    batch: list[NDArray] = []
    while len(tasks):
        running = tasks[:TASKS_PER_CALL]
        impostors.find(embedded, radii, class_ends, *packed, max_panels, scratch, running, found)
        batch.append(np.concatenate([found[task, :n] for task, n in enumerate(running[:, 2])]))
        tasks = tasks[tasks[:, 1] < count_panels(n_rows)]
        if sum(map(len, batch)) >= MIN_BATCH or not len(tasks):
            yield np.concatenate(batch)
            batch = []
