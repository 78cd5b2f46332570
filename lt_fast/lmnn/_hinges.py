"""Sums of hinges over batches of pairs; src_pyx/lmnn/hinges.pyx has the formulas."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import tall
from lt_fast._core.threads import threads_for
from lt_fast._kernels.lmnn import hinges

# For rows this wide, matrix products over all pairs beat a batch that has one in this many.
WIDE, TABLE_SHARE = 192, 24


class Smoothing(NamedTuple):
    """A triplet's slope rises from 0 to 1 over `width`, and is `corner` where its hinge begins."""

    width: float
    corner: float

    @property
    def margin(self) -> float:
        return 1 + self.width * self.corner


class Kept(NamedTuple):
    """The pairs of a batch that have a slope: counts[c] of them at the start of each chunk c."""

    pairs: NDArray
    terms: NDArray  # Each one's squared distance and sum of slopes.
    counts: NDArray


def _threads(n_pairs: int, rows: NDArray) -> int:
    return threads_for(n_pairs * 4 * (rows.shape[1] + 32))


def thresholds(embedded: NDArray, targets: NDArray, margin: float) -> tuple[NDArray, NDArray]:
    """The squared distance to each target plus the margin, and each row's largest: its radius."""
    limits, radii = np.empty(targets.shape, embedded.dtype), np.empty(len(targets), embedded.dtype)
    hinges.thresholds(embedded, targets, margin, limits, radii, _threads(targets.size, embedded))
    return limits, radii


def score(
    embedded: NDArray,
    limits: NDArray,
    radii: NDArray,
    copies: NDArray,
    smoothing: Smoothing,
    pairs: NDArray,
    distances: NDArray | None = None,
) -> tuple[NDArray, Kept]:
    """The sums of the hinges, of the smoothed hinges and of the slopes; and the active pairs."""
    n_chunks = -(-len(pairs) // hinges.CHUNK_PAIRS)
    totals, counts = np.empty((n_chunks, 3)), np.empty(n_chunks, np.intp)
    kept = Kept(np.empty_like(pairs), np.empty(pairs.shape, limits.dtype), counts)
    n_threads = _threads(len(pairs), embedded)
    hinges.score(
        embedded, limits, radii, copies, *smoothing, pairs, *kept, totals, distances, n_threads
    )
    return totals.sum(axis=0), kept


def pull_forces(
    rows: NDArray, targets: NDArray, out: NDArray, copies: NDArray | None = None
) -> NDArray:
    """The matrix F for which F.T @ rows sums the outer products of the differences to targets."""
    tall.clear(out)
    weights = np.ones(targets.shape, rows.dtype)
    if copies is not None:
        weights *= copies[:, None]
    return add_pulls(rows, targets, weights, out)


def add_pulls(rows: NDArray, targets: NDArray, weights: NDArray, forces: NDArray) -> NDArray:
    hinges.pull(rows, targets, weights, forces, _threads(targets.size, rows))
    return forces


def best_corner(slopes: NDArray) -> float:
    """The smoothing blurs least when as many triplets pass the corner as their slopes add up to."""
    return float(np.sort(slopes)[-1 - int(slopes.sum())]) if len(slopes) else 0.5


class HingeSums:
    """Adds up the hinges of an embedding of X, batch by batch, and their `forces` on `rows`.

    With X as `rows`, forces.T @ X is the gradient in M. With the embedding, it is half that in L.
    """

    def __init__(
        self,
        embedded: NDArray,
        limits: tuple[NDArray, NDArray],
        copies: NDArray,
        smoothing: Smoothing,
        rows: NDArray,
        forces: NDArray,
    ) -> None:
        self.embedded, (self.limits, self.radii), self.smoothing = embedded, limits, smoothing
        self.rows, self.forces, self.copies = rows, forces, copies.astype(rows.dtype, copy=False)
        self.target_weights = np.zeros_like(self.limits)
        self.totals, self.n_active = np.zeros(3), 0
        self.distances: NDArray | None = None
        self.pair_weights: NDArray | None = None
        tall.clear(forces)

    def add(self, pairs: NDArray) -> Kept:
        n_rows, width = self.embedded.shape
        if self.distances is None and width >= WIDE and n_rows**2 <= TABLE_SHARE * len(pairs):
            self._tabulate()
        totals, kept = score(
            self.embedded,
            self.limits,
            self.radii,
            self.copies,
            self.smoothing,
            pairs,
            self.distances,
        )
        n_active = int(kept.counts.sum())
        sums = self.forces, self.target_weights, self.pair_weights
        n_threads = _threads(2 * n_active, self.rows)
        hinges.push(
            self.rows, self.limits, self.copies, self.smoothing.width, *kept, *sums, n_threads
        )
        self.totals += totals
        self.n_active += n_active
        return kept

    def sample_slopes(self, kept: Kept, n_pairs: int) -> NDArray:
        """The slopes strictly between 0 and 1, among about `n_pairs` of the active pairs."""
        places = np.arange(0, len(kept.pairs), 1 + kept.counts.sum() // n_pairs)
        places = places[places % hinges.CHUNK_PAIRS < kept.counts[places // hinges.CHUNK_PAIRS]]
        excess = self.limits[kept.pairs[places]] - kept.terms[places, :1, None]
        return excess[(excess > 0) & (excess < self.smoothing.width)] / self.smoothing.width

    def finish(self, targets: NDArray) -> NDArray:
        """The forces, with those of the targets added."""
        return add_pulls(self.rows, targets, self.target_weights, self.pair_forces())

    def pair_forces(self) -> NDArray:
        """The forces of the pairs alone. No more may be added."""
        if self.pair_weights is not None:
            np.fill_diagonal(self.pair_weights, -self.pair_weights.sum(axis=1))
            self.forces += tall.multiply(self.pair_weights, self.rows)
        return self.forces

    def _tabulate(self) -> None:
        n_rows, dtype = len(self.embedded), self.embedded.dtype
        table = tall.multiply(self.embedded, self.embedded.T, np.empty((n_rows, n_rows), dtype))
        norms = table.diagonal().copy()
        table *= -2
        table += norms
        table += norms[:, None]
        self.distances, self.pair_weights = table, np.zeros_like(table)
