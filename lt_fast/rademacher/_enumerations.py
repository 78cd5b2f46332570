"""Ways to visit every sign vector, each cut into numbered items of equal size.

An enumeration holds only arrays and numbers, so that it can be sent to another machine.
"""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.memory import aligned
from lt_fast._core.threads import WORK_PER_CALL, threads_for
from lt_fast._kernels.rademacher import hamming, maxplus
from lt_fast.rademacher._matrix import Lattice, Matrix
from lt_fast.rademacher._signs import Fold, bits_of

# A sign vector is numbered by a 64-bit integer.
MAX_SAMPLES = 62
# Below this much work, looking for structure in the values takes longer than it saves.
SMALL_WORK = 1e7


class Enumeration(ABC):
    """The mean supremum is `offset + scale *` the mean of all the items' means."""

    n_items: int
    work_per_item: float
    offset = 0.0
    scale = 1.0

    @property
    def work(self) -> float:
        return self.n_items * self.work_per_item

    def times(self, factor: float) -> Enumeration:
        self.scale *= factor
        self.offset *= factor
        return self

    @abstractmethod
    def item_means(self, first: int, count: int) -> NDArray: ...


class Known(Enumeration):
    """A closed form."""

    n_items, work_per_item = 1, 1.0

    def __init__(self, value: float) -> None:
        self.offset = value

    def item_means(self, first: int, count: int) -> NDArray:
        return np.zeros(count)


def check_enumerable(n_samples: int) -> None:
    if n_samples > MAX_SAMPLES:
        raise ValueError(
            f"Exact enumeration of {n_samples} samples would visit 2**{n_samples} sign vectors; "
            f"the limit is {MAX_SAMPLES} samples. Use estimate() instead."
        )


@cache
def _lane_signs(dtype: np.dtype) -> NDArray:
    lanes = maxplus.LINE // dtype.itemsize
    signs = 1 - 2 * bits_of(np.arange(lanes), lanes.bit_length() - 1)
    return np.ascontiguousarray(signs, dtype)


class MaxPlus(Enumeration):
    """For float64, or for int8 or int16 whose sums fit. Leading axes number separate matrices."""

    def __init__(self, values: NDArray, fold: Fold, absolute: bool) -> None:
        *self.stack_shape, n_rows, n_columns = values.shape
        check_enumerable(n_rows)
        self.fold, self.absolute = fold, absolute
        n_first = len(_lane_signs(values.dtype))
        # Rows of zeros change no sum.
        self.values = np.zeros(
            (*self.stack_shape, max(n_rows, n_first + 1), n_columns), values.dtype
        )
        self.values[..., :n_rows, :] = values
        n_free = self.values.shape[-2] - n_first - 1
        work_per_line = 32.0 * (n_columns + 4)
        # More middle rows share each table more widely; fewer leave items for threads and Ctrl-C.
        affordable = int(np.log2(WORK_PER_CALL / 16 / work_per_line))
        most = maxplus.MAX_MIDDLE_ROWS if n_columns > maxplus.CHUNK else 5
        self.n_middle = min(most, n_free, max(3, min(n_free - 3, affordable)))
        self.n_items = 2 ** (n_free - self.n_middle)
        self.work_per_item = work_per_line * (2**self.n_middle + 4)

    def item_means(self, first: int, count: int) -> NDArray:
        # A cluster may hand arrays over at any address.
        stack = np.require(self.values, requirements="A").reshape(-1, *self.values.shape[-2:])
        means = np.empty((len(stack), count))
        scratch = aligned(np.empty, (threads_for(means.size * self.work_per_item), maxplus.SCRATCH))
        signs = _lane_signs(stack.dtype)
        maxplus.item_means(
            stack, signs, self.n_middle, self.fold, self.absolute, first, means, scratch
        )
        return means.reshape(*self.stack_shape, count)


class DistanceTransform(Enumeration):
    """For columns of `centre + 1` and `centre - 1`, as integers with a bit set for each plus."""

    def __init__(self, codes: NDArray, n_rows: int, absolute: bool, centre: float) -> None:
        self.codes, self.n_rows, self.absolute, self.centre = codes, n_rows, absolute, centre
        # A cube with about a cell for each column balances writing them in against the passes.
        wanted = min(max(len(codes).bit_length(), 8), 13 - absolute)
        self.cube_bits = min(wanted, n_rows - hamming.CELL_BITS - absolute)
        self.n_items = 2 ** (n_rows - hamming.CELL_BITS - self.cube_bits - absolute)
        passes = 2**self.cube_bits * (self.cube_bits + 4 + 12 * absolute)
        self.work_per_item = (1 + absolute) * (8.0 * passes + 24.0 * len(codes))

    def item_means(self, first: int, count: int) -> NDArray:
        means = np.empty(count)
        cube_bytes = hamming.CELL << self.cube_bits + self.absolute
        scratch = aligned(np.empty, (threads_for(count * self.work_per_item), cube_bytes))
        hamming.item_means(
            np.require(self.codes, requirements="A"),
            self.n_rows,
            self.cube_bits,
            self.absolute,
            self.centre,
            first,
            means,
            scratch,
        )
        return means


def of_codes(codes: NDArray, n_rows: int, absolute: bool, centre: float = 0.0) -> Enumeration:
    """For two-valued columns, as `DistanceTransform` takes them."""
    codes = np.sort(codes)
    codes = codes[np.r_[True, codes[1:] != codes[:-1]]]
    if n_rows > hamming.CELL_BITS and len(codes) > 8:
        return DistanceTransform(codes, n_rows, absolute, centre)
    signs = 2 * bits_of(codes, n_rows) - 1
    return MaxPlus(signs + centre if absolute and centre else signs, Fold.EXTREMES, absolute)


def of_columns(matrix: Matrix, absolute: bool) -> Enumeration:
    """The quickest way that suits a finite set, in the matrix's stored units."""
    # A row of zeros adds nothing. Nor does a constant one, to the signed supremum's mean.
    rows = np.flatnonzero(
        matrix.row_magnitudes if absolute else matrix.row_largest - matrix.row_least
    )
    if not len(rows):
        return Known(0.0)
    check_enumerable(len(rows))
    worthwhile = 2.0 ** len(rows) * matrix.n_columns > SMALL_WORK
    lattice = matrix.lattice(max_top=255) if worthwhile else None
    if lattice and (found := _of_lattice(lattice, rows, absolute)):
        return found
    values = matrix.stored[rows].astype(np.float64, copy=False)
    if not absolute:
        values -= matrix.row_middles[rows, None]
    return MaxPlus(values, Fold.EXTREMES, absolute)


def _of_lattice(lattice: Lattice, rows: NDArray, absolute: bool) -> Enumeration | None:
    levels, origin = lattice.levels[rows], lattice.origin / lattice.unit
    if lattice.top == 1:
        codes = np.zeros(levels.shape[1], np.uint64)
        for bit, row in enumerate(levels):
            codes |= row.astype(np.uint64) << np.uint64(bit)
        return of_codes(codes, len(rows), absolute, 2 * origin + 1).times(lattice.unit / 2)
    if absolute and not (origin.is_integer() and abs(origin) < 256):
        return None
    values = levels.astype(np.int16)
    values += (
        int(origin) if absolute else -((values.min(axis=1) + values.max(axis=1)) // 2)[:, None]
    )
    fits_a_byte = np.abs(values).sum(axis=0).max() < 128
    values = values.astype(np.int8) if fits_a_byte else values
    return MaxPlus(values, Fold.EXTREMES, absolute).times(lattice.unit)
