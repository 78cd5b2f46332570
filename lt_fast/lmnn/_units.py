"""The unit in which the penalty measures each column.

It is the column's spread between rows and their targets, with a share of its overall spread so that
it is never zero. Far outliers are clipped first: they would inflate it, and the penalty with it.
"""

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.tall import Columns, summarize
from lt_fast.lmnn._hinges import pull_forces

VARIANCE_SHARE = 0.3
# Values are clipped at this many times the ninth decile of their column's deviations: 8 sigma.
CLIP = 5
# Outliers that multiply the variance by more leave float64 too few digits for the other rows.
MAX_INFLATION = 1e9


def penalty_units(
    rows: NDArray, columns: Columns, targets: NDArray, n_targets: int, spare: NDArray
) -> NDArray:
    """Scales under which the mean squared distance to a target is 1; 0 for a constant column.

    `rows` are centred near their medians. `spare` is scratch of their shape.
    """
    bounds = _clip_bounds(rows)
    has_outliers = (np.maximum(columns.largest, -columns.least) > bounds).any()
    clipped = np.clip(rows, -bounds, bounds) if has_outliers else rows
    variances = _variances(summarize(clipped) if has_outliers else columns)
    near = np.einsum("ij,ij->j", pull_forces(clipped, targets, spare), clipped) / n_targets
    squares = np.maximum(near, 0) + VARIANCE_SHARE * variances
    weights = reciprocal(squares)
    if _variances(columns) @ weights > MAX_INFLATION * (variances @ weights):
        row, column = np.unravel_index(np.argmax(rows**2 * weights), rows.shape)
        raise ValueError(
            f"X[{row}, {column}] lies {abs(rows[row, column]) / bounds[column] * CLIP:.1g} times "
            "farther out than most of its column, too far for float64 to resolve the rest. "
            "Check for a code for missing values, or transform the column."
        )
    return np.sqrt(squares * (max(near @ weights, 0) or 1))


def reciprocal(values: NDArray) -> NDArray:
    """1 / values, and 0 for 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-300)


def _clip_bounds(rows: NDArray) -> NDArray:
    """From the deviations that are not zero, and only where enough are to tell an outlier."""
    deviations = np.sort(abs(rows[:: 1 + len(rows) // 1024]), axis=0)
    n_deviating = np.count_nonzero(deviations, axis=0)
    places = np.maximum(len(deviations) - 2 - n_deviating // 10, 0)
    deciles = deviations[places, np.arange(rows.shape[1])]
    return np.where(n_deviating >= 10, CLIP * deciles, np.inf)


def _variances(columns: Columns) -> NDArray:
    return np.maximum(columns.mean_square - columns.mean**2, 0)
