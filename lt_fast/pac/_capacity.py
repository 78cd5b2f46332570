"""How large the classes of rules are: what the search and the sample sizes must agree on."""

from math import lgamma, log, sqrt
from typing import NamedTuple

from lt_fast.pac._terms import count_terms


class Capacity(NamedTuple):
    max_rules: int  # That each catch a row.
    log_regions: float  # Of the sets that a rule can catch, after any others.
    log_hypotheses: float

    @classmethod
    def of(cls, n_variables: int, max_literals: int, is_list: bool) -> Capacity:
        n_terms = count_terms(n_variables, max_literals)
        # A single literal is absent, plain or negated. A longer term is absent or present.
        units, states = (n_variables, 3) if max_literals == 1 else (n_terms, 2)
        # Three times as many cover both choices of the positive class, and the constants.
        log_sets = units * log(states) + log(3)
        log_lists = lgamma(units + 1) + units * log(2 * states - 2) + 2
        return cls(units + 1, log_sets + log(n_terms), log_lists if is_list else log_sets)

    def level(self, n_samples: float) -> float:
        """No region's flips stray by sqrt(size * level / 2), except with chance 1 / n_samples."""
        return self.log_regions + log(2 * n_samples)

    def excess(self, n_samples: float, delta: float) -> float:
        """A bound on error * (1 - 2 rate) * sqrt(n_samples), for n_samples >= 3 / delta.

        Its terms cover the optimistic list's wrong rows, the price of its rules, and the step from
        disagreement to error, for that list and for the one returned.
        """
        deviation = sqrt(2 * (self.log_hypotheses + log(3 / delta)))
        return sqrt(2 * self.level(n_samples) * self.max_rules) + self.max_rules / 2 + 2 * deviation
