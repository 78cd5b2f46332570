"""Class-conditional noise rates: checking them, estimating them, and the clean error under them."""

import warnings
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d

from lt_fast._core.estimators import check_classes
from lt_fast._core.state import public_in
from lt_fast._core.tails import binomial_interval, kl_interval
from lt_fast._core.validation import check_probability, check_real
from lt_fast.pac._base import refuse_many_classes
from lt_fast.pac._distributions import check_chances

# The purest of many sets of rows is partly just lucky. A wide bound keeps the sets large.
STANDARD_ERRORS = 6


def check_noise_rates(noise_rates: Any) -> NDArray:
    rates = check_chances(noise_rates, "noise_rates")
    if rates.shape not in ((), (2,)) or np.broadcast_to(rates, 2).sum() >= 1:
        raise ValueError(
            "noise_rates must be one rate below 0.5, or two with a sum below 1; "
            f"got {noise_rates!r}. At a sum of 1 the labels say nothing of the classes."
        )
    return np.broadcast_to(rates, 2).copy()


def purest_share(scores: NDArray, is_other: NDArray) -> tuple[float, float, int]:
    """The least upper bound on the other label's share of the rows with the lowest scores.

    With it come that share and the number of those rows.
    """
    order = np.argsort(scores)
    sizes = 1 + np.flatnonzero(np.diff(scores[order], append=np.inf))
    counts, z = is_other[order].cumsum()[sizes - 1], STANDARD_ERRORS
    spread = z * np.sqrt(counts * (1 - counts / sizes) + z * z / 4)
    upper = (counts + z * z / 2 + spread) / (sizes + z * z)
    best = upper.argmin()
    return upper[best], counts[best] / sizes[best], sizes[best]


def estimate_rates(held_out_scores: list[NDArray], labels: NDArray) -> NDArray:
    """In any set chosen without its labels, the other label's share is at least the rate.

    It equals the rate where the set is of one class. So take the purest that any model finds.
    """
    (_, rate_0, size_0), (_, rate_1, size_1) = (
        min(purest_share(sign * scores, labels == other) for scores in held_out_scores)
        for sign, other in ((1, 1), (-1, 0))
    )
    variance_by_chance = labels.var() * (1 / size_0 + 1 / size_1)
    if 1 - rate_0 - rate_1 <= 4 * np.sqrt(variance_by_chance):
        warnings.warn(
            "The labels depend too little on X to estimate the noise rates, so none is corrected. "
            "Pass noise_rates, or more rows.",
            stacklevel=3,
        )
        return np.zeros(2)
    return np.array([rate_0, rate_1])


@public_in("lt_fast.pac")
@dataclass(frozen=True)
class CleanError:
    """An estimate of the error on true labels, and its interval."""

    value: float
    lower: float
    upper: float


def clean_error(
    y_noisy: ArrayLike,
    y_pred: ArrayLike,
    noise_rates: ArrayLike,
    delta: float = 0.05,
    *,
    rate_margin: float = 0.0,
) -> CleanError:
    """A binary classifier's error on the true labels, from test rows with noisy ones.

    The rows must be independent, and unseen by the classifier.

    Parameters
    ----------
    y_noisy, y_pred : array-like of shape (n_samples,)
    noise_rates : float or array-like of shape (2,)
        The chance that a true label is flipped, or that for each class, in sorted order.
    delta : float, default=0.05
        The chance that the interval misses.
    rate_margin : float, default=0
        How far each true rate may be from the one given. Allow for it if they are estimates.

    Examples
    --------
    >>> from lt_fast.pac import clean_error
    >>> error = clean_error([0] * 260 + [1] * 740, [1] * 1000, noise_rates=0.2)
    >>> round(error.value, 3), round(error.lower, 3), round(error.upper, 3)
    (0.1, 0.055, 0.147)
    """
    rates, delta = check_noise_rates(noise_rates), check_probability(delta, "delta")
    margin = check_real(rate_margin, "rate_margin")
    if rates.sum() + 2 * margin >= 1:
        raise ValueError(f"rate_margin={margin} lets the two rates sum to 1.")
    seen, said = (column_or_1d(labels) for labels in (y_noisy, y_pred))
    if len(seen) != len(said) or not len(seen):
        raise ValueError(
            f"y_noisy and y_pred need equal lengths above 0; got {len(seen)} and {len(said)}."
        )
    if len({seen.dtype.kind in "OSU", said.dtype.kind in "OSU"}) > 1:
        seen, said = (np.array(labels.tolist()) for labels in (seen, said))
        if len({seen.dtype.kind in "OSU", said.dtype.kind in "OSU"}) > 1:
            raise TypeError("y_noisy and y_pred must both hold text, or both numbers.")
    classes, labels = check_classes(np.concatenate([seen, said]))
    refuse_many_classes(classes)
    if len(classes) == 1 and rates[0] != rates[1]:
        raise ValueError("y_noisy and y_pred hold only one class, so its rate is ambiguous.")
    counts = np.bincount(2 * labels[len(seen) :] + labels[: len(seen)], minlength=4)
    # The error is a ratio of linear functions of the rates, so it is most extreme at a corner.
    shifts = product([-margin, margin], repeat=2)
    ends = [_interval(counts, np.maximum(rates + shift, 0), delta)[1:] for shift in shifts]
    figures = _interval(counts, rates, delta)[0], np.min(ends), np.max(ends)
    return CleanError(*np.clip(figures, 0, 1).tolist())


def _interval(counts: NDArray, rates: NDArray, delta: float) -> NDArray:
    """`counts` is by prediction and then by noisy label. This loss has the clean error's mean."""
    losses = np.array([-rates[0], 1 - rates[0], 1 - rates[1], -rates[1]]) / (1 - rates.sum())
    total, n_rows = np.array([counts @ (losses - losses.min()) / np.ptp(losses)]), counts.sum()
    if rates[0] == rates[1]:
        ends = binomial_interval(total, n_rows, delta / 2)
    else:
        ends = kl_interval(total / n_rows, n_rows, delta / 2)
    return losses.min() + np.ptp(losses) * np.concatenate([total / n_rows, *ends])
