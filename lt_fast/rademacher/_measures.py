"""Relatives of the empirical complexity."""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from lt_fast._core.validation import (
    Seed,
    check_finite,
    check_flag,
    check_integer,
    check_jobs,
    check_numbers,
    check_probability,
    check_random_state,
    check_range,
    check_table,
    column_names,
)
from lt_fast.rademacher._adapters import as_class
from lt_fast.rademacher._estimate import Estimate, check_draws, exact_if_quick, summarized
from lt_fast.rademacher._interval import Moments
from lt_fast.rademacher._matrix import Matrix
from lt_fast.rademacher._protocol import FunctionClass
from lt_fast.rademacher._signs import random_batches

type Sampler = Callable[[int, np.random.Generator], ArrayLike | FunctionClass]


def expected_complexity(
    sampler: Sampler,
    n_samples: int,
    *,
    value_range: tuple[float, float],
    n_repeats: int = 200,
    n_draws: int = 32,
    delta: float = 0.05,
    absolute: bool = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> Estimate:
    """The complexity under a distribution: the mean of the empirical one over fresh samples.

    Parameters
    ----------
    sampler : callable
        `sampler(n_samples, rng)` draws that many independent points with the generator `rng`, and
        returns one fixed class of functions on them, as an array or a FunctionClass.
    n_samples : int
    value_range : (float, float)
        Bounds on every function's value at every possible point, known in advance.
    n_repeats : int, default=200
        The number of samples. It is the result's `n_draws`.
    n_draws : int, default=32
        The number of sign vectors for each sample.
    delta, absolute, random_state
        As for `estimate`.
    n_jobs : int, optional
        The number of joblib workers. It does not change the result.

    Examples
    --------
    >>> from lt_fast.rademacher import Stumps, expected_complexity
    >>> def sampler(n_samples, rng):
    ...     return Stumps(rng.normal(size=(n_samples, 3)))
    >>> result = expected_complexity(sampler, 100, value_range=(-1, 1), random_state=0)
    >>> round(result.value, 1)
    0.2
    """
    if not callable(sampler):
        raise TypeError(f"sampler must be callable as sampler(n_samples, rng); got {sampler!r}.")
    n_samples = check_integer(n_samples, "n_samples", at_least=1)
    n_repeats = check_integer(n_repeats, "n_repeats", at_least=1)
    n_draws = check_integer(n_draws, "n_draws", at_least=1)
    delta, absolute = check_probability(delta, "delta"), check_flag(absolute, "absolute")
    low, high = check_range(value_range, "value_range")
    seed = check_random_state(random_state).integers(2**63)
    repeats = Parallel(check_jobs(n_jobs))(
        delayed(_repeat)(sampler, n_samples, (low, high), n_draws, absolute, [seed, repeat])
        for repeat in range(n_repeats)
    )
    means, are_lower_estimates = zip(*repeats, strict=True)
    # McDiarmid's inequality, where each variable is a point together with its signs.
    spread = (max(-low, high) if absolute else (high - low) / 2) / sqrt(n_samples)
    moments = Moments()
    moments.add(np.array(means) / spread)
    return summarized(moments, spread, delta, any(are_lower_estimates))


def _repeat(
    sampler: Sampler,
    n_samples: int,
    value_range: tuple[float, float],
    n_draws: int,
    absolute: bool,
    seed: list,
) -> tuple[float, bool]:
    rng = np.random.default_rng(seed)
    drawn = as_class(sampler(n_samples, rng), "sampler(n_samples, rng)")
    if drawn.n_samples != n_samples:
        raise ValueError(f"sampler returned {drawn.n_samples} samples for n_samples={n_samples}.")
    (low, high), seen = value_range, drawn._value_range() or value_range
    if max(low - seen[0], seen[1] - high) > 1e-6 * (high - low):
        raise ValueError(f"sampler returned values in {seen}, outside value_range={value_range}.")
    total = sum(drawn._draws(b, absolute).sum() for b in random_batches(n_samples, n_draws, rng))
    return total / (n_draws * n_samples), drawn._is_lower_estimate


def mean_width(
    function_class: ArrayLike | FunctionClass,
    n_draws: int | None = None,
    *,
    delta: float = 0.05,
    random_state: Seed = None,
) -> Estimate:
    """The set's mean width along the cube's diagonals: 2 sqrt(n_samples) times its complexity.

    It is exact where that takes only milliseconds. The parameters are those of `estimate`.

    Examples
    --------
    >>> from lt_fast.rademacher import Box, mean_width
    >>> mean_width(Box(0, 1, n_samples=4)).value
    2.0
    """
    checked, delta = as_class(function_class), check_probability(delta, "delta")
    n_draws, rng = check_draws(n_draws, checked), check_random_state(random_state)
    result = exact_if_quick(checked, n_draws, delta, False, rng)
    factor, lengths = 2 * sqrt(checked.n_samples), ("value", "lower", "upper", "standard_error")
    return replace(result, **{name: factor * getattr(result, name) for name in lengths})


def representativeness(losses: ArrayLike, risks: Any, *, absolute: bool = False) -> float:
    """The most by which a candidate's true risk exceeds its mean loss on the sample.

    Its expectation is at most twice the expected complexity of the losses.

    Parameters
    ----------
    losses : array-like of shape (n_samples, n_candidates) or (n_samples,)
    risks : array-like of shape (n_candidates,)
        The true risks. A Series or a dict is matched to a frame's columns by name.
    absolute : bool, default=False
        Whether to count gaps in both directions.

    Examples
    --------
    >>> from lt_fast.rademacher import representativeness
    >>> representativeness([[0, 1], [0, 1], [1, 1], [0, 1]], risks=[0.5, 0.5])
    0.25
    """
    absolute = check_flag(absolute, "absolute")
    matrix = Matrix(check_table(losses, "losses", column_ok=True), "losses")
    names = column_names(losses)
    if names and hasattr(risks, "keys"):
        if set(names) != set(risks.keys()):
            raise ValueError("The names of risks differ from the columns of losses.")
        risks = [risks[name] for name in names]
    true = np.atleast_1d(check_finite(check_numbers(risks, "risks"), "risks"))
    if true.shape != (matrix.n_columns,):
        raise ValueError(f"risks must have shape ({matrix.n_columns},); got {true.shape}.")
    gaps = true - matrix.scale * (matrix.column_sums / matrix.n_samples)
    return float(np.abs(gaps).max() if absolute else gaps.max())
