"""What an estimator has learned: a scaled network, its scalings, and the descent's state."""

from copy import copy
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.validation import refuse_non_finite
from lt_fast.neural._examples import Examples, Runner
from lt_fast.neural._inputs import Inputs, as_inputs
from lt_fast.neural._layout import Layout
from lt_fast.neural._network import Network
from lt_fast.neural._scaling import Scaling

# A revision does not take a column's weights past this root mean square, or twice a typical
# column's. Where a quiet column wakes up, keeping the function would magnify weights that mean
# nothing, beyond what descent can undo.
LARGEST_RESCALED_WEIGHT = 0.75
COUNTERS = "seed", "n_epochs", "n_steps", "n_rows", "weight", "solver", "slowdown"


class Model:
    def __init__(
        self, network: Network, inputs: Scaling | None, targets: Scaling | None, seed: int
    ) -> None:
        self.network, self.layout, self.flat = network, network._layout, network._flat
        self.seed = seed
        self.n_epochs = self.n_rows = 0
        self.weight = 0.0  # Of those rows.
        self.restart_descent("", 0)
        self._adopt(inputs, targets)

    def restart_descent(self, solver: str, n_moments: int) -> None:
        self.solver, self.moments = solver, self.layout.zeros(n_moments)
        self.n_steps, self.slowdown = 0, 1.0

    def _adopt(self, inputs: Scaling | None, targets: Scaling | None) -> None:
        self.inputs, self.targets, dtype = inputs, targets, self.layout.dtype
        table = None if inputs is None else np.array([inputs.centre, inputs.inverse_unit], dtype)
        recurrent = self.network._runner.recurrent
        self.runner = Runner(self.layout, self.flat, self.network._loss, recurrent, table)
        # For predictions. Logistic outputs stay logits, since 1 - p would lose a small chance.
        self.reader, (*hidden, last) = self.runner, self.layout.activations
        if last == "logistic":
            linear = Layout(self.layout.sizes, (*hidden, "identity"), dtype)
            self.reader = Runner(linear, self.flat, "squared_error", recurrent, table)
        if targets is not None:
            self._to_scaled, size = targets.inverse_unit, np.abs(targets.centre) + targets.unit
            resolved = (size < 1e30) & ((targets.unit == 0) | (targets.unit > 1e-4 * size + 1e-30))
            raw = dtype if resolved.all() else np.float64
            self._to_raw = targets.unit.astype(raw), targets.centre.astype(raw)

    def state(self) -> dict[str, Any]:
        """Arrays and builtins, with nothing laid out for a kernel."""
        scalings = {"inputs": self.inputs, "targets": self.targets}
        return {
            "network": copy(self.network),
            "moments": self.moments[:, self.layout.packing],
            **{name: scaling and asdict(scaling) for name, scaling in scalings.items()},
            **{name: getattr(self, name) for name in COUNTERS},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        inputs, targets = (
            # Copies, since a loader may hand over read-only memory maps.
            state[name] and Scaling(**{key: _own(value) for key, value in state[name].items()})
            for name in ("inputs", "targets")
        )
        model = cls(state["network"], inputs, targets, state["seed"])
        model.restart_descent(state["solver"], len(state["moments"]))
        model.moments[:, model.layout.packing] = state["moments"]
        vars(model).update({name: state[name] for name in COUNTERS})
        return model

    def copy(self) -> Self:
        new = copy(self)
        new.network = copy(self.network)
        new.flat, new.moments = new.network._flat, self.layout.zeros(len(self.moments))
        new.moments[...] = self.moments
        scalings = self.inputs, self.targets
        new._adopt(*(old and replace(old, figures=old.figures.copy()) for old in scalings))
        return new

    def move_into(self, network: Network) -> None:
        """Take over the network that this one was copied from, so that its views stay live."""
        network._flat[...] = self.flat
        self.network, self.flat = network, network._flat
        self._adopt(self.inputs, self.targets)

    def trust_scalings(self) -> None:
        """After a whole fit, even a rare column's weights are worth keeping."""
        for scaling in filter(None, (self.inputs, self.targets)):
            scaling.trusted = scaling.unit > 0

    def still_suits(self, X: Inputs, y: NDArray) -> bool:
        return (self.inputs is None or self.inputs.still_suits(X)) and (
            self.targets is None or self.targets.still_suits(y)
        )

    def observe(self, X: Inputs, y: NDArray, weights: NDArray | None) -> None:
        if self.inputs is not None:
            self.inputs.observe(X, weights)
        if self.targets is not None:
            self.targets.observe(y, weights)

    def rescale(self, X: Inputs, y: NDArray, weights: NDArray | None) -> None:
        """Revise the scalings with these rows.

        Where an old unit is trusted, the weights change so that the function does not. Elsewhere
        they stay, so that a poor early guess leaves no trace.
        """
        if (old := self.inputs) is None:
            return
        inputs, targets = old.revised(X, weights, self.layout.dtype), None
        if not (np.isfinite(inputs.centre).all() and np.isfinite(inputs.figures[1::2]).all()):
            refuse_non_finite(X)
            raise ValueError("X holds values too large to add up in float64.")
        layers, biases = self.network.weights, self.network.biases
        if old.trusted.any():
            first, inverse = layers[0][: len(old.unit)], old.inverse_unit * old.trusted
            sizes = np.sqrt(np.einsum("ij,ij->i", first, first) / first.shape[1]) + 1e-30
            exact = np.where(old.trusted, inputs.unit * inverse, 1)
            largest = max(LARGEST_RESCALED_WEIGHT, 2 * float(np.median(sizes)))
            factors = np.minimum(exact, np.maximum(largest / sizes, 1.01))
            first *= factors[:, None]
            shifts = (inputs.centre - old.centre) * inputs.inverse_unit * old.trusted
            biases[0][...] += np.einsum("i,ij->j", shifts, first)
        if (old := self.targets) is not None:
            targets = old.revised(y, weights, np.float64)
            inverse = targets.inverse_unit * old.trusted
            ratio = np.where(old.trusted, old.unit * inverse, 1)
            layers[-1][...] *= ratio
            biases[-1][...] = biases[-1] * ratio + (old.centre - targets.centre) * inverse
        self._adopt(inputs, targets)

    def examples(
        self, X: Inputs, y: NDArray, weights: NDArray | None, order: NDArray | None = None
    ) -> Examples:
        if self.targets is not None:
            y = (y - self.targets.centre) * self._to_scaled
        examples = Examples(self.runner, X, as_inputs(y, self.layout.dtype), weights, order)
        if not examples.rows.targets_suit:
            raise ValueError(f"y holds a value too large for {self.layout.dtype}.")
        return examples

    def predict(self, X: Inputs, state: NDArray | None = None) -> NDArray:
        X = as_inputs(X, self.layout.dtype)
        outputs, loss = Examples(self.reader, X).outputs(state)
        if loss != 0:
            refuse_non_finite(X)
            raise ValueError(f"X lies too far from the training rows for {self.layout.dtype}.")
        return self.in_raw_units(outputs)

    def in_raw_units(self, outputs: NDArray) -> NDArray:
        """In float64 if float32 cannot resolve the targets. It may overwrite `outputs`."""
        if self.targets is not None:
            outputs = outputs.astype(self._to_raw[0].dtype, copy=False)
            outputs *= self._to_raw[0]
            outputs += self._to_raw[1]
        return outputs

    def raw_network(self) -> Network:
        """The network itself if nothing is scaled, and otherwise a copy that takes raw units."""
        if self.inputs is None:
            return self.network
        raw = copy(self.network)
        raw._fill(self.raw_arrays())
        return raw

    def raw_arrays(self) -> list[NDArray]:
        """The weights and then the biases for raw units, in float64."""
        weights = [layer.astype(float) for layer in self.network.weights]
        biases = [layer.astype(float) for layer in self.network.biases]
        if self.inputs is not None:
            first = weights[0][: len(self.inputs.unit)]
            first *= self.inputs.inverse_unit[:, None]
            biases[0] -= np.einsum("i,ij->j", self.inputs.centre, first)
        if self.targets is not None:
            weights[-1] *= self.targets.unit
            biases[-1] = biases[-1] * self.targets.unit + self.targets.centre
        return weights + biases

    def set_raw_arrays(self, arrays: list[NDArray]) -> None:
        """The inverse of `raw_arrays`. A constant column gets a unit if it is now to count."""
        arrays = [array.astype(float) for array in arrays]
        weights, biases = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
        inputs, targets = self.inputs, self.targets
        if targets is not None:
            counts = weights[-1].any(axis=0) | (biases[-1] != targets.centre)
            targets = _with_units(targets, counts)
            weights[-1] *= targets.inverse_unit
            biases[-1] = (biases[-1] - targets.centre) * targets.inverse_unit
        if inputs is not None:
            first = weights[0][: len(inputs.unit)]
            inputs = _with_units(inputs, first.any(axis=1))
            biases[0] += np.einsum("i,ij->j", inputs.centre, first)
            first *= inputs.unit[:, None]
        self.network._fill(weights + biases)
        self._adopt(inputs, targets)


def _own(value: Any) -> Any:
    return np.array(value) if isinstance(value, np.ndarray) else value


def _with_units(scaling: Scaling, needed: Any) -> Scaling:
    return replace(scaling, unit=np.where(needed & (scaling.unit == 0), 1, scaling.unit))
