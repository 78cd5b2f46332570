"""Runs any statistical-query learner on noisy labels."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil, log
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d
from tqdm import tqdm

from lt_fast._core.estimators import check_lengths, check_two_classes
from lt_fast._core.state import public_in
from lt_fast._core.validation import (
    check_finite,
    check_integer,
    check_probability,
    check_real,
    check_table,
    check_verbose,
)
from lt_fast.pac._oracles import PART_SIZE, Oracle, Tally, count_disagreements
from lt_fast.pac._queries import Asked, Query, means, refuse_long_samples
from lt_fast.pac._sizes import sample_size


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
        check_lengths(self.X, self.labels)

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
        returns a function of X or a fitted classifier. X is an array, even if a frame was given.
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
