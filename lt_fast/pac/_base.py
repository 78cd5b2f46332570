"""What the classifiers on packed variables share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from lt_fast._core.estimators import check_rows, check_training_rows, check_two_classes
from lt_fast._core.state import all_or_nothing
from lt_fast.pac._bits import (
    DTYPES,
    Condition,
    Variables,
    choose_variables,
    pack_flags,
    survey,
)


def class_masks(y: NDArray, only_two: bool) -> tuple[NDArray, NDArray]:
    """The classes, and the packed rows of each."""
    if y.dtype.kind in "biu":
        # Sorting the labels would take longer than the fit.
        ends = np.array([y.min(), y.max()])
        members = y == ends[:, None]
        if np.count_nonzero(members) == len(y):
            return ends, pack_flags(members)
    classes, labels = check_two_classes(y, "y")
    if only_two:
        refuse_many_classes(classes)
    return classes, np.stack([pack_flags(labels == label) for label in range(len(classes))])


def refuse_many_classes(classes: NDArray) -> None:
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported, but y holds {len(classes)} classes."
        )


def readable(X: NDArray) -> NDArray:
    return X if X.flags.forc else np.array(X, order="C")


class PackedClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the rows of X and their labels."""
        with all_or_nothing(self):
            self._check_parameters()
            rows, y = check_training_rows(self, X, y, True, dtype=DTYPES, ensure_all_finite=False)
            self.classes_, masks = class_masks(y, not get_tags(self).classifier_tags.multi_class)
            self._learn(self._shown(X, readable(rows)), masks)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """The label of each row."""
        rows = readable(check_rows(self, X, dtype=DTYPES, ensure_all_finite=False))
        if rows.dtype.kind == "f" and (rows.size > 2**16 or not np.isfinite(rows).all()):
            survey(rows)
        return self._decide(self._shown(X, rows))

    def _shown(self, given: Any, rows: NDArray) -> Any:
        return rows

    def _check_parameters(self) -> None:
        pass

    def _learn(self, X: NDArray, masks: NDArray) -> None:
        raise NotImplementedError

    def _decide(self, X: NDArray) -> NDArray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class RuleClassifier(PackedClassifier):
    """One that can be written out."""

    def describe(self, feature_names: Any = None) -> str:
        """The rule as text, with these names, or else those seen in `fit`, or x0, x1 and so on."""
        check_is_fitted(self)
        if feature_names is None:
            unnamed = [f"x{column}" for column in range(self.n_features_in_)]
            feature_names = getattr(self, "feature_names_in_", unnamed)
        names = [str(name) for name in feature_names]
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"feature_names must hold {self.n_features_in_} names; got {len(names)}."
            )
        return self._describe(names)

    def _describe(self, names: list[str]) -> str:
        raise NotImplementedError

    def _phrase(self, condition: Condition, names: list[str]) -> str:
        column, relation, threshold = condition
        low, high, has_more = self._ranges[:, column]
        if (low, high, has_more) == (0, 1, False):
            return names[column] if relation == ">" else f"not {names[column]}"
        digits = 7 + int(np.log10(max(1, abs(threshold) / (high - low))))
        return f"{names[column]} {relation} {threshold:.{min(digits, 17)}g}"

    def _choose_variables(self, X: NDArray, max_thresholds: int) -> tuple[Variables, NDArray]:
        ranges = survey(X)
        self._ranges = np.array(ranges)
        return choose_variables(X, ranges, max_thresholds)
