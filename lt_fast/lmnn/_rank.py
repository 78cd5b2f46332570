"""Keeps as many rows in L as the metric needs.

A step costs in proportion to the rows, and the optimum often has low rank. But a row that is zero
has no gradient, so directions that the objective asks for must be put back from outside.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import linalg
from lt_fast.lmnn._problem import Problem

ROW_GROUP = 16  # The kernels pad to this, so fewer rows would save nothing.
# Shares of the duality gap, by which dropping or adding rows may change the objective.
DROPPED, ADDED = 0.03, 0.01
# Dropping rows loses what the optimiser knows of them, so it must shrink L at least to this.
WORTHWHILE = 0.45
DEAD = 1e-8  # A row this much fainter than a fresh one would take too long to grow back.


class Refit(NamedTuple):
    """The new factor is mixing @ L + fresh, where each row comes from one term alone."""

    mixing: NDArray | None  # None leaves L as it is.
    fresh: NDArray


def refit_rank(
    problem: Problem, L: NDArray, push: NDArray, gap: float, max_rows: int
) -> Refit | None:
    """Drop faint rows of L, or put fresh ones in their place; None if L is fine as it is."""
    variances, axes = linalg.eigh(L @ problem.covariance @ L.T)
    allowance = gap * problem.mean_target_distance(L)
    n_strong = len(L) - int(np.searchsorted(np.cumsum(abs(variances)), DROPPED * allowance))
    has_dead_row = variances[0] < DEAD * allowance
    if len(L) == max_rows and n_strong > WORTHWHILE * len(L) and not has_dead_row:
        return None

    mixing = axes.T[::-1]
    strong = mixing[:n_strong] @ L
    unused = linalg.qr(strong.T, "complete")[0][:, n_strong:]
    # The objective's slope in M along each unused direction, most wanted first.
    gradient = problem.pull - push + 2 * problem.alpha * problem.penalty_weights**2 * (L.T @ L)
    slopes, directions = linalg.eigh(unused.T @ gradient @ unused)
    fresh = (unused @ directions).T
    n_wanted = int(np.sum(slopes < 0.1 * _along(fresh, problem.pull)))
    n_rows = min((n_strong + n_wanted) // ROW_GROUP * ROW_GROUP + ROW_GROUP, max_rows)
    if n_rows <= WORTHWHILE * len(L):
        return Refit(mixing[:n_rows], np.zeros((n_rows, problem.rank)))
    if not (slopes < 0).any() or (n_rows <= len(L) and not has_dead_row):
        return None
    fresh = fresh[: n_rows - n_strong]
    fresh *= np.sqrt(ADDED * allowance / len(fresh) / _along(fresh, problem.covariance))[:, None]
    mixing = np.pad(mixing[:n_strong], [(0, len(fresh)), (0, 0)])
    return Refit(mixing, np.pad(fresh, [(n_strong, 0), (0, 0)]))


def _along(directions: NDArray, matrix: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", directions @ matrix, directions)
