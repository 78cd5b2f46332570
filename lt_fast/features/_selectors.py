"""Forward selection and backward elimination, as scikit-learn selectors."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.state import public_in
from lt_fast._core.validation import (
    check_choice,
    check_integer,
    check_real,
)
from lt_fast.features._backward import Backward, factor_of
from lt_fast.features._columns import dense
from lt_fast.features._folds import Folds, Task, Units, least_squares_folds, solve
from lt_fast.features._forward import Forward, Search, forward_search
from lt_fast.features._logistic import RULES, Logistic
from lt_fast.features._selection import BY_PATH, Selector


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
        search: Logistic | Search
        if self._is_logistic:
            search = Logistic(task, self.alpha, self.scoring, self.rule)
        else:
            expected = n_steps if self._has_fixed_budget else min(n_steps, 32)
            folds, units, targets = least_squares_folds(task, self.alpha, self.scoring, expected)
            search = forward_search(folds, expected)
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
