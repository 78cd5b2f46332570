"""The sample sizes that the theory gives, and their inverse."""

from collections.abc import Callable
from math import ceil, inf, log, sqrt
from typing import Any

from lt_fast._core.validation import check_choice, check_integer, check_probability, check_real
from lt_fast.pac._capacity import Capacity
from lt_fast.pac._finite import LeastDisagreementClassifier
from lt_fast.pac._parity import ParityClassifier
from lt_fast.pac._rules import AttributeNoiseClassifier, DecisionListClassifier, Searching

MODELS = ("noise-free", "classification", "malicious", "attribute", "queries")
# The rows needed for an error, if there are so many. Some bounds grow with their logarithm.
type Need = Callable[[float, float], float]


class NoGuaranteeError(ValueError):
    pass


def sample_size(
    model: str,
    epsilon: float,
    delta: float = 0.05,
    *,
    learner: Any = None,
    n_features: int | None = None,
    n_hypotheses: int | None = None,
    n_queries: int | None = None,
    noise_rate: float = 0.0,
) -> int:
    """The examples that give an error of at most epsilon, except with probability delta.

    It holds for any distribution, if the target is in the learner's class.

    Parameters
    ----------
    model : {"noise-free", "classification", "malicious", "attribute", "queries"}
    epsilon : float
        The error. For "queries", the tolerance.
    delta : float, default=0.05
    learner, n_features : estimator and int, optional
        One of this module's learners, and the number of columns, each with two values.
    n_hypotheses : int, optional
        In place of a learner: the size of a class searched by least disagreement.
    n_queries : int, optional
        For "queries": how many, fixed in advance and answered from labels with a known noise rate.
    noise_rate : float, default=0
        The rate, or a bound on it.

    Raises
    ------
    ValueError
        If learning is impossible, or this learner has no guarantee in this model. It says why.

    Examples
    --------
    >>> from lt_fast.pac import sample_size
    >>> sample_size("noise-free", 0.1, n_hypotheses=1000)
    100
    >>> sample_size("classification", 0.1, n_hypotheses=1000, noise_rate=0.3)
    13246
    """
    need = _need(model, delta, learner, n_features, n_hypotheses, n_queries, noise_rate)
    epsilon, n_samples = check_probability(epsilon, "epsilon"), 1
    while (needed := need(epsilon, n_samples)) > n_samples:
        if needed == inf:
            raise ValueError(f"epsilon={epsilon} needs more than 1e308 examples.")
        n_samples = ceil(needed)
    return n_samples


def guaranteed_error(
    model: str,
    n_samples: int,
    delta: float = 0.05,
    *,
    learner: Any = None,
    n_features: int | None = None,
    n_hypotheses: int | None = None,
    n_queries: int | None = None,
    noise_rate: float = 0.0,
) -> float:
    """The least epsilon whose `sample_size` is at most `n_samples`, or 1 if there is none.

    Examples
    --------
    >>> from lt_fast.pac import guaranteed_error
    >>> round(guaranteed_error("malicious", 10**6, n_hypotheses=1000, noise_rate=0.1), 3)
    0.113
    """
    need = _need(model, delta, learner, n_features, n_hypotheses, n_queries, noise_rate)
    n_samples, low, high = check_integer(n_samples, "n_samples", at_least=1), 0.0, 1.0
    while low < (middle := (low + high) / 2) < high:
        try:
            is_enough = need(middle, n_samples) <= n_samples
        except NoGuaranteeError:
            is_enough = False
        low, high = (low, middle) if is_enough else (middle, high)
    return high


def _need(
    model: str,
    delta: float,
    learner: Any,
    n_features: Any,
    n_hypotheses: Any,
    n_queries: Any,
    noise_rate: float,
) -> Need:
    check_choice(model, "model", MODELS)
    delta, rate = check_probability(delta, "delta"), check_real(noise_rate, "noise_rate")
    if model == "noise-free" and rate:
        raise ValueError(f"The noise-free model has no noise_rate; got {rate}.")
    if rate >= 0.5:
        raise NoGuaranteeError(
            f"Learning is impossible at noise_rate={rate}: from 0.5 on, two different targets can "
            "give the same distribution of examples."
        )
    wanted = ["n_queries"] if model == "queries" else ["learner", "n_hypotheses"]
    given = {"learner": learner, "n_hypotheses": n_hypotheses, "n_queries": n_queries}
    if [name for name in given if given[name] is not None] not in ([name] for name in wanted):
        raise TypeError(f"The {model} model needs {' or '.join(wanted)}, and none of the others.")
    if model == "queries":
        level = log(2 * check_integer(n_queries, "n_queries", at_least=1)) - log(delta)
        return lambda tolerance, _: _squared(sqrt(level / 2) / tolerance / (1 - 2 * rate))
    if isinstance(learner, LeastDisagreementClassifier):
        learner._check_parameters()
        n_hypotheses = len(learner.hypotheses or []) or check_integer(n_features, "n_features", 1)
    if n_hypotheses is not None and model != "attribute":
        return _finite(model, log(check_integer(n_hypotheses, "n_hypotheses", 1)), delta, rate)
    return _of_learner(model, learner, n_features, delta, rate)


def _squared(value: float) -> float:
    return value * value  # Gives infinity, where ** would raise.


def _finite(model: str, log_size: float, delta: float, rate: float) -> Need:
    level = log_size - log(delta)

    def malicious(epsilon: float, _: float) -> float:
        if (gap := sqrt((1 - rate) * epsilon) - sqrt(rate)) <= 0:
            raise NoGuaranteeError(
                f"Learning is impossible: noise_rate={rate} is not below epsilon / (1 + epsilon) = "
                f"{epsilon / (1 + epsilon):.4g}, past which an adversary makes two targets that "
                "differ by more than epsilon look alike (Kearns and Li)."
            )
        return level / _squared(gap)

    if model == "classification":
        return lambda epsilon, _: _squared(sqrt(2 * (level + log(2))) / epsilon / (1 - 2 * rate))
    return malicious if model == "malicious" else lambda epsilon, _: level / epsilon


def _of_learner(model: str, learner: Any, n_features: Any, delta: float, rate: float) -> Need:
    if isinstance(learner, Searching | ParityClassifier | AttributeNoiseClassifier):
        learner._check_parameters()
        n_features = check_integer(n_features, "n_features", at_least=1)
    if isinstance(learner, Searching):
        is_list = isinstance(learner, DecisionListClassifier)
        capacity = Capacity.of(n_features, learner.max_literals, is_list)
        # The search gives these guarantees only for errors up to a half.
        if model == "noise-free":
            consistent = _finite(model, capacity.log_hypotheses, delta, rate)
            return lambda epsilon, n_samples: consistent(min(epsilon, 0.5), n_samples)
        if model == "classification" and learner.noise_tolerant:
            return lambda epsilon, n_samples: max(
                3 / delta,
                _squared(capacity.excess(n_samples, delta) / min(epsilon, 0.5) / (1 - 2 * rate)),
            )
    if isinstance(learner, ParityClassifier) and model == "noise-free":
        return _finite(model, (n_features + 1) * log(2), delta, rate)
    if isinstance(learner, AttributeNoiseClassifier) and model in ("noise-free", "attribute"):
        return _attribute(n_features, learner.rate_spread, delta, rate)
    if isinstance(learner, type):
        raise TypeError(f"learner must be an instance: pass {learner.__name__}().")
    name = "Least disagreement" if learner is None else type(learner).__name__
    reason = {
        "classification": "Conjunctions and lists have one with noise_tolerant=True. No fast "
        "learner is known for noisy parities, which statistical queries cannot learn.",
        "malicious": "LeastDisagreementClassifier has one.",
        "attribute": "AttributeNoiseClassifier has one.",
    }.get(model, "For a consistent learner, pass n_hypotheses.")
    raise NoGuaranteeError(f"{name} has no guarantee in the {model} model. {reason}")


def _attribute(n_features: int, spread: float, delta: float, rate: float) -> Need:
    """Each share of false values is within t = sqrt(level / (2 positives)) of its mean.

    So a literal that is kept is truly false in at most (4 t + 2 spread) / (1 - 2 rate) of the
    positive rows. If those matter at all, the sample has half its expected number of them.
    """
    n_literals = max(n_features, 2)

    def need(epsilon: float, n_samples: float) -> float:
        if spread > 2 * epsilon:
            raise NoGuaranteeError(
                f"Learning is impossible: rates that differ by rate_spread={spread}, over twice "
                "epsilon, can make two targets look alike (Goldman and Sloan)."
            )
        if (room := epsilon * (1 - 2 * rate) / n_literals - 2 * spread) <= 0:
            raise NoGuaranteeError(
                "The guarantee needs rate_spread below epsilon * (1 - 2 * noise_rate) / "
                f"(2 * n_features) = {room / 2 + spread:.3g}; got {spread}."
            )
        level = log(8 * n_features * n_samples)
        return max(4 / delta, 8 * log(2 / delta) / epsilon, level * _squared(4 / room))

    return need
