"""Conjunctions and decision lists."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from lt_fast._core.state import public_in
from lt_fast._core.tails import kl_interval
from lt_fast._core.validation import check_flag, check_integer, check_real
from lt_fast.pac._base import RuleClassifier
from lt_fast.pac._bits import count, pack, sizes
from lt_fast.pac._conditions import (
    Conditions,
    Rules,
    enclosing_variables,
    first_terms,
    negated,
    sharper_variables,
)
from lt_fast.pac._search import RuleList, best_list
from lt_fast.pac._terms import Terms, check_count

# Rounds of moving the thresholds in use, each followed by a new search.
MAX_SHARPENINGS = 3


@dataclass(eq=False, repr=False, kw_only=True)
class Searching(RuleClassifier):
    max_literals: int = 1
    max_thresholds: int | None = None
    noise_tolerant: bool = True

    def _check_parameters(self) -> None:
        check_integer(self.max_literals, "max_literals", at_least=1)
        if self.max_thresholds is not None:
            check_integer(self.max_thresholds, "max_thresholds", at_least=1)
        check_flag(self.noise_tolerant, "noise_tolerant")

    def _search(self, X: NDArray, masks: NDArray, positives: list[int]) -> tuple[Rules, int]:
        """A list's rules and default. Given the classes that may be positive, a conjunction's."""

        def in_columns(found: RuleList) -> Rules:
            return [(tuple(map(variables.condition, term)), label) for term, label in found.rules]

        def search() -> tuple[RuleList, float]:
            terms = Terms(bits, self.max_literals, pairs)
            return best_list(terms, masks, positives, self.noise_tolerant)

        n_quantiles = self.max_thresholds or (32 if self.max_literals == 1 else 4)
        variables, pairs = self._choose_variables(X, n_quantiles)
        if positives:
            many = np.flatnonzero(np.bincount(variables.columns) > n_quantiles // 2 + 1)
            variables = variables.joined(enclosing_variables(X, masks, many))
        check_count(len(variables.columns), self.max_literals, len(masks))
        bits = pack(X, variables)
        found, price = search()
        # A cut that falls between two quantiles would otherwise be patched by further rules.
        for _ in range(MAX_SHARPENINGS):
            sharper = sharper_variables(X, masks, in_columns(found), variables)
            if not len(sharper.columns):
                break
            variables = variables.joined(sharper)
            bits, before = np.vstack([bits, pack(X, sharper)]), found.cost(price)
            found = min(search()[0], found, key=lambda rules: rules.cost(price))
            if found.cost(price) >= before:
                break
        if found.n_errors and not self.noise_tolerant:
            raise ValueError(
                f"No {'conjunction' if positives else 'decision list'} was found that agrees with "
                "every row. Raise max_literals or max_thresholds, or set noise_tolerant=True."
            )
        self.disagreement_ = found.n_errors / len(X)
        return in_columns(found), found.default


class Clauses(RuleClassifier):
    """Says `pos_label_` where every clause holds."""

    pos_label: Any
    clauses_: list[Conditions]
    _positive: int

    @property
    def pos_label_(self) -> Any:
        return self.classes_[self._positive]

    def _possible_positives(self) -> list[int]:
        labels = self.classes_.tolist()
        if self.pos_label is not None and self.pos_label not in labels:
            raise ValueError(f"pos_label must be None or one of {labels}; got {self.pos_label!r}.")
        return [1, 0] if self.pos_label is None else [labels.index(self.pos_label)]

    def _decide(self, X: NDArray) -> NDArray:
        broken = [negated(clause) for clause in self.clauses_]
        labels = [1 - self._positive] * len(broken) + [self._positive]
        return self.classes_[labels].take(first_terms(X, broken))

    def _describe(self, names: list[str]) -> str:
        texts = []
        for clause in self.clauses_:
            text = " or ".join(self._phrase(condition, names) for condition in clause) or "false"
            texts.append(f"({text})" if len(clause) > 1 else text)
        yes, no = self.classes_[[self._positive, 1 - self._positive]]
        return f"if {' and '.join(texts) or 'true'}: {yes}\nelse: {no}"


@public_in("lt_fast.pac")
@dataclass(eq=False, repr=False, kw_only=True)
class ConjunctionClassifier(Clauses, Searching):
    """A conjunction of literals, or of short clauses, learned from labels that may be noisy.

    Parameters
    ----------
    max_literals : int, default=1
        The most literals in a clause: the k of k-CNF.
    max_thresholds : int, optional
        The quantiles first tried in a column with many values, besides a few in its tails. By
        default 32, or 4 with longer clauses. Those used are then sharpened.
    noise_tolerant : bool, default=True
        If False, the rule agrees with every row, or `fit` fails.
    pos_label : label, optional
        The class for which the conjunction holds. By default, whichever fits better.

    Attributes
    ----------
    pos_label_ : label
    clauses_ : list of tuples of (column, ">" or "<=", threshold)
        A clause holds if any of its conditions does.
    disagreement_ : float
        The share of training labels that the rule contradicts. If the rule is right, it estimates
        the noise rate.

    Examples
    --------
    >>> import numpy as np
    >>> from lt_fast.pac import ConjunctionClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((5000, 20)) < 0.5
    >>> y = (X[:, 3] & ~X[:, 7]) ^ (rng.random(5000) < 0.3)
    >>> print(ConjunctionClassifier().fit(X, y).describe())
    if x3 and not x7: True
    else: False
    """

    pos_label: Any = None

    def _learn(self, X: NDArray, masks: NDArray) -> None:
        rules, self._positive = self._search(X, masks, self._possible_positives())
        self.clauses_ = sorted(negated(term) for term, _ in rules)


@public_in("lt_fast.pac")
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionListClassifier(Searching):
    """A list of rules, of which the first that applies decides, learned despite noisy labels.

    Parameters
    ----------
    max_literals : int, default=1
        The most conditions in a rule. Asking for one value of a column with few counts as one.
    max_thresholds : int, optional
        As for `ConjunctionClassifier`.
    noise_tolerant : bool, default=True
        If False, the list agrees with every row, or `fit` fails.

    Attributes
    ----------
    rules_ : list of (conditions, label)
        A condition is (column, ">" or "<=", threshold). The last rule has none.
    disagreement_ : float
        The share of training labels that the list contradicts.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lt_fast.pac import DecisionListClassifier
    >>> iris = load_iris()
    >>> model = DecisionListClassifier().fit(iris.data, iris.target_names[iris.target])
    >>> print(model.describe(iris.feature_names))
    if petal width (cm) <= 0.8: setosa
    elif petal width (cm) > 1.75: virginica
    elif petal length (cm) <= 4.95: versicolor
    else: virginica
    """

    def _learn(self, X: NDArray, masks: NDArray) -> None:
        rules, default = self._search(X, masks, positives=[])
        if () in (terms := [term for term, _ in rules]):
            rules, default = rules[: terms.index(())], rules[terms.index(())][1]
        labels = self.classes_.tolist()
        self.rules_ = [(term, labels[label]) for term, label in [*rules, ((), default)]]

    def _decide(self, X: NDArray) -> NDArray:
        labels = np.array([label for _, label in self.rules_], self.classes_.dtype)
        return labels.take(first_terms(X, [term for term, _ in self.rules_]))

    def _describe(self, names: list[str]) -> str:
        lines = [
            f"if {' and '.join(self._phrase(condition, names) for condition in term)}: {label}"
            for term, label in self.rules_[:-1]
        ]
        default = self.rules_[-1][1]
        return "\nel".join(lines) + f"\nelse: {default}" if lines else f"always: {default}"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = True
        return tags


@public_in("lt_fast.pac")
@dataclass(eq=False, repr=False, kw_only=True)
class AttributeNoiseClassifier(Clauses):
    """A conjunction of literals, learned from true labels and attributes flipped at random.

    Among positive rows a literal of the target is false only by noise, and any other more often.
    So this keeps the literals that cannot be told from the one that is false least often, after
    Goldman and Sloan. The rule is meant for clean rows. A column with more than two values is
    split near its median.

    Parameters
    ----------
    rate_spread : float, default=0
        The most by which two attributes' noise rates differ.
    pos_label : label, optional
        The class for which the conjunction holds. By default, whichever fits better.

    Attributes
    ----------
    pos_label_ : label
    clauses_ : list
        As for `ConjunctionClassifier`, with one condition each.
    noise_rate_ : float
        The estimated chance that an attribute is flipped.
    """

    rate_spread: float = 0.0
    pos_label: Any = None

    def _check_parameters(self) -> None:
        check_real(self.rate_spread, "rate_spread")

    def _learn(self, X: NDArray, masks: NDArray) -> None:
        variables, (own, *others) = self._choose_variables(X, 1)[0], self._possible_positives()
        counts, n_rows = count(pack(X, variables), masks), sizes(masks)[:, None, None]
        varied = np.flatnonzero(counts.sum(axis=0) % len(X))
        self.clauses_, self.noise_rate_, self._positive = [], 0.0, own
        if not len(varied):
            return
        # By class, variable and sign: the share of rows in which the literal is false.
        false = np.abs(counts[:, varied, None] / n_rows - [1, 0])
        lower, upper = kl_interval(false, n_rows, 1 / (8 * len(varied) * len(X)))
        if others and upper[1 - own].min() + self.rate_spread < lower[own].min():
            self._positive = own = 1 - own
        places, signs = np.nonzero(lower[own] <= upper[own].min() + self.rate_spread)
        self.clauses_ = [(variables.condition(kept),) for kept in 2 * varied[places] + signs]
        self.noise_rate_ = float(np.median(false[own, places, signs]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
