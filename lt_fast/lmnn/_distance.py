"""A learned metric as a function of two rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.state import public_in


@public_in("lt_fast.lmnn")
class Distance:
    """What `LMNN.get_metric` returns. `factor` is L, or its diagonal alone."""

    def __init__(self, factor: NDArray) -> None:
        self.factor = factor

    def __call__(self, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
        factor, first, second = self.factor, np.asarray(u, float), np.asarray(v, float)
        if not first.shape == second.shape == factor.shape[-1:]:
            raise ValueError(f"u and v must each hold {factor.shape[-1]} numbers.")
        gap = factor * (first - second) if factor.ndim == 1 else factor.dot(first - second)
        square = float(gap.dot(gap))
        if not square < np.inf:
            raise ValueError("u and v must be finite.")
        return square if squared else square**0.5
