"""Each guarantee at its own sample size, on distributions made to nearly break it."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from lt_fast import pac
from lt_fast.pac._bits import pack_flags
from lt_fast.pac._search import Search, optimistic
from lt_fast.pac._terms import Terms

EPSILON, DELTA, N_TRIALS = 0.2, 0.1, 500
JUST_ABOVE = EPSILON * 1.01
CUBE = np.array(list(product([False, True], repeat=3)))


def finite(rows, weights, target):
    return pac.Oracle(pac.FiniteDistribution(np.array(rows, bool), weights), target, 0)


def conjunction():
    """Either literal is false on just over epsilon, so neither may be missed."""
    rows = [[1, 1, 0], [1, 1, 1], [0, 1, 1], [1, 0, 0]]
    weights = [0.5 - JUST_ABOVE, 0.5 - JUST_ABOVE, JUST_ABOVE, JUST_ABOVE]
    return finite(rows, weights, lambda X: X[:, 0] & X[:, 1])


def decision_list():
    """Each rule catches more than the one before it."""
    weights = np.where(CUBE, [0.21, 0.3, 0.45], [0.79, 0.7, 0.55]).prod(axis=1)
    return finite(CUBE, weights, lambda X: X[:, 0] | ~X[:, 1] & X[:, 2])


def clauses():
    return finite(CUBE[:4, 1:], [0.29, 0.21, 0.29, 0.21], lambda X: X[:, 0] ^ X[:, 1])


def parity():
    return finite(CUBE, np.where(CUBE[:, 2], JUST_ABOVE, 1 - JUST_ABOVE), lambda X: X.sum(1) % 2)


def votes():
    """The last column is right. Each other errs independently, on just over epsilon."""
    wrong = np.array(list(product([False, True], repeat=9)))
    weights = np.where(wrong, JUST_ABOVE, 1 - JUST_ABOVE).prod(axis=1)
    rows = np.column_stack([wrong, np.zeros(len(wrong), bool)])
    return finite(np.vstack([rows, ~rows]), np.tile(weights, 2), lambda X: X[:, -1])


def frame_the_target(attack):
    """Examples on which every other column is right, and the target's is wrong."""
    X = np.ones_like(attack.X)
    X[:, -1] = False
    return X, X[:, 0]


NOISE = {
    "noise-free": lambda oracle, rate: oracle,
    "classification": pac.ClassificationNoise,
    "attribute": pac.AttributeNoise,
    "malicious": partial(pac.MaliciousNoise, adversary=frame_the_target),
}
CLAIMS = [
    (pac.ConjunctionClassifier(), conjunction, {"noise-free": 0, "classification": 0.2}),
    (pac.ConjunctionClassifier(noise_tolerant=False), conjunction, {"noise-free": 0}),
    (pac.ConjunctionClassifier(max_literals=2), clauses, {"noise-free": 0, "classification": 0.1}),
    (pac.DecisionListClassifier(), decision_list, {"noise-free": 0, "classification": 0.2}),
    (pac.DecisionListClassifier(max_literals=2), clauses, {"noise-free": 0, "classification": 0.1}),
    (pac.ParityClassifier(), parity, {"noise-free": 0}),
    (pac.AttributeNoiseClassifier(), conjunction, {"noise-free": 0, "attribute": 0.1}),
    (
        pac.LeastDisagreementClassifier(),
        votes,
        {"noise-free": 0, "classification": 0.4, "malicious": 0.12},
    ),
]


def failure_rate(learner, oracle, n_samples, epsilon=EPSILON, n_trials=N_TRIALS):
    trials = pac.run_trials(learner, oracle, n_samples, epsilon, n_trials=n_trials)
    assert trials.is_exact
    return 1 - trials.success_rate


@pytest.mark.parametrize(
    ("learner", "make", "model", "rate"),
    [(learner, make, *claim) for learner, make, claims in CLAIMS for claim in claims.items()],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_the_sample_size_is_enough(learner, make, model, rate):
    oracle = NOISE[model](make(), rate)
    setting = {"learner": learner, "n_features": oracle.n_features, "noise_rate": rate}
    n_samples = pac.sample_size(model, EPSILON, DELTA, **setting)
    assert failure_rate(learner, oracle, n_samples) <= DELTA
    assert failure_rate(learner, oracle, 4, n_trials=100) > DELTA
    errors = [pac.guaranteed_error(model, n, DELTA, **setting) for n in (n_samples, n_samples - 1)]
    assert errors[0] <= EPSILON < errors[1]


def test_the_noise_free_size_is_nearly_needed():
    n_samples = pac.sample_size("noise-free", EPSILON, DELTA, n_hypotheses=10)
    assert failure_rate(pac.LeastDisagreementClassifier(), votes(), n_samples * 2 // 3) > DELTA


def test_unequal_attribute_rates_within_the_spread():
    learner = pac.AttributeNoiseClassifier(rate_spread=0.02)
    oracle = pac.AttributeNoise(finite(CUBE[:4, 1:], [0, 1, 1, 1], lambda X: X.all(1)), [0, 0.02])
    n_samples = pac.sample_size(
        "attribute", 0.33, DELTA, learner=learner, n_features=2, noise_rate=0.02
    )
    assert failure_rate(learner, oracle, n_samples, 0.33) <= DELTA
    assert failure_rate(pac.AttributeNoiseClassifier(), oracle, n_samples, 0.33, 20) > 0.9


def test_attribute_rates_of_twice_epsilon_hide_the_target():
    rate = 0.2
    weights, seen = [(1 - rate) / 2, rate / 2, rate / 2, (1 - rate) / 2], []
    for column in 0, 1:
        clean = finite(CUBE[:4, 1:], weights, lambda X, column=column: X[:, column])
        X, y = pac.AttributeNoise(clean, np.eye(2)[column] * rate).draw(400_000)
        seen.append(np.bincount(X @ [1, 2] + 4 * y) / len(y))
    np.testing.assert_allclose(*seen, atol=0.004)
    assert clean.error(lambda X: X[:, 0]) == pytest.approx(rate)


@pytest.mark.filterwarnings("ignore:No parity agrees")
@pytest.mark.parametrize(
    "learner",
    [
        *(learner for learner, _, _ in CLAIMS if getattr(learner, "noise_tolerant", True)),
        lambda oracle, _: (
            pac.learn_by_queries(
                pac.conjunction_by_queries, oracle, 0.1, 0.1, epsilon=0.3, max_queries=4
            ).hypothesis
        ),
    ],
    ids=lambda learner: "by queries" if callable(learner) else repr(learner),
)
def test_the_kearns_li_adversary_defeats_every_learner(learner):
    oracles = pac.kearns_li(EPSILON / (1 + EPSILON) + 0.001, random_state=0)
    worst = max(failure_rate(learner, oracle, 2000, n_trials=100) for oracle in oracles)
    assert worst >= binom.ppf(0.001, 100, 0.5) / 100


def test_the_kearns_li_oracles_give_the_same_examples():
    drawn = [oracle.draw(400_000) for oracle in pac.kearns_li(0.2, random_state=0)]
    shares = [np.bincount(X @ [1, 2] + 4 * y) / len(y) for X, y in drawn]
    np.testing.assert_allclose(*shares, atol=0.004)


@pytest.mark.parametrize("is_list", [False, True])
def test_the_optimistic_list_alone_is_within_its_bound(is_list):
    """The cautious list mostly wins, and would hide a fault in the one that the proof is about."""
    clean = decision_list() if is_list else conjunction()
    X, y = clean.draw(200_000)
    noisy = y ^ (np.random.default_rng(1).random(len(y)) < 0.3)
    terms = Terms(pack_flags(X.T), 1, np.empty((0, 2), np.intp))
    masks = pack_flags(np.stack([~noisy, noisy]))
    search = Search(terms, masks, terms.count(masks), is_list)
    level, n_rules = search.capacity.level(len(y)), search.capacity.max_rules
    least = min(prefix.n_errors for prefix in search.grow(partial(optimistic, level)))
    assert least - (noisy != y).sum() <= np.sqrt(2 * level * n_rules * len(y))


def test_five_literals_among_a_thousand_at_forty_percent_noise():
    def target(X):
        return X[:, 17] & ~X[:, 203] & X[:, 500] & X[:, 777] & ~X[:, 999]

    oracle = pac.ClassificationNoise(pac.Oracle(pac.ProductDistribution(1000), target, 0), 0.4)
    model = pac.ConjunctionClassifier().fit(*oracle.draw(1_000_000))
    assert model.describe().startswith("if x17 and not x203 and x500 and x777 and not x999: True")
    assert model.disagreement_ == pytest.approx(0.4, abs=0.002)


def test_fixed_queries_from_noisy_labels():
    rate, n_samples = 0.3, pac.sample_size("queries", 0.05, DELTA, n_queries=20, noise_rate=0.3)
    # Each query asks if the label equals a fair coin, which has the largest variance.
    agreements = np.random.default_rng(0).binomial(n_samples, 0.5, (N_TRIALS, 20)) / n_samples
    misses = np.abs((agreements - rate) / (1 - 2 * rate) - 0.5).max(axis=1)
    assert (misses > 0.05).mean() <= DELTA < (misses > 0.03).mean()
    assert pac.guaranteed_error("queries", n_samples, DELTA, n_queries=20, noise_rate=rate) <= 0.05


def test_the_reduction_learns_at_an_unknown_rate():
    def learner(oracle, _):
        options = {"epsilon": EPSILON / 2, "delta": DELTA, "max_queries": 6}
        learn = partial(pac.learn_by_queries, pac.conjunction_by_queries, oracle)
        return learn(EPSILON / 12, 0.2, **options).hypothesis

    assert failure_rate(learner, pac.ClassificationNoise(conjunction(), 0.17), 1) <= DELTA


@pytest.mark.parametrize(
    ("model", "setting", "reason"),
    [
        ("classification", {"n_hypotheses": 9, "noise_rate": 0.5}, "impossible.*same distrib"),
        ("malicious", {"n_hypotheses": 9, "noise_rate": 0.091}, "impossible.*Kearns and Li"),
        ("attribute", {"learner": pac.AttributeNoiseClassifier(rate_spread=0.21)}, "Goldman"),
        ("attribute", {"learner": pac.AttributeNoiseClassifier(rate_spread=0.1)}, "below epsilon"),
        ("attribute", {"n_hypotheses": 9}, "AttributeNoiseClassifier has one"),
        ("classification", {"learner": pac.ParityClassifier()}, "statistical queries"),
        ("malicious", {"learner": pac.DecisionListClassifier()}, "LeastDisagreementClassifier"),
        ("noise-free", {"n_hypotheses": 9, "noise_rate": 0.1}, "no noise_rate"),
        ("queries", {"n_hypotheses": 9}, "needs n_queries"),
        ("noise-free", {}, "needs learner or n_hypotheses"),
        ("gaussian", {}, "model must be"),
    ],
)
def test_a_refusal_says_why(model, setting, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        pac.sample_size(model, 0.1, n_features=5, **setting)


def test_the_printed_formulas():
    size = partial(pac.sample_size, epsilon=0.1, delta=0.01, n_hypotheses=10**400)
    level = 402 * np.log(10)
    assert size("noise-free") == np.ceil(level / 0.1)
    assert size("classification", noise_rate=0.25) == np.ceil(2 * (level + np.log(2)) / 0.05**2)
    assert size("malicious", noise_rate=0.05) == np.ceil(level / (0.095**0.5 - 0.05**0.5) ** 2)
    assert pac.guaranteed_error("classification", 3, n_hypotheses=100) == 1
