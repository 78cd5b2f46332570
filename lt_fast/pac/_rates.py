"""Class-conditional noise rates: checking them, estimating them, and the clean error under them."""

import warnings
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.utils.validation import column_or_1d

from lt_fast._core.estimators import check_classes
from lt_fast._core.state import public_in
from lt_fast._core.tails import binomial_interval, kl_interval, wilson_bound
from lt_fast._core.validation import check_probability, check_real
from lt_fast.pac._base import refuse_many_classes
from lt_fast.pac._distributions import check_chances
from lt_fast.pac._forward import likelihoods, posterior, ridge_logistic

# The purest of many sets of rows is partly just lucky. A wide bound keeps the sets large.
STANDARD_ERRORS = 6
# The log-likelihood by which no noise must beat an estimated rate, and the rows that decide.
LEAST_GAIN = 2
MAX_CHECKED_ROWS = 20_000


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
    counts = is_other[order].cumsum()[sizes - 1]
    upper = wilson_bound(counts, sizes, STANDARD_ERRORS)
    best = upper.argmin()
    return upper[best], counts[best] / sizes[best], sizes[best]


def estimate_rates(held_out_scores: list[NDArray], labels: NDArray) -> NDArray:
    """In any set chosen without its labels, the other label's share is at least the rate.

    It equals the rate where the set is of one class. So take the purest that any model finds.
    """
    # By model, by class: the bound, the share and the size.
    found = np.array(
        [[purest_share(s, labels == 1), purest_share(-s, labels == 0)] for s in held_out_scores]
    )
    bounds, rates, sizes = found[found[..., 0].argmin(axis=0), [0, 1]].T
    if 1 - rates.sum() <= 4 * np.sqrt(labels.var() * (1 / sizes).sum()):
        warnings.warn(
            "The labels depend too little on X to estimate the noise rates, so none is corrected. "
            "Pass noise_rates, or more rows.",
            stacklevel=3,
        )
        return np.zeros(2)
    is_first_weak = (bounds < found[0, :, 1]).any()
    return rates.copy() if is_first_weak else supported_rates(rates, held_out_scores[0], labels)


def supported_rates(rates: NDArray, scores: NDArray, labels: NDArray) -> NDArray:
    """Noise makes a share level off. Zero replaces a rate if it fits the scores clearly better."""
    step = 1 + len(labels) // MAX_CHECKED_ROWS
    logits, labels = logit(scores[::step, None].astype(float).clip(1e-6, 1 - 1e-6)), labels[::step]

    def merit(kept: tuple[int, ...]) -> float:
        if_0, if_1 = likelihoods(labels, rates * kept)
        evidence = posterior(ridge_logistic(logits, if_0, if_1, 0.01, True), if_0, if_1)[1]
        return np.log(evidence).sum() + LEAST_GAIN * sum(kept)

    return rates * max(product([1, 0], repeat=2), key=merit)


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
    seen, said = _labels(y_noisy, "y_noisy"), _labels(y_pred, "y_pred")
    if len(seen) != len(said) or not len(seen):
        raise ValueError(
            f"y_noisy and y_pred need equal lengths above 0; got {len(seen)} and {len(said)}."
        )
    if (seen.dtype.kind in "SU") != (said.dtype.kind in "SU"):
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
    if figures[2] < 0 or figures[1] > 1:
        warnings.warn(
            "No clean error fits these labels at these rates, so the interval means nothing. "
            "noise_rates is probably too high: lower it, or raise rate_margin.",
            stacklevel=2,
        )
        figures = figures[0], 0, 1
    return CleanError(*np.clip(figures, 0, 1).tolist())


def _labels(values: Any, name: str) -> NDArray:
    try:
        labels = column_or_1d(values)
        if len(labels) and labels.dtype.kind not in "biu":
            check_classes(labels)
    except ValueError as error:
        raise ValueError(f"{name} must hold one label for each row: {error}") from None
    return np.array(labels.tolist()) if labels.dtype == object else labels


def _interval(counts: NDArray, rates: NDArray, delta: float) -> NDArray:
    """`counts` is by prediction and then by noisy label. This loss has the clean error's mean."""
    losses = np.array([-rates[0], 1 - rates[0], 1 - rates[1], -rates[1]]) / (1 - rates.sum())
    total, n_rows = np.array([counts @ (losses - losses.min()) / np.ptp(losses)]), counts.sum()
    if rates[0] == rates[1]:
        ends = binomial_interval(total, n_rows, delta / 2)
    else:
        ends = kl_interval(total / n_rows, n_rows, delta / 2)
    return losses.min() + np.ptp(losses) * np.concatenate([total / n_rows, *ends])
