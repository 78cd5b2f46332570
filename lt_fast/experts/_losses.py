"""The losses of real-valued forecasts, and the values that each allows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.validation import check_probability, first_where
from lt_fast._kernels.experts import mixture

# In the order of src_pyx/experts/losses.pxd.
LOSSES = ("squared", "absolute", "percentage", "pinball", "log")


def check_quantile(quantile: Any, loss: str) -> float | None:
    if loss == "pinball":
        return check_probability(0.5 if quantile is None else quantile, "quantile")
    if quantile is not None:
        raise ValueError(f"quantile applies only to loss='pinball'; got loss={loss!r}.")
    return None


def check_values(
    advice: NDArray, outcomes: NDArray | None, loss: str, unit_range: bool, first_round: int
) -> None:
    """Name the first value that the kernels refuse."""
    low, high = (0, 1) if unit_range else (-mixture.LARGEST, mixture.LARGEST)
    allowed = f"between {low:g} and {high:g}"
    if outcomes is not None:
        if (bad := ~((outcomes >= low) & (outcomes <= high))).any():
            where = first_where(bad, first_round)
            raise ValueError(f"outcomes must be {allowed}; outcomes{where} is {outcomes[bad][0]}.")
        if loss == "percentage" and (bad := np.abs(outcomes) * mixture.LARGEST < 1).any():
            where = first_where(bad, first_round)
            raise ValueError(
                f"The percentage loss divides by outcomes{where}, which is zero or nearly."
            )
    if np.fmin.reduce(advice, axis=None) < low or np.fmax.reduce(advice, axis=None) > high:
        bad = (advice < low) | (advice > high)
        where = first_where(bad, first_round)
        raise ValueError(f"advice must be NaN or {allowed}; advice{where} is {advice[bad][0]}.")
