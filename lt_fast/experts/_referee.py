"""Rational arithmetic, for the rare comparison that the kernel cannot settle."""

from collections import defaultdict
from fractions import Fraction
from math import log2

from numpy.typing import NDArray

type Number = float | Fraction


class Referee:
    """Holds views of the learner's arrays, which the kernel fills before it asks."""

    def __init__(
        self, priors: NDArray, shrinks: NDArray, sides: NDArray, beta: Number, gamma: Number
    ) -> None:
        self.priors, self.shrinks, self.sides = priors, shrinks, sides
        self.beta, self.gamma = beta, gamma

    def __call__(self, expert: int) -> int:
        """The sign of this expert's weight less gamma / n of the total; for -1, of the vote."""
        factors = self.sides.tolist()
        if expert >= 0:
            share, whole = self.gamma.as_integer_ratio()
            factors = [-share] * len(factors)
            factors[expert] += len(factors) * whole
        ratios = [prior.as_integer_ratio() for prior in self.priors.tolist()]
        common = max(denominator for _, denominator in ratios)
        terms: dict[int, int] = defaultdict(int)
        for factor, (above, below), level in zip(
            factors, ratios, self.shrinks.tolist(), strict=True
        ):
            terms[level] += factor * above * (common // below)
        return sign_of_polynomial(terms, Fraction(self.beta))


def sign_of_polynomial(terms: dict[int, int], beta: Fraction) -> int:
    """The sign of the sum of terms[k] * beta**k, without the powers that are too small to count."""
    rest = sum(map(abs, terms.values()))
    value, unit, last = 0, 1, 0  # The sum so far is value / unit * beta**last.
    for level in sorted(level for level, term in terms.items() if term):
        if value:
            gap = level - last
            if log2(abs(value)) - gap * log2(beta) > log2(rest * unit) + 1:
                break
            value, unit = value * beta.denominator**gap, unit * beta.numerator**gap
        value, rest, last = value + terms[level] * unit, rest - abs(terms[level]), level
    return (value > 0) - (value < 0)
