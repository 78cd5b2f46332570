"""Rows laid out for the float32 sieve of src_pyx/lmnn/sieve.pxd."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.memory import aligned
from lt_fast._core.threads import COPY_COST, threads_for
from lt_fast._kernels.lmnn import panels

# Columns after which the sieve drops the queries that are already too far.
STAGE_STOPS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072)
# Sorting one row into the tree takes about as long as this many multiply-adds.
TREE_COST = 2000


class Tree(NamedTuple):
    """An order of the rows, by group, in which each panel's rows are close together."""

    order: NDArray
    split_columns: NDArray
    split_values: NDArray

    def locate(self, queries: NDArray) -> NDArray:
        """The panel in which each query falls, for a tree over one group."""
        homes = np.empty(len(queries), np.intp)
        panels.locate(queries, len(self.order), self.split_columns, self.split_values, homes)
        return homes


class Panels(NamedTuple):
    """The sieve's arrays, in the order in which the kernels take them."""

    order: NDArray
    stops: NDArray
    values: NDArray
    boxes: NDArray
    radii: NDArray

    def with_useful_stops(self, rows: NDArray, radii: NDArray) -> Panels:
        """The same memory, less the stages after which a typical pair is still near."""
        if len(self.stops) == 1:
            return self
        step = 1 + len(rows) // 64
        typical_distances = 2 * rows[::step].var(axis=0).cumsum()[self.stops - 1]
        useful = typical_distances > radii[::step].mean()
        stops = np.append(self.stops[:-1][useful[:-1]], self.stops[-1])
        shape = len(self.values), stops[-1] + len(stops), panels.PANEL_ROWS
        return self._replace(stops=stops, values=self.values.ravel()[: prod(shape)].reshape(shape))

    def fill(self, rows: NDArray, order: NDArray, radii: NDArray | None = None) -> Panels:
        self.order[:] = order
        radii = np.zeros(len(rows)) if radii is None else radii
        panels.pack(rows, radii, *self, threads_for(self.values.size * COPY_COST))
        return self

    def scratch(self, n_threads: int) -> NDArray:
        return np.zeros((n_threads, panels.BLOCK_SLOTS * self.stops[-1]), np.float32)


def count_panels(n_rows: int) -> int:
    return -(-n_rows // panels.PANEL_ROWS)


def group_bounds(sizes: NDArray | list[int]) -> NDArray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)


def by_class(first: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """The rows that are their own `first` copy, sorted by class; and the classes' bounds."""
    distinct = np.flatnonzero(first == np.arange(len(first)))
    members = distinct[np.argsort(labels[distinct], kind="stable")]
    return members, group_bounds(np.bincount(labels[members]))


def grow_tree(rows: NDArray, members: NDArray, bounds: NDArray) -> Tree:
    """Arrange each group `members[bounds[g]:bounds[g + 1]]` by the leading columns of `rows`."""
    n_panels = count_panels(len(members))
    tree = Tree(members.copy(), np.zeros(n_panels, np.intc), np.zeros(n_panels, np.float32))
    keys = np.empty(len(members), np.float32)
    n_threads = min(len(bounds) - 1, threads_for(len(members) * TREE_COST))
    panels.arrange(rows, bounds, tree.order, keys, *tree[1:], n_threads)
    return tree


def empty_panels(n_rows: int, n_columns: int) -> Panels:
    # A last stage of a few columns would not repay its test.
    stops = np.array([*(s for s in STAGE_STOPS if s + 8 < n_columns), n_columns], np.intp)
    n_panels, size = count_panels(n_rows), panels.PANEL_ROWS
    return Panels(
        np.empty(n_rows, np.intp),
        stops,
        aligned(np.zeros, (n_panels, n_columns + len(stops), size), np.float32),
        np.zeros((n_panels, 2, panels.BOX_COLUMNS), np.float32),
        np.zeros((n_panels, 1 + size), np.float32),
    )
