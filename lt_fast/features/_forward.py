"""Forward selection for least squares, in all folds at once.

Each fold keeps a basis of the chosen columns that is orthonormal on its training rows, and extends
to its test rows. A candidate's remainder u, outside that span, would get the coefficient
b = <u, r> / |u|^2 from the training rows, and change the test error by b (b |u|^2 - 2 <u, r>). So
four numbers describe it, and one pass over X updates them all. A ridge penalty is a further
training row for each column chosen.
"""

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.tall import row_batches
from lt_fast.features._columns import dense, first_best, square_sums
from lt_fast.features._folds import DEPENDENT, LEAST_PIVOT, Folds

MAX_ENTRIES = 2**30


def widened(array: NDArray, n_rows: int, n_columns: int) -> NDArray:
    out = np.zeros(np.add(array.shape, (0, n_rows, n_columns)))
    out[:, : array.shape[1], : array.shape[2]] = array
    return out


class Search:
    """Arrays are by fold and then by side: the training rows' sums first, the test rows' second."""

    norms: NDArray  # Of each column's remainder, squared.
    products: NDArray  # Of each target's residual with each remainder.
    errors: NDArray
    whole_errors: NDArray  # Before the first step.

    def __init__(self, folds: Folds) -> None:
        self.folds, self.chosen = folds, list[int]()
        self.is_open, self.count = np.ones(folds.X.shape[1], bool), 0

    @property
    def fold_scores(self) -> NDArray:
        return self.folds.scores(self.errors[:, 1])

    def step(self) -> int | None:
        """Add the best column, unless none is independent or the fit is exact."""
        if (self.errors[:, 0] <= DEPENDENT**2 * 1e-4 * self.whole_errors).all():
            return None
        is_new = self.norms[:, 0] > self.folds.floors
        candidates = self.is_open & is_new.any(axis=0)
        if not candidates.any():
            return None
        slopes = self.products[:, 0] / np.where(is_new, self.norms[:, 0], np.inf)[:, None]
        changes = slopes * (2 * self.products[:, 1] - slopes * self.norms[:, 1, None])
        gains = self.folds.score_weights.ravel() @ changes.reshape(-1, len(candidates))
        gains = np.where(candidates, gains * self._preferences(), -np.inf)
        column = first_best(gains, (self.folds.score_weights * self.errors[:, 1]).sum())
        self.is_open[column] = False
        self.chosen.append(column)
        self._add(column)
        return column

    def _preferences(self) -> NDArray | float:
        return 1.0

    def _add(self, column: int) -> None:
        raise NotImplementedError


class Forward(Search):
    """Works on the rows, and so suits any columns."""

    def __init__(self, folds: Folds, n_steps: int, by_correlation: bool = False) -> None:
        (n_folds, n_rows), width = folds.train.shape, folds.X.shape[1]
        super().__init__(folds)
        self.n_rows, self.by_correlation = n_rows, by_correlation
        self.basis, self.loadings = np.empty((n_folds, 0, n_rows)), np.empty((n_folds, 0, width))
        self.sides = np.stack([folds.train, folds.test], axis=1)
        self.residuals = np.tile(folds.targets, (n_folds, 1, 1))
        self._make_room(n_steps + 1)
        on_rows = self.sides[..., :n_rows].reshape(-1, n_rows)
        self.norms = square_sums(folds.X, on_rows).reshape(n_folds, 2, width)
        self.norms[:, 0] += folds.ridge
        self.exact_norms = self.norms[:, 0].copy()
        self.products = self._times_columns(self.sides[:, :, None] * self.residuals[:, None])
        self._extend(folds.ones, ridge=0, floor=0)
        self.whole_norms, self.whole_errors = self.norms[0, 0].copy(), self.errors[:, 0].copy()

    def _preferences(self) -> NDArray | float:
        if not self.by_correlation:
            return 1.0
        return self.norms[0, 0] / np.where(self.whole_norms > 0, self.whole_norms, 1)

    def _add(self, column: int) -> None:
        values = dense(self.folds.X[:, column : column + 1]).ravel()
        self._extend(values, self.folds.ridge[column], self.folds.floors[column])

    def _make_room(self, n_more: int) -> None:
        n_folds, n_vectors, length = np.add(self.basis.shape, (0, n_more, 0)).tolist()
        n_penalties = n_more * bool(self.folds.ridge.any())
        size = n_folds * (n_vectors + 8) * (length + n_penalties + self.loadings.shape[2])
        if size > MAX_ENTRIES:
            raise ValueError(
                f"Choosing {n_vectors - 1:,} features in {n_folds:,} folds needs "
                f"{size / 2**27:.0f} GiB; the limit is {MAX_ENTRIES / 2**27:.0f}. "
                "Choose fewer, or use fewer folds."
            )
        self.basis = widened(self.basis, n_more, n_penalties)
        self.loadings = widened(self.loadings, n_more, 0)
        self.residuals = widened(self.residuals, 0, n_penalties)
        self.sides = widened(self.sides, 0, n_penalties)
        self.sides[:, 0, self.n_rows :] = 1

    def _times_columns(self, vectors: NDArray) -> NDArray:
        flat = vectors[..., : self.n_rows].reshape(-1, self.n_rows)
        return (flat @ self.folds.X).reshape(*vectors.shape[:-1], -1)

    def _remainders(self, columns: NDArray) -> NDArray:
        """Of some columns, given as rows, in each fold. A second projection removes rounding."""
        vectors = np.zeros((len(self.basis), len(columns), self.basis.shape[2]))
        vectors[..., : columns.shape[1]] = columns
        basis = self.basis[:, : self.count]
        for _ in range(2):
            vectors -= ((vectors * self.sides[:, :1]) @ basis.swapaxes(1, 2)) @ basis
        return vectors

    def _extend(self, values: NDArray, ridge: float, floor: float) -> None:
        if self.count == self.basis.shape[1]:
            self._make_room(self.count)
        vector, count = self._remainders(values[None]), self.count
        if ridge:
            vector[..., self.n_rows + count] = np.sqrt(ridge)
        norms = (vector * vector * self.sides[:, :1]).sum(axis=2, keepdims=True)
        vector /= np.sqrt(np.where(norms > floor, norms, np.inf))
        self.basis[:, count], weighted = vector[:, 0], vector * self.sides
        # Each candidate's remainder, times the new vector.
        overlaps = self._times_columns(weighted)
        with_basis = weighted[:, 1:] @ self.basis[:, : count + 1].swapaxes(1, 2)
        overlaps[:, 1:] -= with_basis[..., :count] @ self.loadings[:, :count]
        loading, on_test, test_norm = overlaps[:, 0], overlaps[:, 1], with_basis[..., count]
        fitted, tested = (weighted @ self.residuals.swapaxes(1, 2)).swapaxes(0, 1)
        self.loadings[:, count], self.count = loading, count + 1
        self.residuals -= fitted[..., None] * vector
        self.errors = self.sides @ np.square(self.residuals).swapaxes(1, 2)
        self.norms[:, 0] -= loading * loading
        self.norms[:, 1] += loading * (loading * test_norm - 2 * on_test)
        self.products -= fitted[:, None, :, None] * overlaps[:, :, None]
        self.products[:, 1] -= (tested - fitted * test_norm)[..., None] * loading[:, None]
        self._refresh()

    def _refresh(self) -> None:
        """Compute afresh the figures of the columns that subtraction has nearly cancelled."""
        is_stale = self.norms[:, 0] < LEAST_PIVOT * self.exact_norms
        stale = np.flatnonzero(is_stale.any(axis=0) & self.is_open)
        for batch in row_batches(len(stale), 1000 * self.sides.size, least=1):
            columns = stale[batch]
            vectors = self._remainders(dense(self.folds.X[:, columns]).T)
            norms = self.sides @ np.square(vectors).swapaxes(1, 2)
            norms[:, 0] += self.folds.ridge[columns]
            self.norms[..., columns] = norms
            weighted = self.sides[:, :, None] * self.residuals[:, None]
            self.products[..., columns] = weighted @ vectors.swapaxes(1, 2)[:, None]
            # A column that depends on the basis always will.
            is_new = norms[:, 0] > self.folds.floors[columns]
            self.exact_norms[:, columns] = np.where(is_new, norms[:, 0], -np.inf)


class GramForward(Search):
    """Works on Gram matrices of [X, ones, targets], and takes no pass over the rows.

    A step subtracts l l' from the remainders' training matrix, and l m' + m l' from their test
    matrix. Only the l and m are kept, and a row of either matrix is worked out when it is wanted.
    """

    def __init__(self, folds: Folds, grams: NDArray) -> None:
        super().__init__(folds)
        self.grams, width, size = grams, folds.X.shape[1], grams.shape[1]
        self.sides = np.stack([folds.train, folds.test], axis=1)[..., ::size].copy()
        self.factors = np.empty((len(self.sides), 2, width + 1, size))
        self.squares = self.sides @ grams.diagonal(axis1=1, axis2=2)
        self.norms, self.errors = self.squares[..., :width], self.squares[..., width + 1 :]
        self.norms[:, 0] += folds.ridge
        of_targets = [self._row(target)[..., :width] for target in range(width + 1, size)]
        self.products = np.stack(of_targets, axis=2)
        self._add(width)
        self.whole_errors = self.errors[:, 0].copy()

    def _row(self, column: int) -> NDArray:
        halves = self.grams[:, column] + self.grams[:, :, column]
        halves[:, column] /= 2
        return self.sides @ halves

    def _add(self, column: int) -> None:
        rows, known, width = self._row(column), self.factors[:, :, : self.count], len(self.is_open)
        own = known[:, :, None, :, column].copy()
        rows -= (own[:, :1] @ known)[:, :, 0]
        rows[:, 1] -= (own[:, 1] @ known[:, 0])[:, 0]
        norm = self.squares[:, :1, column, None]
        rows /= np.sqrt(norm)
        rows[:, 1:] -= rows[:, 1:, column, None] / (2 * np.sqrt(norm)) * rows[:, :1]
        self.factors[:, :, self.count], self.count = rows, self.count + 1
        self.squares -= rows * rows[:, :1] * [[1], [2]]
        self.products -= rows[:, :1, width + 1 :, None] * rows[:, :, None, :width]
        self.products[:, 1] -= rows[:, 1, width + 1 :, None] * rows[:, :1, :width]


def forward_search(folds: Folds, n_steps: int) -> Search:
    if folds.grams is None or 2 * len(folds.train) * folds.grams[0].size > MAX_ENTRIES:
        return Forward(folds, n_steps)
    return GramForward(folds, folds.grams)
