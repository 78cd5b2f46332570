"""Any probabilistic classifier, corrected for flipped labels."""

from contextlib import nullcontext, suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, check_array, get_tags, indexable
from sklearn.utils.validation import (
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
    validate_data,
)

from lt_fast._core.estimators import check_two_classes
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.tall import first_copies
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import (
    Seed,
    check_choice,
    check_integer,
    check_jobs,
    check_random_state,
    check_real,
    unmasked,
)
from lt_fast.pac._base import refuse_many_classes
from lt_fast.pac._forward import fit_forward
from lt_fast.pac._rates import check_noise_rates, estimate_rates

MAX_ROWS_IN_A_TREE = 10_000


def last_step(model: Any, X: Any, y: NDArray) -> tuple[Any, Any]:
    """Fit a pipeline's transformers in place. Returns its classifier, and what that is given."""
    while isinstance(model, Pipeline):
        if len(model) > 1:
            head = model[:-1]
            X, model.steps[:-1] = head.fit_transform(X, y), head.steps
        model = model[-1]
    return model, X


def first_numeric(*tables: Any) -> Any:
    for table in tables:
        with suppress(TypeError, ValueError):
            return check_array(table, "csr", dtype=float, ensure_all_finite="allow-nan")
    return None


def independent_rows(X: Any, labels: NDArray) -> NDArray:
    """All the rows, or the first copy of each if copies share their labels, and so their noise."""
    if sparse.issparse(X):
        X = X @ np.random.default_rng(0).normal(size=(X.shape[1], 2))
    X, rows = np.require(X, float, ["C", "A"]), np.arange(len(labels))
    first = first_copies(X, np.zeros(len(X), int))
    if np.count_nonzero(labels != labels[first]) >= 0.03 * np.count_nonzero(first != rows):
        return rows
    return np.unique(first_copies(X, labels))


def forest_scores(X: Any, labels: NDArray, seed: int, n_jobs: int | None) -> NDArray:
    """A flexible model's held-out scores, so that a weak model's errors are not taken for noise."""
    # Trees work in float32, with an absolute tolerance.
    if sparse.issparse(X):
        X = sparse.csc_array(X / (abs(X).max() or 1))
        X.indices, X.indptr = X.indices.astype(np.intc), X.indptr.astype(np.intc)
    else:
        X = X - np.nan_to_num(np.fmin.reduce(X))
        X /= np.fmax(np.fmax.reduce(X), 1e-300)
    n_rows = min(-(-len(labels) // 2), MAX_ROWS_IN_A_TREE)
    forest = ExtraTreesClassifier(16, min_samples_leaf=3, bootstrap=True, oob_score=True)
    forest.set_params(max_samples=n_rows, random_state=seed, n_jobs=n_jobs).fit(X, labels)
    return forest.oob_decision_function_[:, 1]


@public_in("lt_fast.pac")
@dataclass(eq=False, repr=False)
class NoiseTolerantClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """A probabilistic binary classifier, corrected for labels that were flipped at random.

    It assumes that the chance of a flip depends on the true class alone. To estimate the rates it
    also assumes that each class has a region of its own, where the other's label is only noise.
    Classes that overlap everywhere look like noise, and then the rates must be given.

    Parameters
    ----------
    estimator : classifier or Pipeline
        With `predict_proba`.
    noise_rates : float or array-like of shape (2,), optional
        `noise_rates[k]` is the chance that a true `classes_[k]` is flipped. By default they are
        estimated from the held-out rows of which the estimator, or a random forest, is surest.
    method : {"auto", "forward", "threshold"}, default="auto"
        "forward" fits the true classes' probabilities through the noise, by refits with
        `sample_weight`. "threshold" fits the noisy labels once and rescales the probabilities,
        which suits flexible models. "auto" takes the first for `LogisticRegression`.
    cv : int or splitter, default=5
        For estimating the rates. It must test each row once.
    max_iter : int, default=200
    tol : float, default=1e-3
        The refits stop once the rows' posteriors move by this much on average.
    n_jobs : int, optional
    random_state : int, Generator or RandomState, optional
        For the folds and the forest.

    Attributes
    ----------
    noise_rates_ : ndarray of shape (2,)
    estimator_ : classifier
    method_ : str
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from lt_fast.pac import NoiseTolerantClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 2))
    >>> y = X[:, 0] > 0
    >>> noisy = y ^ (rng.random(5000) < np.where(y, 0.4, 0.1))
    >>> model = NoiseTolerantClassifier(LogisticRegression(), random_state=0).fit(X, noisy)
    >>> model.noise_rates_.round(1), model.score(X, y) > 0.98
    (array([0.1, 0.4]), True)
    """

    estimator: Any
    noise_rates: ArrayLike | None = None
    _: KW_ONLY
    method: str = "auto"
    cv: Any = 5
    max_iter: int = 200
    tol: float = 1e-3
    n_jobs: int | None = None
    random_state: Seed = None

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from rows and their noisy labels."""
        with all_or_nothing(self):
            rates = self._check_parameters()
            X, labels = self._check_rows(X, y)
            self.estimator_ = clone(self.estimator)
            last, features = last_step(self.estimator_, X, self.classes_[labels])
            self.method_ = self._choose_method(last)
            # Its steps alternate between NumPy's BLAS and SciPy's, whose threads would collide.
            with serial_blas() if type(last) is LogisticRegression else nullcontext():
                self._correct(last, X, features, labels, rates)
        return self

    def _correct(self, last: Any, X: Any, features: Any, labels: NDArray, rates: Any) -> None:
        # A plain fit comes first, so that what is bad gets the estimator's own message.
        last.fit(features, self.classes_[labels])
        self.noise_rates_ = self._estimate(X, features, labels) if rates is None else rates
        self.n_iter_ = 1
        if self.method_ == "forward" and self.noise_rates_.any():
            options = self.classes_, self.noise_rates_, self.max_iter, self.tol
            self.n_iter_ = fit_forward(last, features, labels, *options)

    def predict_proba(self, X: Any) -> NDArray:
        """The probabilities of the true classes."""
        check_is_fitted(self)
        chances = self.estimator_.predict_proba(unmasked(X))
        if self.method_ == "forward":
            return chances
        rates = self.noise_rates_.astype(chances.dtype)
        return ((chances - rates[::-1]) / (1 - rates.sum())).clip(0, 1)

    def predict(self, X: Any) -> NDArray:
        """The more probable true class of each row."""
        chances = self.predict_proba(X)
        return self.classes_.take(chances[:, 1] > chances[:, 0])

    def _check_parameters(self) -> NDArray | None:
        if not hasattr(self.estimator, "predict_proba"):
            raise TypeError(f"estimator must have predict_proba; got {self.estimator!r}.")
        check_choice(self.method, "method", ("auto", "forward", "threshold"))
        if not hasattr(self.cv, "get_n_splits"):
            check_integer(self.cv, "cv", at_least=2)
        check_integer(self.max_iter, "max_iter", at_least=1)
        check_real(self.tol, "tol")
        check_jobs(self.n_jobs)
        check_random_state(self.random_state)
        return None if self.noise_rates is None else check_noise_rates(self.noise_rates)

    def _check_rows(self, X: Any, y: Any) -> tuple[Any, NDArray]:
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(y.to_numpy() if hasattr(y, "to_numpy") else y, warn=True)
        if not len(y):
            raise ValueError("X and y have no rows.")
        self.classes_, labels = check_two_classes(y, "y")
        refuse_many_classes(self.classes_)
        return indexable(unmasked(X), labels)

    def _choose_method(self, last: Any) -> str:
        if self.method == "forward" and not has_fit_parameter(last, "sample_weight"):
            raise ValueError(f"method='forward' needs sample_weight, which {last!r} does not take.")
        if self.method == "auto":
            return "forward" if type(last) is LogisticRegression else "threshold"
        return self.method

    def _estimate(self, X: Any, features: Any, labels: NDArray) -> NDArray:
        seed, folds = int(check_random_state(self.random_state).integers(2**32)), self.cv
        # The raw rows come first, since a pipeline's steps may have seen the labels.
        if (table := first_numeric(X, features)) is not None:
            rows = independent_rows(table, labels)
            if len(rows) < len(labels) and np.bincount(labels[rows]).min() < 2:
                return np.zeros(2)
            X, table, labels = _safe_indexing(X, rows), table[rows], labels[rows]
        if not hasattr(folds, "get_n_splits"):
            if (n_folds := min(folds, np.bincount(labels).min())) < 2:
                raise ValueError("A class has 1 sample, too few to estimate noise_rates.")
            folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
        y, options = self.classes_[labels], {"cv": folds, "n_jobs": self.n_jobs}
        scores = [cross_val_predict(self.estimator, X, y, method="predict_proba", **options)[:, 1]]
        if table is not None:
            scores.append(forest_scores(table, labels, seed, self.n_jobs))
        return estimate_rates(scores, labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
