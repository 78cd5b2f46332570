"""Where each row has very many impostors, a round of descent looks at a sample of the pairs.

A term linear in M makes the sample's value and gradient those of all pairs at the round's start,
so only the curvature is estimated. Scans still use every pair, and so does the certificate.
"""

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from lt_fast.lmnn._hinges import Smoothing
from lt_fast.lmnn._objective import Evaluation, Objective

# A sample has at least the most of these.
PAIRS_PER_ROW, PAIRS_PER_WEIGHT, LEAST_PAIRS = 8, 200, 2**16
LEAST_STEP = 4
# A sample that misses the hinges' gradient by more, as under heavy tails, misleads the descent.
MAX_ERROR = 0.04


class Sample:
    """Every `step`-th pair of a scan."""

    def __init__(self, objective: Objective, L: NDArray) -> None:
        self.objective, self.L, self.step = objective, L, 1
        n_rows = len(objective.problem.rows)
        self.goal = max(PAIRS_PER_ROW * n_rows, PAIRS_PER_WEIGHT * L.size, LEAST_PAIRS)
        self.batches: list[NDArray] = []
        self.is_faithful = False

    def add(self, pairs: NDArray) -> None:
        self.batches.append(np.ascontiguousarray(pairs[:: self.step]))
        while sum(map(len, self.batches)) > 2 * self.goal:
            # As one integer each, pairs copy several times faster.
            joined = np.concatenate([batch.view(np.int64)[::2] for batch in self.batches])
            self.batches, self.step = [joined.view(np.intc)], 2 * self.step

    def agree_with(self, state: Evaluation, smoothing: Smoothing) -> None:
        """`state` is that of all the pairs."""
        if self.step < LEAST_STEP:
            return
        self.batches, self.smoothing = [np.concatenate(self.batches)], smoothing
        own = self.objective.exact(self.L, smoothing, self.batches)
        self.push, self.offset = state.push - self.step * own.push, 0.0
        self.offset = state.smoothed - self._for_all(self.L, own.smoothed, own.gradient)[0]
        self.is_faithful = bool(norm(self.push) <= MAX_ERROR * norm(state.push))

    def smoothed(self, L: NDArray, dtype: type) -> tuple[float, NDArray]:
        return self._for_all(L, *self.objective.smoothed(L, self.smoothing, self.batches, dtype))

    def _for_all(self, L: NDArray, value: float, gradient: NDArray) -> tuple[float, NDArray]:
        problem, others = self.objective.problem, self.step - 1
        (regular, slope), pushed = problem.regular_terms(L), problem.times(L, self.push)
        value += others * (value - regular) - float(np.vdot(pushed, L)) + self.offset
        return value, gradient + others * (gradient - slope) - 2 * pushed
