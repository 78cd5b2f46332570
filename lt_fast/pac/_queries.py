"""Statistical queries: the oracle, and a learner."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lt_fast._core.state import public_in
from lt_fast._core.validation import (
    check_choice,
    check_integer,
    check_numbers,
    check_probability,
)
from lt_fast.pac._base import refuse_many_classes
from lt_fast.pac._oracles import Oracle, Tally, check_oracle
from lt_fast.pac._sizes import sample_size

type Query = Callable[[NDArray, NDArray], ArrayLike]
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
