"""Backward elimination for least squares, in all folds at once.

With H the inverse of the training rows' Gram matrix, dropping column j moves the coefficients by
-H[:, j] b_j / H[j, j]. So each fold keeps W = X_test H, and H as shift * I + left' inverse. With
few columns, `left` and `inverse` are both the inverse of a triangular factor. With more columns
than rows, which takes a ridge penalty, they are made of the right singular vectors of X, and no
square matrix over the columns is formed.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from lt_fast._core.linalg import interruptibly, inv, thin_svd
from lt_fast._core.threads import COPY_COST, threads_for
from lt_fast._kernels.features import removal
from lt_fast.features._columns import dense, first_best
from lt_fast.features._folds import LEAST_PIVOT, Folds, triangular_factor, upper_factor

MAX_ENTRIES = 2**29
# Holds a column's coefficient at zero in a fold where it depends on others. A larger weight would
# bias the fit once those are gone, and a smaller one would let rounding through.
PIN = 1e-4


def weighted_rows(rows: NDArray, counts: NDArray) -> NDArray:
    present = np.flatnonzero(counts)
    return rows[present] * np.sqrt(counts[present])[:, None]


def factor_of(rows: NDArray) -> NDArray:
    return triangular_factor(lambda: [rows], rows.shape[1])


def stacked(parts: tuple[NDArray, ...]) -> NDArray:
    """Padded with rows of zeros."""
    out = np.zeros((len(parts), max(map(len, parts)), parts[0].shape[1]))
    for place, part in zip(out, parts, strict=True):
        place[: len(part)] = part
    return out


class Backward:
    def __init__(self, folds: Folds, columns: NDArray) -> None:
        self.check_size(folds, len(columns))
        self.folds = folds
        self._build(columns)

    @staticmethod
    def check_size(folds: Folds, width: int) -> None:
        n_folds, n_rows = folds.train.shape
        if (size := (3 * n_folds * min(n_rows, width) + 3 * n_rows) * width) > MAX_ENTRIES:
            raise ValueError(
                f"Backward search from {width:,} columns in {n_folds:,} folds needs "
                f"{size / 2**27:.0f} GiB; the limit is {MAX_ENTRIES / 2**27:.0f}. "
                "Use ForwardSelector, or fewer folds."
            )

    @property
    def chosen(self) -> NDArray:
        return self.columns[self.is_in]

    @property
    def fold_scores(self) -> NDArray:
        return self.folds.scores(np.square(self.residuals).sum(axis=1))

    def step(self) -> int:
        """Drop the column whose loss costs least."""
        diagonal = np.where(self.is_in, self.shift + self.sums[:, 1], 1)
        moves = self.coefficients / diagonal[:, None]
        changes = moves * (2 * self.sums[:, 3:] + moves * self.sums[:, 2, None])
        weights = self.folds.score_weights
        gains = np.where(
            self.is_in, -weights.ravel() @ changes.reshape(-1, len(self.is_in)), -np.inf
        )
        place = first_best(gains, (weights * np.square(self.residuals).sum(axis=1)).sum())
        self.is_in[place], dropped = False, int(self.columns[place])
        column = (self.inverse[:, None, :, place] @ self.left)[:, 0]
        column[:, place] += self.shift
        self.residuals += self.tested[:, :, place, None] * moves[:, None, :, place]
        self.coefficients -= moves[..., place, None] * column[:, None]
        self.sums[:, 0] = column / diagonal[:, place, None]
        self._update(place)
        # Starting again sheds the dropped columns, and the rounding of a large cancellation.
        has_cancelled = (self.shift + self.sums[:, 1] < LEAST_PIVOT * self.first_diagonal).any(
            axis=0
        )
        n_left = np.count_nonzero(self.is_in)
        if n_left and ((has_cancelled & self.is_in).any() or 32 < n_left <= len(self.is_in) // 2):
            self._build(self.chosen)
        return dropped

    def _update(self, place: int) -> None:
        n_threads = threads_for((self.inverse.size + self.tested.size) * COPY_COST)
        removal.update(
            self.left, self.inverse, self.tested, self.residuals, place, self.sums, n_threads
        )

    def _build(self, columns: NDArray) -> None:
        folds, self.columns, self.is_in = self.folds, columns, np.ones(len(columns), bool)
        rows = np.column_stack([folds.ones, dense(folds.X[:, columns]), folds.targets.T])
        self.shift = float(len(columns) > len(rows) and folds.ridge[columns].all())
        parts = []
        for counts in zip(folds.train, folds.test, strict=True):
            train, test = (weighted_rows(rows, side) for side in counts)
            if len(test) > 2 * test.shape[1]:
                test = factor_of(test)
            means = train[:, 0] @ train[:, 1:] / (train[:, 0] @ train[:, 0])
            train, test = (side[:, 1:] - np.outer(side[:, 0], means) for side in (train, test))
            parts.append(self._wide(train, test) if self.shift else self._tall(train, test))
        left, self.inverse, self.tested, self.residuals, self.coefficients = map(
            stacked, zip(*parts, strict=True)
        )
        self.left = left if self.shift else self.inverse
        self.sums = np.zeros((len(parts), 3 + len(folds.targets), len(columns)))
        self._update(0)
        self.first_diagonal = self.shift + self.sums[:, 1] * (not self.shift)

    def _tall(self, train: NDArray, test: NDArray) -> tuple[NDArray, ...]:
        width, floors = len(self.columns), self.folds.floors[self.columns]
        penalties = np.eye(width, train.shape[1]) * np.sqrt(self.folds.ridge[self.columns])[:, None]
        factor = triangular_factor(lambda: [train, penalties], train.shape[1])
        if (is_dependent := factor.diagonal()[:width] ** 2 <= floors).any():
            sizes = np.linalg.norm(np.vstack([train, test])[:, :width], axis=0)
            pins = np.eye(width, train.shape[1]) * PIN * np.where(sizes, sizes, 1)[:, None]
            factor = upper_factor(np.vstack([factor, pins[is_dependent]]))
        upper = factor[:width, :width]
        inverse = inv(upper).T
        on_test = interruptibly(partial(solve_triangular, trans="T"), upper, test[:, :width].T).T
        residuals = test[:, width:] - on_test @ factor[:width, width:]
        return (
            inverse[:0],
            inverse,
            on_test @ inverse,
            residuals,
            factor[:width, width:].T @ inverse,
        )

    def _wide(self, train: NDArray, test: NDArray) -> tuple[NDArray, ...]:
        """In units where the penalty is the identity."""
        width, units = len(self.columns), self.folds.ridge[self.columns] ** -0.5
        X, X_test = train[:, :width] * units, test[:, :width] * units
        left, values, right = thin_svd(X)
        shares = values**2 / (1 + values**2)
        coefficients = (train[:, width:].T @ left * (values / (1 + values**2))) @ right
        tested = X_test - (X_test @ right.T * shares) @ right
        residuals = test[:, width:] - X_test @ coefficients.T
        return -right, shares[:, None] * right, tested, residuals, coefficients
