"""The Elman network."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.validation import Seed, check_flag, check_integer, check_table
from lt_fast.neural._estimator import Data, NetworkEstimator, can_stream
from lt_fast.neural._examples import Examples
from lt_fast.neural._inputs import as_inputs
from lt_fast.neural._targets import flat_if_single


@public_in("lt_fast.neural")
@dataclass(eq=False, repr=False)
class RecurrentRegressor(RegressorMixin, NetworkEstimator):
    """DOC"""

    hidden_layer_sizes: int | Sequence[int] = (16,)
    activation: str | Sequence[str] = "tanh"
    _: KW_ONLY
    solver: str = "auto"
    loss: str = "squared_error"
    alpha: float | str = 1e-4
    scale: bool = True
    batch_size: int | str = "auto"
    learning_rate: str = "auto"
    learning_rate_init: float | str = "auto"
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    max_iter: int | str = "auto"
    tol: float = 1e-4
    loss_goal: float = 0.0
    n_iter_no_change: float | str = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    warm_start: bool = False
    callback: Callable[[Any, int], bool | None] | None = None
    verbose: int = False
    random_state: Seed = None

    _recurrent: ClassVar = True
    _fixed_parameters: ClassVar = {"steps_per_sample": 1, "dropout": 0.0, "shuffle": False}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train on one sequence, from a state of zeros, and keep the state at its end.

        Without `y`, X is a series of one or more columns, and each row's target is the next row.
        A validation set is the sequel of the training rows.
        """
        with all_or_nothing(self):
            self._choose_kind(y, resumes=self._settings().warm_start)
            given = self._as_table(X_val), y_val, sample_weight_val
            self._fit(self._as_table(X), y, sample_weight, given)
            self.reset_state().advance(X)
        return self

    @available_if(can_stream)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one epoch of SGD or Adam over the sequence's next rows, and move the state on."""
        with all_or_nothing(self):
            self._choose_kind(y, resumes=True)
            state = self._state.copy() if self.__sklearn_is_fitted__() else None
            data, self._state = self._partial_fit(self._as_table(X), y, sample_weight, state)
            self._latest = as_inputs(data.y[-1:].copy(), data.X.dtype) if self._is_series else None
        return self

    def predict(self, X: ArrayLike, *, resume: bool = False) -> NDArray:
        """Return the output after each row, and leave `state_` as it is.

        X is a new sequence, or with `resume` the sequel of the rows that led to `state_`.
        """
        model = self._fitted_model()
        state = self._caught_up() if check_flag(resume, "resume") else None
        return flat_if_single(model.predict(self._check_rows(self._as_table(X), False), state))

    def advance(self, X: ArrayLike) -> NDArray:
        """Return ``predict(X, resume=True)``, and move `state_` past those rows."""
        model, state = self._fitted_model(), self._caught_up()
        rows = self._check_rows(self._as_table(X), reset=False)
        if not self._is_series:
            outputs, self._state = model.predict(rows, state), state
            return flat_if_single(outputs)
        earlier = [model.predict(rows[:-1], state)] if len(rows) > 1 else []
        outputs = np.concatenate([*earlier, model.predict(rows[-1:], state.copy())])
        self._state, self._latest = state, rows[-1:].copy()
        return flat_if_single(outputs)

    def forecast(self, n_steps: int) -> NDArray:
        """Return a series' next `n_steps` rows, each fed back in. `state_` stays as it is."""
        model, count = self._fitted_model(), check_integer(n_steps, "n_steps", at_least=1)
        if not self._is_series:
            raise ValueError(
                "forecast needs a model fitted to a series, without y. With other inputs, give y a "
                "column for each step ahead, and use predict."
            )
        if self._latest is None:
            raise ValueError("forecast needs rows to follow on from; pass them to advance.")
        row, state = self._latest.copy(), self._state.copy()
        feedback, rows = Examples(model.runner, row), np.empty((count, row.size), row.dtype)
        for step in range(count):
            feedback.evaluate(rows[step : step + 1], state=state)
            row[...] = model.in_raw_units(rows[step])
        return flat_if_single(rows)

    def reset_state(self) -> Self:
        """Set `state_` to zeros, as before a new sequence."""
        self._state, self._latest = self._fitted_model().runner.rest(), None
        return self

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R2 of `predict`. Without `y`, each row of X is the target of the one before."""
        if y is not None:
            return super().score(X, y, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)[1:]
        return r2_score(np.asarray(X)[1:], self.predict(X)[:-1], sample_weight=weights)

    @property
    def state_(self) -> NDArray:
        n_units = self._fitted_model().layout.sizes[1]
        return self._caught_up()[:n_units]

    def _caught_up(self) -> NDArray:
        """A copy of the state. A series keeps its latest row apart, to train on once it has a sequel."""
        state = self._state.copy()
        if self._latest is not None:
            self._model.predict(self._latest, state)
        return state

    def _choose_kind(self, y: Any, resumes: bool) -> None:
        if resumes and self.__sklearn_is_fitted__() and self._is_series != (y is None):
            raise ValueError(f"y must {'not ' * self._is_series}be given, as in the earlier fit.")
        self._is_series = y is None

    def _as_table(self, X: Any) -> Any:
        """A series may be flat."""
        if X is None or not self._is_series:
            return X
        if sparse.issparse(X):
            raise TypeError("A series X is its own target, and must be dense; pass X.toarray().")
        return X if hasattr(X, "columns") else check_table(X, "X", column_ok=True)

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, streaming: bool = False
    ) -> Data:
        data = super()._check_data(X, X if self._is_series else y, sample_weight, reset, streaming)
        if not self._is_series:
            return data
        if streaming:  # With no row before it, the first stands in for one.
            before = data.X[:1] if reset or self._latest is None else self._latest
            return data._replace(X=np.concatenate([before, data.X[:-1]]))
        weights = None if data.weights is None else data.weights[1:]
        if len(data.y) < 2 or (weights is not None and not weights.any()):
            raise ValueError("A series X needs a second row that has weight; got n_samples=1.")
        return Data(data.X[:-1], data.y[1:], weights)

    def _check_validation(self, data: Data, X: Any, y: Any, sample_weight: Any) -> Data:
        """The training rows come first, with no weight, to set the state."""
        if self._is_series and y is not None:
            raise ValueError("y_val must not be given for a series.")
        held = super()._check_validation(data, X, X if self._is_series else y, sample_weight)
        parts = [data.X, data.y[-1:], held.X[:-1]] if self._is_series else [data.X, held.X]
        stack = sparse.vstack if any(map(sparse.issparse, parts)) else np.concatenate
        weights = np.ones(len(held.y)) if held.weights is None else held.weights
        return Data(
            as_inputs(stack(parts), data.X.dtype),
            np.concatenate([data.y, held.y]),
            np.concatenate([np.zeros(len(data.y)), weights]),
        )

    def _hold_out(self, data: Data, count: int, rng: np.random.Generator) -> NDArray:
        return np.arange(len(data.y) - count, len(data.y))

    def _rows_to_visit(self, data: Data) -> NDArray | None:
        """A row without weight still moves the state."""
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.required = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_state" in state:
            state["_state"] = self._state[: self._model.layout.sizes[1]]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_state" in state:
            self._state = self._model.runner.rest()
            self._state[: len(state["_state"])] = state["_state"]
