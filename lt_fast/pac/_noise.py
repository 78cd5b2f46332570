"""The noise models. Each wraps an oracle, so they can be stacked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.state import public_in
from lt_fast._core.validation import Seed, check_probability, check_random_state, check_real
from lt_fast.pac._distributions import FiniteDistribution, check_chances, coin_flips
from lt_fast.pac._finite import LeastDisagreementClassifier
from lt_fast.pac._hypotheses import indices_in
from lt_fast.pac._oracles import Oracle, Tally, check_oracle


class Noisy(Oracle):
    def __init__(self, oracle: Oracle) -> None:
        self.oracle = check_oracle(oracle)
        self.distribution, self.target = oracle.distribution, oracle.target
        self.classes, self.n_features = oracle.classes, oracle.n_features
        self._support, self.n_drawn = None, 0

    @property
    def clean(self) -> Oracle:
        return self.oracle.clean

    def spawn(self, random_state: Seed = None) -> Self:
        other = super().spawn(random_state)
        other.oracle = self.oracle.spawn(other._generator)
        return other


def check_rates(rate: Any, count: int, of: str) -> NDArray:
    rates = check_chances(rate, "rate")
    if rates.shape not in ((), (count,)):
        raise ValueError(f"rate must be one number, or {count}: one for each {of}; got {rate!r}.")
    return np.broadcast_to(rates, count).copy()


@public_in("lt_fast.pac")
class ClassificationNoise(Noisy):
    """Flips each label independently. With more than two classes, any other is equally likely.

    Parameters
    ----------
    oracle : Oracle
    rate : float or array-like of shape (n_classes,)
        `rate[k]` is the chance that a true `oracle.classes[k]` is flipped.
    """

    def __init__(self, oracle: Oracle, rate: ArrayLike) -> None:
        super().__init__(oracle)
        self.rate = check_rates(rate, len(self.classes), "class")

    def _model_for(self, learner: Any) -> tuple[str, float] | None:
        is_covered = not np.ptp(self.rate) or isinstance(learner, LeastDisagreementClassifier)
        return ("classification", self.rate.max()) if is_covered else None

    def _draw(self, n_samples: int, progress: Any) -> tuple[NDArray, NDArray]:
        X, labels = self.oracle._draw(n_samples, progress)
        flipped, n_classes = self._rng.random(n_samples) < self.rate.take(labels), len(self.classes)
        if n_classes == 2:
            return X, labels ^ flipped
        return X, (labels + flipped * self._rng.integers(1, n_classes, n_samples)) % n_classes

    @property
    def _tallies_quickly(self) -> bool:
        return self.oracle._support is not None

    def _tally(self, n_samples: int) -> Iterator[Tally]:
        n_classes = len(self.classes)
        if self.oracle._support is None or len(self.oracle._support.X) * n_classes >= n_samples:
            yield from super()._tally(n_samples)
            return
        chances = np.where(np.eye(n_classes), 1 - self.rate, self.rate / (n_classes - 1)).T
        for X, labels, counts in self.oracle._tally(n_samples):
            by_label = self._rng.multinomial(counts, chances[labels]).T
            yield Tally(
                np.tile(X, (n_classes, 1)), np.arange(n_classes).repeat(len(X)), by_label.ravel()
            )


@public_in("lt_fast.pac")
class AttributeNoise(Noisy):
    """Flips each entry of the rows independently, and keeps the true labels.

    Parameters
    ----------
    oracle : Oracle
        Its rows must be booleans, or zeros and ones.
    rate : float or array-like of shape (n_features,)
    """

    def __init__(self, oracle: Oracle, rate: ArrayLike) -> None:
        super().__init__(oracle)
        self.rate = check_rates(rate, self.n_features, "attribute")

    def _model_for(self, learner: Any) -> tuple[str, float] | None:
        is_covered = np.ptp(self.rate) <= getattr(learner, "rate_spread", 0)
        return ("attribute", self.rate.max()) if is_covered else None

    def _draw(self, n_samples: int, progress: Any) -> tuple[NDArray, NDArray]:
        X, labels = self.oracle._draw(n_samples, progress)
        values = X.astype(bool, copy=False)
        if X.dtype != bool and (values != X).any():
            raise ValueError("Attribute noise needs rows of booleans, or of zeros and ones.")
        flips = coin_flips(self._rng, self.rate, n_samples)
        flips ^= values
        return flips.astype(X.dtype, copy=False), labels


@public_in("lt_fast.pac")
@dataclass(frozen=True)
class Attack:
    """What an adversary sees. It returns the rows and labels that replace `X` and `y`.

    Attributes
    ----------
    X, y : ndarray
        The examples that fell to it, with their true labels.
    oracle : Oracle
        The one underneath, with its `target`, `distribution` and `classes`.
    progress : object
        What the learner passed to `draw`.
    n_drawn : int
        The examples given before this call of `draw`.
    rng : Generator
    """

    X: NDArray
    y: NDArray
    oracle: Oracle
    progress: Any
    n_drawn: int
    rng: np.random.Generator


def flip_labels(attack: Attack) -> tuple[NDArray, NDArray]:
    classes = attack.oracle.classes
    return attack.X, np.roll(classes, 1).take(indices_in(classes, attack.y, "oracle"))


@public_in("lt_fast.pac")
class MaliciousNoise(Noisy):
    """Lets an adversary replace a share of the examples with any that it likes.

    Parameters
    ----------
    oracle : Oracle
    rate : float
        The chance that an example falls to the adversary.
    adversary : callable, optional
        From an `Attack` to X and y. By default it keeps the rows and flips their labels.
    burst_length : float, optional
        The mean length of the runs that fall to it, which go on from one draw to the next. By
        default the examples fall independently, as the guarantees assume.
    """

    def __init__(
        self,
        oracle: Oracle,
        rate: float,
        adversary: Callable[[Attack], tuple[ArrayLike, ArrayLike]] | None = None,
        burst_length: float | None = None,
    ) -> None:
        super().__init__(oracle)
        self.rate = check_real(rate, "rate") and check_probability(rate, "rate")
        if adversary is not None and not callable(adversary):
            raise TypeError(f"adversary must be callable or None; got {adversary!r}.")
        least = max(1, self.rate / (1 - self.rate))
        if burst_length is not None and check_real(burst_length, "burst_length") < least:
            raise ValueError(f"At this rate burst_length must be at least {least:g}.")
        self.adversary, self.burst_length = adversary, burst_length
        self._in_burst: bool | None = None

    def spawn(self, random_state: Seed = None) -> Self:
        other = super().spawn(random_state)
        other._in_burst = None
        return other

    def _model_for(self, learner: Any) -> tuple[str, float] | None:
        return ("malicious", self.rate) if self.burst_length is None else None

    def _victims(self, n_samples: int) -> NDArray:
        if self.burst_length is None or not self.rate:
            return self._rng.random(n_samples) < self.rate
        # A two-state Markov chain. The first state made is the last one of the draw before.
        state = bool(self._rng.random() < self.rate) if self._in_burst is None else self._in_burst
        leave = np.array([self.rate / (1 - self.rate), 1]) / self.burst_length
        n_pairs, ends = 8 + int(1.2 * n_samples * self.rate / self.burst_length), np.zeros(1, int)
        while ends[-1] <= n_samples:
            runs = self._rng.geometric(leave[::-1] if state else leave, (n_pairs, 2))
            ends = np.append(ends, ends[-1] + np.minimum(runs, n_samples + 1).cumsum())
        lengths = np.diff(np.minimum(ends, n_samples + 1))
        states = (np.arange(len(lengths)) % 2 != state).repeat(lengths)
        self._in_burst = bool(states[-1])
        return states[1:]

    def _draw(self, n_samples: int, progress: Any) -> tuple[NDArray, NDArray]:
        X, labels = self.oracle._draw(n_samples, progress)
        if not len(victims := np.flatnonzero(self._victims(n_samples))):
            return X, labels
        y = self.classes.take(labels[victims])
        attack = Attack(X[victims], y, self.oracle, progress, self.n_drawn, self._rng)
        rows, answers = map(np.asarray, (self.adversary or flip_labels)(attack))
        if rows.shape != attack.X.shape or answers.shape != y.shape:
            raise ValueError(
                f"adversary must give X and y of shapes {attack.X.shape} and {y.shape}; "
                f"got {rows.shape} and {answers.shape}."
            )
        # A copy, since the distribution may have given an array that it keeps.
        X = X.astype(X.dtype if (rows.astype(X.dtype) == rows).all() else np.result_type(X, rows))
        X[victims], labels[victims] = rows, indices_in(self.classes, answers, "adversary")
        return X, labels


def _second_column(X: NDArray) -> NDArray:
    return X[:, 1] > 0


def _first_column(X: NDArray) -> NDArray:
    return X[:, 0] > 0


def _mislabel_the_rare_row(attack: Attack) -> tuple[NDArray, NDArray]:
    rows = np.tile([False, True], (len(attack.X), 1))
    return rows, ~attack.oracle.target(rows)


def kearns_li(rate: float, random_state: Seed = None) -> tuple[MaliciousNoise, MaliciousNoise]:
    """Two oracles, with different targets, whose examples have the same distribution.

    The targets are the first and the second of two columns, and differ on a row of probability
    `rate / (1 - rate)`. The adversary gives that row with the wrong label, as often as it comes
    with the right one. So if `rate > epsilon / (1 + epsilon)`, any learner's error is above epsilon
    on one of the two, at least half the time.

    Examples
    --------
    >>> from lt_fast.pac import kearns_li
    >>> first, second = kearns_li(0.2)
    >>> first.error(second.target)
    0.25
    """
    if check_probability(rate, "rate") > 0.5:
        raise ValueError(f"rate must be at most 0.5; got {rate}.")
    rare, rng = rate / (1 - rate), check_random_state(random_state)
    rows = [[False, True], [False, False], [True, True]]
    distribution = FiniteDistribution(rows, [rare, (1 - rare) / 2, (1 - rare) / 2])
    first, second = (
        MaliciousNoise(Oracle(distribution, target, rng), rate, _mislabel_the_rare_row)
        for target in (_first_column, _second_column)
    )
    return first, second
