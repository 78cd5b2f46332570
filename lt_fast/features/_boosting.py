"""AdaBoost over exact decision stumps."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d
from tqdm import tqdm

from lt_fast._core.cuts import midpoints
from lt_fast._core.estimators import check_rows, check_training_rows, check_two_classes
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.tall import row_batches
from lt_fast._core.threads import COPY_COST, WORK_PER_CALL, threads_for
from lt_fast._core.validation import check_integer, check_real, check_verbose, check_weights
from lt_fast._kernels.features import stumps, voting
from lt_fast.features._columns import as_table, dense

# Wider bins are read more often and for longer, and narrower ones outgrow the cache.
BINS_PER_COLUMN = 256
ENTRIES_PER_GROUP_ROW = 28


def sorted_entries(X: Any, order: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The non-zero entries of X[order], by column and rising: the starts, rows and values."""
    if sparse.issparse(X):
        X = as_table(X.tocsr()[order])
        columns = np.arange(X.shape[1]).repeat(np.diff(X.indptr))
        by_value = np.argsort(X.data)
        entries = by_value[np.argsort(columns[by_value], kind="stable")]
        return X.indptr.astype(np.intp), X.indices[entries].astype(np.int32), X.data[entries]
    starts = np.r_[0, np.count_nonzero(X if len(order) == len(X) else X[order], axis=0).cumsum()]
    rows, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])

    def sort(columns: slice) -> None:
        block = np.ascontiguousarray(X[:, columns].take(order, axis=0).T)
        ranks = np.argsort(block, axis=1)
        block = np.take_along_axis(block, ranks, axis=1)
        places, kept = slice(starts[columns.start], starts[columns.stop]), block != 0
        rows[places], values[places] = ranks[kept], block[kept]

    step = max(8, 2**16 // len(order))
    batches = [slice(j, min(j + step, X.shape[1])) for j in range(0, X.shape[1], step)]
    with ThreadPoolExecutor(threads_for(X.size * 8 * COPY_COST)) as pool:
        list((pool.map if len(batches) > 1 else map)(sort, batches))
    return starts, rows, values


def make_booster(X: Any, labels: NDArray, weights: NDArray, n_classes: int) -> tuple[Any, int]:
    """The compiled booster, and the rounds that one call of it may play."""
    if len(labels) >= 2**31:
        raise ValueError(f"X has {len(labels):,} rows; the limit is 2**31 - 1. Use a sample.")
    # Sorted by class, the rows use one class's histogram at a time.
    order = np.argsort(labels, kind="stable")
    order = order[weights[order] > 0]
    starts, rows, values = sorted_entries(X, order)
    work = (starts[-1] + 4 * len(order) + 8 * n_classes * X.shape[1]) * COPY_COST
    n_threads = threads_for(work)
    n_groups = n_threads * (1 + starts[-1] // (n_threads * ENTRIES_PER_GROUP_ROW * len(order)))
    loads = starts + 8 * np.arange(len(starts))
    groups = np.searchsorted(loads, np.arange(n_groups + 1) * loads[-1] // n_groups)
    bin_size = max(len(order) // BINS_PER_COLUMN, 8 * n_classes)
    labelled = labels[order].astype(np.int32), weights[order] / weights.max(), n_classes
    booster = stumps.Booster(starts, rows, values, *labelled, bin_size, groups, n_threads)
    return booster, 1 + int(WORK_PER_CALL / work)


@public_in("lt_fast.features")
@dataclass(eq=False, repr=False)
class StumpBoostClassifier(ClassifierMixin, BaseEstimator):
    """AdaBoost, in which each round takes the stump with the least weighted error of all.

    Each stump uses one feature, so this is greedy feature selection. With more than two classes it
    is SAMME. It ends early at a perfect stump, or when none beats chance. X may be sparse.

    Parameters
    ----------
    n_estimators : int, default=50
    learning_rate : float, default=1
        It scales each stump's vote, and is below 2, where a step gains nothing.
    verbose : bool, default=False

    Attributes
    ----------
    features_, thresholds_ : ndarray of shape (n_stumps,)
        A stump that says one class everywhere has the feature -1.
    leaves_ : ndarray of shape (n_stumps, 2)
        The indices of the classes that each says up to its threshold, and above it.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_stumps,)
    selected_features_ : ndarray
        The features used, in the order of their first use.
    feature_importances_ : ndarray of shape (n_features,)
        Their shares of the vote.
    error_bound_ : float
        The guarantee: the weighted training error is at most this.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from lt_fast.features import StumpBoostClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = StumpBoostClassifier(100).fit(X, y)
    >>> model.selected_features_[:3], 1 - model.score(X, y) <= model.error_bound_ < 0.01
    (array([20, 27, 21]), True)
    """

    n_estimators: int = 50
    _: KW_ONLY
    learning_rate: float = 1.0
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X and their labels."""
        with all_or_nothing(self):
            n_rounds = check_integer(self.n_estimators, "n_estimators", at_least=1)
            if check_real(self.learning_rate, "learning_rate", positive=True) >= 2:
                raise ValueError(f"learning_rate must be below 2; got {self.learning_rate}.")
            check_verbose(self.verbose)
            rows, y = check_training_rows(self, X, y, reset=True, accept_sparse=["csr", "csc"])
            self.classes_, labels = check_two_classes(y, "y")
            weights = check_weights(1 if sample_weight is None else sample_weight, len(y))
            if weights is None or not weights.any():
                raise ValueError("sample_weight must have a weight above zero.")
            self._boost(*make_booster(rows, labels, weights, len(self.classes_)), n_rounds)
        return self

    def _boost(self, booster: Any, rounds_per_call: int, n_rounds: int) -> None:
        choices, figures, count = np.empty((n_rounds, 3), np.intp), np.empty((n_rounds, 4)), 0
        starts = range(0, n_rounds, rounds_per_call)
        for start in tqdm(starts, "boosting") if self.verbose else starts:
            part = slice(start, start + rounds_per_call)
            count += booster.run(self.learning_rate, choices[part], figures[part])
            if count < min(n_rounds, part.stop) or not figures[count - 1, 2]:
                break
        below, above, self.estimator_errors_, self.estimator_weights_ = figures[:count].T.copy()
        self.features_, self.leaves_ = choices[:count, 0].copy(), choices[:count, 1:].copy()
        self.thresholds_ = midpoints(below, above)

    @property
    def selected_features_(self) -> NDArray:
        features, firsts = np.unique(self.features_[self.features_ >= 0], return_index=True)
        return features[np.argsort(firsts)]

    @property
    def feature_importances_(self) -> NDArray:
        votes = np.bincount(self.features_ + 1, self.estimator_weights_, self.n_features_in_ + 1)[
            1:
        ]
        return votes / (votes.sum() or 1)

    @property
    def error_bound_(self) -> float:
        errors, growths = self.estimator_errors_, np.exp(self.estimator_weights_ / 2)
        return float(np.exp(min(0, np.log(errors * growths + (1 - errors) / growths).sum())))

    def predict(self, X: ArrayLike) -> NDArray:
        """The class with the most votes."""
        return self._labels(self._shares(X)[0])

    def decision_function(self, X: ArrayLike) -> NDArray:
        """The votes, scaled as `AdaBoostClassifier` scales them."""
        shares, dtype = self._shares(X)
        return self._decisions(shares).astype(dtype, copy=False)

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """As for `AdaBoostClassifier`: in the votes' order, and not calibrated."""
        shares, dtype = self._shares(X)
        odds = np.multiply(shares, len(shares) / (len(shares) - 1) ** 2, dtype=dtype)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0, dtype=float)
        return odds.T

    def margins(self, X: ArrayLike, y: Any) -> NDArray:
        """The share of the vote for each row's label, less the largest share for another."""
        shares, y = self._shares(X)[0], column_or_1d(y)
        if len(y) != shares.shape[1]:
            raise ValueError(f"X has {shares.shape[1]} rows, but y has {len(y)}.")
        is_own = np.stack([y == label for label in self.classes_])
        if not is_own.any(axis=0).all():
            raise ValueError("y holds labels that are not in classes_.")
        return (shares * is_own).sum(axis=0) - np.where(is_own, 0, shares).max(axis=0)

    def staged_predict(self, X: ArrayLike) -> Iterator[NDArray]:
        """`predict` after each round."""
        return map(self._labels, self._staged_shares(self._check_rows(X)))

    def staged_decision_function(self, X: ArrayLike) -> Iterator[NDArray]:
        """`decision_function` after each round."""
        return map(self._decisions, self._staged_shares(self._check_rows(X)))

    def _check_rows(self, X: Any) -> Any:
        return check_rows(self, X, accept_sparse=["csr", "csc"])

    def _labels(self, shares: NDArray) -> NDArray:
        return self.classes_.take(
            shares[1] > shares[0] if len(shares) == 2 else shares.argmax(axis=0)
        )

    @staticmethod
    def _decisions(shares: NDArray) -> NDArray:
        if len(shares) == 2:
            return 2 * (shares[1] - shares[0])
        return (shares.T * len(shares) - shares.sum(axis=0)[:, None]) / (len(shares) - 1)

    def _add_votes(self, rows: Any, which: Any, votes: NDArray) -> None:
        choices = np.column_stack([np.maximum(self.features_[which], 0), self.leaves_[which]])
        if sparse.issparse(rows):
            used, choices[:, 0] = np.unique(choices[:, 0], return_inverse=True)
            rows = rows[:, used].tocsr()
        stumps, work = (
            (choices, self.thresholds_[which], self.estimator_weights_[which]),
            4 * (1 + len(choices)),
        )
        for part in row_batches(rows.shape[0], work * (256 if sparse.issparse(rows) else 1)):
            voting.add_votes(
                dense(rows[part]), *stumps, votes[:, part], threads_for(votes.shape[1] * work)
            )

    def _shares(self, X: Any) -> tuple[NDArray, np.dtype]:
        rows = self._check_rows(X)
        votes = np.zeros((len(self.classes_), rows.shape[0]))
        self._add_votes(rows, np.argsort(self.features_, kind="stable"), votes)
        votes /= self.estimator_weights_.sum() or 1
        return votes, rows.dtype

    def _staged_shares(self, rows: Any) -> Iterator[NDArray]:
        check_is_fitted(self)
        votes = np.zeros((len(self.classes_), rows.shape[0]))
        rows = rows.tocsc() if sparse.issparse(rows) else rows
        for stump, total in enumerate(self.estimator_weights_.cumsum()):
            self._add_votes(rows, [stump], votes)
            yield votes / total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
