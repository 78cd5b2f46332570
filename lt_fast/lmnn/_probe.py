"""Estimates from a sample of the rows, at a small part of a scan's cost.

They steer the solver: which start, how much slack, whether a move went too far. They prove nothing.
"""

from collections.abc import Iterable, Sized
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast.lmnn._hinges import Smoothing, score
from lt_fast.lmnn._impostors import Scanner
from lt_fast.lmnn._neighbors import NO_TARGET
from lt_fast.lmnn._problem import Problem

SLACK_RANGE = 0.004, 1.2
BISECTIONS = 4


class Estimate(NamedTuple):
    objective: float
    multiple: float


class PairCounter:
    """Looks at the metric of L through every `step`-th row."""

    def __init__(self, n_rows: int, L: NDArray) -> None:
        self.L, self.step = L, max(min(1 + n_rows // 128, 12), n_rows // 4096)

    def sampled_pairs(self, margin: float, slack: float) -> Iterable[Sized]:
        raise NotImplementedError

    def count_pairs(self, margin: float, slack: float, enough: float) -> int:
        """About how many pairs a scan would find; the count stops once it passes `enough`."""
        count = 0
        for batch in self.sampled_pairs(margin, slack):
            if (count := count + self.step**2 * len(batch)) > enough:
                break
        return count

    def slack_for(self, margin: float, n_pairs: float) -> float:
        """The slack at which a scan would find about `n_pairs`."""
        low, high = SLACK_RANGE
        for _ in range(BISECTIONS):
            middle = (low * high) ** 0.5
            too_many = self.count_pairs(margin, middle, n_pairs) > n_pairs
            low, high = (low, middle) if too_many else (middle, high)
        return low


class Probe(PairCounter):
    def __init__(self, problem: Problem, L: NDArray) -> None:
        super().__init__(len(problem.rows), L)
        self.problem, embed = problem, problem.embedding_for_scans(L)
        self.embedded = embed(problem.rows[:: self.step].copy())
        targets = problem.targets[:: self.step]
        self.target_distances = np.full(targets.shape, -np.inf)
        for j in np.flatnonzero((targets != NO_TARGET).any(axis=0)):
            gaps = embed(problem.rows[targets[:, j]]) - self.embedded
            present = targets[:, j] != NO_TARGET
            self.target_distances[present, j] = np.einsum("ij,ij->i", gaps, gaps)[present]
        self.copies = problem.copies[:: self.step].copy()
        self.scanner = Scanner(problem.labels[:: self.step], len(L))

    def sampled_pairs(self, margin: float, slack: float) -> Iterable[Sized]:
        return self.scanner.pairs(self.embedded, self._limits(margin).max(1) * (1 + slack))

    def objective(self, multiple: float, enough: float) -> float:
        """About the objective of a multiple of M; the sum stops once it passes `enough`."""
        # Multiplying M is the same as dividing the margin, and multiplying the hinges.
        limits, sharp = self._limits(1 / multiple), Smoothing(width=1.0, corner=0.0)
        radii, weight = limits.max(1), self.problem.push_weight * multiple * self.step**2
        total = self.problem.regular_terms(self.L * multiple**0.5)[0]
        for batch in self.scanner.pairs(self.embedded, radii):
            total += weight * score(self.embedded, limits, radii, self.copies, sharp, batch)[0][0]
            if total > enough:
                break
        return total

    def best_multiple(self, multiples: NDArray) -> Estimate:
        """Go down the multiples of M, as small ones make many pairs, while that clearly helps.

        Following every slight gain could end next to M = 0, which descent is slow to leave.
        """
        best = Estimate(np.inf, 1.0)
        for multiple in multiples:
            bar = 0.97 * best.objective
            if (objective := self.objective(multiple, bar)) >= bar:
                break
            best = Estimate(objective, multiple)
        return best

    def _limits(self, margin: float) -> NDArray:
        return np.maximum(self.target_distances + margin, 0)
