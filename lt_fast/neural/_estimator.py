"""How the network estimators fit, all at once or from a stream."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import attrgetter, is_
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from lt_fast._core.threads import serial_blas
from lt_fast._core.validation import (
    Seed,
    asks_to_stop,
    check_random_state,
    check_weights,
    refuse_non_finite,
)
from lt_fast.neural._descent import Descent
from lt_fast.neural._examples import Examples
from lt_fast.neural._fitted import FittedNetwork
from lt_fast.neural._inputs import Inputs
from lt_fast.neural._model import Model
from lt_fast.neural._network import Network
from lt_fast.neural._scaling import Scaling
from lt_fast.neural._settings import STOCHASTIC, Settings
from lt_fast.neural._targets import real_targets
from lt_fast.neural._training import Record, Training


class Data(NamedTuple):
    X: Inputs
    y: NDArray  # Float64, with two axes.
    weights: NDArray | None


class Stream(NamedTuple):
    """The checked parameters of `partial_fit`, kept while they are the same objects."""

    get: attrgetter
    values: tuple
    settings: Settings

    def holds_for(self, estimator: Any) -> bool:
        return all(map(is_, self.get(estimator), self.values, strict=True))


def can_stream(estimator: Any) -> bool:
    if estimator.solver not in ("auto", *STOCHASTIC):
        raise AttributeError(f'partial_fit needs solver="sgd" or "adam", not {estimator.solver!r}.')
    return True


@dataclass(eq=False, repr=False)
class NetworkEstimator(FittedNetwork):
    """The dataclasses only write the long `__init__`. `MLPRegressor` explains the parameters."""

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str | Sequence[str] = "relu"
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

    _losses: ClassVar[tuple[str, ...]] = ("squared_error", "absolute_error")
    _recurrent: ClassVar[bool] = False
    _scales_targets: ClassVar[bool] = True
    _fixed_parameters: ClassVar[dict[str, Any]] = {}

    def _encode(self, y: Any, n_rows: int, reset: bool, name: str = "y") -> NDArray:
        """Check the targets, and return them as `Data.y`."""
        return real_targets(y, n_rows, None if reset else self._model.layout.sizes[-1], name)

    def _output_layer(self, y: NDArray) -> tuple[int, str]:
        return y.shape[1], "identity"

    def _weigh(self, y: NDArray, weights: NDArray | None, streaming: bool) -> NDArray | None:
        return weights

    def _hold_out(self, data: Data, count: int, rng: np.random.Generator) -> NDArray:
        """The rows to validate on."""
        rows = _weighted_rows(data)
        return rng.choice(data.X.shape[0] if rows is None else rows, count, replace=False)

    def _score_outputs(self, examples: Examples, outputs: NDArray) -> float:
        """The mean R2 of the outputs."""
        targets, weights = examples.visited()
        error = weights @ np.square(targets - outputs)
        spread = weights @ np.square(targets - weights @ targets / examples.total_weight)
        return float(np.mean(np.where(spread > 0, 1 - error / spread, error == 0)))

    def _settings(self) -> Settings:
        return Settings.of(self._fixed_parameters | self.get_params(deep=False), self._losses)

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, streaming: bool = False
    ) -> Data:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        rows = self._check_rows(X, reset)
        targets = self._encode(y, rows.shape[0], reset)
        weights = self._weigh(targets, check_weights(sample_weight, len(targets)), streaming)
        if weights is not None and not weights.max() < 1e30:
            raise ValueError(f"sample_weight must be below 1e30; got {weights.max():g}.")
        if weights is not None and not weights.all():
            refuse_non_finite(rows)  # No kernel would read those rows.
            if not weights.any() and (reset or not streaming):
                raise ValueError("sample_weight must hold at least one non-zero number.")
        return Data(rows, targets, weights)

    def _new_model(self, settings: Settings, data: Data) -> Model:
        rng, (n_outputs, last) = check_random_state(self.random_state), self._output_layer(data.y)
        network = Network(
            (data.X.shape[1], *settings.hidden, n_outputs),
            settings.activations,
            last,
            settings.loss,
            recurrent=self._recurrent,
            dtype=data.X.dtype.type,
            random_state=rng,
        )
        return Model(network, None, None, int(rng.integers(2**63)))

    def _start_scaling(self, model: Model, data: Data) -> None:
        model.inputs = Scaling.about(data.X, data.weights)
        model.targets = Scaling.about(data.y, data.weights) if self._scales_targets else None

    def _check_unchanged(self, settings: Settings) -> None:
        layout, model = self._model.layout, self._model
        for name, same in {
            "hidden_layer_sizes": settings.hidden == layout.sizes[1:-1],
            "activation": settings.activations == layout.activations[:-1],
            "loss": settings.loss == model.network._loss,
            "scale": settings.scale == (model.inputs is not None),
        }.items():
            if not same:
                raise ValueError(
                    f"{name} has changed since the last fit. Fit afresh, with warm_start=False."
                )

    def _fit(self, X: Any, y: Any, sample_weight: Any, given: tuple[Any, Any, Any]) -> None:
        """`given` is the user's validation set. Call this inside `all_or_nothing`."""
        settings = self._settings()
        if resumes := settings.warm_start and self.__sklearn_is_fitted__():
            self._check_unchanged(settings)
        data = self._check_data(X, y, sample_weight, reset=not resumes)
        previous = self._model if resumes else None
        self._model = model = previous.copy() if previous else self._new_model(settings, data)
        self._state, self._latest = model.runner.rest(), None
        self._stream: Stream | None = None
        data, held = self._split(settings, data, given)
        order = self._rows_to_visit(data)
        n_rows = len(data.y) if order is None else len(order)
        settings = settings.for_problem(model.layout, n_rows, self._recurrent)
        if settings.scale and not resumes:
            self._start_scaling(model, data)
        model.rescale(*data)
        examples = model.examples(*data, order)
        validation = held and model.examples(*held, self._rows_to_visit(held))
        training = Training(model, settings, examples, validation, self._score_outputs)
        earlier = self.loss_curve_ if resumes else []
        self.solver_ = settings.solver

        def report(record: Record) -> bool:
            self._publish(record, earlier)
            return asks_to_stop(settings.callback and settings.callback(self, self.n_iter_))

        with serial_blas():
            ended = training.run(report if settings.callback else None)
        self._publish(training.record, earlier)
        model.trust_scalings()
        if not ended:
            warnings.warn(
                f"{type(self).__name__} reached max_iter={settings.max_iter} with its loss still "
                f"falling, at {self.loss_:.3g}. Raise max_iter or tol, or use early_stopping.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if previous:
            model.move_into(previous.network)

    def _rows_to_visit(self, data: Data) -> NDArray | None:
        return _weighted_rows(data)

    def _split(
        self, settings: Settings, data: Data, given: tuple[Any, Any, Any]
    ) -> tuple[Data, Data | None]:
        """The data to train on and to validate on. A row that is left out has weight 0."""
        if any(part is not None for part in given):
            return data, self._check_validation(data, *given)
        if not settings.early_stopping:
            return data, None
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        n_rows = np.count_nonzero(weights)
        if (count := int(np.ceil(settings.validation_fraction * n_rows))) >= n_rows:
            raise ValueError(f"early_stopping leaves none of the n_samples={n_rows} to train on.")
        is_held = np.zeros(len(weights), bool)
        is_held[self._hold_out(data, count, np.random.default_rng(self._model.seed))] = True
        if not (weights * is_held).any() or not (weights * ~is_held).any():
            raise ValueError("early_stopping finds no rows to hold out; pass X_val and y_val.")
        return data._replace(weights=weights * ~is_held), data._replace(weights=weights * is_held)

    def _check_validation(self, data: Data, X: Any, y: Any, sample_weight: Any) -> Data:
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        try:
            rows = self._check_rows(X, reset=False)
        except ValueError as error:
            raise ValueError(f"X_val does not suit X: {error}") from error
        refuse_non_finite(rows, "X_val")
        targets = self._encode(y, rows.shape[0], reset=False, name="y_val")
        weights = check_weights(sample_weight, len(targets), "sample_weight_val")
        weights = self._weigh(targets, weights, streaming=False)
        if weights is not None and not weights.any():
            raise ValueError("The validation rows' weights must hold at least one non-zero number.")
        return Data(rows, targets, weights)

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, state: NDArray | None = None
    ) -> tuple[Data, Any]:
        """Returns the checked data and a recurrent state. Call this inside `all_or_nothing`."""
        fresh, stream = not self.__sklearn_is_fitted__(), vars(self).get("_stream")
        if fresh or stream is None or not stream.holds_for(self):
            get = attrgetter(*self._get_param_names())
            stream = Stream(get, get(self), self._settings().for_stream())
            if not fresh:
                self._check_unchanged(stream.settings)
        settings = stream.settings
        data = self._check_data(X, y, sample_weight, reset=fresh, streaming=True)
        if data.weights is not None and not data.weights.any():
            if state is not None:
                self._model.predict(data.X, state)
            return data, state
        model = self._new_model(settings, data) if fresh else self._model
        if fresh and settings.scale:
            self._start_scaling(model, data)
        descent, suits = Descent(model, settings), model.still_suits(data.X, data.y)
        one_step = len(data.y) * settings.steps_per_sample <= settings.batch_size
        # A failed first step changes nothing. Anything more works on a copy.
        if not (one_step and suits and descent.can_resume):
            model = descent.model = model if fresh else model.copy()
            if not descent.can_resume:
                descent.restart()
            if not suits:
                model.rescale(*data)
        examples = model.examples(*data, self._rows_to_visit(data))
        mean_weight = (model.weight + examples.total_weight) / (model.n_rows + examples.n_rows)
        shuffler = None if one_step else descent.new_shuffler()
        state = model.runner.rest() if state is None else state
        loss = descent.epoch(examples, shuffler, mean_weight, state=state)
        if suits:
            model.observe(*data)
        if not fresh and model is not self._model:
            model.move_into(self._model.network)
        self._model, self._stream, self.solver_ = model, stream, settings.solver
        if fresh:
            self._publish(Record([loss], alpha=settings.alpha), [])
        else:
            self.loss_curve_.append(loss)
            self.n_iter_, self.loss_, self.best_loss_ = 1, loss, min(self.best_loss_, loss)
        return data, state


def _weighted_rows(data: Data) -> NDArray | None:
    return None if data.weights is None or data.weights.all() else np.flatnonzero(data.weights)
