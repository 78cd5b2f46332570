"""Intervals for the means of single losses in [0, 1]. Each end fails with probability `delta`."""

from math import log

import numpy as np
from numpy.typing import NDArray


def binomial_interval(counts: NDArray, n_samples: int, delta: float) -> tuple[NDArray, NDArray]:
    """Clopper and Pearson's exact interval."""
    from scipy.special import betainccinv, betaincinv

    ones, places = np.unique(np.rint(counts), return_inverse=True)
    zeros = n_samples - ones
    lower = np.where(ones > 0, betaincinv(np.maximum(ones, 1), zeros + 1, delta), 0.0)
    upper = np.where(zeros > 0, betainccinv(ones + 1, np.maximum(zeros, 1), delta), 1.0)
    # SciPy gives NaN for some tails under 1e-100, where the trivial ends must do.
    return np.fmax(lower, 0)[places], np.fmin(upper, 1)[places]


def wilson_bound(counts: NDArray, sizes: NDArray, z: float) -> NDArray:
    """The share that is z standard errors above that seen. It is only approximate, but quick."""
    spread = z * np.sqrt(counts * ((sizes - counts) / np.maximum(sizes, 1)) + z * z / 4)
    return (counts + z * z / 2 + spread) / (sizes + z * z)


def kl_interval(means: NDArray, n_samples: int | NDArray, delta: float) -> tuple[NDArray, NDArray]:
    """All q with n_samples * KL(mean, q) <= log(1 / delta): Chernoff's bound, inverted."""
    level = -log(delta) / n_samples
    return 1 - _kl_upper(1 - means, level), _kl_upper(means, level)


def _kl_upper(means: NDArray, level: float | NDArray) -> NDArray:
    # The divergence is convex in t = -log(1 - q), so Newton's steps from above stay above the root.
    p = np.clip(means, 1e-300, 1 - 2**-53)
    budget = level - p * np.log(p) - (1 - p) * np.log1p(-p)
    above = p + level + np.sqrt(level**2 + 2 * p * level)
    t = np.where(above < 1, -np.log1p(-np.minimum(above, 1 - 2**-53)), budget / (1 - p))
    t = np.minimum(t, 40.0)  # From there on, q rounds to 1.
    for _ in range(50):
        q = -np.expm1(-t)
        excess = np.maximum((1 - p) * t - p * np.log(q) - budget, 0)
        step = excess * q / np.maximum(q - p, 2**-53)
        t -= step
        if (step <= 1e-9 * t).all():
            break
    return -np.expm1(-t)
