"""A lower bound on the optimum, by weak duality.

For slopes a_t in [0, push_weight], push_weight * [z]+ >= a_t * z. Let C_t be triplet t's impostor
outer product less its target one, and A = sum a_t C_t. Then every M has

    F(M) >= sum a_t + <pull - A, M> + penalty(M),

whichever triplets have a slope. The least value of that over positive semidefinite M is the bound.
The slopes may all be scaled by one factor of at most 1, and the best factor is used.
"""

import numpy as np
from numpy.typing import NDArray

from lt_fast._core import linalg
from lt_fast.lmnn._problem import Problem
from lt_fast.lmnn._span import NEGLIGIBLE

NEWTON_STEPS = 12


def lower_bound(problem: Problem, slope_sum: float, push: NDArray) -> float:
    """Where the problem has free columns, the slopes must be those of `costly_pairs`."""
    if problem.alpha:
        return _penalized_bound(problem, slope_sum, push)
    n = problem.rank - problem.n_free
    # Without a penalty the least value is minus infinity unless pull - A is positive semidefinite.
    costs, axes = linalg.eigh(problem.pull[:n, :n])
    if (costs <= 0).any():  # Lost to rounding, so only the trivial bound is safe.
        return 0.0
    whitening = axes / np.sqrt(costs)
    excess = linalg.eigh(whitening.T @ push[:n, :n] @ whitening)[0]
    return slope_sum / float(excess.max(initial=1.0))


def costly_pairs(problem: Problem, pairs: NDArray) -> NDArray:
    """The pairs that agree in the free columns. Any other can be pushed apart at no cost."""
    first = problem.rank - problem.n_free
    for column in range(first, problem.rank):
        gaps = problem.rows[pairs[:, 0], column] - problem.rows[pairs[:, 1], column]
        pairs = pairs[gaps**2 <= NEGLIGIBLE * problem.covariance[column, column]]
    return pairs


def _penalized_bound(problem: Problem, slope_sum: float, push: NDArray) -> float:
    """Maximise s * slope_sum - |positive part of (s A - pull)|^2 / (4 alpha), which is concave."""
    push, pull = push / problem.penalty_weights, problem.pull / problem.penalty_weights
    factor, best = 1.0, 0.0
    for _ in range(NEWTON_STEPS):
        excess, axes = linalg.eigh(factor * push - pull)
        excess, axes = excess[excess > 0], axes[:, excess > 0]
        best = max(best, factor * slope_sum - excess @ excess / (4 * problem.alpha))
        within = axes.T @ push @ axes
        derivative = 2 * problem.alpha * slope_sum - excess @ np.diag(within)
        if derivative >= 0:
            break
        step = derivative / np.vdot(within, within)
        if best and step * derivative < 4 * problem.alpha * 0.01 * (slope_sum - best):
            break
        factor = max(factor + step, 0.0)
    return float(best)
