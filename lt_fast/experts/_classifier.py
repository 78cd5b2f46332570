"""A weighted majority of scikit-learn classifiers."""

from copy import deepcopy
from fractions import Fraction
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from lt_fast._core.estimators import check_classes
from lt_fast._core.state import all_or_nothing
from lt_fast._core.validation import check_integer, check_jobs
from lt_fast.experts._history import public
from lt_fast.experts._learner import Priors
from lt_fast.experts._majority import WeightedMajority


def _is_frozen(member: Any) -> bool:
    return isinstance(member, FrozenEstimator)


def _is_named(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], str)


def _fitted(member: Any, X: Any, y: NDArray) -> Any:
    return member if _is_frozen(member) else clone(member).fit(X, y)


def _held_out(member: Any, X: Any, y: NDArray, train: NDArray, test: NDArray) -> NDArray:
    return _fitted(member, _safe_indexing(X, train), y[train]).predict(_safe_indexing(X, test))


def _out_of_fold(
    parallel: Parallel, members: list, X: Any, y: NDArray, folds: list
) -> tuple[NDArray, list[NDArray]]:
    """The rows of the test folds, and each member's predictions for them."""
    parts = iter(parallel(delayed(_held_out)(m, X, y, *fold) for m in members for fold in folds))
    answers = [np.concatenate([next(parts) for _ in folds]) for _ in members]
    return np.concatenate([np.arange(len(y))[test] for _, test in folds]), answers


def _learn_batch(member: Any, X: Any, y: NDArray, classes: NDArray) -> None:
    if len(unknown := np.setdiff1d(y, classes)):
        raise ValueError(f"{member!r} was fitted without the class {unknown[0]!r}; call fit again.")
    member.partial_fit(X, y, classes=classes)


def _all_learn_in_batches(self: WeightedMajorityClassifier) -> bool:
    return all(_is_frozen(m) or hasattr(m, "partial_fit") for m in self._members().values())


@public
class WeightedMajorityClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A vote of classifiers, whose weights the weighted majority rule learns row by row.

    No member is scored on a row that it has learned from.

    Parameters
    ----------
    estimators : list of (name, classifier) pairs, or of classifiers
        Wrap one that is already fitted in `FrozenEstimator`; the others are cloned.
    beta : float or Fraction, default=0.5
    priors : array-like or dict, optional
        As for `WeightedMajority`.
    cv : int, splitter or iterable, default=5
        How `fit` scores the members that it must train, before it trains them on all the rows.
        Each row that is in a test fold is one round, and the rounds keep the rows' order.
    n_jobs : int, optional
        The number of fits that joblib runs at once.

    Attributes
    ----------
    estimators_ : list
    named_estimators_ : Bunch
    learner_ : WeightedMajority
        It holds the mistakes and their bound. Its labels are positions in `classes_`.
    weights_ : ndarray of shape (n_estimators,)
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from lt_fast.experts import WeightedMajorityClassifier
    >>> members = [DummyClassifier(), DummyClassifier(), GaussianNB()]
    >>> model = WeightedMajorityClassifier(members).fit(*load_wine(return_X_y=True))
    >>> int(model.weights_.argmax())
    2
    """

    learner_: WeightedMajority

    def __init__(
        self,
        estimators: list,
        *,
        beta: float | Fraction = 0.5,
        priors: Priors = None,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.beta = beta
        self.priors = priors
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the weights from out-of-fold predictions, then train the members on all rows.

        `groups` goes to the splitter `cv`.
        """
        with all_or_nothing(self):
            members, (X, labels) = self._check_members(), self._check_rows(X, y, reset=True)
            self._begin(members, labels)
            parallel = Parallel(check_jobs(self.n_jobs))
            if all(map(_is_frozen, members.values())):
                rows, answers = np.arange(len(labels)), [m.predict(X) for m in members.values()]
            else:
                folds = self._folds(X, labels, groups)
                rows, answers = _out_of_fold(parallel, list(members.values()), X, labels, folds)
            order = np.argsort(rows, kind="stable")
            self.learner_.run(self._advice(answers)[order], self._codes(labels, "y")[rows[order]])
            self._keep(members, parallel(delayed(_fitted)(m, X, labels) for m in members.values()))
        return self

    @available_if(_all_learn_in_batches)
    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Score the members on a batch, and then let those that are not frozen learn it.

        The first batch only trains them, unless all are frozen. The first call needs `classes`, all
        the labels that can occur, unless the frozen members know them.
        """
        first = not hasattr(self, "learner_")
        with all_or_nothing(self):
            members = self._check_members() if first else dict(self.named_estimators_)
            X, labels = self._check_rows(X, y, reset=first)
            if first:
                if classes is None and not any(map(_is_frozen, members.values())):
                    raise ValueError("classes must be passed on the first call to partial_fit.")
                self._begin(members, labels[:0] if classes is None else np.asarray(classes))
            elif classes is not None:
                self._codes(np.asarray(classes), "classes")
            truths = self._codes(labels, "y")
            if not first or all(map(_is_frozen, members.values())):
                self.learner_ = deepcopy(self.learner_)
                self.learner_.run(self._advice([m.predict(X) for m in members.values()]), truths)
            # Copies, so that a member that fails leaves the others as they were.
            duplicate = clone if first else deepcopy
            copies = [m if _is_frozen(m) else duplicate(m) for m in members.values()]
            for member in copies:
                if not _is_frozen(member):
                    _learn_batch(member, X, labels, self.classes_ if first else member.classes_)
            self._keep(members, copies)
        return self

    def predict(self, X: Any) -> NDArray:
        """The label with the most weight; the lowest, in a tie."""
        advice = self._advice_on(X)
        return self.classes_[self.learner_.predict(advice)]

    def predict_proba(self, X: Any) -> NDArray:
        """Each label's share of the weight. It is a vote, not a calibrated probability."""
        advice, weights = self._advice_on(X), self.learner_._weights()
        shares = np.zeros((len(advice), len(self.classes_)))
        for codes, weight in zip(advice.T, weights, strict=True):
            shares[np.arange(len(advice)), codes] += weight
        return shares / shares.sum(axis=1, keepdims=True)

    @property
    def weights_(self) -> NDArray:
        return self.learner_.weights_

    def _members(self) -> dict[str, Any]:
        entries = self.estimators if isinstance(self.estimators, list | tuple) else []
        return dict(e if _is_named(e) else (f"member{i}", e) for i, e in enumerate(entries))

    def _check_members(self) -> dict[str, Any]:
        members = self._members()
        if not members or not all(hasattr(member, "predict") for member in members.values()):
            raise TypeError(f"estimators must be a list of classifiers; got {self.estimators!r}.")
        if not all(hasattr(m, "classes_") for m in members.values() if _is_frozen(m)):
            raise TypeError("Each of the frozen estimators must be a fitted classifier.")
        taken = self.get_params(deep=False)
        if len(members) != len(self.estimators) or any("__" in n or n in taken for n in members):
            raise ValueError("The names of estimators must differ, and be usable as parameters.")
        return members

    def _check_rows(self, X: Any, y: Any, reset: bool) -> tuple[Any, NDArray]:
        """The members judge X, which may be text, sparse or a frame of anything."""
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        given = y.to_numpy() if hasattr(y, "to_numpy") else y
        checked = check_array(given, dtype=None, ensure_2d=False, input_name="y")
        labels = column_or_1d(checked, warn=True)
        check_classes(labels)
        return indexable(X, labels)

    def _begin(self, members: dict[str, Any], labels: NDArray) -> None:
        known = [np.asarray(m.classes_) for m in members.values() if _is_frozen(m)]
        try:
            every = sorted({label for part in [labels, *known] for label in part.tolist()})
        except TypeError:
            raise ValueError("The frozen estimators know another kind of label than y.") from None
        if len(every) < 2:
            raise ValueError("y holds only one class, and at least two are needed.")
        self.classes_ = np.unique(np.concatenate([p for p in [labels, *known] if len(p)]))
        priors: Any = np.ones(len(members)) if self.priors is None else self.priors
        if hasattr(priors, "keys") and set(priors.keys()) == set(members):
            priors = [priors[name] for name in members]
        if hasattr(priors, "keys") or np.shape(priors) != (len(members),):
            raise ValueError(f"priors must have an entry for each of the estimators {[*members]}.")
        self.learner_ = WeightedMajority(self.beta, priors=dict(zip(members, priors, strict=True)))

    def _folds(self, X: Any, labels: NDArray, groups: ArrayLike | None) -> list:
        if isinstance(self.cv, Integral):
            check_integer(self.cv, "cv", at_least=2)
        return list(check_cv(self.cv, labels, classifier=True).split(X, labels, groups))

    def _keep(self, members: dict[str, Any], fitted: list) -> None:
        self.estimators_ = fitted
        self.named_estimators_ = Bunch(**dict(zip(members, fitted, strict=True)))

    def _codes(self, labels: NDArray, source: str) -> NDArray:
        if not (known := np.isin(labels, self.classes_)).all():
            raise ValueError(f"{source} holds {labels[~known][0]!r}, which is not in classes_.")
        return np.searchsorted(self.classes_, labels)

    def _advice(self, answers: list) -> NDArray:
        codes = [self._codes(np.ravel(each), "A member's prediction") for each in answers]
        return np.column_stack(codes)

    def _advice_on(self, X: Any) -> NDArray:
        check_is_fitted(self)
        if len(getattr(X, "shape", ())) != 1:  # The members have a better message for that.
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._advice([member.predict(X) for member in self.estimators_])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name, member in self._members().items() if deep else ():
            inner = member.get_params() if hasattr(member, "get_params") else {}
            params |= {name: member} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        members = self._members()
        if members.keys() & params.keys():
            self.estimators = [(name, params.pop(name, m)) for name, m in members.items()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(m).input_tags for m in self._members().values() if hasattr(m, "fit")]
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        return tags
