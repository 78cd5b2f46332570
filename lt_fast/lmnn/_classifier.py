"""The nearest-neighbour classifier under the learned metric."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from lt_fast._core import tall
from lt_fast._core.estimators import check_rows
from lt_fast._core.state import public_in
from lt_fast._core.validation import check_choice, check_integer, check_real
from lt_fast.lmnn._energy import Energies
from lt_fast.lmnn._neighbors import NeighborIndex
from lt_fast.lmnn._transformer import LMNN
from lt_fast.lmnn._voting import NeighborVote, embed, index_of, projection_of

RULES = ("vote", "energy")


def _votes(model: Any) -> bool:
    if model.rule == "energy":
        raise AttributeError('rule="energy" gives no probabilities; see the method energy.')
    return True


@public_in("lt_fast.lmnn")
@dataclass(eq=False, repr=False)
class LMNNClassifier(NeighborVote, LMNN):
    """Classifies by the nearest training rows, under the metric that `LMNN` learns.

    It takes the parameters of `LMNN`, and has its methods and attributes. The search is exact, with
    equal distances going to the earlier row.

    Parameters
    ----------
    rule : {"vote", "energy"}, default="vote"
        "vote" asks the `n_neighbors` nearest rows, and a tie goes to the class of the nearer.
        "energy" takes the class with the least `energy`, and has no `predict_proba`. It can be
        changed after a fit.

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

    _: KW_ONLY
    rule: str = "vote"

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the class that wins each row's vote, or that has the least energy."""
        if check_choice(self.rule, "rule", RULES) == "vote":
            return super().predict(X)
        arguments = self._energy_arguments(check_rows(self, X))
        return self.classes_[self._energies().winners(*arguments)]

    predict_proba = available_if(_votes)(NeighborVote.predict_proba)

    def energy(self, X: ArrayLike) -> NDArray:
        """Return what each row would add to the objective under each of `classes_`.

        That is its distances to the `n_neighbors` nearest rows of the class, the hinges of its own
        impostors, and those of the other classes' rows whose margins it invades. For a class with
        fewer rows, the first two are scaled up to match. `predict` is much faster, since it only
        bounds the classes that lose.
        """
        rows = check_rows(self, X)
        return self._energies().all_of(*self._energy_arguments(rows)).astype(rows.dtype)

    def _energy_arguments(self, rows: NDArray) -> tuple[NDArray, int, float]:
        queries = embed(rows, self._origin, self._projection)
        k = check_integer(self.n_neighbors, "n_neighbors", at_least=1)
        return queries, k, check_real(self.push_weight, "push_weight", positive=True)

    def _energies(self) -> Energies:
        """Built at first use, and kept with the index."""
        if self._index.energies is None:
            self._index.energies = Energies(self._index, self._labels, self.target_neighbors_)
        return self._index.energies

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.rule, "rule", RULES)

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
        self._origin, self._projection = tall.typical_row(X), projection_of(self._factor, X)
        self._index = index_of(X, self._origin, self._projection)

    def _nearest(self, X: NDArray | None, k: int) -> tuple[NDArray, NDArray]:
        queries = self._index.rows if X is None else embed(X, self._origin, self._projection)
        return self._index.nearest(queries, k)
