"""The low-level network, for inner loops."""

from collections.abc import Callable, Sequence
from math import inf, isfinite, isnan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

from lt_fast._core.state import public_in
from lt_fast._core.validation import (
    Seed,
    check_choice,
    check_finite,
    check_flag,
    check_integer,
    check_numbers,
    check_random_state,
    check_real,
    check_table,
    check_weights,
    refuse_non_finite,
)
from lt_fast.neural._examples import Examples, Runner
from lt_fast.neural._inputs import Inputs, as_inputs, divergence
from lt_fast.neural._layout import ACTIVATIONS, LOSSES, Layout, check_activations, check_sizes

MAX_JACOBIAN_BYTES = 2**32


class Layers(list):
    """A list of arrays that passes an assignment to one of them on to their owner."""

    def __init__(self, arrays: list[NDArray], store: Callable[[list], None]) -> None:
        super().__init__(arrays)
        self._store = store

    def __setitem__(self, index: Any, value: Any) -> None:
        changed = list(self)
        changed[index] = value
        self._store(changed)
        # Views now show the new values. Copies must be replaced.
        if not self[0].flags.writeable:
            super().__setitem__(index, value)

    def __reduce__(self) -> tuple:
        return list, (list(self),)


def check_like(arrays: Any, models: list[NDArray], name: str) -> list[NDArray]:
    """Finite copies of `arrays`, with the shapes and dtype of `models`."""
    listed = [check_numbers(array, name) for array in arrays]
    shapes, wanted = [array.shape for array in listed], [model.shape for model in models]
    if shapes != wanted:
        raise ValueError(f"{name} must have the shapes {wanted}; got {shapes}.")
    with np.errstate(over="ignore"):
        return [check_finite(array.astype(models[0].dtype), name) for array in listed]


@public_in("lt_fast.neural")
class Network:
    """Layers of weights and biases, with their derivatives.

    Each layer computes ``activation(inputs @ weights + biases)``; a threshold is a negated bias.
    Calls on one contiguous row of the network's dtype cost well under a microsecond beyond their
    arithmetic. Other input is converted first.

    Parameters
    ----------
    layer_sizes : sequence of int
        The number of inputs, of each hidden layer's units, and of outputs.
    activation : {"identity", "logistic", "tanh", "relu"} or a sequence of them, default="relu"
        For all hidden layers, or for each.
    output_activation : one of those, or "softmax", default="identity"
        For the last layer.
    loss : {"squared_error", "absolute_error", "log_loss"}, optional
        A row's loss is a sum over its outputs, halved for the squared error. "log_loss" is the
        cross-entropy, and the default for the logistic and softmax outputs that it needs.
    recurrent : bool, default=False
        An Elman network: its one hidden layer also reads its own outputs for the row before,
        through the last rows of ``weights[0]``. The rows of X are then a sequence, from a state
        of zeros.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        Of the parameters and the arithmetic.
    random_state : int, Generator or RandomState, optional
        Seeds the first parameters, which are uniform on Glorot and Bengio's range, or a wider one
        where there are few inputs.

    Attributes
    ----------
    weights : list of ndarray of shape (n_in, n_out)
        Live views: edit them in place, or assign to them.
    biases : list of ndarray of shape (n_out,)
        Likewise.
    parameters : ndarray of shape (n_parameters,)
        A read-only copy of each layer's raveled weights and then its biases, which can be assigned.
        Gradients and Jacobians are in this order.

    Examples
    --------
    >>> from lt_fast.neural import Network
    >>> net = Network([2, 8, 1], "tanh", "logistic", random_state=0)
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> for _ in range(500):
    ...     losses = [net.step(row, target, learning_rate=0.3) for row, target in zip(X, y)]
    >>> net.forward(X).round().ravel().tolist()
    [0.0, 1.0, 1.0, 0.0]
    """

    def __init__(
        self,
        layer_sizes: Sequence[int],
        activation: str | Sequence[str] = "relu",
        output_activation: str = "identity",
        loss: str | None = None,
        *,
        recurrent: bool = False,
        dtype: DTypeLike = np.float64,
        random_state: Seed = None,
    ) -> None:
        sizes = check_sizes(layer_sizes, "layer_sizes")
        if len(sizes) < 2 or (check_flag(recurrent, "recurrent") and len(sizes) != 3):
            wanted = "one hidden layer, " if recurrent else "any hidden layers, "
            raise ValueError(f"layer_sizes must count the inputs, {wanted}and the outputs.")
        last = check_choice(output_activation, "output_activation", ACTIVATIONS)
        if last == "softmax" and sizes[-1] == 1:
            raise ValueError('output_activation="softmax" needs two outputs; use "logistic".')
        gives_odds = last in ("logistic", "softmax")
        if loss is None:
            loss = "log_loss" if gives_odds else "squared_error"
        if check_choice(loss, "loss", LOSSES) == "log_loss" and not gives_odds:
            raise ValueError('loss="log_loss" needs a "logistic" or "softmax" output_activation.')
        if dtype not in (np.float32, np.float64, "float32", "float64", float):
            raise ValueError(f"dtype must be float32 or float64; got {dtype!r}.")
        activations = *check_activations(activation, len(sizes) - 2), last
        rng = check_random_state(random_state)
        self._build(sizes, activations, loss, bool(recurrent), dtype)
        for index, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            bound = np.sqrt((2 if activations[index] == "logistic" else 6) / sum(weights.shape))
            if index == 0 and len(sizes) > 2:  # Few inputs need steeper units to bend a curve.
                bound = max(bound, 2 / len(weights))
            for array in weights, biases:
                array[...] = rng.uniform(-bound, bound, array.shape)
        if recurrent and activations[0] in ("identity", "relu"):  # Nothing else bounds the state.
            feedback = self.weights[0][sizes[0] :]
            feedback *= 0.8 / max(float(np.linalg.norm(feedback, 2)), 0.8)

    def _build(
        self, sizes: tuple, activations: tuple, loss: str, recurrent: bool, dtype: DTypeLike
    ) -> None:
        self._sizes, self._loss = sizes, loss
        self._layout = Layout((sizes[0] + recurrent * sizes[1], *sizes[1:]), activations, dtype)
        self._flat = self._layout.zeros()
        self._runner = Runner(self._layout, self._flat, loss, recurrent)
        self._engine = self._runner.engine

    def __getstate__(self) -> dict[str, Any]:
        return {
            "layer_sizes": self._sizes,
            "activations": self._layout.activations,
            "loss": self._loss,
            "recurrent": self._runner.recurrent,
            "weights": [np.array(weights, order="C") for weights in self.weights],
            "biases": [biases.copy() for biases in self.biases],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = "layer_sizes", "activations", "loss", "recurrent"
        sizes, activations, loss, recurrent = (state[name] for name in names)
        self._build(sizes, activations, loss, recurrent, state["biases"][0].dtype.type)
        self._fill(state["weights"] + state["biases"])

    def _arrays(self) -> list[NDArray]:
        return self.weights + self.biases

    def _fill(self, arrays: list[NDArray]) -> None:
        for view, array in zip(self._arrays(), arrays, strict=True):
            view[...] = array

    def __repr__(self) -> str:
        *hidden, last = self._layout.activations
        return (
            f"Network({list(self._sizes)}, {hidden}, {last!r}, {self._loss!r}, "
            f"recurrent={self._runner.recurrent}, dtype={self.dtype.name!r})"
        )

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        return self._sizes

    @property
    def dtype(self) -> np.dtype:
        return self._layout.dtype

    @property
    def n_parameters(self) -> int:
        return self._layout.n_parameters

    @property
    def weights(self) -> list[NDArray]:
        return Layers(self._layout.weights(self._flat), lambda new: setattr(self, "weights", new))

    @weights.setter
    def weights(self, arrays: Sequence[ArrayLike]) -> None:
        _assign(self.weights, arrays, "weights")

    @property
    def biases(self) -> list[NDArray]:
        return Layers(self._layout.biases(self._flat), lambda new: setattr(self, "biases", new))

    @biases.setter
    def biases(self, arrays: Sequence[ArrayLike]) -> None:
        _assign(self.biases, arrays, "biases")

    @property
    def parameters(self) -> NDArray:
        packed = self._flat[self._layout.packing]
        packed.flags.writeable = False
        return packed

    @parameters.setter
    def parameters(self, vector: ArrayLike) -> None:
        self._flat[self._layout.packing] = check_like([vector], [self.parameters], "parameters")[0]

    def forward(self, X: ArrayLike) -> NDArray:
        """Return the outputs for one row, or for each row of a dense or sparse matrix."""
        outputs = self._engine.forward_quickly(X)
        if outputs is not None:
            return outputs
        rows, single = self._check_rows(X)
        outputs, loss = Examples(self._runner, rows).outputs()
        if isnan(loss):
            refuse_non_finite(rows)
        return outputs[0] if single else outputs

    def loss(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the rows' weighted mean loss.

        `y` holds the wanted outputs or, for a softmax, class numbers from 0.
        """
        return self._mean_loss(self._check_examples(X, y, sample_weight), None)

    def gradient(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> NDArray:
        """Return the gradient of `loss` by `parameters`."""
        quick = y is not None and sample_weight is None
        gradient = self._engine.derive_quickly(X, y) if quick else None
        return self.loss_and_gradient(X, y, sample_weight)[1] if gradient is None else gradient

    def loss_and_gradient(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[float, NDArray]:
        """Return `loss` and `gradient` from one pass."""
        examples, flat = self._check_examples(X, y, sample_weight), np.empty_like(self._flat)
        loss = self._mean_loss(examples, flat)
        gradient = flat.take(self._layout.packing)
        gradient /= examples.total_weight
        return loss, gradient

    def jacobian(self, X: ArrayLike) -> NDArray:
        """Return each output's gradient by `parameters`.

        The shape is (n_samples, n_outputs, n_parameters), without the first axis for one flat row.
        """
        out = self._engine.derive_quickly(X, None)
        if out is not None:
            return out
        rows, single = self._check_rows(X)
        shape = rows.shape[0], self._sizes[-1], self.n_parameters
        if (n_bytes := shape[0] * shape[1] * shape[2] * self.dtype.itemsize) > MAX_JACOBIAN_BYTES:
            raise ValueError(
                f"A Jacobian of shape {shape} takes {n_bytes:,} bytes; the limit is "
                f"{MAX_JACOBIAN_BYTES:,}. Pass fewer rows of X at a time."
            )
        out = np.empty(shape, self.dtype)
        blocks = Examples(self._runner, rows).jacobian_blocks(self.dtype, out.reshape(-1, shape[2]))
        if isnan(sum(loss for _, loss in blocks)):
            refuse_non_finite(rows)
        return out[0] if single else out

    def step(self, x: ArrayLike, y: ArrayLike, learning_rate: float, n_steps: int = 1) -> float:
        """Take `n_steps` of plain gradient descent on one row, and return its loss before them."""
        if type(learning_rate) is not float or not 0 < learning_rate < inf:
            learning_rate = check_real(learning_rate, "learning_rate", positive=True)
        if type(n_steps) is not int or n_steps < 1:
            n_steps = check_integer(n_steps, "n_steps", at_least=1)
        loss = self._engine.step(x, y, learning_rate, n_steps)
        if loss is None:
            examples = self._check_examples(x, y, None)
            if examples.n_rows != 1 or self._runner.recurrent:
                raise ValueError("step takes one row x, and a network that is not recurrent.")
            refuse_non_finite(examples.X, "x")
            row = (examples.X.toarray() if sparse.issparse(examples.X) else examples.X)[0]
            target = examples.visited()[0][0]
            wanted = target[0] if len(target) == 1 else target
            loss = self._engine.step(row, wanted, learning_rate, n_steps)
        if loss is None or not isfinite(loss):
            raise divergence("Lower learning_rate")
        return loss

    def _check_rows(self, X: Any) -> tuple[Inputs, bool]:
        """The rows, and whether X was one flat row."""
        X = X if sparse.issparse(X) else check_numbers(X, "X")
        single = X.ndim == 1
        X = X.reshape(1, -1) if single else X
        if not sparse.issparse(X) or not X.shape[0]:
            check_table(np.broadcast_to(0, X.shape), "X")
        if X.dtype.kind not in "biuf":
            raise TypeError(f"X must hold real numbers; got {X.dtype} values.")
        if X.shape[1] != self._sizes[0]:
            raise ValueError(f"X has {X.shape[1]} columns, but there are {self._sizes[0]} inputs.")
        return as_inputs(X, self.dtype), single

    def _check_examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        (rows, single), targets = self._check_rows(X), check_numbers(y, "y")
        n_rows, n_outputs = rows.shape[0], self._sizes[-1]
        if single and targets.ndim < 2:
            targets = targets.reshape(1, -1)
        targets = check_table(targets, "y", column_ok=True)
        if len(targets) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but y has {len(targets)}.")
        weights = check_weights(sample_weight, n_rows)
        if weights is not None:
            if not weights.any():
                raise ValueError("sample_weight is zero for every row.")
            weights /= weights.max()
        examples = Examples(self._runner, rows, as_inputs(targets, self.dtype), weights)
        if not examples.rows.targets_suit:
            wanted = "probabilities" if self._loss == "log_loss" else "finite numbers"
            if self._layout.activations[-1] == "softmax":
                wanted += " that sum to 1" * (self._loss == "log_loss")
                wanted += f", or a class number from 0 to {n_outputs - 1}"
            raise ValueError(f"For each row, y must hold {n_outputs} {wanted}.")
        return examples

    def _mean_loss(self, examples: Examples, gradient: NDArray | None) -> float:
        loss = examples.evaluate(gradient=gradient)
        if isnan(loss):
            refuse_non_finite(examples.X)
        return loss / examples.total_weight


def _assign(views: list[NDArray], arrays: Any, name: str) -> None:
    for view, array in zip(views, check_like(arrays, views, name), strict=True):
        view[...] = array
