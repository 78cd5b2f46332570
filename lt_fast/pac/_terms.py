"""All conjunctions of a few literals, counted without being stored.

Literal 2v is variable v, and 2v + 1 its negation. The kernel counts only terms without negations,
and the others follow by inclusion and exclusion.
"""

from bisect import bisect_right
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from math import comb

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from lt_fast._kernels.pac import counting
from lt_fast.pac._bits import count, sizes

Term = tuple[int, ...]
# Terms times classes. Each takes some 60 bytes in a search.
MAX_COUNTS = 2**25
# The table of terms by rows takes as long to make as this many masks take to count.
TABLE_COST, MAX_TABLE_BYTES = 64, 2**27
BYTES_IN_CACHE = 2**20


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
    """The terms of up to `max_literals` literals, shortest first, and those on the `pairs`."""

    def __init__(self, bits: NDArray, max_literals: int, pairs: NDArray) -> None:
        self.bits, self.max_literals = bits, max_literals
        self.groups = _subsets(len(bits), max_literals)
        if max_literals == 1 and len(pairs):
            self.groups.append(pairs)
        self.starts = list(accumulate([1, *(len(g) << g.shape[1] for g in self.groups)]))
        self.parts = [self._ranks_of_parts(group) for group in self.groups]
        self.n_missed = 0  # Masks counted afresh where the table would have been quicker.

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
        plain = [sizes(masks)[:, None], *(count(self.bits, masks, group) for group in self.groups)]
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
        return counts

    @cached_property
    def table(self) -> NDArray:
        """For each eight rows, a byte for each term."""
        # Whole words first, since NumPy is slow to move single bytes far.
        words = self.bits.T.copy().view(np.uint8).reshape(-1, len(self.bits), 8)
        variables = words.swapaxes(1, 2).reshape(-1, len(self.bits))
        table = np.empty((len(variables), len(self)), np.uint8)
        table[:, 0] = 255
        for rows in gen_batches(len(table), 1 + BYTES_IN_CACHE // len(self)):
            for start, group in zip(self.starts, self.groups, strict=False):
                members = [variables[rows].take(column, axis=1) for column in group.T]
                for signs in range(2 ** len(members)):
                    literals = (~bits if signs >> i & 1 else bits for i, bits in enumerate(members))
                    place = start + signs * len(group)
                    table[rows, place : place + len(group)] = reduce(np.bitwise_and, literals)
        return table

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
        # A changed row costs about as much as a word of a mask, and each mask as 64 words more.
        is_near = sizes(before ^ masks).sum() < masks.size + 64 * len(masks)
        if is_near and len(terms) * masks[0].nbytes <= MAX_TABLE_BYTES:
            terms.n_missed += len(masks)
            if terms.n_missed > TABLE_COST:
                counting.recount(terms.table, before, masks, self.counts)
                return self.counts
        self.counts = terms.count(masks)
        return self.counts
