"""Parities, by elimination."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from lt_fast._core.state import public_in
from lt_fast._core.tall import row_batches
from lt_fast._kernels.pac import elimination
from lt_fast.pac._base import RuleClassifier
from lt_fast.pac._bits import WORD_COST, Condition, pack, pack_flags, unpack
from lt_fast.pac._conditions import as_variables

# Beyond the number of unknowns, so that random equations almost surely have full rank.
SPARE_EQUATIONS = 32


class Equations:
    """The constant is the first unknown, so that it is used before a constant column."""

    def __init__(self, n_variables: int, n_rows: int) -> None:
        self.n_unknowns, self.rank, self.is_solvable = n_variables + 1, 0, True
        n_words = -(-self.n_unknowns // 64) + 1
        self.basis = np.empty((min(self.n_unknowns, n_rows), n_words), np.uint64)
        self.pivots = np.empty(len(self.basis), np.intp)

    def add(self, values: NDArray, sides: NDArray) -> None:
        unknowns = pack_flags(np.column_stack([np.ones(len(values), bool), values]))
        rows = np.column_stack([unknowns, sides.astype(np.uint64)])
        self.rank, n_wrong = elimination.extend_basis(rows, self.basis, self.pivots, self.rank)
        self.is_solvable &= not n_wrong

    def solve(self) -> NDArray:
        solution = np.empty(self.basis.shape[1] - 1, np.uint64)
        elimination.substitute(self.basis[: self.rank], self.pivots, solution)
        return unpack(solution, self.n_unknowns)


def parity_of(X: NDArray, conditions: list[Condition], constant: bool) -> NDArray:
    bits = pack(X, as_variables([(column, threshold) for column, _, threshold in conditions]))
    odd = np.bitwise_xor.reduce(bits)
    return unpack(~odd if constant else odd, len(X))


@public_in("lt_fast.pac")
class ParityClassifier(RuleClassifier):
    """The exclusive or of some columns, found by elimination.

    It needs about as many rows as columns, where statistical queries need exponentially many, and
    it tolerates no noise. If no parity fits, it warns, and keeps one that fits the first
    independent rows. A column with more than two values is split near its median.

    Attributes
    ----------
    conditions_ : list of (column, ">", threshold)
    intercept_ : bool
        The label is `classes_[1]` where this plus the number of conditions that hold is odd.
    disagreement_ : float
        The share of training labels that the parity contradicts.

    Examples
    --------
    >>> import numpy as np
    >>> from lt_fast.pac import ParityClassifier
    >>> X = np.random.default_rng(0).random((60, 40)) < 0.5
    >>> print(ParityClassifier().fit(X, X[:, 2] ^ X[:, 30]).describe())
    if x2 xor x30: True
    else: False
    """

    def _learn(self, X: NDArray, masks: NDArray) -> None:
        variables = self._choose_variables(X, max_thresholds=1)[0]
        equations, labels = Equations(X.shape[1], len(X)), unpack(masks[1], len(X))
        step = equations.n_unknowns + SPARE_EQUATIONS
        rows, work = np.arange(min(step, len(X))), equations.basis.size * WORD_COST
        # A few rows are solved and all are checked. Each that fails adds to the rank, or refutes.
        while True:
            for batch in row_batches(len(rows), work, least=1):
                equations.add(X[rows[batch]] > variables.thresholds, labels[rows[batch]])
            solution = equations.solve()
            self.intercept_ = bool(solution[0])
            used = np.flatnonzero(solution[1:]).tolist()
            self.conditions_ = [variables.condition(2 * variable) for variable in used]
            failures = np.flatnonzero(parity_of(X, self.conditions_, self.intercept_) != labels)
            if not (len(failures) and equations.is_solvable):
                break
            rows = failures[:step]
        self.disagreement_ = len(failures) / len(X)
        if len(failures):
            warnings.warn(
                "No parity agrees with every row, and elimination tolerates no noise: "
                "see disagreement_.",
                stacklevel=3,
            )

    def _decide(self, X: NDArray) -> NDArray:
        return self.classes_.take(parity_of(X, self.conditions_, self.intercept_))

    def _describe(self, names: list[str]) -> str:
        text = " xor ".join(self._phrase(condition, names) for condition in self.conditions_)
        yes, no = self.classes_ if self.intercept_ else self.classes_[::-1]
        return f"if {text or 'false'}: {yes}\nelse: {no}"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
