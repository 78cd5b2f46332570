"""The nearest-neighbour classifier under the learned metric."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from lt_fast._core import tall
from lt_fast._core.estimators import check_new_rows
from lt_fast._core.state import public_in
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import check_integer
from lt_fast.lmnn._neighbors import NeighborIndex
from lt_fast.lmnn._transformer import LMNN

# The search squares coordinates in float32.
FARTHEST = 1e15


@public_in("lt_fast.lmnn")
class LMNNClassifier(ClassifierMixin, LMNN):
    """A vote of the `n_neighbors` nearest training rows, under the metric that `LMNN` learns.

    It takes the parameters of `LMNN`, and has its methods and attributes. The search is exact, with
    equal distances going to the earlier row. A tied vote goes to the class of the nearer neighbour.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from lt_fast.lmnn import LMNNClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> LMNNClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[NDArray, NDArray] | NDArray:
        """Find the nearest training rows, nearest first.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            The default is the training rows, each without itself.
        n_neighbors : int, optional
            How many; the default is the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Euclidean distances between the transformed rows, not squared.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions among the training rows.
        """
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        k, available = check_integer(k, "n_neighbors", at_least=1), len(self._labels) - (X is None)
        if k > available:
            raise ValueError(f"n_neighbors={k} is more than the {available} rows to choose from.")
        if X is None:
            squared, indices = self._index.nearest_others(k)
            distances = np.sqrt(squared)
        else:
            queries = check_new_rows(self, X)
            squared, indices = self._index.nearest(self._embed(queries), k)
            distances = np.sqrt(squared).astype(queries.dtype, copy=False)
        return (distances, indices) if return_distance else indices

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the class that wins each row's vote."""
        winners = _winners(self._votes(check_new_rows(self, X)))
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return each class's share of the vote, in the order of `classes_`.

        The winner of a tie is raised by one rounding unit, so that `argmax` agrees with `predict`.
        """
        queries = check_new_rows(self, X)
        votes, rows = self._votes(queries), np.arange(len(queries))
        shares = np.zeros((len(votes), len(self.classes_)), queries.dtype)
        for column in votes.T:
            shares[rows, column] += 1
        shares /= votes.shape[1]
        winners = _winners(votes)
        tied = np.flatnonzero(shares.argmax(axis=1) != winners)
        shares[tied, winners[tied]] = np.nextafter(shares[tied, winners[tied]], 1)
        return shares

    def __getstate__(self) -> dict[str, Any]:
        # The index is laid out for the kernels, which may change; the rows in it will not.
        state = dict(super().__getstate__())
        if (index := state.pop("_index", None)) is not None:
            state["_embedded"] = np.ascontiguousarray(index.rows[:, : index.n_columns])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (embedded := state.pop("_embedded", None)) is not None:
            n_columns = embedded.shape[1]
            state["_index"] = NeighborIndex(tall.gather(embedded, np.zeros(n_columns)), n_columns)
        super().__setstate__(state)

    def _keep_training_rows(self, X: NDArray, classes: NDArray, labels: NDArray) -> None:
        self.classes_, self._labels = classes, labels
        self._origin = tall.typical_row(X)
        n_used = max(1, int(self.components_.any(axis=1).sum()))
        self._projection = np.ascontiguousarray(self.components_[:n_used].T)
        self._index = NeighborIndex(self._embed(X), n_used)

    def _embed(self, X: NDArray) -> NDArray:
        with serial_blas() if len(X) > 1 else nullcontext():
            embedded = tall.multiply(tall.gather(X, self._origin), self._projection)
        if not -FARTHEST < embedded.min() <= embedded.max() < FARTHEST:
            raise ValueError(
                f"X has a row more than {FARTHEST:g} margins from the training rows; "
                "check its units, and any codes for missing values."
            )
        return embedded

    def _votes(self, X: NDArray) -> NDArray:
        """The class indices of each row's neighbours, nearest first."""
        k = min(check_integer(self.n_neighbors, "n_neighbors", at_least=1), len(self._labels))
        return self._labels[self._index.nearest(self._embed(X), k)[1]]


def _winners(votes: NDArray) -> NDArray:
    """Each row's most frequent entry; of several, the one that comes first."""
    rows = np.arange(len(votes))
    ballots = (votes + rows[:, None] * (votes.max() + 1)).ravel()
    ordered = np.sort(ballots)
    support = ordered.searchsorted(ballots, "right") - ordered.searchsorted(ballots)
    return votes[rows, support.reshape(votes.shape).argmax(axis=1)]
