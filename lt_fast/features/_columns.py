"""Tables that are dense or sparse, and what every greedy method here says when it stops early."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lt_fast._core.validation import refuse_non_finite

# A float64 array, or a SciPy sparse array.
type Table = Any
# Scores this close, as a share of their scale, tie. The lowest column then wins.
TIE = 1e-12


def as_table(X: Any) -> Table:
    if not sparse.issparse(X):
        return np.require(X, np.float64, ["A", "E"])
    if X.dtype.kind == "c":
        raise TypeError("X must hold real numbers; got complex ones.")
    X = sparse.csc_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def dense(X: Table) -> NDArray:
    return X.toarray() if sparse.issparse(X) else X


def square_sums(X: Table, weights: NDArray | None = None) -> NDArray:
    """Of each column, or for each row of `weights`."""
    if weights is None and not sparse.issparse(X):
        return np.einsum("ij,ij->j", X, X)
    weights = np.ones(X.shape[0]) if weights is None else weights
    if sparse.issparse(X):
        return weights @ X.multiply(X)
    step = max(256, 2**17 // X.shape[1])
    parts = (slice(start, start + step) for start in range(0, len(X), step))
    return sum(weights[..., part] @ np.square(X[part]) for part in parts)  # type: ignore[return-value]


def magnitudes(X: Table) -> NDArray:
    """For each column, a power of two near its largest entry. Dividing by it rounds nothing."""
    largest = np.maximum(dense(X.max(axis=0)), -dense(X.min(axis=0))).ravel()
    return np.ldexp(1.0, np.frexp(largest)[1].clip(-1000, 1000))


def safe_units(X: Table, name: str) -> tuple[NDArray, NDArray]:
    """Ones, unless the columns' squares would leave the range; and the sums of those squares.

    In the same read it refuses NaN and infinity.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        energies = square_sums(X)
    is_small = energies < 1e-60
    if energies.max() < 1e60 and not (is_small.any() and abs(X[:, is_small]).max()):
        return np.ones(X.shape[1]), energies
    refuse_non_finite(X, name)
    return magnitudes(X), energies


def scaled(X: Table, factors: NDArray) -> Table:
    return (
        (X @ sparse.diags_array(factors)).asformat(X.format) if sparse.issparse(X) else X * factors
    )


def first_best(scores: NDArray, scale: float) -> int:
    return int(np.argmax(scores >= scores.max() - TIE * scale))


def warn_of_early_stop(n_found: int, goal: int | str, whose: str = "") -> None:
    warnings.warn(
        f"Stopped at {n_found} features{whose}, short of {goal}: any other columns depend on "
        "these, or nothing is left to explain.",
        stacklevel=3,
    )
