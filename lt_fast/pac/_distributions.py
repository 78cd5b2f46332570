"""Distributions over rows."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.state import public_in
from lt_fast._core.validation import (
    check_finite,
    check_integer,
    check_numbers,
    check_table,
    check_weights,
)

# Up to this many independent variables, errors and queries are computed from every row.
MAX_LISTED_VARIABLES = 16
BYTES_AT_ONCE = 2**20


def check_chances(values: Any, name: str) -> NDArray:
    chances = check_finite(check_numbers(values, name), name).astype(float)
    if chances.ndim > 1 or not chances.size or chances.min() < 0 or chances.max() > 1:
        raise ValueError(f"{name} must be one or more numbers from 0 to 1; got {values!r}.")
    return chances


def random_bytes(rng: np.random.Generator, count: int) -> NDArray:
    return rng.integers(2**64, size=-(-count // 8), dtype=np.uint64).view(np.uint8)[:count]


def coin_flips(rng: np.random.Generator, chances: NDArray, n_rows: int) -> NDArray:
    """Rows of independent booleans. One random byte settles 255 flips in 256, exactly."""
    width = len(chances)
    if (chances == 0.5).all():
        bits = np.unpackbits(random_bytes(rng, -(-n_rows * width // 8)), count=n_rows * width)
        return bits.view(bool).reshape(n_rows, width)
    step = min(n_rows, max(1, BYTES_AT_ONCE // width))
    whole = np.minimum(chances * 256, 255).astype(np.uint8)
    rest, limits = chances * 256 - whole, np.tile(whole, step)
    flips = np.empty(n_rows * width, bool)
    for start in range(0, len(flips), max(1, len(limits))):
        part = flips[start : start + len(limits)]
        drawn = random_bytes(rng, len(part))
        np.less(drawn, limits[: len(part)], out=part)
        ties = np.flatnonzero(drawn == limits[: len(part)])
        part[ties] = rng.random(len(ties)) < rest[ties % width]
    return flips.reshape(n_rows, width)


@public_in("lt_fast.pac")
class ProductDistribution:
    """Rows of independent booleans.

    Parameters
    ----------
    n_features : int
    probabilities : float or array-like of shape (n_features,), default=0.5
        The chance that each is True.
    """

    def __init__(self, n_features: int, probabilities: ArrayLike = 0.5) -> None:
        self.n_features = check_integer(n_features, "n_features", at_least=1)
        chances = check_chances(probabilities, "probabilities")
        if chances.shape not in ((), (self.n_features,)):
            raise ValueError(f"probabilities must hold {n_features} numbers; got {len(chances)}.")
        self.probabilities = np.broadcast_to(chances, self.n_features).copy()

    def __call__(self, n_samples: int, rng: np.random.Generator) -> NDArray:
        return coin_flips(rng, self.probabilities, n_samples)

    @cached_property
    def support(self) -> tuple[NDArray, NDArray] | None:
        """Every row and its probability, or None with more than 16 features."""
        if self.n_features > MAX_LISTED_VARIABLES:
            return None
        rows = (np.arange(2**self.n_features)[:, None] >> np.arange(self.n_features) & 1) > 0
        return rows, np.where(rows, self.probabilities, 1 - self.probabilities).prod(axis=1)


@public_in("lt_fast.pac")
class FiniteDistribution:
    """A distribution over the given rows.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    weights : float or array-like of shape (n_rows,), optional
        Proportional to the probabilities, which are equal by default.
    """

    def __init__(self, X: ArrayLike, weights: ArrayLike | None = None) -> None:
        rows = check_finite(check_table(X, "X"), "X").copy()
        shares: Any = check_weights(1 if weights is None else weights, len(rows), "weights")
        if not shares.any():
            raise ValueError("weights must not all be zero.")
        shares /= shares.max()
        self.n_features, self.support = rows.shape[1], (rows, shares / shares.sum())

    def __call__(self, n_samples: int, rng: np.random.Generator) -> NDArray:
        return self.support[0].take(self.choose(n_samples, rng), axis=0)

    def choose(self, n_samples: int, rng: np.random.Generator) -> NDArray:
        """The indices of random rows."""
        chances = self.support[1]
        return rng.choice(len(chances), n_samples, p=chances if np.ptp(chances) else None)
