"""The energy rule: the label whose terms a query would add least to the objective."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.threads import threads_for
from lt_fast._kernels.lmnn import energy
from lt_fast.lmnn._hinges import thresholds
from lt_fast.lmnn._impostors import RangeIndex, by_query
from lt_fast.lmnn._neighbors import NeighborIndex

MOST_QUERIES, MOST_PAIRS = 4096, 2**22  # At a time.


class Energies:
    """For the embedded training rows of `neighbors`, with their labels and targets."""

    def __init__(self, neighbors: NeighborIndex, labels: NDArray, targets: NDArray) -> None:
        limits, radii = thresholds(neighbors.rows, targets.astype(np.intc), 1.0)
        order = np.argsort(labels, kind="stable")
        self.neighbors, self.labels, self.limits = neighbors, labels[order], limits[order]
        self.index = RangeIndex(neighbors.rows[order], neighbors.n_columns, radii[order])
        self.sizes = np.bincount(labels)

    def all_of(self, queries: NDArray, k: int, push_weight: float) -> NDArray:
        n_rows, parts = len(self.labels), []
        size = min(max(MOST_PAIRS // n_rows, 1), len(queries))
        bounds, near = np.arange(size + 1) * n_rows, np.tile(np.arange(n_rows, dtype=np.intc), size)
        for start in range(0, len(queries), size):
            part = queries[start : start + size]
            lists = np.full(len(part), np.inf), bounds[: len(part) + 1], near
            parts.append(self._weigh(part, *lists, k, push_weight)[0])
        return np.concatenate(parts)

    def winners(self, queries: NDArray, k: int, push_weight: float) -> NDArray:
        """Widen each query's reach until its least lower bound is exact."""
        nearest, _ = self.neighbors.nearest(queries, min(k, len(self.labels)))
        reaches, open_ = 1.001 * (nearest[:, -1] + 1), np.arange(len(queries))
        winners = np.empty(len(queries), np.intp)
        while len(open_):
            chosen, needed = [], []
            for energies, needs in self._bounds(queries[open_], reaches, k, push_weight):
                chosen.append(energies.argmin(axis=1))
                needed.append(needs[np.arange(len(needs)), chosen[-1]])
            winners[open_], need = np.concatenate(chosen), np.concatenate(needed)
            open_, reaches = open_[need > reaches], np.maximum(need, 1.3 * reaches)[need > reaches]
        return winners

    def _bounds(
        self, queries: NDArray, reaches: NDArray, k: int, push_weight: float
    ) -> Iterator[tuple[NDArray, NDArray]]:
        start, size = 0, max(min(MOST_QUERIES, MOST_PAIRS // len(self.sizes)), 1)
        while start < len(queries):
            part = queries[start : start + size], reaches[start : start + size]
            if (pairs := self._near(*part)) is None:
                size = max(len(part[0]) // 4, 1)
                continue
            yield self._weigh(*part, *by_query(pairs, len(part[0])), k, push_weight)
            start += size

    def _weigh(
        self,
        queries: NDArray,
        reaches: NDArray,
        bounds: NDArray,
        near: NDArray,
        k: int,
        push_weight: float,
    ) -> tuple[NDArray, NDArray]:
        """Lower bounds on the energies, and the reach at which each is exact."""
        n_threads = threads_for(bounds[-1] * 4 * (queries.shape[1] + len(self.sizes)))
        scratch = np.empty((n_threads, np.diff(bounds).max() + k + 16))
        energies, needs = np.empty((2, len(queries), len(self.sizes)))
        training = self.index.rows, self.labels, self.limits, self.sizes, k, push_weight
        energy.energies(*training, queries, reaches, bounds, near, scratch, energies, needs)
        return energies, needs

    def _near(self, queries: NDArray, reaches: NDArray) -> NDArray | None:
        """None if there are too many pairs to hold at once."""
        batches = []
        for batch in self.index.pairs(queries, reaches):
            batches.append(batch)
            if len(queries) > 1 and sum(map(len, batches)) > MOST_PAIRS:
                return None
        return np.concatenate(batches)
