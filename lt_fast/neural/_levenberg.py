"""Levenberg-Marquardt, and MacKay's choice of the penalty by the evidence."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from lt_fast._core.linalg import interruptibly
from lt_fast.neural._objective import Objective, Point

FIRST_DAMPING, MOST_DAMPING = 1e-3, 1e10
FIRST_BAYESIAN_ALPHA = 1.0


def _cholesky(curvature: NDArray, diagonal: NDArray) -> NDArray | None:
    """The lower factor of curvature + diag(diagonal); None unless that is positive definite."""
    matrix = curvature.copy()
    matrix.ravel()[:: len(matrix) + 1] += diagonal
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if failed else factor


class LevenbergMarquardt:
    """Damping follows Nielsen's rule, which wastes fewer steps than factors of ten.

    The gradient has the network's precision. The curvature only shapes the steps, so it comes from
    a float32 Jacobian until the damping no longer covers that one's rounding.
    """

    def __init__(self, objective: Objective, bayesian: bool, noise_is_known: bool) -> None:
        self.objective, self.bayesian, self.noise_is_known = objective, bayesian, noise_is_known
        self.damping = FIRST_DAMPING
        self.precision: type = np.float32
        self.effective_parameters = float(objective.layout.n_parameters)

    def iterate(self, point: Point) -> Iterator[Point]:
        while True:
            curvature = self.objective.curvature(point, self.precision)
            if self.bayesian:
                point = self._weigh_evidence(point, curvature)
            if (lower := self._step(point, curvature)) is None:
                return
            yield (point := lower)

    def _step(self, point: Point, curvature: NDArray) -> Point | None:
        growth = 2.0
        while self.damping < MOST_DAMPING:
            factor = interruptibly(_cholesky, curvature, self.objective.ridge + self.damping)
            if factor is None:
                self.precision = np.float64
            else:
                move = dpotrs(factor, -point.gradient, lower=True)[0]
                trial = self.objective(point.w + move)
                if trial.value < point.value:
                    promised = move.dot(self.damping * move - point.gradient) / 2
                    agreement = min((point.value - trial.value) / promised, 1)
                    self.damping *= max(1 / 3, 1 - (2 * agreement - 1) ** 3)
                    self.damping = max(self.damping, 1e-20)
                    return trial
            self.damping *= growth
            growth *= 2
        return None

    def _weigh_evidence(self, point: Point, curvature: NDArray) -> Point:
        """Move alpha toward (noise variance) x (well-determined weights) / |weights|^2."""
        objective, penalised = self.objective, self.objective.penalised
        rounding = np.finfo(self.precision).eps * curvature.trace()
        factor = interruptibly(_cholesky, curvature, objective.ridge + rounding * ~penalised)
        if factor is None or objective.ridge.max() < rounding:
            self.precision = np.float64
        squares = point.w[penalised].dot(point.w[penalised])
        if factor is None or not squares:
            return point
        inverse, _ = interruptibly(lambda a: dtrtri(a, lower=True, overwrite_c=True), factor)
        undetermined = np.einsum("ij,ij->j", inverse, inverse).dot(objective.ridge)
        determined = max(penalised.sum() - undetermined, 1e-3)
        self.effective_parameters = float(determined + np.sum(~penalised))
        # The rows' weights count only against each other.
        total_weight, n_rows = objective.examples.total_weight, objective.examples.n_weighted
        variance = total_weight / n_rows
        if not self.noise_is_known:
            error = 2 * total_weight * point.value - objective.alpha * squares
            n_values = n_rows * objective.layout.sizes[-1]
            variance = error / max(n_values - self.effective_parameters, 1)
        # Early errors are misfit and not noise. Trusting them at once would flatten the network.
        wanted = variance * determined / squares
        objective.set_alpha(float(np.clip(wanted, objective.alpha / 2, objective.alpha * 1.5)))
        return objective(point.w)
