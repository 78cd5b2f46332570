"""Tall matrices as the kernels take them: rows padded with zeros to whole cache lines.

The products run on OpenMP threads, and belong inside `serial_blas()`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lt_fast._core.memory import CACHE_LINE, aligned
from lt_fast._core.threads import COPY_COST, WORK_PER_CALL, threads_for
from lt_fast._kernels.common import tall


def padded_width(n_columns: int, dtype: DTypeLike) -> int:
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    return -(-n_columns // per_line) * per_line


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike = np.float64) -> NDArray:
    return aligned(np.zeros, (n_rows, padded_width(n_columns, dtype)), dtype)


def row_batches(n_rows: int, work_per_row: float, least: int = 512) -> Iterator[slice]:
    """Slices of about equal length, each worth at most one kernel call."""
    n_batches = -(-n_rows // max(least, int(WORK_PER_CALL / work_per_row)))
    for batch in range(n_batches):
        yield slice(batch * n_rows // n_batches, (batch + 1) * n_rows // n_batches)


class Columns(NamedTuple):
    least: NDArray
    largest: NDArray
    mean: NDArray
    mean_square: NDArray


def summarize(rows: NDArray) -> Columns:
    """One pass over C-contiguous float64 rows."""
    parts = np.zeros((1 + min(len(rows) // 1024, 31), 4, rows.shape[1]))
    parts[:, :2] = rows[0]
    tall.summarize(rows, parts, threads_for(rows.size * COPY_COST))
    means = (parts[:, 2:] / len(rows)).sum(axis=0)
    return Columns(parts[:, 0].min(axis=0), parts[:, 1].max(axis=0), *means)


def typical_row(rows: NDArray) -> NDArray:
    """Roughly each column's median. Each is a value of its column, so integers subtract exactly."""
    sample = np.sort(rows[:: 1 + len(rows) // 256].astype(np.float64), axis=0)
    return sample[len(sample) // 2].copy()


def gather(
    rows: NDArray,
    origin: NDArray,
    scale: float = 1.0,
    order: NDArray | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """(rows[order] - origin) * scale, padded. `rows` may have surplus columns."""
    rows, origin = (np.require(array, np.float64, ["C", "A"]) for array in (rows, origin))
    order = np.arange(len(rows)) if order is None else order
    out = padded_zeros(len(order), len(origin)) if out is None else out
    tall.gather(rows, order, origin, scale, out, threads_for(out.size * COPY_COST))
    return out


def clear(rows: NDArray) -> None:
    tall.clear(rows, threads_for(rows.size * COPY_COST))


def multiply(rows: NDArray, matrix: NDArray, out: NDArray | None = None) -> NDArray:
    """rows @ matrix, padded, in the precision of `rows`."""
    matrix = np.require(matrix, rows.dtype, ["C", "A"])
    if out is None:
        out = padded_zeros(len(rows), matrix.shape[1], rows.dtype)
    n_threads = threads_for(len(rows) * matrix.size)
    for batch in row_batches(len(rows), matrix.size):
        tall.multiply(rows[batch], matrix, out[batch], n_threads)
    return out


def cross(left: NDArray, right: NDArray, shape: tuple[int, int]) -> NDArray:
    """The leading `shape` of left.T @ right, in float64."""
    total = np.zeros(shape)
    for batch in row_batches(len(left), total.size):
        n_rows = batch.stop - batch.start
        # The parts depend on the shapes alone, and are few beside the rows that they sum.
        n_parts = 1 << min(5, (n_rows // max(512, 4 * max(shape))).bit_length())
        parts = np.empty((n_parts, *shape), left.dtype)
        tall.cross(left[batch], right[batch], parts, threads_for(n_rows * total.size))
        total += parts.sum(axis=0, dtype=np.float64)
    return total


def first_copies(rows: NDArray, groups: NDArray) -> NDArray:
    """For each row, the lowest index of an equal row in the same group."""
    first = np.arange(len(rows))
    hashes = groups.astype(np.uint64)
    tall.hash_rows(rows, hashes, threads_for(rows.size * COPY_COST))
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    # Sorting whole rows is slow, so only those that share a hash are compared.
    shared = np.flatnonzero(counts[inverse] > 1)
    records = np.column_stack([groups[shared], rows[shared] + 0.0])
    as_bytes = records.view(f"V{records.shape[1] * records.itemsize}").ravel()
    _, lowest, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    first[shared] = shared[lowest[inverse]]
    return first
