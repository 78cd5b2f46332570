"""Finds a decision list. A conjunction is one whose rules all say 0, and whose default is 1.

Up to three greedy lists compete, by their disagreements plus a price for each rule:

- The pure list takes the widest term without a wrong row. It is consistent if any list is.
- The cautious list takes the term with the best lower bound on its accuracy. It mostly wins.
- The optimistic list takes the best upper bound. The target always has a rule that is wrong only by
  noise, so the term taken has at most sqrt(2 size level) / (1 - 2 rate) rows that are truly wrong.
  That gives the guarantee under noise.
"""

from collections.abc import Callable
from functools import partial
from math import log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.tails import wilson_bound
from lt_fast.pac._bits import sizes
from lt_fast.pac._capacity import Capacity
from lt_fast.pac._terms import Tally, Term, Terms

# From the right rows and all the rows of each term, to a merit. Only a positive one is taken.
type Merit = Callable[[NDArray, NDArray], NDArray]
MAX_SWEEPS = 6


class RuleList(NamedTuple):
    rules: list[tuple[Term, int]]
    default: int
    n_errors: int

    def cost(self, price: float) -> float:
        return self.n_errors + price * len(self.rules)


def pure(right: NDArray, size: NDArray) -> NDArray:
    return np.where(right == size, size, 0)


def cautious(z: float, floor: float, right: NDArray, size: NDArray) -> NDArray:
    return np.where(size, wilson_bound(right, size, -z) - floor, 0)


def optimistic(level: float, right: NDArray, size: NDArray) -> NDArray:
    return (right + np.sqrt(size * (level / 2))) / np.maximum(size, 1)


class Search:
    """`classes` holds a mask of rows for each class, and `counts` the terms' counts in them."""

    def __init__(self, terms: Terms, classes: NDArray, counts: NDArray, is_list: bool) -> None:
        self.terms, self.classes, self.is_list = terms, classes, is_list
        self.n_outputs = len(classes) if is_list else 1
        self.everything = np.bitwise_or.reduce(classes)
        self.first_counts = counts
        self.n_rows = int(self.first_counts[:, 0].sum())
        self.capacity = Capacity.of(len(terms.bits), terms.max_literals, is_list)

    def purest(self) -> RuleList:
        last = self.grow(pure)[-1]
        return last if last.n_errors else self.refine(last, price=0)

    def tolerant(self) -> tuple[RuleList, float]:
        """The list, and the price of a rule."""
        # The two guarantees say nothing on fewer rows than these tests ask for.
        if self.n_rows >= 2 * self.capacity.log_hypotheses:
            found = self.purest()
            if not found.n_errors:
                return found, self.price(0)
        z = sqrt(2 * log(len(self.terms)))
        grown = [self.grow(partial(cautious, z, 0 if self.is_list else 0.5))]
        price = self.price(min(prefix.n_errors for prefix in grown[0]))
        affordable = min(prefix.cost(price) for prefix in grown[0]) / price
        grown.append(self.grow(pure, affordable))
        if self.capacity.excess(self.n_rows, delta=1) <= sqrt(self.n_rows) / 2:
            grown.append(self.grow(partial(optimistic, self.capacity.level(self.n_rows))))
        if not self.is_list:
            grown.append([RuleList([((), 0)], 1, int(self.first_counts[1, 0]))])
        cost = partial(RuleList.cost, price=price)
        best = min((prefix for lists in grown for prefix in lists), key=cost)
        return self.refine(best, price), price

    def price(self, n_errors: int) -> float:
        """The errors that take as long to describe as one rule."""
        odds = (self.n_rows - n_errors + 1) * (len(self.classes) - 1) / (n_errors + 1)
        price = log(len(self.terms) * len(self.classes)) / log(max(odds, 1.001))
        return min(price, sqrt(self.n_rows) / 2)

    def grow(self, merit: Merit, max_rules: float = np.inf) -> list[RuleList]:
        """Every prefix of a greedy list."""
        rules: list[tuple[Term, int]] = []
        prefixes, n_errors, left, counts = [], 0, self.classes, self.first_counts
        tally = Tally(self.terms, left, counts.copy())
        while True:
            default = int(counts[:, 0].argmax()) if self.is_list else 1
            wrong = int(counts[:, 0].sum() - counts[default, 0])
            prefixes.append(RuleList(list(rules), default, n_errors + wrong))
            if not wrong or len(rules) >= max_rules:
                return prefixes
            size = counts.sum(axis=0)
            merits = merit(counts[: self.n_outputs].max(axis=0), size)
            best = int(merits.argmax())
            if merits[best] <= 0 or (self.is_list and size[best] == size[0]):
                return prefixes
            label = int(counts[: self.n_outputs, best].argmax())
            rules.append((self.terms.literals(best), label))
            n_errors += int(size[best] - counts[label, best])
            left = left ^ self.terms.within(rules[-1][0], left)
            counts = tally.count(left)

    def refine(self, found: RuleList, price: float) -> RuleList:
        for _ in range(MAX_SWEEPS):
            found, before = self.sweep(found, price), found
            if found.rules == before.rules:
                break
        return found

    def sweep(self, found: RuleList, price: float) -> RuleList:
        """From the last rule to the first, drop those not worth their price, and add any that is.

        The rows that reach a place depend only on the rules before it, so each gain is exact.
        """
        reaches = [self.everything]
        for term, _ in found.rules:
            reaches.append(reaches[-1] ^ self.terms.within(term, reaches[-1]))
        kept: list[tuple[Term, int]] = []
        right = self.classes[found.default]
        nothing = np.zeros((self.n_outputs + 1, len(right)), np.uint64)
        tally = Tally(self.terms, nothing, np.zeros((len(nothing), len(self.terms)), np.int64))

        def offer(rule: tuple[Term, int], reach: NDArray) -> None:
            nonlocal right
            term, label = rule
            # A term that does as well without one of its literals loses it.
            shorter = [term[:i] + term[i + 1 :] for i in range(len(term)) if len(term) > 1]
            forms, changed = [*shorter, term], right ^ self.classes[label]
            after = [right ^ self.terms.within(form, changed) for form in forms]
            *with_each, without = sizes(np.array([*after, right]) & reach).tolist()
            if with_each[best := with_each.index(max(with_each))] - without > price:
                kept.append((forms[best], label))
                right = after[best]

        for place, reach in reversed(list(enumerate(reaches))):
            if place < len(found.rules):
                offer(found.rules[place], reach)
            # Order is nothing to a conjunction, so one place is enough to add at.
            if found.n_errors and (self.is_list or not place):
                offer(self.best_addition(tally, reach, right), reach)
        return RuleList(kept[::-1], found.default, self.n_rows - int(sizes(right[None])[0]))

    def best_addition(self, tally: Tally, reach: NDArray, right: NDArray) -> tuple[Term, int]:
        counts = tally.count(np.concatenate([self.classes[: self.n_outputs], right[None]]) & reach)
        best = int((counts[:-1].max(axis=0) - counts[-1]).argmax())
        return self.terms.literals(best), int(counts[:-1, best].argmax())


def best_list(
    terms: Terms, classes: NDArray, positives: list[int], is_tolerant: bool
) -> tuple[RuleList, float]:
    """A list, or else the best conjunction for any of the `positives`; and the price of a rule."""
    counts, results = terms.count(classes), []
    for order in [[1 - label, label] for label in positives] or [list(range(len(classes)))]:
        search = Search(terms, classes[order], counts[order], is_list=not positives)
        (rules, default, n_errors), price = (
            search.tolerant() if is_tolerant else (search.purest(), 0)
        )
        relabelled = [(term, order[label]) for term, label in rules]
        results.append((RuleList(relabelled, order[default], n_errors), price))
        if not n_errors:
            break
    price = min(price for _, price in results)
    return min((found for found, _ in results), key=lambda found: found.cost(price)), price
