"""The Elman network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.validation import check_flag, check_integer, check_table, check_weights
from lt_fast.neural._estimator import Data, NetworkEstimator, can_stream
from lt_fast.neural._examples import Examples
from lt_fast.neural._inputs import as_inputs
from lt_fast.neural._layout import check_sizes
from lt_fast.neural._targets import flat_if_single, real_targets


@public_in("lt_fast.neural")
@dataclass(eq=False, repr=False)
class RecurrentRegressor(RegressorMixin, NetworkEstimator):
    """An Elman network, trained by backpropagation through time.

    The rows are one sequence. With the state h starting at zeros ::

        h[t] = activation([x[t], h[t - 1]] @ coefs_[0] + intercepts_[0])
        y[t] = h[t] @ coefs_[1] + intercepts_[1]

    The other parameters and attributes are those of `MLPRegressor`, without `dropout`, `shuffle`
    and `steps_per_sample`. ``solver="auto"`` is "adam". `early_stopping` holds out the last rows.

    Parameters
    ----------
    hidden_layer_sizes : int or a sequence of one, default=(16,)
        The size of the state.
    activation : {"identity", "logistic", "tanh", "relu"}, default="tanh"
        The state's activation.
    horizon : int, default=1
        For a series, how many rows ahead the network predicts at once.
    batch_size : int or "auto", default="auto"
        "sgd" and "adam" step after this many rows, and carry the state but not its derivatives on.
        The batch trainers go back through the whole sequence.

    Attributes
    ----------
    state_ : ndarray of shape (n_units,)
        h after the last row that `fit`, `partial_fit` or `advance` was given.

    Examples
    --------
    >>> import numpy as np
    >>> from lt_fast.neural import RecurrentRegressor
    >>> wave = np.sin(np.arange(1010) / 4)
    >>> model = RecurrentRegressor(horizon=10, random_state=0).fit(wave[:1000])
    >>> bool(np.abs(model.forecast(10) - wave[1000:]).max() < 0.1)
    True
    """

    hidden_layer_sizes: int | Sequence[int] = (16,)
    activation: str | Sequence[str] = "tanh"
    _: KW_ONLY
    horizon: int = 1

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
            self._choose_kind(y, resumes=check_flag(self.warm_start, "warm_start"))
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
            self._latest = self._last_rows(data) if self._lag else None
        return self

    def predict(self, X: ArrayLike, *, resume: bool = False) -> NDArray:
        """Return the outputs after each row, and leave `state_` as it is.

        X is a new sequence, or with `resume` the sequel of the rows that led to `state_`.
        For a series the shape is (n_samples, horizon, n_features), less the last two where 1.
        """
        model = self._fitted_model()
        state = self._caught_up() if check_flag(resume, "resume") else None
        return self._shaped(model.predict(self._check_rows(self._as_table(X), False), state))

    def advance(self, X: ArrayLike) -> NDArray:
        """Return ``predict(X, resume=True)``, and move `state_` past those rows."""
        model, state = self._fitted_model(), self._state.copy()
        rows = self._check_rows(self._as_table(X), reset=False)
        if not self._lag:
            outputs, self._state = model.predict(rows, state), state
            return self._shaped(outputs)
        joined = rows if self._latest is None else np.concatenate([self._latest, rows])
        passed, latest = joined[: -self._lag], joined[-self._lag :].copy()
        parts = [model.predict(passed, state)] if len(passed) else []
        parts.append(model.predict(latest, state.copy()))
        self._state, self._latest = state, latest
        return self._shaped(np.concatenate(parts)[-len(rows) :])

    def forecast(self, n_steps: int) -> NDArray:
        """Return a series' next `n_steps` rows, and leave `state_` as it is.

        The first `horizon` are the network's outputs. For more, those are fed back in.
        """
        model, count = self._fitted_model(), check_integer(n_steps, "n_steps", at_least=1)
        if not self._lag:
            raise ValueError(
                "forecast needs a model fitted to a series, without y. With other inputs, give y a "
                "column for each step ahead, and use predict."
            )
        if self._latest is None:
            raise ValueError("forecast needs rows to follow on from; pass them to advance.")
        state = self._state.copy()
        rows = model.predict(self._latest, state)[-1].reshape(self._lag, -1)
        ahead, feedback = [rows.copy()], Examples(model.runner, rows)
        outputs = np.empty((self._lag, rows.size), rows.dtype)
        for _ in range((count - 1) // self._lag):
            feedback.evaluate(outputs, state=state)
            rows[...] = model.in_raw_units(outputs[-1]).reshape(rows.shape)
            ahead.append(rows.copy())
        return flat_if_single(np.concatenate(ahead)[:count])

    def reset_state(self) -> Self:
        """Set `state_` to zeros, as before a new sequence."""
        self._state, self._latest = self._fitted_model().runner.rest(), None
        return self

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R2 of `predict`, against `y` or the rows that follow in a series."""
        outputs = self.predict(X)
        if not self._lag or y is not None:
            return r2_score(y, outputs, sample_weight=sample_weight)
        series = check_table(X, "X", column_ok=True)
        data = self._windows(Data(series, series, check_weights(sample_weight, len(series))))
        outputs = outputs[: -self._lag].reshape(data.y.shape)
        return r2_score(data.y, outputs, sample_weight=data.weights)

    @property
    def state_(self) -> NDArray:
        n_units = self._fitted_model().layout.sizes[1]
        return self._caught_up()[:n_units]

    def _caught_up(self) -> NDArray:
        """A series' state lags its latest rows, which can be trained on once they have a sequel."""
        state = self._state.copy()
        if self._latest is not None:
            self._model.predict(self._latest, state)
        return state

    def _choose_kind(self, y: Any, resumes: bool) -> None:
        """`_lag` is a series' horizon, and 0 where `y` is given."""
        if len(check_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")) != 1:
            raise ValueError("hidden_layer_sizes must name one layer, which is the state.")
        horizon = check_integer(self.horizon, "horizon", at_least=1)
        if horizon > 1 and y is not None:
            raise ValueError("horizon is for a series. Leave y out, or give it a column a step.")
        lag = horizon if y is None else 0
        if resumes and self.__sklearn_is_fitted__() and lag != self._lag:
            raise ValueError("horizon, and whether y is given, must be as in the earlier fit.")
        self._lag: int = lag

    def _as_table(self, X: Any) -> Any:
        """A series may be flat."""
        if X is None or not self._lag:
            return X
        if sparse.issparse(X):
            raise TypeError("A series X is its own target, and must be dense; pass X.toarray().")
        return X if hasattr(X, "columns") else check_table(X, "X", column_ok=True)

    def _shaped(self, outputs: NDArray) -> NDArray:
        if self._lag > 1 and self.n_features_in_ > 1:
            return outputs.reshape(len(outputs), self._lag, -1)
        return flat_if_single(outputs)

    def _windows(self, series: Data, before: NDArray | None = None) -> Data:
        """Each row with the next `horizon` as its target, and the last one's weight."""
        rows, weights = series.X, series.weights
        if before is not None:  # Where there are too few, the first stands in for more.
            rows = np.concatenate([before[:1].repeat(self._lag - len(before), 0), before, rows])
        elif weights is not None:
            weights = weights[self._lag :]
        if len(rows) <= self._lag or (before is None and weights is not None and not weights.any()):
            raise ValueError(
                f"A series X needs a row with weight after its first horizon={self._lag}; got "
                f"n_samples={len(rows)}."
            )
        ahead = sliding_window_view(rows[1:], (self._lag, rows.shape[1]))
        targets = np.array(ahead, float, order="C").reshape(len(ahead), -1)
        return Data(rows[: -self._lag], targets, weights)

    def _last_rows(self, data: Data) -> NDArray:
        return data.y[-1].reshape(self._lag, -1).astype(data.X.dtype)

    def _encode(self, y: Any, n_rows: int, reset: bool, name: str = "y") -> NDArray:
        if self._lag:
            return real_targets(y, n_rows, None, name.replace("y", "X"))
        return super()._encode(y, n_rows, reset, name)

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, streaming: bool = False
    ) -> Data:
        data = super()._check_data(X, X if self._lag else y, sample_weight, reset, streaming)
        if not self._lag:
            return data
        if not streaming:
            return self._windows(data)
        return self._windows(data, data.X[:1] if reset or self._latest is None else self._latest)

    def _check_validation(self, data: Data, X: Any, y: Any, sample_weight: Any) -> Data:
        """The training rows come first, with no weight, to set the state."""
        if self._lag and y is not None:
            raise ValueError("y_val must not be given for a series.")
        held = super()._check_validation(data, X, X if self._lag else y, sample_weight)
        if self._lag:
            held = self._windows(held, self._last_rows(data))
        parts = [data.X, held.X]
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
