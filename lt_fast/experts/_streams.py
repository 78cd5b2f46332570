"""The shapes and names of advice and outcomes, whatever their values are."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from lt_fast._core.validation import column_names

# Turns what a user passed into an array, or names the argument in an error.
type Converter = Callable[[Any, str], NDArray]

# Entries in a piece that is converted first: it should stay in the cache.
CONVERTED_ENTRIES = 2**19
# Entries in one kernel call, so that Ctrl-C is seen soon.
ENTRIES_PER_CALL = 2**25


def split_names(data: Any) -> tuple[Any, tuple | None]:
    """The values and the experts' names, from a frame, a Series, a dict or anything nameless."""
    if isinstance(data, Mapping):
        return list(data.values()), tuple(data)
    names = tuple(data.keys()) if hasattr(data, "keys") else column_names(data)
    if names and len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Several experts are named {twice!r}.")
    return data, names


def as_advice(advice: Any, convert: Converter, n_axes: tuple[int, ...]) -> tuple[NDArray, Any]:
    """An array whose last axis is the experts, and their names if they have any."""
    values, names = split_names(advice)
    array = convert(values, "advice")
    if isinstance(advice, Mapping):
        array = array.T
    if array.ndim not in n_axes or not array.size:
        wanted = " or ".join({1: "(n_experts,)", 2: "(n_rounds, n_experts)"}[n] for n in n_axes)
        raise ValueError(f"advice must have shape {wanted}, and not be empty; got {array.shape}.")
    return array, names


def as_outcomes(outcomes: Any, convert: Converter, n_rounds: int) -> NDArray:
    array = convert(outcomes, "outcomes")
    if array.shape not in ((n_rounds,), (n_rounds, 1)):
        raise ValueError(
            f"outcomes must have one entry for each of the {n_rounds} rounds; "
            f"got shape {array.shape}."
        )
    return array.reshape(n_rounds)


def in_order(array: NDArray, names: tuple | None, known: tuple | None) -> NDArray:
    """The array, with its experts in the order of the `known` names."""
    if names is None or known is None or names == known:
        return array
    places = {name: place for place, name in enumerate(names)}
    if places.keys() != set(known):
        missing, new = [n for n in known if n not in places], [n for n in names if n not in known]
        raise ValueError(
            "The experts' names must stay the same. "
            f"Missing: {missing[:5]}. New: {new[:5]}. An expert abstains with NaN."
        )
    return array[..., [places[name] for name in known]]


def pieces(table: NDArray, n_entries: int) -> Iterator[slice]:
    step = max(1, n_entries // max(table.shape[1], 16))  # A round has a cost of its own.
    return (slice(start, start + step) for start in range(0, len(table), step))
