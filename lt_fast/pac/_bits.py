"""Rows as packed variables. A variable is a column and a threshold, and is set above it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite

from lt_fast._core.cuts import midpoints
from lt_fast._core.memory import aligned
from lt_fast._core.tall import row_batches
from lt_fast._core.threads import COPY_COST, threads_for
from lt_fast._kernels.pac import counting, packing

# A column, ">" or "<=", and a threshold.
type Condition = tuple[int, str, float]
# What the kernels read in place. Other types become the first.
DTYPES = [np.float64, np.float32, np.int64, np.uint8, np.int8, np.bool_]
# Counting the bits of one word takes about as long as this many multiply-adds.
WORD_COST = 8
# Fetching one entry from a row takes about as long as transposing this many bytes of it.
GATHER_COST = 12


class Ranges(NamedTuple):
    low: NDArray
    high: NDArray
    has_more: NDArray  # Whether the column has a value between the two.


class Variables(NamedTuple):
    columns: NDArray
    thresholds: NDArray

    def joined(self, others: Variables) -> Variables:
        return Variables(*map(np.append, self, others, strict=True))

    def condition(self, literal: int) -> Condition:
        """Literal 2v is variable v, and 2v + 1 its negation."""
        column, threshold = (part[literal >> 1].item() for part in self)
        return column, "<=" if literal & 1 else ">", threshold


def survey(X: NDArray) -> Ranges:
    """One read of X, which also refuses NaN and infinity. Booleans count as having both values."""
    n_rows, n_columns = X.shape
    if X.dtype == bool:
        return Ranges(np.zeros(n_columns), np.ones(n_columns), np.zeros(n_columns, bool))
    by_column = X.flags.f_contiguous
    if by_column:
        cuts = np.arange(n_columns + 1) * n_rows
        first = X[0, :, None].repeat(min(n_rows, 128), axis=1)
    else:
        n_parts = 1 + min(n_rows // 64, X.size >> 20)
        cuts = np.arange(n_parts + 1) * n_rows // n_parts * n_columns
        first = np.tile(X[0], (n_parts, 1 + 128 // n_columns))
    parts, values = np.stack([first, first, np.zeros_like(first)], axis=1), X.ravel("A")
    for batch in row_batches(len(parts), cuts[1] * COPY_COST, least=2):
        n_threads = threads_for(X.size * COPY_COST)
        packing.survey(values, cuts[batch.start : batch.stop + 1], parts[batch], n_threads)
    lanes = parts.transpose(1, 2, 0) if by_column else parts.transpose(1, 0, 2)
    lows, highs, thirds = lanes.reshape(3, -1, n_columns).astype(float)
    if np.isnan(thirds).any():
        assert_all_finite(X, input_name="X")
    low, high, ends = lows.min(axis=0), highs.max(axis=0), np.concatenate([lows, highs])
    return Ranges(low, high, thirds.any(axis=0) | ((low < ends) & (ends < high)).any(axis=0))


def _gaps(counts: NDArray, n_quantiles: int) -> NDArray:
    """Where to cut sorted values: at quantiles, and then ever farther into both tails."""
    # A value that fills many quantiles uses up only one.
    ranks = np.minimum(counts, counts.sum() / (n_quantiles + 1)).cumsum()
    step = ranks[-1] / (n_quantiles + 1)
    tail = step / 4.0 ** np.arange(1, np.log(step / 4) / np.log(4))[: n_quantiles // 4]
    wanted = np.concatenate([step * np.arange(1, n_quantiles + 1), tail, ranks[-1] - tail])
    return np.unique(np.minimum(np.searchsorted(ranks, wanted), len(counts) - 2))


def choose_variables(X: NDArray, ranges: Ranges, max_thresholds: int) -> tuple[Variables, NDArray]:
    """The variables, and the pairs of them that enclose one value of a column with few."""
    thresholds, n_columns = midpoints(ranges.low, ranges.high), X.shape[1]
    if not ranges.has_more.any():
        return Variables(np.arange(n_columns), thresholds), np.empty((0, 2), np.intp)
    cuts, is_discrete = list(thresholds[:, None]), np.zeros(n_columns, bool)
    for column in np.flatnonzero(ranges.has_more):
        values, counts = np.unique(X[:, column].astype(float), return_counts=True)
        is_discrete[column] = len(values) <= max_thresholds + 1
        gaps = np.arange(len(values) - 1) if is_discrete[column] else _gaps(counts, max_thresholds)
        if len(gaps):  # Large integers may all be one float.
            cuts[column] = midpoints(values[gaps], values[gaps + 1])
    columns = np.arange(n_columns).repeat([len(cut) for cut in cuts])
    lower = np.flatnonzero((columns[1:] == columns[:-1]) & is_discrete[columns[1:]])
    return Variables(columns, np.concatenate(cuts)), np.column_stack([lower, lower + 1])


def _rounded_down(thresholds: NDArray, dtype: np.dtype) -> NDArray:
    """Thresholds of the rows' own type, which split them as the exact ones do."""
    if dtype.kind != "f":
        largest = min(np.iinfo(dtype).max, 2**63 - 1024)
        return np.floor(thresholds).clip(np.iinfo(dtype).min, largest).astype(dtype)
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
        return np.where(nearest > thresholds, np.nextafter(nearest, dtype.type(-np.inf)), nearest)


def pack(X: NDArray, variables: Variables) -> NDArray:
    """The variables' bits, of shape (n_variables, n_words)."""
    columns, X = variables.columns, X.view(np.uint8) if X.dtype == bool else X
    is_whole = X.flags.c_contiguous and np.array_equal(columns, np.arange(X.shape[1]))
    is_most = X.flags.c_contiguous and len(columns) * GATHER_COST > X.shape[1] * X.itemsize
    if not is_whole and is_most and len(X) > 4096 and (np.diff(columns) > 0).all():
        every = np.zeros(X.shape[1])
        every[columns] = variables.thresholds
        return pack(X, Variables(np.arange(X.shape[1]), every))[columns]
    thresholds = _rounded_down(variables.thresholds, X.dtype)
    bits = aligned(np.empty, (len(columns), -(-len(X) // 64)), np.uint64)
    work_per_word = 64 * max(1, len(columns)) * X.itemsize * 2
    n_threads = threads_for(bits.shape[1] * work_per_word)
    for words in row_batches(bits.shape[1], work_per_word, least=8):
        rows = X[64 * words.start : 64 * words.stop]
        if is_whole:
            packing.pack_rows(rows, thresholds, bits[:, words], n_threads)
        else:
            packing.pack_columns(rows, columns, thresholds, bits[:, words], n_threads)
    if X.dtype.kind != "f":
        bits[variables.thresholds < np.iinfo(X.dtype).min] = all_rows(len(X))
    return bits


def pack_flags(flags: NDArray) -> NDArray:
    """Booleans, packed along the last axis."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    packed.view(np.uint8)[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, -1, "little")
    return packed


def unpack(words: NDArray, count: int) -> NDArray:
    return np.unpackbits(words.view(np.uint8), count=count, bitorder="little").view(bool)


def all_rows(n_rows: int) -> NDArray:
    words = np.full(-(-n_rows // 64), 2**64 - 1, np.uint64)
    words[-1] >>= np.uint64(-n_rows % 64)
    return words


def count(bits: NDArray, masks: NDArray, subsets: NDArray | None = None) -> NDArray:
    """How many rows of each mask have each variable set, or all those of each subset."""
    subsets = np.arange(len(bits))[:, None] if subsets is None else subsets
    counts = np.empty((len(masks), len(subsets)), np.int64)
    work = (masks.size + subsets.shape[1] * masks.shape[1]) * WORD_COST
    n_threads = threads_for(work * len(subsets))
    for batch in row_batches(len(subsets), work, least=32):
        counting.count_subsets(bits, subsets[batch], masks, counts[:, batch], n_threads)
    return counts


def sizes(masks: NDArray) -> NDArray:
    """The number of rows in each mask."""
    counting.sizes(masks, out := np.empty(len(masks), np.int64))
    return out
