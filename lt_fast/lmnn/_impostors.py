"""The full scan for pairs of rows that violate a margin, in batches of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lt_fast._core.threads import WORK_PER_CALL, threads_for
from lt_fast._kernels.lmnn import impostors
from lt_fast._kernels.lmnn.panels import BLOCK_ROWS, PANEL_ROWS
from lt_fast.lmnn._panels import Panels, count_panels, empty_panels, group_bounds, grow_tree

TASKS_PER_CALL = 128
PAIRS_PER_TASK = 2 * BLOCK_ROWS * PANEL_ROWS
# Smaller batches are joined, so that each keeps the threads of a later kernel busy.
MIN_BATCH = 2**18


class Queries(NamedTuple):
    """The one at position p of `order` meets the stored positions from begins[p] to ends[p]."""

    rows: NDArray
    radii: NDArray
    order: NDArray
    begins: NDArray
    ends: NDArray


class Scanner:
    """Scans embeddings of `n_columns` columns, one at a time, of rows with sorted `labels`."""

    def __init__(self, labels: NDArray, n_columns: int) -> None:
        self.n_columns = n_columns
        self.bounds = group_bounds(np.bincount(labels))
        self.later_classes = self.bounds[labels + 1], np.full(len(labels), len(labels))
        self.packed = empty_panels(len(labels), n_columns)
        # The last class has no later one to meet, but there is always a task.
        self.tasks = Tasks(self.bounds[-2] + 1, self.packed, len(labels) ** 2 * n_columns / 4)

    def pairs(self, embedded: NDArray, radii: NDArray) -> Iterator[NDArray]:
        """Yield each pair of different classes whose squared distance is below either's radius."""
        order = grow_tree(embedded, np.arange(len(radii)), self.bounds).order
        packed = self.packed.with_useful_stops(embedded, radii).fill(embedded, order, radii)
        queries = Queries(embedded, radii, order, *self.later_classes)
        return self.tasks.run(queries, embedded, radii, packed)


class RangeIndex:
    """Stored padded `rows`, each with a radius, for queries from outside."""

    def __init__(
        self, rows: NDArray, n_columns: int, radii: NDArray | None = None, sizes: list | None = None
    ) -> None:
        self.rows, self.n_columns = rows, n_columns
        self.radii = np.zeros(len(rows)) if radii is None else radii
        self.tree = grow_tree(rows, np.arange(len(rows)), group_bounds(sizes or [len(rows)]))
        self.packed = empty_panels(len(rows), n_columns).fill(rows, self.tree.order, self.radii)

    def pairs(self, queries: NDArray, radii: NDArray) -> Iterator[NDArray]:
        """Yield each (query, row) whose squared distance is below either's radius."""
        first, order = np.zeros(len(queries), np.intp), self.tree.locate(queries).argsort()
        return self._search(Queries(queries, radii, order, first, first + len(self.rows)))

    def _search(self, queries: Queries) -> Iterator[NDArray]:
        n_queries = len(queries.rows)
        tasks = Tasks(n_queries, self.packed, n_queries * self.rows.size / 4)
        return tasks.run(queries, self.rows, self.radii, self.packed)


class ClassIndex(RangeIndex):
    """Rows with sorted `labels`, for queries that seek the other classes."""

    def __init__(self, rows: NDArray, n_columns: int, labels: NDArray) -> None:
        super().__init__(rows, n_columns, sizes=np.unique(labels, return_counts=True)[1].tolist())
        self.labels = labels

    def impostors(self, queries: NDArray, radii: NDArray, labels: NDArray) -> Iterator[NDArray]:
        """Yield each (query, row of another class) within the query's radius. Labels are sorted."""
        if self.labels[0] == self.labels[-1]:
            yield from self.pairs(queries, np.where(labels == self.labels[0], 0, radii))
            return
        starts, stops = (self.labels.searchsorted(labels, side) for side in ("left", "right"))
        for stretch in (0 * starts, starts), (stops, np.full_like(stops, len(self.rows))):
            yield from self._search(Queries(queries, radii.copy(), np.arange(len(radii)), *stretch))


class Tasks:
    """The blocks of the first `n_queries` queries, and the memory to run them in."""

    def __init__(self, n_queries: int, packed: Panels, work: float) -> None:
        self.starts = np.arange(0, n_queries, BLOCK_ROWS)
        self.found = np.empty((min(len(self.starts), TASKS_PER_CALL), PAIRS_PER_TASK, 2), np.intc)
        self.scratch = packed.scratch(min(len(self.starts), threads_for(work)))

    def run(
        self,
        queries: Queries,
        rows: NDArray,
        radii: NDArray,
        packed: Panels,
    ) -> Iterator[NDArray]:
        """A batch is an int32 array [n_pairs, 2] of at most 1.4 million pairs."""
        # The sieve is several times faster than a matrix product, and its blocks are dear to load.
        max_work = int(4 * WORK_PER_CALL / len(self.found))
        tasks = np.zeros((len(self.starts), 3), np.intp)  # First position, next panel, pairs found.
        tasks[:, 0] = self.starts
        batch: list[NDArray] = []
        while len(tasks):
            running = tasks[:TASKS_PER_CALL]
            impostors.find(
                *queries, rows, radii, *packed, max_work, self.scratch, running, self.found
            )
            batch.append(self._merge(running[:, 2], len(rows)))
            tasks = tasks[tasks[:, 1] < count_panels(len(rows))]
            if sum(map(len, batch)) >= MIN_BATCH or not len(tasks):
                yield np.concatenate(batch)
                batch = []

    def _merge(self, counts: NDArray, n_rows: int) -> NDArray:
        starts = group_bounds(counts)
        merged = np.empty((starts[-1], 2), np.intc)
        impostors.merge(self.found, starts, n_rows, merged, threads_for(len(merged) * 128))
        return merged


def by_query(pairs: NDArray, n_queries: int) -> tuple[NDArray, NDArray]:
    """The bounds of each query's stretch, and the pairs' second rows, ascending in each."""
    ones = np.ones(len(pairs), bool)
    table = sparse.csr_array((ones, pairs.T), shape=(n_queries, pairs[:, 1].max(initial=0) + 1))
    table.sort_indices()
    return table.indptr.astype(np.intp), table.indices.astype(np.intc, copy=False)
