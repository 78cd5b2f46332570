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
        weights = problem.penalty_weights
        scaled = problem.blocks(push / weights), problem.blocks(problem.pull / weights)
        return penalized_bound(slope_sum, *scaled, problem.alpha)
    costly = (slice(problem.rank - problem.n_free),) * push.ndim
    # Without a penalty the least value is minus infinity unless pull - A is positive semidefinite.
    costs, axes = linalg.eigh(problem.blocks(problem.pull[costly]))
    if (costs <= 0).any():  # Lost to rounding, so only the trivial bound is safe.
        return 0.0
    excess = linalg.eigh(_in_basis(problem.blocks(push[costly]), axes / np.sqrt(costs)[:, None]))[0]
    return slope_sum / float(excess.max(initial=1.0))


def _in_basis(blocks: NDArray, axes: NDArray) -> NDArray:
    return axes.swapaxes(1, 2) @ blocks @ axes


def costly_pairs(problem: Problem, pairs: NDArray) -> NDArray:
    """The pairs that agree in the free columns. Any other can be pushed apart at no cost."""
    first, variances = problem.rank - problem.n_free, problem.variances
    for column in range(first, problem.rank):
        gaps = problem.rows[pairs[:, 0], column] - problem.rows[pairs[:, 1], column]
        pairs = pairs[gaps**2 <= NEGLIGIBLE * variances[column]]
    return pairs


def penalized_bound(
    slope_sum: float, push: NDArray, pull: NDArray, alpha: float, constant: float = 0.0
) -> float:
    """Maximise constant + s * slope_sum - |positive part of (s A - pull)|^2 / (4 alpha), concave.

    The matrices are stacks of blocks, in the penalty's units.
    """
    factor, best = 1.0, 0.0
    for _ in range(NEWTON_STEPS):
        excess, axes = linalg.eigh(factor * push - pull)
        used = (excess > 0).any(axis=0)
        excess, axes = np.maximum(excess, 0)[:, used], (axes * (excess > 0)[:, None])[..., used]
        best = max(best, constant + factor * slope_sum - np.vdot(excess, excess) / (4 * alpha))
        within = _in_basis(push, axes)
        derivative = 2 * alpha * slope_sum - np.vdot(excess, within.diagonal(axis1=1, axis2=2))
        if derivative >= 0:
            break
        step = derivative / np.vdot(within, within)
        if best and step * derivative < 4 * alpha * 0.01 * abs(slope_sum - best):
            break
        factor = max(factor + step, 0.0)
    return float(best)
