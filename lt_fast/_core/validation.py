"""Checks of arguments, for code that must not wait for scikit-learn to import."""

from collections.abc import Callable, Collection
from math import isfinite, isnan
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Seed = int | np.random.Generator | np.random.RandomState | None
READY_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))


def check_integer(value: Any, name: str, at_least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}; got {value}.")
    return int(value)


def check_real(value: Any, name: str, *, positive: bool = False) -> float:
    """A finite number that is not negative, or that is `positive`."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    number = float(value)
    if not isfinite(number) or number < 0 or (positive and number == 0):
        bound = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be finite and {bound}; got {value}.")
    return number


def check_probability(value: Any, name: str) -> float:
    number = check_real(value, name, positive=True)
    if number >= 1:
        raise ValueError(f"{name} must be below 1; got {value}.")
    return number


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_verbose(value: Any) -> bool:
    """A flag or a level."""
    if not isinstance(value, bool | np.bool_):
        check_integer(value, "verbose", at_least=0)
    return bool(value)


def check_jobs(value: Any) -> int | None:
    if value is not None and not check_integer(value, "n_jobs", at_least=-(2**31)):
        raise ValueError("n_jobs must be None, or an integer other than 0.")
    return None if value is None else int(value)


def check_callback(value: Any) -> Callable | None:
    if value is not None and not callable(value):
        raise TypeError(f"callback must be callable or None; got {value!r}.")
    return value


def asks_to_stop(answer: Any) -> bool:
    """Only a callback's True does, so that one that returns a number or an array goes on."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_range(value: Any, name: str) -> tuple[float, float]:
    ends = check_numbers(value, name).astype(float)
    if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < np.inf:
        raise ValueError(f"{name} must be two finite numbers, the lower first; got {value!r}.")
    return float(ends[0]), float(ends[1])


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN or pandas' NA."""
    if isinstance(value, float | np.floating):
        return isnan(value)
    return value is None or type(value).__name__ == "NAType"


def _as_floats(objects: NDArray) -> NDArray:
    """Text stays text, where `astype` would parse it."""
    kinds = {kind.__name__ for kind in set(map(type, objects.flat))}
    if kinds & {"str", "str_", "bytes"}:
        return objects.astype(str)
    if "NAType" in kinds:
        objects = np.where(np.frompyfunc(is_missing, 1, 1)(objects), np.nan, objects)
    return objects.astype(float)


def unmasked(data: Any) -> Any:
    """Masked entries become NaN, where NumPy and scikit-learn would read what lies under them."""
    is_masked = isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)
    return data.astype(float).filled(np.nan) if is_masked else data


def check_numbers(data: Any, name: str) -> NDArray:
    """An array of booleans, integers, float32 or float64, copied only if it must be.

    Missing entries become NaN. The caller checks the shape, and that the values are finite.
    """
    if type(data) is np.ndarray and data.dtype in READY_TYPES and data.flags.aligned:
        return data
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is sparse, and must be dense; pass {name}.toarray().")
    try:
        array = np.asarray(unmasked(data))
        if array.dtype == object:
            array = _as_floats(array)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers; got {array.dtype} values.")
    if array.dtype.kind == "f":
        return np.require(array, np.float32 if array.itemsize <= 4 else np.float64, "A")
    return np.require(array, array.dtype.newbyteorder("="), "A")


def first_where(mask: NDArray, first_row: int = 0) -> str:
    """The index of the first true entry, as it would be written."""
    index = np.argwhere(mask)[0]
    index[0] += first_row
    return str(index.tolist())


def check_finite(array: NDArray, name: str) -> NDArray:
    if not np.isfinite(array).all():
        where = first_where(~np.isfinite(np.atleast_1d(array)))
        raise ValueError(f"{name} must be finite; {name}{where} is NaN or infinite.")
    return array


def refuse_non_finite(X: Any, name: str = "X") -> None:
    """For dense or sparse X, with scikit-learn's words. It is for when a quicker check objects."""
    values = X if isinstance(X, np.ndarray) else X.data
    if np.isnan(values).any():
        raise ValueError(f"Input {name} contains NaN.")
    if np.isinf(values).any():
        raise ValueError(f"Input {name} contains infinity, or a value too large for {X.dtype}.")


def check_table(data: Any, name: str, *, column_ok: bool = False) -> NDArray:
    """Numbers with a row for each sample. With `column_ok`, a flat array is one column."""
    array = check_numbers(data, name)
    if column_ok and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or not array.size:
        raise ValueError(
            f"{name} must have two axes, with a row for each sample, and not be empty; "
            f"got shape {array.shape}."
        )
    return array


def check_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> NDArray | None:
    if weights is None:
        return None
    array = check_finite(check_numbers(weights, name), name).astype(float)
    if not array.ndim:
        array = np.full(n_rows, array)
    if array.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},); got {array.shape}.")
    if array.min() < 0:
        raise ValueError(f"{name} must not be negative; got {array.min()}.")
    return array


def column_names(data: Any) -> tuple | None:
    return tuple(data.columns) if hasattr(data, "columns") else None


def check_random_state(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_integer(random_state, "random_state", at_least=0))
