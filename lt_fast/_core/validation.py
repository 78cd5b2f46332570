"""Checks of scalar arguments. Unlike scikit-learn's they refuse NaN, and are quick to import."""

from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_integer(value: Any, name: str, at_least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}; got {value}.")
    return int(value)


def check_real(value: Any, name: str, *, positive: bool = False) -> float:
    """A finite number that is not negative, or that is `positive`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    number = float(value)
    if not isfinite(number) or number < 0 or (positive and number == 0):
        bound = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be finite and {bound}; got {value}.")
    return number


def check_random_state(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_integer(random_state, "random_state", at_least=0))
