"""All conjunctions of a few literals, counted without being stored.

Literal 2v is variable v, and 2v + 1 its negation. The kernel counts only terms without negations,
and the others follow by inclusion and exclusion.
"""

from math import comb

import numpy as np
from numpy.typing import NDArray

from lt_fast.pac._bits import count, sizes

Term = tuple[int, ...]
# Terms times classes. Each takes some 60 bytes in a search.
MAX_COUNTS = 2**25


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
        self.starts = np.cumsum([1] + [len(group) << group.shape[1] for group in self.groups])
        self.parts = [self._ranks_of_parts(group) for group in self.groups]

    def __len__(self) -> int:
        return int(self.starts[-1])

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
            block = counts[:, self.starts[size - 1] : self.starts[size]]
            by_signs = np.split(block, 2**size, axis=1)
            by_signs[0][:] = plain[size]
            for signs, (part_size, ranks) in enumerate(parts, 1):
                by_signs[signs][:] = plain[part_size][:, ranks]
            for member in range(size):
                for signs in range(2**size):
                    if signs >> member & 1:
                        by_signs[signs] -= by_signs[signs ^ 1 << member]
        return counts

    def literals(self, index: int) -> Term:
        if not index:
            return ()
        size = int(np.searchsorted(self.starts, index, "right"))
        signs, place = divmod(int(index - self.starts[size - 1]), len(self.groups[size - 1]))
        members = self.groups[size - 1][place].tolist()
        return tuple(2 * member + (signs >> i & 1) for i, member in enumerate(members))

    def within(self, term: Term, mask: NDArray) -> NDArray:
        """The rows of the mask that satisfy the term."""
        for literal in term:
            mask = mask & (~self.bits[literal >> 1] if literal & 1 else self.bits[literal >> 1])
        return mask
