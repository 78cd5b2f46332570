"""The objective over a list of pairs: smoothed for descent, and exact for the certificate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast.lmnn._hinges import HingeSums, Smoothing, thresholds
from lt_fast.lmnn._impostors import Scanner
from lt_fast.lmnn._problem import Problem


@dataclass(frozen=True)
class Evaluation:
    """What float64 says of one metric. Each triplet t has a slope a_t in [0, push_weight]."""

    objective: float
    smoothed: float
    gradient: NDArray  # Of the smoothed objective, in L.
    slope_sum: float
    push: NDArray  # The sum of a_t (impostor's outer product - target's).
    n_active: int  # Pairs with a slope.
    smoothing_gap: float  # The part of the duality gap that only another smoothing removes.
    best_corner: float


class Objective:
    """Evaluates metrics L. Fresh memory is slow to touch, so it keeps its buffers."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._scanner: Scanner | None = None
        single = tall.padded_zeros(len(problem.rows), problem.rank, np.float32)
        tall.gather(problem.rows, np.zeros(problem.rank), out=single)
        self._rows: dict[type, NDArray] = {np.float32: single, np.float64: problem.rows}
        self._buffers: dict[tuple[str, type], tuple[int, NDArray]] = {}
        self._last_embedded: NDArray | None = None

    def impostors(self, L: NDArray, margin: float, slack: float = 0.0) -> Iterator[NDArray]:
        """Scan for all pairs whose squared distance is below (1 + slack) times either's radius."""
        embedded = self._embed_on_principal_axes(L)
        _, radii = thresholds(embedded, self.problem.targets, margin)
        if self._scanner is None or self._scanner.n_columns != len(L):
            self._scanner = Scanner(self.problem.labels, len(L))
        return self._scanner.pairs(embedded, radii * (1 + slack))

    def smoothed(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable[NDArray], dtype: type
    ) -> tuple[float, NDArray]:
        """The smoothed objective and its gradient, with the hinges computed in `dtype`."""
        rows, weight = self._rows[dtype], self.problem.push_weight
        embedded = tall.multiply(rows, L.T, self._buffer("embedded", len(L), dtype))
        forces = self._buffer("forces", len(L), dtype)
        sums = HingeSums(
            embedded, self.problem.targets, self.problem.copies, smoothing, embedded, forces
        )
        for batch in pairs:
            sums.add(batch)
        value, gradient = self.problem.regular_terms(L)
        gradient += 2 * weight * tall.cross(sums.finish(), rows, L.shape)
        return value + weight * sums.totals[1], gradient

    def exact(self, L: NDArray, smoothing: Smoothing, pairs: Iterable[NDArray]) -> Evaluation:
        problem = self.problem
        embedded = self._embed_on_principal_axes(L)
        forces = self._buffer("row forces", problem.rank, np.float64)
        sums = HingeSums(embedded, problem.targets, problem.copies, smoothing, problem.rows, forces)
        sample = np.zeros(0)
        for batch in pairs:
            kept = sums.add(batch)
            if len(sample) < 10_000:
                sample = np.append(sample, sums.sample_slopes(kept, 2048))
        hinge, smoothed, slope_sum = (problem.push_weight * sums.totals).tolist()
        push = tall.cross(sums.finish(), problem.rows, problem.pull.shape)
        push = -problem.push_weight * (push + push.T) / 2
        value, gradient = self.problem.regular_terms(L)
        pushed = L @ push
        return Evaluation(
            objective=value + hinge,
            smoothed=value + smoothed,
            gradient=gradient - 2 * pushed,
            slope_sum=slope_sum,
            push=push,
            n_active=sums.n_active,
            smoothing_gap=hinge - slope_sum + float(np.vdot(pushed, L)),
            # That gap is least when as many triplets pass the corner as their slopes add up to.
            best_corner=float(np.sort(sample)[-1 - int(sample.sum())]) if len(sample) else 0.5,
        )

    def _buffer(self, purpose: str, n_columns: int, dtype: type) -> NDArray:
        held, buffer = self._buffers.get((purpose, dtype), (0, np.empty(0)))
        if held != n_columns:
            buffer = tall.padded_zeros(len(self.problem.rows), n_columns, dtype)
            self._buffers[purpose, dtype] = n_columns, buffer
        return buffer

    def _embed_on_principal_axes(self, L: NDArray) -> NDArray:
        embedded = self._buffer("principal", len(L), np.float64)
        if L is not self._last_embedded:
            tall.multiply(self.problem.rows, self.problem.on_principal_axes(L).T, embedded)
            self._last_embedded = L
        return embedded
