"""The objective over a list of pairs: smoothed for descent, and exact for the certificate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast.lmnn._certificate import costly_pairs, lower_bound
from lt_fast.lmnn._hinges import HingeSums, Smoothing, best_corner, thresholds
from lt_fast.lmnn._impostors import Scanner
from lt_fast.lmnn._lbfgs import row_preconditioner
from lt_fast.lmnn._probe import PairCounter, Probe
from lt_fast.lmnn._problem import Problem
from lt_fast.lmnn._rank import Refit, refit_rank

ENOUGH_SLOPES = 10_000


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
    """The problem with one metric, and all that the solver asks of any other kind.

    Fresh memory is slow to touch, so it keeps its buffers.
    """

    is_exact = (
        True  # Whether `exact` and `lower_bound` are of the whole problem, and so prove a gap.
    )

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._scanner: Scanner | None = None
        single = tall.padded_zeros(len(problem.rows), problem.rank, np.float32)
        tall.gather(problem.rows, np.zeros(problem.rank), out=single)
        self._rows: dict[type, NDArray] = {np.float32: single, np.float64: problem.rows}
        self._buffers: dict[tuple[str, type], tuple[int, NDArray]] = {}
        self._last_embedded: NDArray | None = None

    def is_convex(self, L: NDArray) -> bool:
        return len(L) == self.problem.rank

    def probe(self, L: NDArray) -> PairCounter:
        return Probe(self.problem, L)

    def preconditioner(self, L: NDArray) -> Callable[[NDArray], NDArray]:
        return row_preconditioner(L)

    def refit(self, L: NDArray, state: Evaluation, gap: float, max_rows: int) -> Refit | None:
        return refit_rank(self.problem, L, state.push, gap, max_rows)

    def lower_bound(
        self, L: NDArray, smoothing: Smoothing, state: Evaluation, pairs: Callable[[], Iterable]
    ) -> float:
        if self.problem.n_free:
            costly = (costly_pairs(self.problem, batch) for batch in pairs())
            state = self.exact(L, smoothing, costly)
        return lower_bound(self.problem, state.slope_sum, state.push)

    def impostors(self, L: NDArray, margin: float, slack: float = 0.0) -> Iterator:
        """Scan for all pairs whose squared distance is below (1 + slack) times either's radius."""
        embedded = self._embed_on_principal_axes(L)
        _, radii = thresholds(embedded, self.problem.targets, margin)
        if self._scanner is None or self._scanner.n_columns != len(L):
            self._scanner = Scanner(self.problem.labels, len(L))
        return self._scanner.pairs(embedded, radii * (1 + slack))

    def smoothed(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable, dtype: type
    ) -> tuple[float, NDArray]:
        """The smoothed objective and its gradient, with the hinges computed in `dtype`."""
        problem, rows = self.problem, self._rows[dtype]
        embedded = problem.embed(rows, L, self._buffer("embedded", len(L), dtype))
        sums = self._sums(embedded, smoothing, embedded, self._buffer("forces", len(L), dtype))
        for batch in pairs:
            sums.add(batch)
        value, gradient = problem.regular_terms(L)
        forces = sums.finish(problem.targets)
        gradient += 2 * problem.push_weight * problem.cross(forces, rows, L.shape)
        return value + problem.push_weight * sums.totals[1], gradient

    def exact(self, L: NDArray, smoothing: Smoothing, pairs: Iterable) -> Evaluation:
        problem = self.problem
        forces = self._buffer("row forces", problem.rank, np.float64)
        sums = self._sums(self._embed_on_principal_axes(L), smoothing, problem.rows, forces)
        sample = np.zeros(0)
        for batch in pairs:
            kept = sums.add(batch)
            if len(sample) < ENOUGH_SLOPES:
                sample = np.append(sample, sums.sample_slopes(kept, 2048))
        slope = problem.cross(sums.finish(problem.targets), problem.rows, problem.pull.shape)
        return self._evaluation(L, sums.totals, (slope + slope.T) / 2, sums.n_active, sample)

    def _regular_terms(self, L: NDArray) -> tuple[float, NDArray]:
        return self.problem.regular_terms(L)

    def _evaluation(
        self, L: NDArray, totals: NDArray, slope: NDArray, n_active: int, sample: NDArray
    ) -> Evaluation:
        """`slope` is the smoothed hinges' gradient in M, and `sample` holds slopes of triplets."""
        hinge, smoothed, slope_sum = (self.problem.push_weight * totals).tolist()
        push = -self.problem.push_weight * slope
        (value, gradient), pushed = self._regular_terms(L), self.problem.times(L, push)
        return Evaluation(
            objective=value + hinge,
            smoothed=value + smoothed,
            gradient=gradient - 2 * pushed,
            slope_sum=slope_sum,
            push=push,
            n_active=n_active,
            smoothing_gap=hinge - slope_sum + float(np.vdot(pushed, L)),
            best_corner=best_corner(sample),
        )

    def _sums(
        self, embedded: NDArray, smoothing: Smoothing, rows: NDArray, forces: NDArray
    ) -> HingeSums:
        limits = thresholds(embedded, self.problem.targets, smoothing.margin)
        return HingeSums(embedded, limits, self.problem.copies, smoothing, rows, forces)

    def _buffer(self, purpose: str, n_columns: int, dtype: type, n_copies: int = 1) -> NDArray:
        held, buffer = self._buffers.get((purpose, dtype), (0, np.empty(0)))
        if held != n_columns:
            buffer = tall.padded_zeros(n_copies * len(self.problem.rows), n_columns, dtype)
            self._buffers[purpose, dtype] = n_columns, buffer
        return buffer

    def _embed_on_principal_axes(self, L: NDArray) -> NDArray:
        embedded = self._buffer("principal", len(L), np.float64)
        if L is not self._last_embedded:
            self.problem.embedding_for_scans(L)(self.problem.rows, out=embedded)
            self._last_embedded = L
        return embedded
