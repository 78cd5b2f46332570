"""Statistical queries, and answering them from noisy labels."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil, log
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d
from tqdm import tqdm

from lt_fast._core.estimators import check_two_classes
from lt_fast._core.state import public_in
from lt_fast._core.validation import (
    check_choice,
    check_finite,
    check_integer,
    check_numbers,
    check_probability,
    check_real,
    check_table,
    check_verbose,
)
from lt_fast.pac._base import refuse_many_classes
from lt_fast.pac._oracles import PART_SIZE, Oracle, Tally, check_oracle, count_disagreements
from lt_fast.pac._sizes import sample_size

Query = Callable[[NDArray, NDArray], ArrayLike]
# Entries of X that the queries of one call, or of one reduction's round, may be shown.
MAX_QUERIED = 2**42


class Asked:
    """What a statistical-query learner is given."""

    def __init__(self, source: Any, tolerance: float, max_queries: int) -> None:
        refuse_many_classes(source.classes)
        self.classes, self.n_features = source.classes, source.n_features
        self.tolerance, self.n_queries = check_probability(tolerance, "tolerance"), 0
        self.max_queries = check_integer(max_queries, "max_queries", at_least=1)

    def query(self, function: Query) -> Any:
        """The mean of `function(X, y)` over clean examples, within the tolerance.

        `y` is True for `classes[1]`. The values must lie from 0 to 1. A function with several
        columns asks that many queries, and gets an array.
        """
        if not callable(function):
            raise TypeError(f"function must be callable; got {function!r}.")
        answers = np.clip(self._answer(function), 0, 1)
        if self.n_queries + answers.size > self.max_queries:
            raise RuntimeError(f"The learner asked more than max_queries={self.max_queries:,}.")
        self.n_queries += answers.size
        return answers if answers.ndim else float(answers)

    def _answer(self, function: Query) -> NDArray:
        raise NotImplementedError


def means(function: Query, parts: Iterable[Tally], flip: bool = False) -> list[NDArray]:
    """The function's weighted mean, and with `flip` also that on the opposite labels."""
    sums, total = [np.zeros(())] * (1 + flip), 0.0
    for X, labels, weights in parts:
        total += weights.sum()
        for side in range(len(sums)):
            values = check_numbers(function(X, labels != side), "The query's values")
            if values.ndim not in (1, 2) or len(values) != len(X) or not values.size:
                raise ValueError(f"A query must give {len(X)} rows; got shape {values.shape}.")
            if values.dtype != bool and not (values.min() >= 0 and values.max() <= 1):
                raise ValueError("A query's values must lie from 0 to 1.")
            sums[side] = sums[side] + np.einsum("i,i...->...", weights * 1.0, values)
    return [part / total for part in sums]


def refuse_long_samples(oracle: Oracle, n_samples: int, n_passes: int) -> None:
    if n_samples >= 2**62 or (
        n_samples * oracle.n_features * n_passes > MAX_QUERIED and not oracle._tallies_quickly
    ):
        raise ValueError(
            f"Each query would need {n_samples:.3g} examples, {n_passes} times. Raise tolerance."
        )


@public_in("lt_fast.pac")
class StatisticalQueryOracle(Asked):
    """Answers questions about the mean of a function of an example, within a tolerance.

    Parameters
    ----------
    oracle : Oracle
        Without noise, and with two classes.
    tolerance : float
    answers : {"exact", "sampled", "worst"}, default="exact"
        "sampled" draws fresh examples for each call. "worst" moves the exact answer, as far as the
        tolerance allows, toward what random labels would give, and so tells the least about the
        target. It and "exact" need `oracle.is_exact`.
    delta : float, default=0.05
        The chance that any sampled answer misses the tolerance.
    max_queries : int, default=10,000
        More are refused. The samples grow with its logarithm.

    Attributes
    ----------
    n_queries : int
        How many have been asked.
    n_features, classes
        The oracle's.

    Examples
    --------
    >>> from lt_fast.pac import Oracle, ProductDistribution, StatisticalQueryOracle
    >>> oracle = Oracle(ProductDistribution(3), lambda X: X[:, 0] & X[:, 1])
    >>> StatisticalQueryOracle(oracle, 0.01).query(lambda X, y: X & y[:, None])
    array([0.25 , 0.25 , 0.125])
    """

    def __init__(
        self,
        oracle: Oracle,
        tolerance: float,
        answers: str = "exact",
        *,
        delta: float = 0.05,
        max_queries: int = 10_000,
    ) -> None:
        super().__init__(check_oracle(oracle), tolerance, max_queries)
        if oracle is not oracle.clean:
            raise ValueError("oracle must be noise-free. For noisy labels, use learn_by_queries.")
        self.oracle = oracle
        self.answers = check_choice(answers, "answers", ("exact", "sampled", "worst"))
        self._n_samples = sample_size("queries", tolerance, delta, n_queries=max_queries)
        if answers == "sampled":
            refuse_long_samples(oracle, self._n_samples, 1)
        elif not oracle.is_exact:
            raise ValueError(
                f"answers={answers!r} needs a distribution that lists its rows. Use 'sampled'."
            )

    def _answer(self, function: Query) -> NDArray:
        if self.answers == "sampled" or (support := self.oracle._support) is None:
            return means(function, self.oracle._tally(self._n_samples))[0]
        true, *flipped = means(function, [support], flip=self.answers == "worst")
        if not flipped:
            return true
        return np.clip((true + flipped[0]) / 2, true - self.tolerance, true + self.tolerance)


class Rounds:
    """A sample for each round of queries, which is the same whenever it is asked for."""

    def __init__(self, examples: Any) -> None:
        self.oracle, self.n_used = None, 0
        if isinstance(examples, Oracle):
            self.oracle, self.seed = examples, int(examples._rng.integers(2**63))
            self.classes, self.n_features = examples.classes, examples.n_features
            return
        if not isinstance(examples, tuple | list) or len(examples) != 2:
            raise TypeError("examples must be an Oracle, or a pair of X and y.")
        self.X = check_finite(check_table(examples[0], "X"), "X")
        self.classes, self.labels = check_two_classes(column_or_1d(examples[1]), "y")
        self.n_features = self.X.shape[1]
        if len(self.X) != len(self.labels):
            raise ValueError(f"X has {len(self.X)} rows, but y has {len(self.labels)}.")

    def sample(self, start: int, count: int) -> Iterable[Tally]:
        self.n_used = max(self.n_used, start + count)
        if self.oracle is not None:
            return self.oracle.spawn(np.random.default_rng([self.seed, start]))._tally(count)
        if start + count > len(self.X):
            raise TooFewRowsError(
                f"These queries need at least {start + count:,} rows, but X has {len(self.X):,}. "
                "Raise tolerance or epsilon, lower max_noise_rate, or ask more queries in one call."
            )
        step = max(1, PART_SIZE // self.n_features)
        parts = (slice(i, min(i + step, start + count)) for i in range(start, start + count, step))
        return (
            Tally(self.X[part], self.labels[part], np.ones(part.stop - part.start))
            for part in parts
        )


class TooFewRowsError(ValueError):
    pass


class Denoised(Asked):
    """Answers as if the labels' signal, 1 - 2 rate, were the one guessed."""

    def __init__(
        self,
        rounds: Rounds,
        tolerance: float,
        max_queries: int,
        signal: float,
        weakest: float,
        starts: range,
    ) -> None:
        super().__init__(rounds, tolerance, max_queries)
        self._rounds, self._signal = rounds, signal
        # A round has room for the weakest signal. A stronger one needs only the first part.
        self._size = ceil(starts.step * min(1, weakest / signal) ** 2)
        self._starts = iter(starts)

    def _answer(self, function: Query) -> NDArray:
        parts = self._rounds.sample(next(self._starts), self._size)
        given, flipped = means(function, parts, flip=True)
        return (given + flipped) / 2 + (given - flipped) / (2 * self._signal)


@public_in("lt_fast.pac")
@dataclass(frozen=True)
class Reduction:
    """What `learn_by_queries` found.

    Attributes
    ----------
    hypothesis : object
        What the learner returned, on the run that contradicts the fewest labels.
    disagreement : float
        The share that it contradicts. If it is right, this estimates the noise rate.
    n_samples : int
        The examples used. All the runs share them.
    n_queries : int
        Those of the chosen run.
    n_guesses, n_abandoned : int
        The rates tried, and the runs in which the learner raised an error, as a wrong rate allows.
    """

    hypothesis: Any
    disagreement: float
    n_samples: int
    n_queries: int
    n_guesses: int
    n_abandoned: int


def learn_by_queries(
    learner: Callable[[Any], Any],
    examples: Oracle | tuple[ArrayLike, ArrayLike],
    tolerance: float,
    max_noise_rate: float,
    *,
    epsilon: float = 0.05,
    delta: float = 0.05,
    max_queries: int = 10_000,
    verbose: bool = False,
) -> Reduction:
    """Run any statistical-query learner on labels that are flipped at one unknown rate.

    The learner runs once for each of a grid of rates, and gets fresh examples for each call of
    `query`. On one of those runs all its answers are within the tolerance, and the error of the
    hypothesis returned is at most that run's plus epsilon, except with probability delta.

    Parameters
    ----------
    learner : callable
        It takes an object with the `query` and the attributes of a `StatisticalQueryOracle`, and
        returns a function of X or a fitted classifier.
    examples : Oracle or (X, y)
        The rows of X must be in random order.
    tolerance : float
        What the learner needs.
    max_noise_rate : float
        Below 0.5.
    epsilon, delta : float, default=0.05
    max_queries : int, default=10,000
        The most in one run.
    verbose : bool, default=False

    Examples
    --------
    >>> from lt_fast import pac
    >>> clean = pac.Oracle(pac.ProductDistribution(5), lambda X: X[:, 0] & X[:, 3], random_state=0)
    >>> noisy = pac.ClassificationNoise(clean, 0.3)
    >>> found = pac.learn_by_queries(pac.conjunction_by_queries, noisy, 0.01, max_noise_rate=0.4)
    >>> clean.error(found.hypothesis)
    0.0
    """
    if not callable(learner):
        raise TypeError(f"learner must be callable; got {learner!r}.")
    tolerance, delta = check_probability(tolerance, "tolerance"), check_probability(delta, "delta")
    rate = check_real(max_noise_rate, "max_noise_rate")
    max_queries = check_integer(max_queries, "max_queries", at_least=1)
    # Half the tolerance is for sampling. A guess within a factor 1 +- tolerance costs the rest.
    size = sample_size("queries", tolerance / 2, delta / 2, n_queries=max_queries, noise_rate=rate)
    ratio = (1 + tolerance) / (1 - tolerance)
    n_guesses = 1 + ceil(log(1 - 2 * rate) / -log(ratio))
    n_held_out = sample_size(
        "classification", epsilon, delta, n_hypotheses=n_guesses, noise_rate=rate
    )
    if isinstance(examples, Oracle):
        refuse_long_samples(examples, max(size, n_held_out), n_guesses)
    rounds, runs, failures = Rounds(examples), [], []
    starts = range(n_held_out, n_held_out + (max_queries + 1) * size, size)
    signals = np.geomspace(1 - 2 * rate, 1, n_guesses)
    for signal in tqdm(signals, "guesses") if check_verbose(verbose) else signals:
        asked = Denoised(rounds, tolerance, max_queries, signal, signals[0], starts)
        try:
            runs.append((learner(asked), asked.n_queries))
        except TooFewRowsError:
            raise
        except Exception as failure:
            failures.append(failure)
    if not runs:
        raise failures[0]
    wrong = np.zeros(len(runs))
    for part in rounds.sample(0, n_held_out):
        wrong += [count_disagreements(found, part, rounds.classes) for found, _ in runs]
    (hypothesis, n_queries), share = runs[wrong.argmin()], float(wrong.min() / n_held_out)
    if share > rate + 2 * epsilon:
        warnings.warn(
            f"The best run contradicts {share:.0%} of the labels. Either the noise is above "
            f"max_noise_rate={rate}, or the learner's error is well above epsilon.",
            stacklevel=2,
        )
    return Reduction(hypothesis, share, rounds.n_used, n_queries, n_guesses, len(failures))


def _satisfies(true: NDArray, false: NDArray, X: NDArray) -> NDArray:
    rows = np.asarray(X) > 0
    return np.logical_and(rows[:, true].all(axis=1), ~rows[:, false].any(axis=1))


def conjunction_by_queries(oracle: Any) -> Callable[[NDArray], NDArray]:
    """Kearns's learner of conjunctions, in 2 n_features queries. A column is true above 0.

    It keeps each literal that is seldom false in a positive row. Its error is at most
    `2 * max(n_features, 2) * oracle.tolerance`.
    """
    harm = oracle.query(lambda X, y: np.hstack([X <= 0, X > 0]) & y[:, None])
    return partial(_satisfies, *np.split(harm <= oracle.tolerance, 2))
