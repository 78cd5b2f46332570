"""The objective in which a row's margins must hold all along its trajectory."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast._core.threads import WORK_PER_CALL, threads_for
from lt_fast._kernels.lmnn import moving
from lt_fast.lmnn._certificate import lower_bound
from lt_fast.lmnn._hinges import Smoothing, thresholds
from lt_fast.lmnn._impostors import ClassIndex, by_query
from lt_fast.lmnn._objective import Evaluation, Objective
from lt_fast.lmnn._probe import PairCounter
from lt_fast.lmnn._problem import Problem
from lt_fast.lmnn._trajectories import Trajectories
from lt_fast.lmnn._units import reciprocal

N_PARTS = 4
OFF_SPAN = 1e-7  # A move with more than this share outside the rows' span is not all accounted for.


@dataclass(frozen=True)
class Impostors:
    """Row a's are others[bounds[a]:bounds[a + 1]]."""

    bounds: NDArray
    others: NDArray

    def __len__(self) -> int:
        return len(self.others)


class InvariantObjective(Objective):
    def __init__(self, problem: Problem, trajectories: Trajectories) -> None:
        super().__init__(problem)
        scales = abs(trajectories.bounds).max(axis=1)
        self.powers, self.box = trajectories.powers, trajectories.bounds / scales[:, None]
        self.mixed = bool((np.count_nonzero(self.powers, axis=1) > 1).any())
        moves = trajectories.coefficients[problem.origins].astype(float, copy=False)
        moves *= np.prod(scales**self.powers, axis=1)[:, None]
        moves = moves.reshape(-1, moves.shape[2])
        self.moves, in_span = self._in_solver_units(moves)
        if not abs(self.moves).max() < 1e9:
            raise ValueError("trajectories reach over 1e9 times as far as a row's targets lie.")
        self.is_exact = in_span and not self.mixed and not problem.n_free
        self._last: tuple[NDArray, NDArray, NDArray] | None = None

    def _in_solver_units(self, moves: NDArray) -> tuple[NDArray, bool]:
        """Outside the rows' span M is zero. With moves there, that need not be the optimum."""
        problem, width = self.problem, moves.shape[1]
        if problem.to_input.ndim == 1:  # A diagonal M ties a constant column to no other.
            kept = moves[:, problem.to_input] * problem.to_solver
            return tall.gather(kept, np.zeros(problem.rank)), True
        inside = tall.multiply(tall.gather(moves, np.zeros(width)), problem.to_solver)
        if problem.rank == width:
            return inside, True
        outside = tall.multiply(inside, problem.to_input)[:, :width] - moves
        weights = reciprocal(problem.units)
        is_small = np.linalg.norm(outside * weights) <= OFF_SPAN * np.linalg.norm(moves * weights)
        return inside, bool(is_small and not moves[:, problem.units == 0].any())

    def probe(self, L: NDArray) -> PairCounter:
        return InvariantProbe(self, L)

    def lower_bound(
        self, L: NDArray, smoothing: Smoothing, state: Evaluation, pairs: Callable[[], Iterable]
    ) -> float:
        return lower_bound(self.problem, state.slope_sum, state.push)

    def impostors(
        self, L: NDArray, margin: float, slack: float = 0.0, step: int = 1
    ) -> Iterator[Impostors]:
        """Scan as far out as a move could matter, and keep the pairs for which one does."""
        problem, (embedded, moves) = self.problem, self._embedded(L)
        radii = thresholds(embedded, problem.targets, margin)[1]
        lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves)).reshape(len(radii), -1).sum(axis=1)
        # From d - 2 length (sqrt(d) + sqrt(radius)) < (1 + slack) radius.
        reaches = (lengths + np.sqrt((lengths + np.sqrt(radii)) ** 2 + slack * radii)) ** 2
        labels, smoothing = problem.labels[::step], Smoothing(margin - 1, 1.0)
        index = ClassIndex(np.ascontiguousarray(embedded[::step]), len(L), labels)
        for pairs in index.impostors(index.rows, np.where(radii > 0, reaches, 0)[::step], labels):
            pairs *= step
            found = Impostors(*by_query(pairs, len(radii)))
            shortfalls = np.empty(len(found))
            self._weigh(L, smoothing, found, True, (None, None, None, None, shortfalls))
            kept = np.flatnonzero(shortfalls < 1 + slack)
            yield Impostors(np.searchsorted(kept, found.bounds), found.others[kept])

    def smoothed(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable, dtype: type
    ) -> tuple[float, NDArray]:
        totals, slope = self._sum(L, smoothing, pairs, False)
        (value, gradient), weight = self.problem.regular_terms(L), self.problem.push_weight
        return value + weight * totals[1], gradient + 2 * weight * slope

    def exact(self, L: NDArray, smoothing: Smoothing, pairs: Iterable) -> Evaluation:
        totals, slope = self._sum(L, smoothing, pairs, True)
        return self._evaluation(L, totals[:3], (slope + slope.T) / 2, int(totals[3]), np.zeros(0))

    def _embedded(self, L: NDArray) -> tuple[NDArray, NDArray]:
        if self._last is None or self._last[0] is not L:
            _, *buffers = self._last if self._last and len(self._last[0]) == len(L) else [None] * 3
            rows = self.problem.embed(self.problem.rows, L, buffers[0])
            self._last = L, rows, self.problem.embed(self.moves, L, buffers[1])
        return self._last[1:]

    def _sum(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable, exact: bool
    ) -> tuple[NDArray, NDArray]:
        """The totals, and the gradient in M if `exact`, or else half of that in L."""
        problem, totals = self.problem, np.zeros(4)
        rows, moves = (problem.rows, self.moves) if exact else self._embedded(L)
        forces, move_forces = np.zeros((N_PARTS, *rows.shape)), np.zeros_like(moves)
        for batch in pairs:
            totals += self._weigh(
                L, smoothing, batch, exact, (rows, moves, forces, move_forces, None)
            )
        shape = problem.pull.shape if exact else L.shape
        slope = problem.cross(forces.sum(axis=0), problem.rows, shape)
        return totals, slope + problem.cross(move_forces, self.moves, shape)

    def _weigh(
        self,
        L: NDArray,
        smoothing: Smoothing,
        batch: Impostors,
        exact: bool,
        results: tuple[Any, Any, Any, Any, Any],
    ) -> NDArray:
        problem, (embedded, moves) = self.problem, self._embedded(L)
        totals = np.zeros((N_PARTS, 16))  # Each part has cache lines of its own.
        scratch = np.empty((N_PARTS, problem.targets.shape[1] * (2 * len(self.powers) + 2) + 16))
        work = len(batch) * 8 * len(self.powers) * (embedded.shape[1] + 100)
        n_calls = int(np.ceil(work / WORK_PER_CALL))
        cuts = np.searchsorted(batch.bounds, np.linspace(0, len(batch), n_calls * N_PARTS + 1))
        given = embedded, moves, self.powers, self.box, self.mixed, problem.targets, problem.copies
        for call in range(n_calls):
            parts = cuts[call * N_PARTS :][: N_PARTS + 1]
            pairs, n_threads = (batch.bounds, batch.others, parts), min(threads_for(work), N_PARTS)
            moving.weigh(*given, *smoothing, *pairs, exact, *results, scratch, totals, n_threads)
        return totals[:, :4].sum(axis=0)


class InvariantProbe(PairCounter):
    def __init__(self, objective: InvariantObjective, L: NDArray) -> None:
        super().__init__(len(objective.problem.rows), L)
        self.objective = objective

    def sampled_pairs(self, margin: float, slack: float) -> Iterable[Sized]:
        return self.objective.impostors(self.L, margin, slack, self.step)
