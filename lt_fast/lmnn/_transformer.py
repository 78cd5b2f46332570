"""The scikit-learn transformer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lt_fast._core.estimators import check_rows
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import (
    check_callback,
    check_finite,
    check_flag,
    check_numbers,
    check_random_state,
)
from lt_fast.lmnn._base import MetricLearner
from lt_fast.lmnn._distance import Distance
from lt_fast.lmnn._running import publish, warn_unless_converged
from lt_fast.lmnn._trajectories import Trajectories


@public_in("lt_fast.lmnn")
@dataclass(eq=False, repr=False)
class LMNN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricLearner):
    """Large-margin nearest neighbour: a linear map under which nearest neighbours share a class.

    With d(a, b) = (a - b)' M (a - b) and M = L'L, it minimises ::

        sum d(i, j) + push_weight * sum [1 + d(i, j) - d(i, l)]+ + alpha * |S M S|^2

    over every row i, each of its targets j, and every row l of another class. The last norm is
    Frobenius's, and S is ``diag(penalty_scale_)``.

    Parameters
    ----------
    n_neighbors : int, default=3
        Targets for each row: the nearest distinct points of its class, in Euclidean distance.
    n_components : int, optional
        Rows of L. The default is the number of rows of an array `init`, or else
        ``min(n_samples, n_features)``. Below the rank of X the problem is not convex: the fit
        stops when it no longer progresses, and `duality_gap_` stays true but may be large.
    push_weight : float, default=1.0
        The weight of the hinges.
    alpha : float or "auto", default="auto"
        The weight of the penalty, which does not depend on the columns' units. 0 gives the
        textbook problem. "auto" is the mean number of targets of a row.
    tol : float, default=1e-2
        Stop once `duality_gap_` is at most this.
    n_passes : int, default=1
        After each pass but the last, choose the targets again under the learned metric, and refit.
    diagonal : bool, default=False
        Learn only a weight for each column. There is then no limit on the columns. With
        `n_components`, only that many are kept, and their weights are fitted again.
    max_iter : int, default=10000
        The most L-BFGS steps in a pass.
    early_stopping : bool, default=False
        Hold rows out, and keep the metric under which a vote errs least on them.
    validation_fraction : float, default=0.1
        The share held out, unless `fit` is given a validation set.
    n_iter_no_change : int, default=10
        With validation, a pass ends after this many steps without a lower error.
    init : {"auto", "identity", "pca", "lda", "random"} or array, default="auto"
        The starting L, of shape (n_components, n_features). It is rescaled if that helps. With
        `diagonal` only its columns' lengths count, and they may be given as a vector.
    warm_start : bool, default=False
        Start from the last fit's `components_` in place of `init`.
    callback : callable, optional
        Called as ``callback(components, n_iter)`` after each step. Returning True ends the fit.
        With `diagonal` it gets the diagonal alone.
    verbose : bool or int, default=False
        Show progress.
    random_state : int, Generator or RandomState, optional
        Seeds ``init="random"`` and the held-out rows. Nothing else is random.
    max_stored_pairs : int, default=2**25
        The most pairs of rows to keep between scans, at 8 bytes each. Beyond it they are found
        again when needed, which is slower and just as exact.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        L, with its rows in order of the variance that they give the training rows; with `diagonal`,
        in the order of the columns.
    feature_weights_ : ndarray of shape (n_features,)
        The diagonal of M, after a fit with `diagonal`. Without `n_components`, `components_` is
        then built at each use.
    target_neighbors_ : ndarray of shape (n_samples, n_neighbors)
        Each row's targets, nearest first, in the last pass; -1 where its class has no more, or
        it was held out.
    objective_ : float
        The objective of `components_`, penalty included, from a scan of all triplets.
    duality_gap_ : float
        A proven bound on ``(objective_ - optimum) / max(objective_, push_weight)``, or NaN if
        there is no proof.
    alpha_ : float
        The penalty's weight.
    penalty_scale_ : ndarray of shape (n_features,)
        The penalty's unit for each column: about its spread between rows and their targets.
    n_iter_ : int
        The steps taken.
    history_ : dict of ndarray
        "n_iter", "objective", "lower_bound", "duality_gap" and "n_pairs" after each full scan of
        the last pass.
    validation_errors_ : ndarray
        The share of the validation rows that err, at the start of each pass and after each step.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a frame.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from lt_fast.lmnn import LMNN
    >>> X, y = load_wine(return_X_y=True)
    >>> lmnn = LMNN().fit(X, y)
    >>> lmnn.transform(X).shape
    (178, 13)
    >>> lmnn.duality_gap_ <= lmnn.tol
    True
    """

    _: KW_ONLY
    diagonal: bool = False
    warm_start: bool = False
    callback: Callable[[NDArray, int], bool | None] | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        target_neighbors: ArrayLike | None = None,
        *,
        trajectories: Trajectories | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their classes.
        target_neighbors : array-like of shape (n_samples, any), optional
            Each row's targets in the first pass, as positions of rows of its class; -1 for none.
        trajectories : Trajectories, optional
            Each hinge is then taken with its row i at the worst point of its trajectory.
        X_val, y_val : array-like, optional
            Stop early on these rows, in place of held-out ones.
        """
        self._check_parameters()
        with all_or_nothing(self), serial_blas():
            previous = self._factor if self.warm_start and hasattr(self, "objective_") else None
            rows, classes, labels = self._check_data(X, y, previous is None, self.diagonal)
            rng = check_random_state(self.random_state)
            training = self._split(rows, classes, labels, (X_val, y_val), rng)
            if trajectories is not None:
                _check_trajectories(trajectories, rows.shape)
                trajectories = trajectories[training.positions]
            if target_neighbors is not None and len(training.X) < len(rows):
                raise ValueError("With target_neighbors, early_stopping needs X_val and y_val.")
            options = target_neighbors, trajectories, self.diagonal, self.callback
            run, targets = self._learn(training, rng, previous, *options)
            self._keep_metric(run.components)
            self._keep_targets(targets, training, len(rows))
            self._keep_training_rows(rows, classes, labels)
            publish(self, run)
            warn_unless_converged(self, run)
        return self

    def transform(self, X: ArrayLike) -> NDArray:
        """Return ``X @ components_.T``: float32 for float32, and float64 otherwise."""
        return self._map(check_rows(self, X))

    def get_mahalanobis_matrix(self) -> NDArray:
        """Return M = L'L, of shape (n_features, n_features)."""
        check_is_fitted(self)
        factor = self._factor
        return np.diag(factor**2) if factor.ndim == 1 else factor.T @ factor

    def pair_distance(self, pairs: ArrayLike) -> NDArray:
        """Return the learned distance within each of `pairs`, of shape (n_pairs, 2, n_features)."""
        check_is_fitted(self)
        points = check_finite(check_numbers(pairs, "pairs"), "pairs")
        if points.shape[1:] != (2, self.n_features_in_):
            raise ValueError(
                f"pairs must have shape (n_pairs, 2, {self.n_features_in_}); got {points.shape}."
            )
        dtype = np.float32 if points.dtype == np.float32 else np.float64
        gaps = self._map(np.subtract(points[:, 0], points[:, 1], dtype=dtype))
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))

    def get_metric(self) -> Distance:
        """Return ``distance(u, v, squared=False)`` for two rows. A later fit does not change it."""
        check_is_fitted(self)
        return Distance(self._factor.copy())

    def __getattr__(self, name: str) -> NDArray:
        # For thousands of columns, a diagonal L in full would dwarf the rest of the model.
        if name == "components_" and "_diagonal" in vars(self):
            return np.diag(self._diagonal)
        if hasattr(type(self), name):  # Let a descriptor's own message through.
            return object.__getattribute__(self, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def _factor(self) -> NDArray:
        """L, or its diagonal alone."""
        return vars(self)["components_" if "components_" in vars(self) else "_diagonal"]

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self)
        return len(self._factor)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag(self.diagonal, "diagonal")
        check_flag(self.warm_start, "warm_start")
        check_callback(self.callback)

    def _map(self, rows: NDArray) -> NDArray:
        factor = self._factor.astype(rows.dtype, copy=False)
        return rows * factor if factor.ndim == 1 else rows @ factor.T

    def _keep_metric(self, factor: NDArray) -> None:
        for name in "components_", "_diagonal", "feature_weights_":
            self.__dict__.pop(name, None)
        if factor.ndim == 2:
            self.components_ = factor
        else:
            with np.errstate(over="ignore"):
                self._diagonal, self.feature_weights_ = factor, factor**2
            if self.n_components is not None:
                kept = np.sort(np.argsort(-factor, kind="stable")[: self.n_components])
                self.components_ = (kept[:, None] == np.arange(len(factor))) * factor

    def _keep_training_rows(self, X: NDArray, classes: NDArray, labels: NDArray) -> None:
        """A transformer needs none."""


def _check_trajectories(trajectories: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(trajectories, Trajectories):
        raise TypeError(f"trajectories must be Trajectories or None; got {type(trajectories)}.")
    if trajectories.shape[::2] != shape:
        raise ValueError(
            f"trajectories are for X of shape {trajectories.shape[::2]}, but X has {shape}."
        )
