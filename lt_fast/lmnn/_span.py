"""The training rows in a form that is safe to compute with, and the space that they span."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import linalg, tall
from lt_fast.lmnn._hinges import pull_forces

# A column or direction that varies by no more rounding units than this counts as constant.
ROUNDING_UNITS = 16
# Shares of the largest variance: a covariance matrix blurs what is below the first, and loses what
# is below the second.
BLURRED, NEGLIGIBLE = 1e-9, 1e-13


class Normalized(NamedTuple):
    """Padded rows (X - origin) * scale, of size about 1. The scale is an exact power of two."""

    rows: NDArray
    scale: float
    rounding: NDArray  # The spacing of the input's floating-point values, in each column of `rows`.


class Span(NamedTuple):
    """Coordinates rows @ basis, in which the rows are uncorrelated."""

    basis: NDArray
    inverse: NDArray  # Takes them back to the rows.
    variances: NDArray
    pull: NDArray  # The sum of the outer products of their differences to targets.


def normalize(X: NDArray) -> Normalized:
    values = np.require(X, np.float64, ["C", "A"])
    with np.errstate(over="ignore"):  # In the squares, which are not used.
        least, largest, _, _ = tall.summarize(values)
    rounding = float(np.finfo(X.dtype).eps) * np.maximum(largest, -least)
    spreads = largest / 2 - least / 2
    # Magnifying a column's last bits would cost `transform` the digits of all the others.
    varies = spreads > ROUNDING_UNITS / 2 * rounding
    if not varies.any():
        raise ValueError("All rows of X are equal, up to rounding, so there is no metric to learn.")
    scale = 2.0 ** -max(int(np.frexp(spreads[varies].max())[1]), -1000)
    rows = tall.gather(values, tall.typical_row(values), scale)
    rows[:, np.flatnonzero(~varies & (spreads > 0))] = 0
    return Normalized(rows, scale, np.where(varies, rounding, 0) * scale)


def find_span(
    data: Normalized,
    mean: NDArray,
    targets: NDArray,
    inverse_units: NDArray,
    penalized: bool,
    spare: NDArray,
) -> Span:
    """Work in the penalty's units. `spare` is scratch of the rows' shape.

    A penalty needs an orthonormal basis, and puts negligible directions out of M's reach. Without
    one any direction can matter, so all that the data resolve are kept, at unit variance.
    """
    n_rows, n_columns = len(data.rows), len(mean)
    if n_columns <= n_rows:
        scaling = np.outer(inverse_units, inverse_units)
        covariance = tall.cross(data.rows, data.rows, scaling.shape) / n_rows - np.outer(mean, mean)
        variances, basis = linalg.eigh(covariance * scaling)
        kept = variances > (NEGLIGIBLE if penalized else BLURRED) * variances.max()
        if penalized or kept.sum() == np.count_nonzero(inverse_units):
            forces = pull_forces(data.rows, targets, spare)
            basis, pull = basis[:, kept], tall.cross(forces, data.rows, scaling.shape) * scaling
            return Span(basis, basis.T, variances[kept], basis.T @ pull @ basis)

    left, lengths, right = linalg.thin_svd((data.rows[:, :n_columns] - mean) * inverse_units)
    spreads = lengths / np.sqrt(n_rows)
    if penalized:
        kept = spreads**2 > NEGLIGIBLE * spreads[0] ** 2
    else:
        noise = np.linalg.norm(right * (data.rounding * inverse_units), axis=1)
        kept = spreads > np.maximum(ROUNDING_UNITS / 4 * noise, NEGLIGIBLE * spreads[0])
        kept[0] = True
    sizes = np.ones(kept.sum()) if penalized else spreads[kept]
    rows = tall.gather(left[:, kept] * (lengths[kept] / sizes), np.zeros(len(sizes)))
    pull = tall.cross(
        pull_forces(rows, targets, np.empty_like(rows)), rows, (len(sizes), len(sizes))
    )
    return Span(
        right[kept].T / sizes, (right[kept].T * sizes).T, (spreads[kept] / sizes) ** 2, pull
    )
