"""The classifier with a metric for each class or cluster."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array, column_or_1d

from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.tall import first_copies
from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import check_random_state, check_real
from lt_fast.lmnn._base import MetricLearner, Training, unmerged_where_unlike
from lt_fast.lmnn._joint import JointObjective
from lt_fast.lmnn._problem import build_problem
from lt_fast.lmnn._running import Run, minimise, publish, warn_unless_converged
from lt_fast.lmnn._span import normalize
from lt_fast.lmnn._start import with_rows
from lt_fast.lmnn._voting import ClusterIndex, NeighborVote

MAX_ENTRIES = 2**24  # In all the metrics together. The solver holds some 50 such arrays.
FAINT = 0.02  # The start gives every direction this share of a typical one, so that it can grow.


@public_in("lt_fast.lmnn")
@dataclass(eq=False, repr=False)
class MultiMetricLMNNClassifier(NeighborVote, MetricLearner):
    """A vote of the nearest training rows, each measured in the metric of its class or cluster.

    It first learns one metric G, as `LMNN` does. Then, with d(a, b) measured in the metric M of b's
    cluster, it minimises over all those metrics at once ::

        sum d(i, j) + push_weight * sum [1 + d(i, j) - d(i, l)]+ + coupling * sum |S (M - G) S|^2

    It takes the parameters of `LMNN`, but for `diagonal`, `warm_start` and `callback`. `alpha`,
    `init` and `n_passes` shape G. The attributes of `LMNN` describe the joint problem.

    Parameters
    ----------
    coupling : float, default=3.0
        How strongly each metric is held near G. It does not depend on the columns' units.

    Attributes
    ----------
    components_ : ndarray of shape (n_clusters, n_components, n_features)
        Each metric's L, in the order of `clusters_`.
    global_components_ : ndarray of shape (n_components, n_features)
        That of G.
    classes_, clusters_ : ndarray
        The labels of the classes and of the clusters.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from lt_fast.lmnn import MultiMetricLMNNClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MultiMetricLMNNClassifier().fit(X[::2], y[::2])
    >>> model.components_.shape, model.score(X[1::2], y[1::2]) > 0.9
    ((3, 13, 13), True)
    """

    _: KW_ONLY
    coupling: float = 3.0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        clusters: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Learn the metrics. `clusters` labels each row's cluster; the default is its class.

        With `X_val` and `y_val`, both stages stop early, as in `LMNN.fit`.
        """
        self._check_parameters()
        check_real(self.coupling, "coupling", positive=True)
        with all_or_nothing(self), serial_blas():
            rows, self.classes_, self._labels = self._check_data(X, y, reset=True, diagonal=False)
            self.clusters_, self._clusters = self._check_clusters(clusters, rows.shape)
            rng = check_random_state(self.random_state)
            training = self._split(rows, self.classes_, self._labels, (X_val, y_val), rng)
            single, targets = self._learn(training, rng)
            self.global_components_ = single.components
            joint = self._learn_jointly(training, targets)
            self.components_, self._rows = joint.components, rows.copy()
            self._index = ClusterIndex(self._rows, self._clusters, self.components_)
            self._keep_targets(targets, training, len(rows))
            publish(self, joint)
            warn_unless_converged(self, single, "The global metric")
            warn_unless_converged(self, joint, "The joint fit")
        return self

    def _check_clusters(self, clusters: Any, shape: tuple[int, ...]) -> tuple[NDArray, NDArray]:
        names, numbers = self.classes_, self._labels
        if clusters is not None:
            given = check_array(
                np.atleast_1d(clusters), dtype=None, ensure_2d=False, input_name="clusters"
            )
            if given.shape not in ((shape[0],), (shape[0], 1)):
                raise ValueError(f"clusters must label {shape[0]} rows; got shape {given.shape}.")
            try:
                names, numbers = np.unique(column_or_1d(given), return_inverse=True)
            except TypeError as error:
                raise TypeError(f"clusters must hold labels of one kind: {error}") from None
        if (n_entries := len(names) * min(shape) * shape[1]) > MAX_ENTRIES:
            raise ValueError(
                f"{len(names)} metrics for X of shape {shape} have {n_entries:,} entries; the "
                f"limit is {MAX_ENTRIES:,}. Reduce the columns with PCA, or pass fewer clusters."
            )
        return names, numbers

    def _learn_jointly(self, training: Training, targets: NDArray) -> Run:
        data, labels, clusters = normalize(training.X), training.labels, self._clusters
        clusters, n_clusters = clusters[training.positions], len(self.clusters_)
        first = unmerged_where_unlike(first_copies(data.rows, labels), clusters)
        # Each metric bears the whole penalty and a share of the pull, which decides the whitening.
        weights = float(self.push_weight), float(self.coupling) * n_clusters
        problem = replace(build_problem(data, labels, first, targets, *weights), alpha=0.0)
        common = problem.from_input(self.global_components_)
        objective = JointObjective(
            problem, clusters[problem.origins], n_clusters, common, float(self.coupling)
        )
        n_components, start = len(common), common
        if n_components >= problem.rank:
            faint = FAINT * max(np.vdot(common, common), 1e-6) / problem.rank
            start = with_rows(np.vstack([common, faint**0.5 * np.eye(problem.rank)]), problem.rank)

        def components_of(stack: NDArray) -> NDArray:
            return np.array([problem.components(L, n_components) for L in stack])

        stack, error_of = np.array([start] * n_clusters), self._error_of(training, clusters)
        return minimise(self, objective, stack, components_of, error_of, None)

    def _nearest(self, X: NDArray | None, k: int) -> tuple[NDArray, NDArray]:
        return self._index.nearest(self._rows if X is None else X, k)

    def __getstate__(self) -> dict[str, Any]:
        # The index is laid out for the kernels, which may change.
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._index = ClusterIndex(self._rows, self._clusters, self.components_)
