"""The interface of the example oracles, and the one without noise."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import column_or_1d

from lt_fast._core.estimators import check_lengths, check_two_classes
from lt_fast._core.state import public_in
from lt_fast._core.validation import Seed, check_integer, check_random_state, check_table
from lt_fast.pac._distributions import FiniteDistribution
from lt_fast.pac._hypotheses import check_hypothesis, label_indices

# Entries of X in one part of a sample that is not kept, and the most in one that is.
PART_SIZE = 2**22
MAX_DRAWN = 2**36


class Tally(NamedTuple):
    """Rows, the indices of their labels, and each one's count or probability."""

    X: NDArray
    labels: NDArray
    weights: NDArray


@public_in("lt_fast.pac")
class Oracle:
    """Valiant's oracle: independent rows from a distribution, labelled by a target.

    The noisy oracles wrap one, and have the same methods.

    Parameters
    ----------
    distribution : callable
        `distribution(n_samples, rng)` gives rows, as `ProductDistribution` and
        `FiniteDistribution` do.
    target : callable or fitted classifier
        A function gives a boolean for each row.
    random_state : int, Generator or RandomState, optional
        It also seeds the noisy oracles around this one.

    Attributes
    ----------
    classes : ndarray
    n_features : int
    n_drawn : int
        The examples that `draw` has given.

    Examples
    --------
    >>> from lt_fast.pac import Oracle, ProductDistribution
    >>> oracle = Oracle(ProductDistribution(4), lambda X: X[:, 0] & X[:, 1], random_state=0)
    >>> X, y = oracle.draw(100)
    >>> oracle.error(lambda X: X[:, 0])
    0.25
    """

    _support: Tally | None
    _frame: Callable | None

    def __init__(self, distribution: Callable, target: Any, random_state: Seed = None) -> None:
        if not callable(distribution):
            raise TypeError(f"distribution must be callable; got {distribution!r}.")
        self.distribution, self.target = distribution, check_hypothesis(target, "target")
        self.classes = np.asarray(getattr(target, "classes_", [False, True]))
        self._generator, self.n_drawn = check_random_state(random_state), 0
        self._support, self._frame = None, None
        if (listed := getattr(distribution, "support", None)) is not None:
            self._support = Tally(listed[0], self._label(listed[0]), listed[1])
        self.n_features = self._rows(1, np.random.default_rng(0)).shape[1]

    @staticmethod
    def from_data(
        X: Any, y: ArrayLike, weights: ArrayLike | None = None, random_state: Seed = None
    ) -> Oracle:
        """An oracle that draws the rows of a data set, with replacement, and their labels.

        It has no `target`. If X is a pandas frame, so are the rows drawn and those of `error`.
        """
        distribution = FiniteDistribution(X, weights)
        rows, chances = distribution.support
        classes, labels = check_two_classes(column_or_1d(y), "y")
        check_lengths(rows, labels)
        oracle = Oracle(distribution, _nowhere, random_state)
        oracle.target, oracle.classes = None, classes
        oracle._support = Tally(rows, labels, chances)
        if hasattr(X, "iloc"):
            oracle._frame = partial(X._constructor, columns=X.columns)
        return oracle

    def draw(self, n_samples: int, progress: Any = None) -> tuple[NDArray, NDArray]:
        """X and y. `progress`, such as the learner's hypothesis so far, is shown to adversaries."""
        if check_integer(n_samples, "n_samples", at_least=1) * self.n_features > MAX_DRAWN:
            raise ValueError(
                f"n_samples={n_samples:,} rows of {self.n_features:,} features pass the limit of "
                f"{MAX_DRAWN:,} entries. Draw them in parts."
            )
        X, labels = self._draw(n_samples, progress)
        self.n_drawn += n_samples
        return self._shown(X), self.classes.take(labels)

    def error(self, hypothesis: Any, n_test: int = 100_000) -> float:
        """The error on clean examples: exact if `is_exact`, or else that on `n_test` fresh ones."""
        check_hypothesis(hypothesis, "hypothesis")
        n_test, clean = check_integer(n_test, "n_test", at_least=1), self.clean
        parts = clean._tally(n_test) if clean._support is None else [clean._support]
        parts = (part._replace(X=self._shown(part.X)) for part in parts)
        wrong = sum(count_disagreements(hypothesis, part, self.classes) for part in parts)
        return min(1.0, wrong if self.is_exact else wrong / n_test)

    @property
    def clean(self) -> Oracle:
        """The noise-free oracle underneath."""
        return self

    @property
    def is_exact(self) -> bool:
        """Whether the distribution lists its rows, so that errors are computed and not sampled."""
        return self.clean._support is not None

    def spawn(self, random_state: Seed = None) -> Self:
        """The same oracle, started afresh from another seed."""
        other = copy(self)
        other._generator, other.n_drawn = check_random_state(random_state), 0
        return other

    @property
    def _rng(self) -> np.random.Generator:
        return self.clean._generator

    def __getstate__(self) -> dict[str, Any]:
        # A pickled Generator would not load under an older NumPy.
        return vars(self) | {"_generator": self._rng.bit_generator.state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        bits = getattr(np.random, state["_generator"]["bit_generator"])(0)
        bits.state = state["_generator"]
        self.__dict__ = state | {"_generator": np.random.Generator(bits)}

    def _shown(self, X: NDArray) -> Any:
        return X if (frame := self.clean._frame) is None else frame(X)

    def _model_for(self, learner: Any) -> tuple[str, float] | None:
        """The model and the rate for `sample_size`, if its assumptions hold."""
        return "noise-free", 0.0

    def _rows(self, n_samples: int, rng: np.random.Generator) -> NDArray:
        X = check_table(self.distribution(n_samples, rng), "distribution(n_samples, rng)")
        if len(X) != n_samples:
            raise ValueError(f"distribution gave {len(X)} rows, where {n_samples} were asked for.")
        return X

    def _label(self, X: NDArray) -> NDArray:
        return label_indices(self.target, X, self.classes, "target")

    def _draw(self, n_samples: int, progress: Any) -> tuple[NDArray, NDArray]:
        """Arrays of the caller's own: the rows, and the indices of their labels."""
        if isinstance(self.distribution, FiniteDistribution) and self._support is not None:
            chosen = self.distribution.choose(n_samples, self._rng)
            return self._support.X.take(chosen, axis=0), self._support.labels.take(chosen)
        X = np.require(self._rows(n_samples, self._rng), requirements="W")
        return X, self._label(X).copy()

    @property
    def _tallies_quickly(self) -> bool:
        return self._support is not None

    def _tally(self, n_samples: int) -> Iterator[Tally]:
        """A sample in parts. Counts of the listed rows cost the same for any `n_samples`."""
        if self._support is not None and len(self._support.X) < n_samples:
            X, labels, chances = self._support
            yield Tally(X, labels, self._rng.multinomial(n_samples, chances))
            return
        step = max(1, PART_SIZE // self.n_features)
        for start in range(0, n_samples, step):
            X, labels = self._draw(min(step, n_samples - start), None)
            yield Tally(X, labels, np.ones(len(X)))


def _nowhere(X: NDArray) -> NDArray:
    return np.zeros(len(X), bool)


def count_disagreements(hypothesis: Any, part: Tally, classes: NDArray) -> float:
    wrong = label_indices(hypothesis, part.X, classes, "hypothesis") != part.labels
    return float(part.weights[wrong].sum())


def check_oracle(oracle: Any) -> Oracle:
    if not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must be an Oracle, with or without noise; got {oracle!r}.")
    return oracle
