"""The working-set method.

A round takes L-BFGS steps on the smoothed objective, over the pairs that the last full scan found
near or inside a margin. The next scan gives the true objective and a lower bound on the optimum. A
round that strayed so far that new impostors undid its gain is cut back, and the next kept shorter.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.typing import NDArray

from lt_fast.lmnn._hinges import Smoothing
from lt_fast.lmnn._lbfgs import LBFGS, Point
from lt_fast.lmnn._objective import Evaluation, Objective
from lt_fast.lmnn._probe import PairCounter
from lt_fast.lmnn._thinning import Sample

FIRST_SMOOTHING = Smoothing(width=0.15, corner=0.5)
FIRST_ROUND, LONGEST_ROUND = 5, 200  # In steps.
LONGEST_REACH = 0.8  # How far a round may move L, relative to L.
# A working set aims at the largest of these sizes; below the last two, pairs cost next to nothing.
PAIRS_PER_ACTIVE, PAIRS_PER_TARGET, FEW_PAIRS = 3.5, 6, 20_000
SINGLE_NOISE, DOUBLE_NOISE = 1e-6, 1e-14  # Relative rounding error of the objective.
MAX_STALLS = 3
SETTLING_STEPS = 20


class Outcome(Enum):
    CONVERGED = auto()
    STOPPED = auto()
    OUT_OF_STEPS = auto()
    STALLED = auto()


class Progress(NamedTuple):
    """The state of a fit after a full scan."""

    n_iter: int
    objective: float
    lower_bound: float
    duality_gap: float
    n_pairs: int


class WorkingSet(NamedTuple):
    """What a full scan found at L. Pairs too many to store are found anew at each use."""

    L: NDArray
    batches: list  # Empty if the pairs are not stored.
    n_pairs: int
    sample: Sample


class Solver:
    """Minimises a problem once. `on_step(L, n_iter)` may return True to stop it."""

    working: WorkingSet
    state: Evaluation  # At the working set's L.

    def __init__(
        self,
        objective: Objective,
        tol: float,
        max_iter: int,
        max_stored_pairs: int,
        on_step: Callable[[NDArray, int], bool],
        on_scan: Callable[[Progress], None],
    ) -> None:
        self.problem, self.tol, self.max_iter = objective.problem, tol, max_iter
        self.max_stored_pairs, self.on_step, self.on_scan = max_stored_pairs, on_step, on_scan
        self.objective, self.optimizer = objective, LBFGS(objective.preconditioner)
        self.smoothing, self.reach, self.n_steps = FIRST_SMOOTHING, LONGEST_REACH, FIRST_ROUND
        self.history: list[Progress] = []
        self.dtype: type = np.float32
        self.n_iter, self.stalls, self.stopped = 0, 0, False
        self.has_stalled = False  # Ever; a sample of the pairs is then no longer trusted.
        self.bound, self.gap, self.gain = 0.0, 1.0, np.inf  # The last round's gain is relative.

    def solve(self, L: NDArray) -> tuple[NDArray, Outcome]:
        """The result has at most as many rows as the start L."""
        self.max_rows, self.convex = len(L), self.objective.is_convex(L)
        self.move_to(L)
        while (outcome := self._outcome()) is None:
            start, shrink = self._prepare_round()
            self._rescan(start, self._descend(start, shrink))
            self._certify()
        return self.working.L, outcome

    def move_to(self, L: NDArray) -> None:
        """Scan there, and add the result to the history."""
        probe = self.objective.probe(L)
        self.working = self._scan(probe, probe.count_pairs(self.smoothing.margin, 0, np.inf))
        self.state = self._evaluate(self.working)
        self._certify()

    def _outcome(self) -> Outcome | None:
        settled = self._recent_gain() < self.tol / 4 and self._blur() < self.tol
        if self.gap <= self.tol or (settled and not self.convex):
            return Outcome.CONVERGED
        if self.stopped:
            return Outcome.STOPPED
        if self.n_iter >= self.max_iter:
            return Outcome.OUT_OF_STEPS
        return Outcome.STALLED if self.stalls > MAX_STALLS else None

    def _recent_gain(self) -> float:
        """Over a fixed number of steps, since a round may have been cut down to one."""
        if self.stalls:
            return 0.0
        earlier = [scan for scan in self.history if scan.n_iter <= self.n_iter - SETTLING_STEPS]
        return self._relative(earlier[-1].objective - self.state.objective) if earlier else np.inf

    def _prepare_round(self) -> tuple[Point, float]:
        """Adjust the rank and the smoothing; return the start, and its gradient's goal."""
        start, blur = self._refit_rank(), self._blur()
        # Descent closes the gap down to the blur, about as fast as it shrinks the gradient.
        closable = self.gap - blur if self.convex else self.gain
        shrink = min(max(self.tol - blur, blur) / self.gap, 0.5) if self.convex else 0.01
        if blur > 0.7 * self.tol and closable < min(4 * blur, 0.2):
            self._sharpen(blur)
            if self.working.sample.is_faithful:
                self._evaluate(self.working)
            return Point(start.L, *self._smoothed(start.L)), min(shrink, 0.1)
        return start, shrink

    def _refit_rank(self) -> Point:
        """Change the rows of L if that is advised, and undoes little of the last round's gain."""
        L, state = self.working.L, self.state
        if refit := self.objective.refit(L, state, self.gap, self.max_rows):
            for size in (1, 0.03, 0.001) if refit.fresh.any() else (0,):
                trial = (L if refit.mixing is None else refit.mixing @ L) + size * refit.fresh
                point = Point(trial, *self._smoothed(trial))
                if self._relative(point.value - state.smoothed) < min(self.gain, self.gap) / 4:
                    if refit.mixing is not None:
                        self.optimizer.mix_rows(refit.mixing)
                    return point
        return Point(L, state.smoothed, state.gradient)

    def _blur(self) -> float:
        return self._relative(self.state.smoothing_gap)

    def _relative(self, amount: float) -> float:
        return amount / max(self.state.objective, self.problem.push_weight)

    def _affordable_pairs(self, n_active: int) -> float:
        return max(
            PAIRS_PER_ACTIVE * n_active, PAIRS_PER_TARGET * self.problem.n_targets, FEW_PAIRS
        )

    def _scan(self, probe: PairCounter, n_active: int) -> WorkingSet:
        margin = self.smoothing.margin
        slack = probe.slack_for(margin, self._affordable_pairs(n_active))
        batches, n_pairs, sample = [], 0, Sample(self.objective, probe.L)
        may_thin = not self.has_stalled and 2 * sample.goal <= self.max_stored_pairs
        for batch in self.objective.impostors(probe.L, margin, slack):
            n_pairs += len(batch)
            batches.append(batch)
            if n_pairs > self.max_stored_pairs:
                batches.clear()
            if may_thin and isinstance(batch, np.ndarray):
                sample.add(batch)
        return WorkingSet(probe.L, batches, n_pairs, sample)

    def _pairs(self, working: WorkingSet, L: NDArray) -> Iterable:
        return working.batches or self.objective.impostors(L, self.smoothing.margin)

    def _evaluate(self, working: WorkingSet) -> Evaluation:
        state = self.objective.exact(working.L, self.smoothing, self._pairs(working, working.L))
        working.sample.agree_with(state, self.smoothing)
        return state

    def _smoothed(self, L: NDArray) -> tuple[float, NDArray]:
        if self.working.sample.is_faithful:
            return self.working.sample.smoothed(L, self.dtype)
        return self.objective.smoothed(L, self.smoothing, self._pairs(self.working, L), self.dtype)

    def _certify(self) -> None:
        """Find the last scan's duality gap, and report it."""
        L = self.working.L
        pairs = partial(self._pairs, self.working, L)
        bound = self.objective.lower_bound(L, self.smoothing, self.state, pairs)
        self.bound = max(self.bound, bound)
        objective = self.state.objective
        self.gap = self._relative(max(objective - self.bound, 0.0))
        self.history.append(
            Progress(self.n_iter, objective, self.bound, self.gap, self.working.n_pairs)
        )
        self.on_scan(self.history[-1])

    def _sharpen(self, blur: float) -> None:
        """Move the corner where it blurs least; if it is about there, round it less."""
        width, corner = self.smoothing
        best = min(self.state.best_corner, 0.5)
        if best > corner / 2:
            width *= max(0.3, (0.4 * self.tol / blur) ** 0.5)
        self.smoothing = Smoothing(width, best)

    def _descend(self, start: Point, shrink: float) -> Point:
        """Step until the gradient has shrunk enough, or the round is long or far enough."""
        point = start
        for _ in range(min(self.n_steps, self.max_iter - self.n_iter)):
            lower = self.optimizer.step(self._smoothed, point, self.reach)
            if lower is None:  # Either rounding hides the descent, or the memory misleads.
                self.dtype = np.float64
                self.optimizer.memory.clear()
                break
            point = lower
            self.n_iter += 1
            self.stopped = self.on_step(point.L, self.n_iter)
            far = norm(point.L - start.L) >= 0.99 * self.reach * norm(start.L)
            if self.stopped or far or norm(point.gradient) < shrink * norm(start.gradient):
                break
        return point

    def _rescan(self, start: Point, end: Point) -> None:
        """Move as far towards `end` as lowers the smoothed objective over all triplets."""
        limit = self._affordable_pairs(self.state.n_active)
        distance = float(norm(end.L - start.L) / norm(start.L))
        noise = SINGLE_NOISE * start.value
        for share in (1, 0.5, 0.25, 0.1, 0.03, 0.01, 0):
            probe = self.objective.probe(start.L + share * (end.L - start.L))
            n_active = probe.count_pairs(self.smoothing.margin, 0, limit)
            if n_active <= limit or share < 0.25:
                working = self._scan(probe, n_active)
                state = self._evaluate(working)
                if state.smoothed <= start.value + noise:
                    break
        self.working, self.state = working, state
        if share < 1:
            self.reach = max(share, 0.003) * distance
        elif start.value - state.smoothed >= 0.7 * (start.value - end.value) - noise:
            self.reach = min(max(self.reach, 2 * distance), LONGEST_REACH)
        self.n_steps = min(2 * self.n_steps, LONGEST_ROUND)
        self.gain = self._relative(start.value - state.smoothed)
        self.stalls = self.stalls + 1 if self.gain <= DOUBLE_NOISE else 0
        self.has_stalled |= self.stalls > 0
