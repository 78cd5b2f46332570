"""The nearest training rows under one metric or several, and their vote."""

from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from lt_fast._core import tall
from lt_fast._core.estimators import check_rows
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import check_integer
from lt_fast.lmnn._neighbors import NeighborIndex

# The search squares coordinates in float32.
FARTHEST = 1e15

# A matrix for the rows to multiply, or else some of their columns and the factors of those.
type Projection = NDArray | tuple[NDArray, NDArray]


def projection_of(components: NDArray, X: NDArray) -> Projection:
    """With the widest directions first and no empty ones, as suits the search."""
    if components.ndim == 2:
        return np.ascontiguousarray(components[: max(1, int(components.any(axis=1).sum()))].T)
    spreads = (X[:: 1 + len(X) // 256] * components).std(axis=0)
    columns = np.lexsort((components == 0, -spreads))[: max(1, np.count_nonzero(components))]
    return columns, components[columns]


def embed(X: NDArray, origin: NDArray, projection: Projection) -> NDArray:
    if isinstance(projection, tuple):
        columns, factors = projection
        embedded = tall.gather(X.take(columns, axis=1), origin[columns])
        embedded[:, : len(columns)] *= factors
    else:
        with serial_blas() if len(X) > 1 else nullcontext():
            embedded = tall.multiply(tall.gather(X, origin), projection)
    if not -FARTHEST < embedded.min() <= embedded.max() < FARTHEST:
        raise ValueError(
            f"X has a row more than {FARTHEST:g} margins from the training rows; "
            "check its units, and any codes for missing values."
        )
    return embedded


def index_of(X: NDArray, origin: NDArray, projection: Projection) -> NeighborIndex:
    return NeighborIndex(embed(X, origin, projection), len(projection[0]))


class ClusterIndex:
    """Searches X, with the distance to a row in the metric of its cluster."""

    def __init__(self, X: NDArray, clusters: NDArray, components: NDArray) -> None:
        self.origin, self.parts = tall.typical_row(X), []
        for cluster, factor in enumerate(components):
            if len(members := np.flatnonzero(clusters == cluster)):
                projection = projection_of(factor, X)
                self.parts.append(
                    (members, projection, index_of(X[members], self.origin, projection))
                )

    def nearest(self, X: NDArray, k: int) -> tuple[NDArray, NDArray]:
        squared: NDArray = np.empty((len(X), 0))
        rows: NDArray = np.empty((len(X), 0), np.intp)
        for members, projection, index in self.parts:
            found = index.nearest(embed(X, self.origin, projection), min(k, len(members)))
            squared, rows = np.hstack([squared, found[0]]), np.hstack([rows, members[found[1]]])
            order = np.lexsort((rows, squared))[:, :k]
            squared, rows = (np.take_along_axis(array, order, 1) for array in (squared, rows))
        return squared, rows


class NeighborVote(ClassifierMixin):
    n_neighbors: int
    classes_: NDArray
    _labels: NDArray

    def _nearest(self, X: NDArray | None, k: int) -> tuple[NDArray, NDArray]:
        """Squared distances and row numbers; for None, from the training rows."""
        raise NotImplementedError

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
            squared, indices = _without_self(*self._nearest(None, k + 1))
            distances = np.sqrt(squared)
        else:
            queries = check_rows(self, X)
            squared, indices = self._nearest(queries, k)
            distances = np.sqrt(squared).astype(queries.dtype, copy=False)
        return (distances, indices) if return_distance else indices

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the class that wins each row's vote."""
        chosen = winners(self._votes(check_rows(self, X)))
        return self.classes_[chosen]

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return each class's share of the vote, in the order of `classes_`.

        The winner of a tie is raised by one rounding unit, so that `argmax` agrees with `predict`.
        """
        queries = check_rows(self, X)
        votes, rows = self._votes(queries), np.arange(len(queries))
        shares = np.zeros((len(votes), len(self.classes_)), queries.dtype)
        for column in votes.T:
            shares[rows, column] += 1
        shares /= votes.shape[1]
        chosen = winners(votes)
        tied = np.flatnonzero(shares.argmax(axis=1) != chosen)
        shares[tied, chosen[tied]] = np.nextafter(shares[tied, chosen[tied]], 1)
        return shares

    def _votes(self, X: NDArray) -> NDArray:
        """The class indices of each row's neighbours, nearest first."""
        k = min(check_integer(self.n_neighbors, "n_neighbors", at_least=1), len(self._labels))
        return self._labels[self._nearest(X, k)[1]]


def winners(votes: NDArray) -> NDArray:
    """Each row's most frequent entry; of several, the one that comes first."""
    rows = np.arange(len(votes))
    ballots = (votes + rows[:, None] * (votes.max() + 1)).ravel()
    ordered = np.sort(ballots)
    support = ordered.searchsorted(ballots, "right") - ordered.searchsorted(ballots)
    return votes[rows, support.reshape(votes.shape).argmax(axis=1)]


def _without_self(squared: NDArray, indices: NDArray) -> tuple[NDArray, NDArray]:
    others = indices != np.arange(len(indices))[:, None]
    others[others.all(axis=1), -1] = False  # Earlier copies crowded the row itself out.
    return squared[others].reshape(len(others), -1), indices[others].reshape(len(others), -1)
