"""A cross-validated least-squares problem, in as few rows as give the same sums of squares."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg.lapack import dpocon, dpotrf

from lt_fast._core.linalg import interruptibly
from lt_fast._core.tall import gather, row_batches, typical_row
from lt_fast._core.threads import serial_blas, threads_for
from lt_fast._kernels.common import tall
from lt_fast.features._columns import Table, dense, safe_units, scaled, square_sums

# Below this share of its norm, the part of a column outside the others' span is rounding.
DEPENDENT = 1e-10
# A Gram matrix keeps nine digits of a column that has this share of its square norm to itself.
LEAST_PIVOT = 1e-7
ENTRIES_IN_CACHE = 2**17


class Task(NamedTuple):
    X: Table
    Y: NDArray
    train: NDArray  # How often each fold has each row.
    test: NDArray
    budget: int
    precision: float


@dataclass
class Folds:
    X: Table  # Shifted and scaled, as are the targets.
    targets: NDArray  # By target, then by row.
    ones: NDArray  # The intercept's column, or zeros.
    train: NDArray  # How often each fold has each row.
    test: NDArray
    ridge: NDArray  # The penalty on each column's coefficient.
    floors: NDArray  # The square norm below which each column's remainder is rounding.
    # The score is the offset, less the weighted sum of the square errors by fold and target.
    score_weights: NDArray
    score_offsets: NDArray
    # Of [X, ones, targets], if the rows are nothing but the factors of these sound Gram matrices.
    grams: NDArray | None = None

    def scores(self, errors: NDArray) -> NDArray:
        """For each fold."""
        return self.score_offsets - (self.score_weights * errors).sum(axis=1)

    def on_all_rows(self) -> Folds:
        every, weights = np.ones((1, len(self.ones))), self.score_weights.mean(axis=0)[None]
        return replace(
            self, train=every, test=every, score_weights=weights, score_offsets=np.zeros(1)
        )


@dataclass
class Units:
    """A column of `Folds` is original / scale - origin."""

    origin: NDArray
    scale: NDArray
    precision: float = 2**-52  # Of the type that the user's columns had.

    @classmethod
    def of(cls, X: Table, name: str = "X", precision: float = 2**-52) -> Units:
        scale = safe_units(X, name)[0]
        if not sparse.issparse(X):
            return cls(typical_row(X) / scale, scale, precision)
        # A sparse column can be shifted, and needs to be, only if it has no zeros.
        origin, is_full = np.zeros(X.shape[1]), np.diff(X.indptr) == X.shape[0]
        origin[is_full] = typical_row(X[:, is_full].toarray())
        return cls(origin / scale, scale, precision)

    def floors(self, energies: NDArray, n_rows: int) -> NDArray:
        """A column far from zero was rounded at its own size, before it was shifted."""
        rounding = (4 * self.precision) ** 2 * (energies + n_rows * self.origin**2)
        return DEPENDENT**2 * energies + rounding

    def penalties(self, alpha: float) -> NDArray:
        return (np.sqrt(alpha) / self.scale).clip(1e-100 * bool(alpha), 1e100) ** 2

    def rescale(self, X: Table) -> Table:
        return X if (self.scale == 1).all() else scaled(X, 1 / self.scale)

    def apply(self, X: Table) -> Table:
        if not sparse.issparse(X := self.rescale(X)):
            return X - self.origin
        shifted = X.data - self.origin.repeat(np.diff(X.indptr))
        return sparse.csc_array((shifted, X.indices, X.indptr), X.shape)


def triangular_factor(
    parts: Callable[..., Iterable[NDArray]], n_columns: int, gram: NDArray | None = None
) -> NDArray:
    """R such that R'R is the Gram matrix of the rows that `parts()` yields.

    The output `gram` gets that matrix's upper triangle, or NaN if it is too near singular to use.
    """
    halves = np.zeros((1 if n_columns > 2048 else 2, n_columns, n_columns))
    with serial_blas():
        for part in parts():
            for rows in row_batches(len(part), n_columns**2, least=64):
                n_threads = threads_for(part.size * n_columns)
                tall.add_grams(np.ascontiguousarray(part[rows]), halves, n_threads)
    gram = halves.sum(axis=0, out=gram)
    # The transpose is in LAPACK's order, and has the sums in its lower triangle.
    lower, failure = interruptibly(partial(dpotrf, lower=True), gram.T)
    # The pivots alone would miss a chain of columns that each nearly follow from those before.
    if not failure:
        least_eigenvalue = dpocon(lower / np.sqrt(gram.diagonal())[:, None], 1, "L")[0]
        if least_eigenvalue > LEAST_PIVOT / 4:
            return lower.T
    factor, gram[:] = np.zeros((n_columns, n_columns)), np.nan
    for part in parts():
        factor = upper_factor(np.vstack([factor, part]))
    return factor


def upper_factor(rows: NDArray) -> NDArray:
    return interruptibly(np.linalg.qr, rows, "r")


def alike_rows(train: NDArray, test: NDArray, least: int) -> list[NDArray]:
    """The groups of `least` rows or more that every fold treats alike."""
    keys = np.zeros(train.shape[1], np.uint64)
    mixers = np.random.default_rng(0).integers(2**64, size=2 * len(train), dtype=np.uint64)
    for counts, mixer in zip([*train, *test], mixers, strict=True):
        keys += counts.astype(np.uint64) * mixer
    order = np.argsort(keys, kind="stable")
    edges = np.r_[0, 1 + np.flatnonzero(np.diff(keys[order])), len(keys)]
    return [order[edges[i] : edges[i + 1]] for i in np.flatnonzero(np.diff(edges) >= least)]


def compressed(
    X: Table, units: Units, extra: NDArray, groups: list[NDArray]
) -> tuple[NDArray, NDArray, NDArray | None]:
    """[X, extra] with each group replaced by its factor, an original for each row, and `grams`."""
    n_columns = X.shape[1] + extra.shape[1]
    X = units.rescale(X)
    X = X.tocsr() if sparse.issparse(X) else np.ascontiguousarray(X)

    def block(rows: NDArray) -> NDArray:
        source, order = (X[rows].toarray(), None) if sparse.issparse(X) else (X, rows)
        out = gather(source, units.origin, order=order, out=np.empty((len(rows), n_columns)))
        out[:, X.shape[1] :] = extra.take(rows, axis=0)
        return out

    is_left, blocks = np.ones(X.shape[0], bool), []
    grams = np.empty((len(groups), n_columns, n_columns))
    for rows, gram in zip(groups, grams, strict=True):
        step = max(2 * n_columns, ENTRIES_IN_CACHE // n_columns)
        parts = np.array_split(rows, max(1, len(rows) // step))
        blocks.append(triangular_factor(lambda parts=parts: map(block, parts), n_columns, gram))
        is_left[rows] = False
    left = np.flatnonzero(is_left)
    sources = np.concatenate([*(rows[:1].repeat(n_columns) for rows in groups), left])
    are_whole = not len(left) and not np.isnan(grams[:, 0, 0]).any()
    return np.vstack([*blocks, block(left)]), sources, grams if are_whole else None


def scoring_weights(
    targets: NDArray, scale: NDArray, test: NDArray, scoring: str
) -> tuple[NDArray, NDArray]:
    """As in scikit-learn, targets count equally, and one that is constant has R2 = 1.

    One that is constant only in a test fold has R2 = 0 there.
    """
    sizes, n_targets = test.sum(axis=1), len(targets)
    if scoring != "r2":
        return scale**2 / (n_targets * sizes[:, None]), np.zeros(len(test))
    spreads = np.empty((len(test), n_targets))
    for spread, counts in zip(spreads, test, strict=True):
        rows = np.flatnonzero(counts)
        values, counts = targets[:, rows] - targets[:, rows[:1]], counts[rows] * 1.0
        spread[:] = np.square(values - (values @ counts / counts.sum())[:, None]) @ counts
    if not spreads.any() and targets.any():
        raise ValueError(
            "y is constant within each test fold, where R2 is undefined. "
            "Use larger or shuffled folds, or scoring='neg_mean_squared_error'."
        )
    weights = np.divide(1 / n_targets, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    return weights, ((spreads > 0) | ~targets.any(axis=1)).mean(axis=1)


def least_squares_folds(
    task: Task, alpha: float, scoring: str, n_steps: int
) -> tuple[Folds, Units, Units]:
    """Rows are compressed if that costs less than `n_steps` passes over them."""
    X, Y, train, test, _, precision = task
    units, target_units, (n_rows, width) = Units.of(X, "X", precision), Units.of(Y, "y"), X.shape
    extra = np.column_stack([np.ones(n_rows), target_units.apply(Y)])
    weights = scoring_weights(extra[:, 1:].T, target_units.scale, test, scoring)
    # A pass is bound by memory, and the Gram matrix is not.
    pass_cost = (X.nnz if sparse.issparse(X) else X.size) * (16 + 2 * len(train))
    is_worth_it = n_rows * width**2 / 2 < n_steps * pass_cost
    groups = alike_rows(train, test, 3 * (width + extra.shape[1]) // 2) if is_worth_it else []
    if groups:
        rows, sources, grams = compressed(X, units, extra, groups)
        X, extra, train, test = (
            rows[:, :width],
            rows[:, width:],
            train[:, sources],
            test[:, sources],
        )
    else:
        X, grams = units.apply(X), None
    floors = units.floors(square_sums(X), n_rows)
    ridge = units.penalties(alpha)
    rest = extra[:, 1:].T.copy(), extra[:, 0], train * 1.0, test * 1.0
    return Folds(X, *rest, ridge, floors, *weights, grams), units, target_units


def solve(folds: Folds, columns: NDArray) -> NDArray:
    """The intercept and then the coefficients, on all the rows, by target."""
    rows = np.column_stack([folds.ones, dense(folds.X[:, columns]), folds.targets.T])
    size = len(columns) + 1
    penalties = np.eye(size, rows.shape[1])[1:] * np.sqrt(folds.ridge[columns])[:, None]
    factor = triangular_factor(lambda: [penalties, rows], rows.shape[1])
    return np.linalg.solve(factor[:size, :size], factor[:size, size:]).T
