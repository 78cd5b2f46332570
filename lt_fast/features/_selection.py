"""What the selectors share: their parameters, their folds, and where a path ends."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from math import log
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, column_or_1d
from tqdm import tqdm

from lt_fast._core.estimators import check_training_rows, check_two_classes
from lt_fast._core.state import all_or_nothing
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import (
    check_choice,
    check_integer,
    check_real,
    check_verbose,
)
from lt_fast.features._columns import TIE, Table, as_table, warn_of_early_stop
from lt_fast.features._folds import Task, Units

SCORINGS = ("r2", "neg_mean_squared_error")
BY_PATH = ("best", "bic")
MAX_MEMBERSHIPS = 2**28


def is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def memberships(splits: Any, n_rows: int) -> tuple[NDArray, NDArray]:
    counts: list[NDArray] = []
    for split in splits:
        if (len(counts) + 1) * n_rows > MAX_MEMBERSHIPS:
            raise ValueError(
                f"cv's folds times the rows pass {MAX_MEMBERSHIPS:,}. Use fewer folds."
            )
        try:
            first, second = (np.arange(n_rows)[side] for side in split)
            sides = [np.bincount(rows, minlength=n_rows) for rows in (first, second)]
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(f"cv must give pairs of training and test rows: {error}") from None
        if not all(side.any() for side in sides):
            raise ValueError("Each fold of cv needs training rows and test rows.")
        counts.append(np.array(sides, np.min_scalar_type(max(side.max() for side in sides))))
    if not counts:
        raise ValueError(
            "cv gave no folds. If it is an iterator, an earlier fit may have used it up."
        )
    train, test = np.stack(counts, axis=1)
    return train, test


@dataclass(eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):
    n_features_to_select: int | float | str = "auto"
    _: KW_ONLY
    cv: Any = 5
    scoring: str = "r2"
    alpha: float = 0.0
    tol: float | None = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the features. `groups` is for the splitter."""
        with all_or_nothing(self):
            self._check_parameters()
            rows, y = check_training_rows(
                self,
                X,
                y,
                True,
                is_flat=False,
                accept_sparse=["csc", "csr"],
                ensure_all_finite=False,
            )
            table = as_table(rows)
            Y, labels = self._targets(y)
            task = Task(
                table,
                Y,
                *self._folds(table, y, labels, groups),
                self._budget(rows.shape[1]),
                float(np.finfo(rows.dtype).eps),
            )
            # Small products are slower on threads, which then spin against the kernels' own.
            with serial_blas() if rows.size < 2**22 else nullcontext():
                columns, coefficients, units = self._select(task)
            self.support_ = np.isin(np.arange(rows.shape[1]), columns)
            self.n_features_to_select_ = len(columns)
            self._set_coefficients(columns, coefficients, *units, y.ndim)
            if not len(columns) or (len(columns) < task.budget and self._has_fixed_budget):
                warn_of_early_stop(len(columns), task.budget)
        return self

    def _select(self, task: Task) -> tuple[NDArray, NDArray, tuple[Units, Units]]:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        size, name = self.n_features_to_select, "n_features_to_select"
        if isinstance(size, str):
            check_choice(size, name, ("auto", *BY_PATH))
        elif isinstance(size, Integral):
            check_integer(size, name, at_least=1)
        elif check_real(size, name, positive=True) > 1:
            raise ValueError(f"{name} must be an integer, or a share of at most 1; got {size}.")
        if isinstance(self.cv, str):
            check_choice(self.cv, "cv", ["train"])
            if size == "best":
                raise ValueError(
                    f"{name}={size!r} needs held-out rows. With cv='train', use 'bic'."
                )
        elif isinstance(self.cv, Real):
            check_integer(self.cv, "cv", at_least=2)
        elif isinstance(self.cv, type):
            raise TypeError("cv must be a number, a splitter, or pairs of training and test rows.")
        check_choice(self.scoring, "scoring", SCORINGS + ("neg_log_loss",) * self._is_logistic)
        check_real(self.alpha, "alpha")
        check_verbose(self.verbose)
        if self.tol is not None:
            check_real(abs(self.tol) if isinstance(self.tol, Real) else self.tol, "The size of tol")

    @property
    def _is_logistic(self) -> bool:
        return False

    @property
    def _has_fixed_budget(self) -> bool:
        size = self.n_features_to_select
        return size not in BY_PATH and not (size == "auto" and self.tol is not None)

    def _targets(self, y: NDArray) -> tuple[NDArray, NDArray | None]:
        """Numbers as they are, and classes as a column of zeros and ones for each."""
        is_text = y.dtype.kind in "SU" or (y.dtype == object and str in set(map(type, y.flat)))
        if not (is_text or self._is_logistic):
            self.__dict__.pop("classes_", None)
            return check_array(y.reshape(len(y), -1), dtype=np.float64, input_name="y"), None
        self.classes_, labels = check_two_classes(column_or_1d(y, warn=True), "y")
        if not self._is_logistic and all(map(is_numeral, self.classes_)):
            raise ValueError(
                "y holds numbers as text, which could be amounts or classes. "
                "Convert it to numbers, or use loss='logistic'."
            )
        marked = np.arange(len(self.classes_) == 2, len(self.classes_))
        return (labels[:, None] == marked) * 1.0, labels

    def _folds(self, X: Table, y: NDArray, labels: Any, groups: Any) -> tuple[NDArray, NDArray]:
        if isinstance(self.cv, str):
            return memberships([(slice(None), slice(None))], len(y))
        y = y if labels is None else labels
        if isinstance(self.cv, Iterable) and not hasattr(self.cv, "split"):
            return memberships(self.cv, len(y))
        splitter = check_cv(self.cv, y, classifier=labels is not None)
        return memberships(splitter.split(X, y, groups), len(y))

    def _budget(self, width: int) -> int:
        size = self.n_features_to_select
        if isinstance(size, str):
            return max(1, width // 2) if self._has_fixed_budget else width
        return int(size) if isinstance(size, Integral) else max(1, int(width * size))

    def _walk(self, search: Any, n_steps: int, n_rows: int, patience: float = np.inf) -> int:
        """Step until the search ends or stalls. Record the path, and return the steps to keep."""
        order, fold_scores, sizes = [], [search.fold_scores], [len(search.chosen)]
        needs_gain = self.n_features_to_select == "auto" and self.tol is not None
        best, best_step = self._merit(fold_scores[0].mean(), sizes[0], n_rows), 0
        for step in tqdm(range(n_steps), "features") if self.verbose else range(n_steps):
            if step - best_step >= patience or (column := search.step()) is None:
                break
            scores, size = search.fold_scores, len(search.chosen)
            if needs_gain and sizes[-1] and np.mean(scores - fold_scores[-1]) < self.tol:
                break
            merit = self._merit(scores.mean(), size, n_rows)
            # A tie goes to fewer features.
            if not sizes[-1] or merit > best + TIE * abs(best) * (size - sizes[-1]):
                best, best_step = merit, step + 1
            order.append(column)
            fold_scores.append(scores)
            sizes.append(size)
        self.order_, self.sizes_ = np.array(order, np.intp), np.array(sizes)
        self.fold_scores_, self.scores_ = np.array(fold_scores), np.mean(fold_scores, axis=1)
        return best_step if self.n_features_to_select in BY_PATH else len(order)

    def _merit(self, score: float, size: int, n_rows: int) -> float:
        if self.n_features_to_select != "bic":
            return score
        loss = max(1e-12, 1 - score) if self.scoring == "r2" else max(1e-300, -score)
        deviance = n_rows * (2 * loss if self.scoring == "neg_log_loss" else log(loss))
        # The second term of the price allows for each feature's being the best of many.
        return -deviance - size * (log(n_rows) + 2 * log(self.n_features_in_))

    def _set_coefficients(
        self, columns: NDArray, solution: NDArray, units: Units, targets: Units, n_axes: int
    ) -> None:
        intercepts = solution[:, 0] + targets.origin - solution[:, 1:] @ units.origin[columns]
        intercepts *= targets.scale
        coefficients = np.zeros((len(solution), self.n_features_in_))
        coefficients[:, columns] = solution[:, 1:] * (targets.scale[:, None] / units.scale[columns])
        is_flat = len(solution) == 1 and n_axes == 1
        self.coef_ = coefficients[0] if is_flat else coefficients
        self.intercept_ = float(intercepts[0]) if is_flat else intercepts

    def _get_support_mask(self) -> NDArray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
