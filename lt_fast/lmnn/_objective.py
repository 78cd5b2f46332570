"""The objective over a list of pairs: smoothed for descent, and exact for the certificate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast._core.threads import threads_for
from lt_fast._kernels.lmnn import hinges
from lt_fast.lmnn._impostors import scan
from lt_fast.lmnn._problem import Problem

SLOPE_SAMPLE = 2048


class Smoothing(NamedTuple):
    """A triplet's slope rises from 0 to 1 over `width`, and is `corner` where its hinge begins."""

    width: float
    corner: float

    @property
    def margin(self) -> float:
        return 1 + self.width * self.corner


@dataclass(frozen=True)
class Evaluation:
    """What float64 says of one metric. Each triplet t has a slope a_t in [0, push_weight]."""

    objective: float
    smoothed: float
    gradient: NDArray  # Of the smoothed objective, in L.
    slope_sum: float
    push: NDArray  # The sum of a_t (impostor's outer product - target's).
    smoothing_gap: float  # The part of the duality gap that only a sharper corner removes.
    best_corner: float


class Objective:
    """Evaluates metrics L of `n_components` rows. It keeps its buffers from call to call."""

    def __init__(self, problem: Problem, n_components: int) -> None:
        self.problem = problem
        self.n_components = n_components
        single = tall.gather(problem.rows, np.zeros(problem.rank), dtype=np.float32)
        self._rows = {np.float32: single, np.float64: problem.rows}
        self._buffers: dict[tuple, NDArray] = {}

    def impostors(self, L: NDArray, margin: float, slack: float = 0.0) -> Iterator[NDArray]:
        """Scan for all pairs that are closer than (1 + slack) times either row's radius."""
        embedded, _, radii = self._embed(self.problem.on_principal_axes(L), margin, np.float64, "scan")
        return scan(embedded, len(L), self.problem.labels, radii * (1 + slack))

    def smoothed(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable[NDArray], dtype: type
    ) -> tuple[float, NDArray]:
        """The smoothed objective and its gradient, with the pairs' terms computed in `dtype`."""
        (_, smoothed, _), forces, _ = self._hinges(L, smoothing, pairs, dtype, on_rows=False)
        value, gradient = self._regular_terms(L)
        weight = self.problem.push_weight
        gradient += 2 * weight * tall.cross(forces, self._rows[dtype], L.shape)
        return value + weight * smoothed, gradient

    def exact(self, L: NDArray, smoothing: Smoothing, pairs: Iterable[NDArray]) -> Evaluation:
        problem = self.problem
        totals, forces, slopes = self._hinges(L, smoothing, pairs, np.float64, on_rows=True)
        hinge, smoothed, slope_sum = problem.push_weight * totals
        value, gradient = self._regular_terms(L)
        push = tall.cross(forces, problem.rows, problem.pull.shape)
        push = -problem.push_weight * (push + push.T) / 2
        pushed = L @ push
        # The gap is least when as many triplets pass the corner as their slopes add up to.
        ranked = np.sort(slopes)[::-1]
        return Evaluation(
            objective=value + hinge,
            smoothed=value + smoothed,
            gradient=gradient - 2 * pushed,
            slope_sum=slope_sum,
            push=push,
            smoothing_gap=hinge - slope_sum + np.vdot(pushed, L),
            best_corner=ranked[int(ranked.sum())] if ranked.sum() < len(ranked) else 0.5,
        )

    def _regular_terms(self, L: NDArray) -> tuple[float, NDArray]:
        """The pull and the penalty, and their gradient."""
        problem = self.problem
        pulled = L @ problem.pull
        weighted = L * np.diag(problem.penalty_weights)
        gram = weighted @ L.T
        value = np.vdot(pulled, L) + problem.alpha * np.vdot(gram, gram)
        return float(value), 2 * pulled + 4 * problem.alpha * gram @ weighted

    def _buffer(self, purpose: str, n_columns: int, dtype: type) -> NDArray:
        key = purpose, n_columns, dtype
        if key not in self._buffers:
            self._buffers[key] = tall.padded_zeros(len(self.problem.rows), n_columns, dtype)
        return self._buffers[key]

    def _embed(
        self, L: NDArray, margin: float, dtype: type, purpose: str
    ) -> tuple[NDArray, NDArray, NDArray]:
        targets = self.problem.targets
        embedded = tall.multiply(self._rows[dtype], L.T, self._buffer(purpose, len(L), dtype))
        limits, radii = np.empty(targets.shape, dtype), np.empty(len(targets), dtype)
        n_threads = threads_for(targets.size * (len(L) + 32) * 4)
        hinges.thresholds(embedded, targets, margin, limits, radii, n_threads)
        return embedded, limits, radii

    def _hinges(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable[NDArray], dtype: type, on_rows: bool
    ) -> tuple[NDArray, NDArray, NDArray]:
        """The sums (hinge, smoothed, slopes), the forces on the rows or on their embedding, and,
        for the rows, a sample of the slopes.
        """
        embedded, limits, radii = self._embed(L, smoothing.margin, dtype, "embedded")
        rows, n_columns = (self._rows[dtype], self.problem.rank) if on_rows else (embedded, len(L))
        forces = self._buffer("forces", n_columns, dtype)
        tall.clear(forces)
        target_weights = np.zeros_like(limits)
        sums, slopes = np.zeros(3), [np.zeros(0)]
        for batch in pairs:
            n_chunks = -(-len(batch) // hinges.CHUNK_PAIRS)
            active, terms = np.empty_like(batch), np.empty(batch.shape, dtype)
            counts, totals = np.empty(n_chunks, np.intp), np.empty((n_chunks, 3))
            n_threads = threads_for(len(batch) * (n_columns + 32) * 4)
            hinges.score(
                embedded, limits, radii, *smoothing, batch, active, terms, counts, totals, n_threads
            )
            hinges.push(
                rows, limits, smoothing.width, active, terms, counts, forces, target_weights,
                n_threads,
            )  # fmt: skip
            sums += totals.sum(axis=0)
            if on_rows and sum(map(len, slopes)) < 64 * SLOPE_SAMPLE:
                slopes.append(_sample_slopes(limits, smoothing.width, active, terms, counts))
        n_threads = threads_for(limits.size * (n_columns + 32) * 4)
        hinges.pull(rows, self.problem.targets, target_weights, forces, n_threads)
        return sums, forces, np.concatenate(slopes)


def _sample_slopes(
    limits: NDArray, width: float, active: NDArray, terms: NDArray, counts: NDArray
) -> NDArray:
    """The slopes strictly between 0 and 1, among evenly spaced pairs that `score` kept."""
    places = np.arange(0, len(active), 1 + counts.sum() // SLOPE_SAMPLE)
    places = places[places % hinges.CHUNK_PAIRS < counts[places // hinges.CHUNK_PAIRS]]
    slopes = (limits[active[places]] - terms[places, :1, None]) / width
    return slopes[(slopes > 0) & (slopes < 1)]
