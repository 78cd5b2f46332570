"""A network's engine together with rows to run it on, and how to share those among threads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lt_fast._core.memory import aligned
from lt_fast._core.tall import padded_width
from lt_fast._core.threads import threads_for
from lt_fast._kernels.neural import float32, float64
from lt_fast.neural._inputs import Inputs, csr_arrays
from lt_fast.neural._layout import LOSSES, Layout

type Plan = tuple[int, int, int]  # Rows in a block, parts, threads.

BLOCK = 24  # The most rows that the kernels for scattered entries take.
ROW_OVERHEAD = 3000  # As multiply-adds: the loss, and the loops' set-up.
WORK_PER_PART = 100_000  # Repays handing a part to a thread that is already spinning.
ROWS_PER_PART = 96  # Repays clearing and summing one more gradient.
CACHED_BYTES = 2**18  # With its gradient and moments, this fills a second-level cache.
TIMELINE_BYTES = 2**24
JACOBIAN_BYTES = 2**24


class Runner:
    """The compiled engine for a flat array of parameters."""

    def __init__(
        self,
        layout: Layout,
        flat: NDArray,
        loss: str,
        recurrent: bool = False,
        scaling: NDArray | None = None,
    ) -> None:
        self.layout, self.flat, self.recurrent = layout, flat, recurrent
        self.kernels = float32 if layout.dtype == np.float32 else float64
        self.engine = self.kernels.Engine(
            layout.table(), flat, LOSSES.index(loss), recurrent, scaling
        )

    def rest(self) -> NDArray | None:
        """A recurrent network's state before any row."""
        return np.zeros(self.layout.strides[0], self.layout.dtype) if self.recurrent else None


class Examples:
    """The rows `order` of X, or all of them. Losses are weighted sums, and NaN for bad input."""

    def __init__(
        self,
        runner: Runner,
        X: Inputs,
        targets: NDArray | None = None,
        weights: NDArray | None = None,
        order: NDArray | None = None,
    ) -> None:
        self.runner, self.X, self.targets = runner, X, targets
        self.weights, self.order = weights, order
        self.n_rows = X.shape[0] if order is None else len(order)
        # A row that is left out has weight 0.
        self.total_weight = self.n_rows if weights is None else float(weights.sum())
        layout, dense = runner.layout, isinstance(X, np.ndarray)
        factors = None if weights is None else weights.astype(layout.dtype, copy=False)
        self.rows = runner.kernels.Rows(
            runner.engine, X if dense else csr_arrays(X), targets, factors
        )
        # A sparse entry takes a few times as long as a dense one.
        self.width = X.shape[1] if dense else min(X.shape[1], 4 * X.nnz // X.shape[0] + 1)
        self.row_cost = layout.size - (X.shape[1] - self.width) * layout.strides[0]

    @property
    def n_weighted(self) -> int:
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def visited(self) -> tuple[NDArray, NDArray]:
        """The targets and the weights of the rows that are run."""
        rows = slice(None) if self.order is None else self.order
        weights = np.ones(self.n_rows) if self.weights is None else self.weights[rows]
        return np.asarray(self.targets)[rows], weights

    def plan(self, batch_size: int, gradients: bool) -> Plan:
        """The parts follow from the shapes alone, so the threads change no result."""
        layout = self.runner.layout
        if self.runner.recurrent:
            row_bytes = layout.dtype.itemsize * (self.X.shape[1] + 3 * sum(layout.strides))
            return max(min(batch_size, TIMELINE_BYTES // row_bytes), 1), 1, 1
        cost = (3 if gradients else 1) * self.row_cost + ROW_OVERHEAD
        least = WORK_PER_PART + (3 * ROWS_PER_PART * layout.size if gradients else 0)
        most = batch_size * cost // least
        # A small batch's parts would spend their time passing weights between caches, unless those
        # overflow one cache anyway.
        is_large = gradients and layout.size * layout.dtype.itemsize > CACHED_BYTES
        if batch_size * cost < 2 * WORK_PER_PART or (
            batch_size < 64 and gradients and not is_large
        ):
            return BLOCK, 1, threads_for(self.n_rows * cost) if is_large else 1
        n_parts = 1 if batch_size < 12 else min(max(1 << most.bit_length() >> 1, 2), 32)
        return BLOCK, n_parts, min(threads_for(4 * self.n_rows * cost), max(n_parts, 2))

    def online_plan(self) -> Plan:
        first_layer = 2 * self.width * self.runner.layout.strides[0]
        most = min(BLOCK * first_layer // (6 * WORK_PER_PART), self.X.shape[1] // 256, 8)
        n_parts = max(1 << most.bit_length() >> 1, 1) if self.n_rows > BLOCK else 1
        return BLOCK, n_parts, min(threads_for(self.n_rows * first_layer), n_parts)

    def evaluate(
        self,
        out: NDArray | None = None,
        gradient: NDArray | None = None,
        state: NDArray | None = None,
    ) -> float:
        """A recurrent network starts at rest, or advances `state`."""
        plan = self.plan(self.n_rows, gradient is not None)
        state = self.runner.rest() if state is None else state
        return self.runner.engine.evaluate(self.rows, self.order, plan, state, out, gradient)

    def outputs(self, state: NDArray | None = None) -> tuple[NDArray, float]:
        layout = self.runner.layout
        out = np.empty((self.n_rows, layout.sizes[-1]), layout.dtype)
        return out, self.evaluate(out, state=state)

    def jacobian_blocks(
        self, dtype: DTypeLike, out: NDArray | None = None, least_error: float = 0.0
    ) -> Iterator[tuple[NDArray, float]]:
        """Successive rows of the Jacobian, with their loss. Without `out` they share a buffer."""
        layout, state, sensitivity = self.runner.layout, self.runner.rest(), None
        n_outputs, width = layout.sizes[-1], layout.n_parameters
        row_bytes = n_outputs * width * np.dtype(dtype).itemsize
        n_rows = min(max(JACOBIAN_BYTES // row_bytes, 1), self.n_rows)
        order = np.arange(self.n_rows) if self.order is None else self.order
        plan: Any = self.plan(n_rows * n_outputs, gradients=True)
        if self.runner.recurrent:
            n_in, n_units = layout.shapes[0]
            padded = padded_width((n_in + 1) * n_units + 16, layout.dtype)
            sensitivity = aligned(np.zeros, (2, n_units, padded), layout.dtype)
        buffer = np.empty((n_rows * n_outputs, width), dtype) if out is None else out
        for start in range(0, self.n_rows, n_rows):
            rows = order[start : start + n_rows]
            block = buffer[0 if out is None else start * n_outputs :][: len(rows) * n_outputs]
            arguments = self.rows, rows, plan, state, sensitivity, block, least_error
            yield block, self.runner.engine.jacobian(*arguments)
