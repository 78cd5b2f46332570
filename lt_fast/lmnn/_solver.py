"""The working-set method.

A round takes L-BFGS steps on the smoothed objective over the pairs that the last full scan found,
with slack. The next scan gives the true objective and a lower bound on the optimum. A round that
strayed so far that new impostors undid its gain is cut back, and the next one is kept shorter.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from lt_fast.lmnn._certificate import costly_pairs, lower_bound
from lt_fast.lmnn._lbfgs import LBFGS, Point
from lt_fast.lmnn._objective import Evaluation, Objective, Smoothing
from lt_fast.lmnn._problem import Problem

SLACK = 0.1
FIRST_SMOOTHING = Smoothing(width=0.2, corner=0.5)
FIRST_ROUND, LONGEST_ROUND = 4, 200
ROUND_GROWTH = 2
FIRST_REACH = 0.6
# A scan that finds this many times the last one's pairs is abandoned for a shorter move.
PAIR_GROWTH = 4
USUAL_PAIRS_PER_TARGET = 16
DEBUG = False


class Progress(NamedTuple):
    """The state of a fit after a full scan."""

    n_iter: int
    objective: float
    lower_bound: float
    duality_gap: float
    n_pairs: int


@dataclass(frozen=True)
class WorkingSet:
    """The pairs near or inside a margin at L. If they are too many to store, `batches` is None."""

    L: NDArray
    batches: list[NDArray] | None
    n_pairs: int


class Solver:
    def __init__(
        self,
        problem: Problem,
        tol: float,
        max_iter: int,
        max_stored_pairs: int,
        on_step: Callable[[NDArray, int], bool],
        on_scan: Callable[[Progress], None],
    ) -> None:
        """`on_step` may return True to stop."""
        self.problem, self.tol, self.max_iter = problem, tol, max_iter
        self.max_stored_pairs = max_stored_pairs
        self.on_step, self.on_scan = on_step, on_scan
        self.smoothing, self.reach, self.n_steps = FIRST_SMOOTHING, FIRST_REACH, FIRST_ROUND
        self.dtype: type = np.float32
        self.optimizer = LBFGS()
        self.n_iter, self.lower_bound, self.stopped = 0, 0.0, False
        self.usual_pairs = USUAL_PAIRS_PER_TARGET * problem.targets.size

    def solve(self, L: NDArray) -> tuple[NDArray, str]:
        """The metric, and why it stopped: "converged", "stopped", "max_iter" or "stalled"."""
        self.objective = Objective(self.problem, len(L))
        convex = len(L) == self.problem.rank
        working = self._first_scan(L)
        state = self._evaluate(working)
        gain, stalls = np.inf, 0
        while True:
            gap = self._certify(working, state)
            scale = self._scale(state)
            settled = gain < self.tol / 10 * scale and state.smoothing_gap < self.tol * scale
            if gap <= self.tol or (settled and not convex):
                return working.L, "converged"
            if self.stopped or self.n_iter >= self.max_iter or stalls > 3:
                return working.L, "stopped" if self.stopped else "stalled" if stalls > 3 else "max_iter"

            start = Point(working.L, state.smoothed, state.gradient)
            unsettled = (gap - state.smoothing_gap / scale) if convex else gain / scale
            if self._sharpen(state, unsettled):
                start = Point(working.L, *self._smoothed(working, working.L))
                cut = 0.1
            else:
                cut = 0.7 * max(self.tol - state.smoothing_gap / scale, 0.3*self.tol, state.smoothing_gap / scale) / gap if convex else 0.01
            end = self._descend(working, start, min(cut, 0.5) * norm(start.gradient))
            working, state = self._rescan(working, start, end)
            gain = start.value - state.smoothed
            if DEBUG:
                print(f"   ws={end.value:.6g} S={state.smoothed:.6g} sm={state.smoothing_gap/scale:.2g} {self.smoothing} reach={self.reach:.2g} {self.dtype.__name__} dbar={self.problem.mean_target_distance(working.L):.3g}")
            stalls = stalls + 1 if gain <= 1e-13 * scale else 0

    def _scale(self, state: Evaluation) -> float:
        return max(state.objective, self.problem.push_weight)

    def _scan(self, L: NDArray, limit: float = np.inf) -> WorkingSet | None:
        batches, n_pairs = [], 0
        for batch in self.objective.impostors(L, self.smoothing.margin, SLACK):
            n_pairs += len(batch)
            if n_pairs > limit:
                return None
            if n_pairs <= self.max_stored_pairs:
                batches.append(batch)
        return WorkingSet(L, batches if n_pairs <= self.max_stored_pairs else None, n_pairs)

    def _first_scan(self, L: NDArray) -> WorkingSet:
        """Where the margin alone takes in too many rows, start from a larger metric."""
        while True:
            can_grow = 0 < self.problem.mean_target_distance(L) < 10
            if working := self._scan(L, self.usual_pairs if can_grow else np.inf):
                return working
            L = 2 * L

    def _pairs(self, working: WorkingSet, L: NDArray) -> Iterable[NDArray]:
        if working.batches is None:
            return self.objective.impostors(L, self.smoothing.margin)
        return working.batches

    def _smoothed(self, working: WorkingSet, L: NDArray) -> tuple[float, NDArray]:
        return self.objective.smoothed(L, self.smoothing, self._pairs(working, L), self.dtype)

    def _evaluate(self, working: WorkingSet) -> Evaluation:
        return self.objective.exact(working.L, self.smoothing, self._pairs(working, working.L))

    def _certify(self, working: WorkingSet, state: Evaluation) -> float:
        dual = state
        if self.problem.n_free:
            pairs = (costly_pairs(self.problem, b) for b in self._pairs(working, working.L))
            dual = self.objective.exact(working.L, self.smoothing, pairs)
        bound = lower_bound(self.problem, dual.slope_sum, dual.push)
        self.lower_bound = max(self.lower_bound, bound)
        gap = max(state.objective - self.lower_bound, 0.0) / self._scale(state)
        self.on_scan(Progress(self.n_iter, state.objective, self.lower_bound, gap, working.n_pairs))
        return gap

    def _sharpen(self, state: Evaluation, unsettled: float) -> bool:
        """Round the corner less, once that is what keeps the gap open."""
        share = state.smoothing_gap / self._scale(state)
        if share < 0.7 * self.tol or unsettled > SHARPEN * share:
            return False
        width, corner = self.smoothing
        best = min(state.best_corner, 0.5)
        if best > corner / 2:
            width *= max(0.3, np.sqrt(0.4 * self.tol / share))
        self.smoothing = Smoothing(width, best)
        return True

    def _descend(self, working: WorkingSet, start: Point, enough: float) -> Point:
        """Step until the gradient's norm is `enough`, or the round is long or far enough."""
        point = start
        for _ in range(min(self.n_steps, self.max_iter - self.n_iter)):
            lower = self.optimizer.step(lambda L: self._smoothed(working, L), point, self.reach)
            if lower is None:
                self.dtype = np.float64
                self.optimizer.memory.clear()
                break
            point = lower
            self.n_iter += 1
            self.stopped = self.on_step(point.L, self.n_iter)
            far = norm(point.L - start.L) >= 0.99 * self.reach * norm(start.L)
            if self.stopped or far or norm(point.gradient) < enough:
                break
        return point

    def _rescan(self, old: WorkingSet, start: Point, end: Point) -> tuple[WorkingSet, Evaluation]:
        limit = max(PAIR_GROWTH * old.n_pairs, self.usual_pairs)
        move = end.L - start.L
        distance = norm(move) / norm(start.L)
        for share in 0.5 ** np.arange(8):
            if working := self._scan(start.L + share * move, limit):
                state = self._evaluate(working)
                if state.smoothed <= start.value * (1 + 1e-6):
                    break
            if DEBUG:
                print("   cut back")
        else:
            working, state = old, self._evaluate(old)
        if share < 1:
            self.reach = share * distance
        elif start.value - state.smoothed >= 0.7 * (start.value - end.value) - 1e-6 * start.value:
            self.reach = min(max(self.reach, 2 * distance), FIRST_REACH)
            self.n_steps = min(int(ROUND_GROWTH * self.n_steps), LONGEST_ROUND)
        return working, state


SHARPEN = 10
