"""The function that the batch trainers minimise, of the packed parameters in float64."""

from math import inf, isfinite
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lt_fast._core.linalg import interruptibly
from lt_fast._core.threads import threads_for
from lt_fast._kernels.common import tall
from lt_fast.neural._examples import Examples

GRAM_BYTES = 2**26  # For the parts of J'J, beyond the first two.


class Point(NamedTuple):
    w: NDArray
    value: float  # Infinite where the loss or the gradient is not finite.
    gradient: NDArray


class Objective:
    """(the weighted sum of the losses + alpha / 2 * |weights|^2) / the sum of the rows' weights"""

    def __init__(self, examples: Examples, alpha: float, hidden_biases: bool = False) -> None:
        self.examples, self.layout = examples, examples.runner.layout
        self._gradient = self.layout.zeros()
        self.penalised = self.layout.is_weight.copy()
        self.penalised[: -self.layout.sizes[-1]] |= hidden_biases
        self.set_alpha(alpha)

    def set_alpha(self, alpha: float) -> None:
        self.alpha = alpha
        self.ridge = self.penalised * (alpha / self.examples.total_weight)

    def start(self) -> Point:
        return self(self.examples.runner.flat[self.layout.packing].astype(float))

    def load(self, w: NDArray) -> None:
        self.examples.runner.flat[self.layout.packing] = w

    def __call__(self, w: NDArray) -> Point:
        self.load(w)
        total_weight, pull = self.examples.total_weight, self.ridge * w
        value = self.examples.evaluate(gradient=self._gradient) / total_weight + pull.dot(w) / 2
        pull += self._gradient.take(self.layout.packing) / np.float64(total_weight)
        return Point(w, float(value) if isfinite(value + pull.dot(pull)) else inf, pull)

    def curvature(self, point: Point, dtype: DTypeLike) -> NDArray:
        """The upper triangle of the mean loss's Gauss-Newton matrix, from a Jacobian in `dtype`."""
        self.load(point.w)
        size, n_rows = len(point.w), self.examples.n_rows * self.layout.sizes[-1]
        most = min(n_rows // (4 * size), GRAM_BYTES // (8 * size**2), 16)
        parts = np.zeros((max(1 << most.bit_length() >> 1, 2), size, size), dtype)
        least_error = point.value / (10 * self.layout.sizes[-1]) + 1e-12
        for block, _ in self.examples.jacobian_blocks(dtype, least_error=least_error):
            tall.add_grams(block, parts, min(threads_for(block.size * size / 2), len(parts)))
        share = 1 / self.examples.total_weight
        return interruptibly(lambda _: np.multiply(parts.sum(axis=0), share, dtype=float), parts[0])
