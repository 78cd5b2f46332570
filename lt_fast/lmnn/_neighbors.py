"""Exact nearest neighbours: of new rows among stored ones, and of each row within its class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import linalg, tall
from lt_fast._core.threads import threads_for
from lt_fast._kernels.lmnn import neighbors
from lt_fast._kernels.lmnn.panels import BLOCK_ROWS, PANEL_ROWS
from lt_fast.lmnn._panels import Panels, by_class, empty_panels, grow_tree

NO_TARGET = -1


def _search(
    rows: NDArray, packed: Panels, queries: NDArray, screened: NDArray, plan: NDArray, k: int
) -> tuple[NDArray, NDArray]:
    distances = np.empty((len(queries), k))
    indices = np.empty((len(queries), k), np.intp)
    # The sieve spares most of the work that a full comparison would take.
    work_per_query = len(rows) * int(packed.stops[-1]) / 8 + 2000 * k
    n_threads = min(threads_for(len(plan) * work_per_query), -(-len(plan) // 8))
    scratch = packed.scratch(n_threads)
    for batch in tall.row_batches(len(plan), work_per_query, least=BLOCK_ROWS * n_threads):
        neighbors.nearest(
            rows, *packed, queries, screened, plan[batch], scratch, distances, indices
        )
    return distances, indices


class NeighborIndex:
    """Searches padded `rows`: fastest when they are centred, with their widest columns first."""

    energies: Any = None  # The energy rule's own index of these rows, once it is needed.

    def __init__(self, rows: NDArray, n_columns: int) -> None:
        self.rows, self.n_columns = rows, n_columns
        self.tree = grow_tree(rows, np.arange(len(rows)), np.array([0, len(rows)], np.intp))
        self.packed = empty_panels(len(rows), n_columns).fill(rows, self.tree.order)

    def nearest(self, queries: NDArray, k: int) -> tuple[NDArray, NDArray]:
        """Squared distances and row numbers, nearest first, with ties to the lowest row."""
        homes = self.tree.locate(queries)
        plan = np.empty((len(queries), 4), np.intp)
        plan[:, 0] = homes.argsort()
        plan[:, 1] = homes[plan[:, 0]]
        plan[:, 2:] = 0, len(self.rows)
        return _search(self.rows, self.packed, queries, queries, plan, k)


def on_principal_axes(rows: NDArray, n_columns: int) -> NDArray:
    """Rotate the widest directions to the front, if the sieve saves more than that costs."""
    if len(rows) < 64 * n_columns:
        return rows
    sample = rows[:: max(1, len(rows) // (16 * n_columns)), :n_columns]
    _, axes = linalg.eigh(np.atleast_2d(np.cov(sample, rowvar=False)))
    return tall.multiply(rows, axes[:, ::-1])


def find_targets(rows: NDArray, n_columns: int, labels: NDArray, first: NDArray, k: int) -> NDArray:
    """Each row's k nearest distinct points of its class, padded with NO_TARGET.

    `first` is each row's first copy in its class.
    """
    rotated = on_principal_axes(rows, n_columns)
    members, bounds = by_class(first, labels)
    order = grow_tree(rotated, members, bounds).order
    homes = np.arange(len(order)) // PANEL_ROWS
    plan = np.column_stack([order, homes, bounds[labels[order]], bounds[labels[order] + 1]])
    packed = empty_panels(len(order), n_columns).fill(rotated, order)
    most = min(k, np.diff(bounds).max() - 1)
    _, indices = _search(rows, packed, rows, rotated, plan, most + 1)
    # The nearest is the point itself.
    return np.pad(indices[first, 1:], [(0, 0), (0, k - most)], constant_values=NO_TARGET)
