"""Where each weight lies in the flat, padded array that the kernels read."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lt_fast._core.memory import CACHE_LINE, aligned
from lt_fast._core.tall import padded_width
from lt_fast._core.validation import check_choice, check_integer

# Both in the order of the kernels' codes.
ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "softmax")
LOSSES = ("squared_error", "absolute_error", "log_loss")

MAX_PARAMETERS = 2**28


def check_sizes(sizes: Any, name: str) -> tuple[int, ...]:
    listed = sizes if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]
    return tuple(check_integer(size, f"Each of {name}", at_least=1) for size in listed)


def check_activations(activation: Any, n_hidden: int) -> tuple[str, ...]:
    """One name for each hidden layer."""
    if isinstance(activation, str) or not np.iterable(activation):
        return (check_choice(activation, "activation", ACTIVATIONS[:-1]),) * n_hidden
    names = tuple(check_choice(name, "activation", ACTIVATIONS[:-1]) for name in activation)
    if len(names) != n_hidden:
        raise ValueError(f"activation names {len(names)} layers, but {n_hidden} are hidden.")
    return names


def _stride(width: int, dtype: np.dtype) -> int:
    # Rows a large power of two apart would compete for a few of the cache's sets.
    padded = padded_width(width, dtype)
    return padded if padded * dtype.itemsize % 1024 else padded + CACHE_LINE // dtype.itemsize


class Layout:
    """See `Layer` in structures.pxi. Users see the packed order, which has no padding."""

    def __init__(self, sizes: tuple[int, ...], activations: tuple[str, ...], dtype: DTypeLike):
        self.sizes, self.activations, self.dtype = sizes, activations, np.dtype(dtype)
        self.shapes = list(pairwise(sizes))
        self.n_parameters = sum((n_in + 1) * n_out for n_in, n_out in self.shapes)
        self.strides = [_stride(width, self.dtype) for width in sizes[1:]]
        self._blocks = [(sizes[0], self.strides[0]), *zip(sizes[2:], self.strides, strict=False)]
        self._starts = [0, *accumulate(rows * stride for rows, stride in self._blocks)]
        self._before = [0, *accumulate(self.strides)]
        self.size = self._starts[-1] + self._before[-1]
        if self.n_parameters > MAX_PARAMETERS:
            raise ValueError(
                f"Layers of sizes {sizes} have {self.n_parameters:,} parameters; the limit is "
                f"{MAX_PARAMETERS:,}. Use fewer hidden units, or fewer columns."
            )

    def table(self) -> NDArray:
        codes = map(ACTIVATIONS.index, self.activations)
        columns = self.shapes, codes, self.strides, self._starts, self._before
        rows = [
            (*shape, code, stride, start, self._starts[-1] + before, before)
            for shape, code, stride, start, before in zip(*columns, strict=False)
        ]
        return np.array(rows, np.intp)

    def zeros(self, *leading: int) -> NDArray:
        return aligned(np.zeros, (*leading, self.size), self.dtype)

    def weights(self, flat: NDArray) -> list[NDArray]:
        """Views of shape (n_in, n_out)."""
        spans = zip(pairwise(self._starts), self._blocks, strict=True)
        first, *later = (flat[start:stop].reshape(block) for (start, stop), block in spans)
        turned = first, *(block.T for block in later)
        return [
            view[:rows, :width] for view, (rows, width) in zip(turned, self.shapes, strict=True)
        ]

    def biases(self, flat: NDArray) -> list[NDArray]:
        places = zip(self._before, self.sizes[1:], strict=False)
        return [flat[self._starts[-1] + before :][:width] for before, width in places]

    @cached_property
    def packing(self) -> NDArray:
        """The place in the flat array of each packed parameter."""
        places = np.arange(self.size)
        layers = zip(self.weights(places), self.biases(places), strict=True)
        return np.concatenate([part.ravel() for layer in layers for part in layer])

    @cached_property
    def is_weight(self) -> NDArray:
        """For each packed parameter, whether it is a weight and not a bias."""
        return self.packing < self._starts[-1]
