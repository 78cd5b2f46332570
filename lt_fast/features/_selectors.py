"""The scikit-learn selectors: their parameters, their folds, and where a path ends."""

import warnings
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
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import (
    check_choice,
    check_finite,
    check_integer,
    check_numbers,
    check_real,
    check_verbose,
)
from lt_fast.features._backward import Backward, factor_of
from lt_fast.features._columns import TIE, Table, as_table, dense, warn_of_early_stop
from lt_fast.features._folds import Folds, Task, Units, least_squares_folds, solve
from lt_fast.features._forward import Forward
from lt_fast.features._logistic import RULES, Logistic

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
            check_finite(check_numbers([self.tol], "tol"), "tol")
            check_real(abs(self.tol) if isinstance(self.tol, Real) else self.tol, "tol")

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


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False, kw_only=True)
class ForwardSelector(Selector):
    """Adds the feature that most raises the exact cross-validated score of a linear model.

    It chooses what `SequentialFeatureSelector(LinearRegression())` does, or with `Ridge`, without
    refitting. If the other columns depend on those chosen, or nothing is left to explain, it stops
    early and warns. X may be sparse, and y may have several columns, or hold text.

    Parameters
    ----------
    n_features_to_select : int, float, "auto", "best" or "bic", default="auto"
        A number or a share. "auto" is half, or with `tol`, as many as each gain that much. "best"
        takes the best score on the path, which admits features that were only lucky. "bic" charges
        for each by the extended Bayesian information criterion, which seldom does. Each of these
        keeps at least one feature.
    cv : int, splitter, iterable of splits or "train", default=5
        "train" scores the training error.
    scoring : {"r2", "neg_mean_squared_error", "neg_log_loss"}, default="r2"
        The last is for the logistic loss, where the others score its probabilities.
    alpha : float, default=0
        The ridge penalty, in the columns' own units. For the logistic loss it is 1 / C.
    tol : float, optional
        The least gain in score for a further feature. It applies only to "auto".
    verbose : bool, default=False
    n_iter_no_change : int, default=10
        With "best" or "bic", the path ends after this many steps without a better score.
    loss : {"squared", "logistic"}, default="squared"
    rule : {"newton", "gradient", "coordinate"}, default="newton"
        How the logistic loss chooses, on all the rows; the folds only score the path. "gradient"
        takes the steepest standardised column. "coordinate" takes the one whose coefficient alone
        lowers the loss most, and "newton" estimates that by one step, at far less cost.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
    n_features_to_select_ : int
    order_ : ndarray of shape (n_steps,)
        The columns in the order added. With "best" or "bic" it goes past those kept.
    sizes_, scores_ : ndarray of shape (n_steps + 1,)
        The number of features and the score, at the start and after each step. The scores chose the
        features, so they flatter them.
    fold_scores_ : ndarray of shape (n_steps + 1, n_folds)
    coef_, intercept_
        The fit of the features kept to all the rows, with zeros for the others.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from lt_fast.features import ForwardSelector
    >>> ForwardSelector(3).fit(*load_diabetes(return_X_y=True)).order_
    array([2, 8, 3])
    """

    n_iter_no_change: int = 10
    loss: str = "squared"
    rule: str = "newton"

    def _check_parameters(self) -> None:
        check_choice(self.loss, "loss", ("squared", "logistic"))
        check_choice(self.rule, "rule", RULES)
        check_integer(self.n_iter_no_change, "n_iter_no_change", at_least=1)
        super()._check_parameters()
        if self.tol is not None:
            check_real(self.tol, "tol")

    @property
    def _is_logistic(self) -> bool:
        return self.loss == "logistic"

    def _select(self, task: Task) -> tuple[NDArray, NDArray, tuple[Units, Units]]:
        n_steps = min(task.budget, task.X.shape[1], len(task.Y) if not self.alpha else task.budget)
        search: Logistic | Forward
        if self._is_logistic:
            search = Logistic(task, self.alpha, self.scoring, self.rule)
        else:
            expected = n_steps if self._has_fixed_budget else min(n_steps, 32)
            folds, units, targets = least_squares_folds(task, self.alpha, self.scoring, expected)
            search = Forward(folds, expected)
        patience = self.n_iter_no_change if self.n_features_to_select in BY_PATH else np.inf
        n_kept = self._walk(search, n_steps, len(task.Y), patience)
        columns = self.order_[:n_kept]
        if isinstance(search, Logistic):
            plain = Units(np.zeros(1), np.ones(1))
            return columns, search.solve(n_kept), (search.units, plain)
        return columns, solve(folds, columns), (units, targets)


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False)
class BackwardSelector(Selector):
    """Drops the feature whose loss leaves the best exact cross-validated score of a linear model.

    Least squares has no single fit on columns that depend on each other. So with `alpha=0` such
    data starts from independent columns that forward selection finds, and the result can differ
    from scikit-learn's. With more columns than training rows, it warns, and starts from about half
    as many as those. With `tol`, a feature goes only if that gains `tol`, which may be negative.

    The parameters and attributes are those of `ForwardSelector` for the squared loss, but `order_`
    lists the columns dropped.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from lt_fast.features import BackwardSelector
    >>> BackwardSelector(3).fit(*load_diabetes(return_X_y=True)).get_support(indices=True)
    array([2, 3, 8])
    """

    def _select(self, task: Task) -> tuple[NDArray, NDArray, tuple[Units, Units]]:
        folds, units, targets = least_squares_folds(task, self.alpha, self.scoring, task.X.shape[1])
        least = task.budget if self._has_fixed_budget else 1
        start = self._start(folds, int(np.count_nonzero(task.train, axis=1).min()), least)
        search = Backward(folds, start) if len(start) else Forward(folds, 0)
        n_dropped = self._walk(search, len(start) - least, len(task.Y))
        columns = np.setdiff1d(start, self.order_[:n_dropped])
        return columns, solve(folds, columns), (units, targets)

    def _start(self, folds: Folds, n_training_rows: int, least: int) -> NDArray:
        width = folds.X.shape[1]
        if not folds.targets.any():
            return np.arange(0)
        if self.alpha:
            return np.arange(width)
        if width < n_training_rows:
            Backward.check_size(folds, width)
            factor = factor_of(np.column_stack([folds.ones, dense(folds.X)]))
            if (factor.diagonal()[1:] ** 2 > folds.floors).all():
                return np.arange(width)
        n_steps = width
        if width >= n_training_rows:
            n_steps = max(1, min(max(least, n_training_rows // 2), n_training_rows - 2))
            warnings.warn(
                f"Least squares has no single fit of {width} columns to {n_training_rows} rows, so "
                f"the search starts from {n_steps} that forward selection finds on all the rows. "
                "Set alpha to start from every column.",
                stacklevel=4,
            )
        search = Forward(folds.on_all_rows(), min(n_steps, width, len(folds.ones)))
        while len(search.chosen) < n_steps and search.step() is not None:
            pass
        return np.sort(np.array(search.chosen, np.intp))
