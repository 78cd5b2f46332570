"""The objective of several metrics, one for each cluster, held near a common one.

L is a stack with a factor for each cluster. The distance to a row is in the metric of its cluster.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast.lmnn._certificate import penalized_bound
from lt_fast.lmnn._hinges import HingeSums, Smoothing, add_pulls, pull_forces, thresholds
from lt_fast.lmnn._impostors import ClassIndex
from lt_fast.lmnn._neighbors import NO_TARGET
from lt_fast.lmnn._objective import ENOUGH_SLOPES, Evaluation, Objective
from lt_fast.lmnn._probe import PairCounter
from lt_fast.lmnn._problem import Problem
from lt_fast.lmnn._rank import Refit


@dataclass(frozen=True)
class Invasions:
    """Pairs within one cluster's metric, as positions in `rows`, which has the invaded first."""

    cluster: int
    rows: NDArray
    n_invaded: int
    pairs: NDArray

    def __len__(self) -> int:
        return len(self.pairs)


class Pulled:
    """The rows that have a target in a cluster, and those targets, numbered among themselves."""

    def __init__(self, problem: Problem, in_cluster: NDArray, rows: dict[type, NDArray]) -> None:
        counts = np.append(in_cluster, False)[problem.targets]
        involved = counts.any(axis=1) | in_cluster
        self.members = np.flatnonzero(involved)
        places = (np.cumsum(involved) - 1).astype(np.intc)
        self.targets = np.where(counts, places[problem.targets], np.intc(NO_TARGET))[self.members]
        self.rows = {dtype: array[self.members] for dtype, array in rows.items()}
        own = self.rows[np.float64]
        forces = pull_forces(own, self.targets, np.empty_like(own), problem.copies[self.members])
        pull = tall.cross(forces, own, problem.pull.shape)
        self.pull = (pull + pull.T) / 2


class JointObjective(Objective):
    """The penalty is coupling * |penalty_weights * (M - common)|^2 for each cluster's M."""

    def __init__(
        self, problem: Problem, clusters: NDArray, n_clusters: int, common: NDArray, coupling: float
    ) -> None:
        super().__init__(problem)
        self.coupling, self.common = coupling, common.T @ common * problem.penalty_weights
        self.members = [np.flatnonzero(clusters == c) for c in range(n_clusters)]
        self.pulled = [Pulled(problem, clusters == c, self._rows) for c in range(n_clusters)]
        self.pulls = np.array([part.pull for part in self.pulled])
        self._last: tuple[NDArray, NDArray] | None = None

    def is_convex(self, L: NDArray) -> bool:
        return L.shape[1] == self.problem.rank

    def probe(self, L: NDArray) -> PairCounter:
        return JointProbe(self, L)

    def refit(self, L: NDArray, state: Evaluation, gap: float, max_rows: int) -> Refit | None:
        return None

    def lower_bound(
        self, L: NDArray, smoothing: Smoothing, state: Evaluation, pairs: Callable[[], Iterable]
    ) -> float:
        weights, coupling = self.problem.penalty_weights, self.coupling
        pulls = self.pulls / weights - 2 * coupling * self.common
        constant = coupling * len(L) * float(np.vdot(self.common, self.common))
        return penalized_bound(state.slope_sum, state.push / weights, pulls, coupling, constant)

    def impostors(self, L: NDArray, margin: float, slack: float = 0.0) -> Iterator[Invasions]:
        radii = self.radii(L, margin) * (1 + slack)
        for cluster in range(len(L)):
            for pairs in self.scan(L, cluster, 1, reuses=True)(radii):
                (invaded, first), (invading, second) = map(self._renumber, pairs.T)
                local = np.column_stack([first, second + np.intc(len(invaded))])
                yield Invasions(cluster, np.r_[invaded, invading], len(invaded), local)

    def radii(self, L: NDArray, margin: float) -> NDArray:
        if self._last is None or self._last[0] is not L:
            self._last = L, self._limits(self._embed_pulled(L, np.float64), 1.0).max(axis=1)
        return np.where(self._last[1] > 0, self._last[1] + (margin - 1), 0)

    def scan(
        self, L: NDArray, cluster: int, step: int, reuses: bool = False
    ) -> Callable[[NDArray], Iterator[NDArray]]:
        """From the radii to each (row, impostor in the cluster), among every `step`-th row."""
        problem, embed = self.problem, self.problem.embedding_for_scans(L[cluster])
        stored = self.members[cluster][self.members[cluster] % step == 0]
        if not len(stored):
            return lambda radii: iter(())
        index = ClassIndex(embed(problem.rows[stored]), L.shape[1], problem.labels[stored])
        if reuses:
            queries = embed(problem.rows, out=self._buffer("principal", L.shape[1], np.float64))
        else:
            queries = embed(problem.rows[::step].copy())

        def pairs(radii: NDArray) -> Iterator[NDArray]:
            for found in index.impostors(queries, radii[::step], problem.labels[::step]):
                found[:, 0] *= step
                found[:, 1] = stored[found[:, 1]]
                yield found

        return pairs

    def smoothed(
        self, L: NDArray, smoothing: Smoothing, pairs: Iterable, dtype: type
    ) -> tuple[float, NDArray]:
        totals, slope, _, _ = self._sum(L, smoothing, pairs, dtype, exact=False)
        (value, gradient), weight = self._regular_terms(L), self.problem.push_weight
        return value + weight * totals[1], gradient + 2 * weight * slope

    def exact(self, L: NDArray, smoothing: Smoothing, pairs: Iterable) -> Evaluation:
        totals, slope, n_active, sample = self._sum(L, smoothing, pairs, np.float64, exact=True)
        return self._evaluation(L, totals, (slope + slope.swapaxes(1, 2)) / 2, n_active, sample)

    def _regular_terms(self, L: NDArray) -> tuple[float, NDArray]:
        weights, M = self.problem.penalty_weights, L.swapaxes(1, 2) @ L
        apart = M * weights - self.common
        value = np.vdot(self.pulls, M) + self.coupling * np.vdot(apart, apart)
        return float(value), 2 * L @ (self.pulls + 2 * self.coupling * weights * apart)

    def _renumber(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        present = np.zeros(len(self.problem.rows), bool)
        present[rows] = True
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.intc) - 1)[rows]

    def _embed_pulled(self, L: NDArray, dtype: type) -> list[NDArray]:
        parts = zip(self.pulled, L, strict=True)
        return [self.problem.embed(part.rows[dtype], factor) for part, factor in parts]

    def _limits(self, embedded: list[NDArray], margin: float) -> NDArray:
        limits = np.zeros(self.problem.targets.shape, embedded[0].dtype)
        for part, rows in zip(self.pulled, embedded, strict=True):
            limits[part.members] += thresholds(rows, part.targets, margin)[0]
        return limits

    def _room(self, purpose: str, n_rows: int, n_columns: int, dtype: type) -> NDArray:
        """A row can be both invaded and invading, and so take two places."""
        return self._buffer(f"{purpose} of pairs", n_columns, dtype, n_copies=2)[:n_rows]

    def _sum(
        self, L: NDArray, smoothing: Smoothing, batches: Iterable, dtype: type, exact: bool
    ) -> tuple[NDArray, NDArray, int, NDArray]:
        """The slope is the gradient in each M if `exact`, or else half of that in each L."""
        problem, pulled = self.problem, self._embed_pulled(L, dtype)
        limits = self._limits(pulled, smoothing.margin)
        shape = problem.pull.shape if exact else L.shape[1:]
        slope, target_weights = np.zeros((len(L), *shape)), np.zeros_like(limits)
        totals, n_active, sample = np.zeros(3), 0, np.zeros(0)
        for batch in filter(len, batches):
            n_rows, invaded = len(batch.rows), batch.rows[: batch.n_invaded]
            rows = self._room("rows", n_rows, problem.rank, dtype)
            self._rows[dtype].take(batch.rows, axis=0, out=rows, mode="clip")
            embedded = self._room("embedded", n_rows, L.shape[1], dtype)
            problem.embed(rows, L[batch.cluster], embedded)
            own = np.pad(limits[invaded], [(0, n_rows - len(invaded)), (0, 0)])
            forces = self._room(f"forces {exact}", n_rows, shape[0], dtype)
            sums = HingeSums(
                *(embedded, (own, own.max(axis=1)), problem.copies[batch.rows], smoothing),
                *(rows if exact else embedded, forces),
            )
            kept = sums.add(batch.pairs)
            if exact and len(sample) < ENOUGH_SLOPES:
                sample = np.append(sample, sums.sample_slopes(kept, 2048))
            slope[batch.cluster] += tall.cross(sums.pair_forces(), rows, shape)
            target_weights[invaded] += sums.target_weights[: len(invaded)]
            totals, n_active = totals + sums.totals, n_active + sums.n_active
        for cluster, part in enumerate(self.pulled):
            frame = part.rows[dtype] if exact else pulled[cluster]
            weights = target_weights[part.members]
            forces = add_pulls(frame, part.targets, weights, np.zeros_like(frame))
            slope[cluster] += tall.cross(forces, part.rows[dtype], shape)
        return totals, slope, n_active, sample


class JointProbe(PairCounter):
    def __init__(self, objective: JointObjective, L: NDArray) -> None:
        super().__init__(len(objective.problem.rows), L)
        self.objective = objective
        self.scans = [objective.scan(L, cluster, self.step) for cluster in range(len(L))]

    def sampled_pairs(self, margin: float, slack: float) -> Iterable[Sized]:
        radii = self.objective.radii(self.L, margin) * (1 + slack)
        return (pairs for scan in self.scans for pairs in scan(radii))
