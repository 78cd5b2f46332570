"""The fitted side of the network estimators: their attributes, outputs and pickles."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from lt_fast._core.estimators import check_rows, plain_table
from lt_fast.neural._inputs import Inputs, as_inputs
from lt_fast.neural._model import Model
from lt_fast.neural._network import Layers, Network, check_like
from lt_fast.neural._training import Record


class FittedNetwork(BaseEstimator):
    _model: Model
    _state: Any  # This and the next are a recurrent network's.
    _latest: Any

    def _check_rows(self, X: Any, reset: bool) -> Inputs:
        """In the model's dtype. The kernels find NaN and infinity as they read."""
        if reset or (rows := plain_table(self, X)) is None:
            rows = check_rows(
                self, X, reset, ensure_all_finite=False, ensure_min_samples=0, accept_sparse="csr"
            )
            if not rows.shape[0]:
                raise ValueError("X has no rows.")
        return as_inputs(rows, rows.dtype.type if reset else self._model.layout.dtype)

    def _publish(self, record: Record, earlier: list[float]) -> None:
        self.n_iter_, self.loss_curve_ = len(record.losses), earlier + record.losses
        self.loss_, self.best_loss_ = record.losses[record.kept], min(record.losses)
        self.alpha_, self.effective_parameters_ = record.alpha, record.effective_parameters
        self.validation_loss_curve_ = list(record.validation_losses) or None
        self.validation_scores_ = list(record.validation_scores) or None
        self.best_validation_score_ = None
        if record.validation_scores:
            self.best_validation_score_ = record.validation_scores[record.kept]
        self._first_validated = len(earlier)

    def _outputs(self, X: Any) -> NDArray:
        model = self._fitted_model()
        rows = self._check_rows(X, reset=False)
        is_dense = isinstance(rows, np.ndarray)
        if is_dense and (outputs := model.reader.engine.forward_quickly(rows)) is not None:
            return model.in_raw_units(outputs)
        return model.predict(rows)

    def _fitted_model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        return self._model

    def _raw_layers(self, name: str, half: slice) -> list[NDArray]:
        model = self._fitted_model()
        arrays = model.network._arrays()
        if model.inputs is not None:
            arrays = [array.astype(model.layout.dtype) for array in model.raw_arrays()]
            for array in arrays:
                array.flags.writeable = False
        return Layers(arrays[half], lambda new: setattr(self, name, new))

    def _set_raw_layers(self, name: str, half: slice, new: Any) -> None:
        model = self._fitted_model()
        check_like(new, model.network._arrays()[half], name)
        arrays = model.raw_arrays()
        arrays[half] = [np.asarray(array) for array in new]
        model.set_raw_arrays(arrays)

    @property
    def coefs_(self) -> list[NDArray]:
        return self._raw_layers("coefs_", slice(self.n_layers_ - 1))

    @coefs_.setter
    def coefs_(self, new: list[ArrayLike]) -> None:
        self._set_raw_layers("coefs_", slice(self.n_layers_ - 1), new)

    @property
    def intercepts_(self) -> list[NDArray]:
        return self._raw_layers("intercepts_", slice(self.n_layers_ - 1, None))

    @intercepts_.setter
    def intercepts_(self, new: list[ArrayLike]) -> None:
        self._set_raw_layers("intercepts_", slice(self.n_layers_ - 1, None), new)

    @property
    def network_(self) -> Network:
        return self._fitted_model().raw_network()

    @property
    def n_layers_(self) -> int:
        return len(self._fitted_model().layout.sizes)

    @property
    def n_outputs_(self) -> int:
        return self._fitted_model().layout.sizes[-1]

    @property
    def out_activation_(self) -> str:
        return self._fitted_model().layout.activations[-1]

    @property
    def t_(self) -> int:
        return self._fitted_model().n_rows

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_stream", None)
        if "_model" in state:
            state["_model"] = self._model.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            state = state | {"_model": Model.from_state(state["_model"])}
        super().__setstate__(state)
