"""All conjunctions of a few literals, counted without being stored.

Literal 2v is variable v, and 2v + 1 its negation. The kernel counts only terms without negations,
and the others follow by inclusion and exclusion.
"""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate, pairwise
from math import comb

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from lt_fast._core.memory import aligned
from lt_fast._core.tall import row_batches
from lt_fast._core.threads import threads_for
from lt_fast._kernels.pac import counting
from lt_fast.pac._bits import WORD_COST, count, sizes

type Term = tuple[int, ...]
# Terms times classes. Each takes some 60 bytes in a search.
MAX_COUNTS = 2**25
# The table of variables by rows takes as long to make as this many masks take to count.
TABLE_COST = 64
BYTES_IN_CACHE = 2**18


def count_terms(n_variables: int, max_literals: int) -> int:
    """The empty term, which always holds, is one of them."""
    lengths = range(min(n_variables, max_literals) + 1)
    return sum(comb(n_variables, length) << length for length in lengths)


def check_count(n_variables: int, max_literals: int, n_classes: int) -> None:
    if (n_terms := count_terms(n_variables, max_literals)) * n_classes > MAX_COUNTS:
        raise ValueError(
            f"max_literals={max_literals} makes {n_terms:,} terms of {n_variables:,} variables; "
            f"with {n_classes} classes the limit is {MAX_COUNTS // n_classes:,}. "
            "Lower max_literals or max_thresholds, or use fewer columns."
        )


def _binomials(n_variables: int, size: int) -> NDArray:
    return np.array([comb(top, size) for top in range(n_variables)], np.intp)


def _subsets(n_variables: int, max_size: int) -> list[NDArray]:
    """Those of each size, with the largest member last and changing slowest."""
    found = [np.arange(n_variables)[:, None]]
    for size in range(2, min(max_size, n_variables) + 1):
        repeats = _binomials(n_variables, size - 1)
        places = np.arange(repeats.sum()) - (repeats.cumsum() - repeats).repeat(repeats)
        found.append(np.column_stack([found[-1][places], np.arange(n_variables).repeat(repeats)]))
    return found


class Terms:
    """The terms of up to `max_literals` literals, shortest first, and those on the `pairs`.

    The second variable of a pair implies the first.
    """

    def __init__(self, bits: NDArray, max_literals: int, pairs: NDArray) -> None:
        self.bits, self.max_literals = bits, max_literals
        groups = _subsets(len(bits), max_literals)
        self.parts = [self._ranks_of_parts(group) for group in groups]
        # Subsets that differ only in their first member make a run: the rest, and the runs' edges.
        self.runs = [(np.empty((1, 0), np.intp), np.array([0, len(bits)], np.intp))]
        self.runs += [(rests, np.r_[0, rests[:, 0].cumsum()]) for rests in groups[:-1]]
        self.pairs = pairs if max_literals == 1 else pairs[:0]
        self.groups = [*groups, self.pairs]
        self.starts = list(accumulate([1, *(len(g) << g.shape[1] for g in self.groups)]))
        # Work is in words counted: one for each subset and word of a mask, when counting afresh.
        self.n_subsets = sum(map(len, groups))
        n_passes = sum(len(rests) << rests.shape[1] for rests, _ in self.runs)
        self.work_per_row = 32 * n_passes + self.n_subsets / 4
        self.work_missed = 0.0  # By counting afresh where the table would have been quicker.

    def __len__(self) -> int:
        return self.starts[-1]

    def _ranks_of_parts(self, group: NDArray) -> list[tuple[int, NDArray]]:
        """The size and the rank of each subset's proper parts. Bit i of a part drops member i."""
        size, parts = group.shape[1], []
        binomials = [_binomials(len(self.bits), place) for place in range(1, size)]
        for dropped in range(1, 2**size):
            members = [group[:, i] for i in range(size) if not dropped >> i & 1]
            ranks = (binomials[place][member] for place, member in enumerate(members))
            parts.append((len(members), sum(ranks, np.zeros(1, np.intp))))
        return parts

    def count(self, masks: NDArray) -> NDArray:
        """How many rows of each mask satisfy each term."""
        plain = [sizes(masks)[:, None], *(count(self.bits, masks, g) for g in self.groups[:-1])]
        counts = np.empty((len(masks), len(self)), np.int64)
        counts[:, :1] = plain[0]
        for size, parts in enumerate(self.parts, 1):
            edges = range(self.starts[size - 1], self.starts[size] + 1, plain[size].shape[1])
            by_signs = [counts[:, start:stop] for start, stop in pairwise(edges)]
            by_signs[0][:] = plain[size]
            for signs, (part_size, ranks) in enumerate(parts, 1):
                by_signs[signs][:] = plain[part_size][:, ranks]
            for member in range(size):
                for signs in range(2**size):
                    if signs >> member & 1:
                        by_signs[signs] -= by_signs[signs ^ 1 << member]
        return self._with_pairs(counts)

    def recount(self, before: NDArray, after: NDArray, counts: NDArray, work: float) -> NDArray:
        """Turn `counts` from those of some masks into those of others, by the rows that differ."""
        counts[:, 0], n_threads = sizes(after), threads_for(work / len(after))
        for (start, stop), (rests, edges) in zip(pairwise(self.starts), self.runs, strict=False):
            by_signs = counts[:, start:stop].reshape(len(counts), -1, edges[-1])
            for batch in row_batches(len(rests), work / len(rests), least=32):
                runs = rests[batch], edges[batch.start : batch.stop + 1]
                counting.recount(self.table, self.bits, *runs, before, after, by_signs, n_threads)
        return self._with_pairs(counts)

    def _with_pairs(self, counts: NDArray) -> NDArray:
        if len(self.pairs):
            first, second = (counts.take(1 + members, axis=1) for members in self.pairs.T)
            by_signs = [second, 0 * second, first - second, counts[:, :1] - first]
            np.concatenate(by_signs, axis=1, out=counts[:, self.starts[-2] :])
        return counts

    @cached_property
    def table(self) -> NDArray:
        """For each eight rows, a byte for each variable, padded to whole cache lines."""
        n_variables, n_words = self.bits.shape
        table = aligned(np.zeros, (n_words, 8, -(-n_variables // 64) * 64))
        for batch in gen_batches(n_words, 1 + BYTES_IN_CACHE // table[0].size):
            # Whole words first, since NumPy is slow to move single bytes far.
            words = self.bits[:, batch].T.copy().view(np.uint8).reshape(-1, n_variables, 8)
            table[batch, :, :n_variables] = words.swapaxes(1, 2)
        return table.reshape(8 * n_words, -1)

    def literals(self, index: int) -> Term:
        if not index:
            return ()
        size = bisect_right(self.starts, index)
        signs, place = divmod(index - self.starts[size - 1], len(self.groups[size - 1]))
        members = self.groups[size - 1][place].tolist()
        return tuple(2 * member + (signs >> i & 1) for i, member in enumerate(members))

    def within(self, term: Term, mask: NDArray) -> NDArray:
        """The rows of the mask that satisfy the term."""
        for literal in term:
            mask = mask & (~self.bits[literal >> 1] if literal & 1 else self.bits[literal >> 1])
        return mask


class Tally:
    """The terms' counts in masks that change from one call to the next, often by few rows."""

    def __init__(self, terms: Terms, masks: NDArray, counts: NDArray) -> None:
        self.terms, self.masks, self.counts = terms, masks, counts

    def count(self, masks: NDArray) -> NDArray:
        """The next call may overwrite the result."""
        terms, before, self.masks = self.terms, self.masks, masks
        by_rows = int(sizes(before ^ masks).sum()) * terms.work_per_row
        if not by_rows:
            return self.counts
        # A fresh count also pays for each subset's signs, and for NumPy's calls.
        afresh = terms.n_subsets * (masks.size + 32 * len(masks)) + 100_000
        if by_rows < afresh:
            terms.work_missed += afresh - by_rows
            if terms.work_missed > TABLE_COST * terms.bits.size:
                return terms.recount(before, masks, self.counts, by_rows * WORD_COST)
        self.counts = terms.count(masks)
        return self.counts
