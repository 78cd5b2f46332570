"""Least disagreement over a finite class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from lt_fast._core.cuts import midpoints
from lt_fast._core.state import public_in
from lt_fast.pac._base import PackedClassifier
from lt_fast.pac._bits import Ranges, Variables, count, pack, sizes, survey, unpack
from lt_fast.pac._hypotheses import check_hypothesis, label_indices


def vote_threshold(ranges: Ranges) -> float:
    low, high = ranges.low.min(), ranges.high.max()
    ends = np.concatenate([ranges.low, ranges.high])
    if low < high and not ranges.has_more.any() and np.isin(ends, [low, high]).all():
        return float(midpoints(low, high))
    return 0.5 if low >= 0 and high <= 1 else 0.0


@public_in("lt_fast.pac")
class LeastDisagreementClassifier(PackedClassifier):
    """The first member of a finite class that contradicts the fewest labels.

    Parameters
    ----------
    hypotheses : sequence of functions, optional
        Each takes X, as it was given, and returns labels or booleans. For a fitted model, pass
        its `predict`. By default each column of X holds a hypothesis's votes, and says
        `classes_[1]` where it is above `threshold_`.

    Attributes
    ----------
    best_index_ : int
    disagreements_ : ndarray of shape (n_hypotheses,)
        The share of the labels that each contradicts.
    threshold_ : float
        Only without `hypotheses`. It is halfway between X's values if there are two, or else 0.5
        for probabilities and 0 for other scores.

    Examples
    --------
    >>> from lt_fast.pac import LeastDisagreementClassifier
    >>> votes = [[0, 1, 1], [1, 0, 1], [0, 1, 0], [1, 1, 1]]
    >>> LeastDisagreementClassifier().fit(votes, ["yes", "no", "yes", "yes"]).best_index_
    1
    """

    def __init__(self, hypotheses: Sequence[Any] | None = None) -> None:
        self.hypotheses = hypotheses

    def _check_parameters(self) -> None:
        if self.hypotheses is not None:
            if not isinstance(self.hypotheses, list | tuple) or not self.hypotheses:
                raise TypeError(f"hypotheses must be a list of functions; got {self.hypotheses!r}.")
            for hypothesis in self.hypotheses:
                check_hypothesis(hypothesis, "Each of hypotheses")

    def _shown(self, given: Any, rows: NDArray) -> Any:
        if self.hypotheses is None:
            return rows
        survey(rows)
        return given if hasattr(given, "columns") else np.asarray(given)

    def _learn(self, X: NDArray, masks: NDArray) -> None:
        if self.hypotheses is None:
            wrong = self._count_columns(X, masks)
        else:
            labels = unpack(masks[1], len(X))
            answers = (self._ask(index, X) for index in range(len(self.hypotheses)))
            wrong = np.array([np.count_nonzero(answer != labels) for answer in answers])
        self.best_index_, self.disagreements_ = int(wrong.argmin()), wrong / len(X)

    def _count_columns(self, X: NDArray, masks: NDArray) -> NDArray:
        self.threshold_, width = vote_threshold(survey(X)), X.shape[1]
        variables = Variables(np.arange(width), np.full(width, self.threshold_))
        negatives, positives = count(pack(X, variables), masks)
        return negatives + sizes(masks)[1] - positives

    def _ask(self, index: int, X: NDArray) -> NDArray:
        hypothesis = (self.hypotheses or [])[index]
        return label_indices(hypothesis, X, self.classes_, f"hypotheses[{index}]")

    def _decide(self, X: NDArray) -> NDArray:
        if self.hypotheses is None:
            return self.classes_.take(X[:, self.best_index_].astype(float) > self.threshold_)
        return self.classes_.take(self._ask(self.best_index_, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
