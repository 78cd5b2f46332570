"""The point of the simplex with the least total loss."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog, nnls

from lt_fast._kernels.experts import hindsight
from lt_fast.experts._losses import LOSSES
from lt_fast.experts._streams import pieces

# As in src_pyx/experts/losses.pxd.
LEAST_CHANCE = 2.0**-52
MAX_NEWTON_STEPS = 200


def best_weights(advice: NDArray, outcomes: NDArray, loss: str, quantile: float | None) -> NDArray:
    if loss == "log":
        return _most_likely(advice, outcomes)
    # The weights sum to 1, so the mix's error is the mix of the errors.
    errors = advice - outcomes[:, None]
    if loss == "squared":
        return _nearest_to_zero(errors)
    if loss == "percentage":
        errors /= np.abs(outcomes[:, None])
    return _least_pinball(errors, quantile or 0.5)


def _nearest_to_zero(errors: NDArray) -> NDArray:
    """The least norm(errors @ w).

    By homogeneity it is the direction of the non-negative least squares solution, with one more
    equation that asks for a sum of 1.
    """
    sizes = np.abs(errors).max(axis=0)
    if not sizes.all():
        return np.eye(1, len(sizes), int(sizes.argmin()))[0]
    triangle = np.empty((0, len(sizes)))
    for piece in pieces(errors, max(2**18, 8 * len(sizes) ** 2)):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, errors[piece] / sizes]), mode="r"))
    system = np.vstack([triangle / np.sqrt(len(errors)), sizes.min() / sizes])
    target = np.r_[np.zeros(len(triangle)), 1]
    weights = nnls(system, target, maxiter=100 * len(sizes))[0] / (sizes / sizes.min())
    return weights / weights.sum()


def _least_pinball(errors: NDArray, quantile: float) -> NDArray:
    """The dual programme has a constraint for each expert only; its multipliers are the weights."""
    sizes = np.abs(errors).mean(axis=0)
    if not sizes.all():
        return np.eye(1, len(sizes), int(sizes.argmin()))[0]
    result = linprog(
        np.r_[np.zeros(len(errors)), -1],
        A_ub=np.c_[-(errors / sizes).T, sizes.min() / sizes],
        b_ub=np.zeros(len(sizes)),
        bounds=np.r_[np.tile([-quantile, 1 - quantile], (len(errors), 1)), [[-np.inf, np.inf]]],
        method="highs-ipm",
    )
    if not result.success:
        raise RuntimeError(f"The linear programme for the best mix failed: {result.message}")
    weights = np.maximum(-result.ineqlin.marginals, 0) / (sizes / sizes.min())
    return weights / weights.sum()


def _most_likely(advice: NDArray, outcomes: NDArray) -> NDArray:
    """Newton's method, each step a least squares problem on the simplex."""

    def total(weights: NDArray) -> float:
        losses = np.zeros((len(advice), 1))
        hindsight.add_losses((advice @ weights)[:, None], outcomes, LOSSES.index("log"), 0, losses)
        return float(losses.sum())

    weights = np.full(advice.shape[1], 1 / advice.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        mix, now = advice @ weights, total(weights)
        yes, no = np.maximum(mix, LEAST_CHANCE), np.maximum(1 - mix, LEAST_CHANCE)
        slopes = (1 - outcomes) / no - outcomes / yes
        roots = np.sqrt((1 - outcomes) / no**2 + outcomes / yes**2)
        goals = mix - slopes / roots**2
        step = _nearest_to_zero(roots[:, None] * (advice - goals[:, None])) - weights
        length = next((s for s in 0.5 ** np.arange(40) if total(weights + s * step) < now), 0.0)
        weights = weights + length * step
        if now - total(weights) <= 1e-14 * now:
            return weights
    raise RuntimeError(f"The best mix was not found in {MAX_NEWTON_STEPS} steps.")
