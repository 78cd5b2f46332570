"""The oracles, statistical queries and the experiment runner."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.tree import DecisionTreeClassifier

from lt_fast import pac


def both(X):
    return X[:, 0] & X[:, 1]


def clean(n_features=4, seed=0, chances=0.5):
    return pac.Oracle(pac.ProductDistribution(n_features, chances), both, seed)


WRAPPERS = {
    "none": lambda oracle: oracle,
    "labels": lambda oracle: pac.ClassificationNoise(oracle, [0.1, 0.3]),
    "attributes": lambda oracle: pac.AttributeNoise(oracle, 0.2),
    "bursts": lambda oracle: pac.MaliciousNoise(pac.AttributeNoise(oracle, 0.1), 0.2, None, 9),
}


@pytest.mark.parametrize("noise", WRAPPERS)
def test_seeds_and_pickles_repeat_the_examples(noise):
    def drawn(oracle):
        return np.column_stack(oracle.draw(300))

    first, second, other = (WRAPPERS[noise](clean(seed=seed)) for seed in (1, 1, 2))
    assert_array_equal(drawn(first), drawn(second))
    assert not np.array_equal(drawn(second), drawn(other))
    assert_array_equal(drawn(first.spawn(5)), drawn(other.spawn(5)))
    assert_array_equal(drawn(pickle.loads(pickle.dumps(first))), drawn(first))
    assert first.n_drawn == 600
    assert first.error(both) == 0


def test_coins_have_their_chances_and_are_independent():
    chances = np.array([0, 1e-3, 0.3, 0.5, 0.999, 1])
    X, _ = clean(6, chances=chances).draw(1_000_000)
    assert (np.abs(X.mean(axis=0) - chances) <= 4 * np.sqrt(chances * (1 - chances) / 1e6)).all()
    assert (X[:, 2] & X[:, 3]).mean() == pytest.approx(0.15, abs=0.002)


@pytest.mark.parametrize("n_features", [3, 20])
def test_errors_are_exact_or_close(n_features):
    oracle = clean(n_features, chances=0.3)
    assert oracle.is_exact == (n_features == 3)
    error = oracle.error(lambda X: X[:, 0])
    assert error == pytest.approx(0.21, abs=1e-15 if oracle.is_exact else 0.005)


def test_each_class_and_attribute_has_its_rate():
    X, y = pac.ClassificationNoise(clean(), [0.1, 0.4]).draw(200_000)
    assert_allclose([y[~both(X)].mean(), 1 - y[both(X)].mean()], [0.1, 0.4], atol=0.007)
    X, y = pac.AttributeNoise(clean(chances=1), [0, 0.1, 0.4, 1]).draw(200_000)
    assert_allclose(1 - X.mean(axis=0), [0, 0.1, 0.4, 1], atol=0.004)
    assert y.all()


def test_a_data_set_keeps_its_labels_and_weights():
    X, y = pd.DataFrame({"a": [0, 1, 2, 2]}), pd.Series(["u", "v", "w", "u"])
    oracle = pac.Oracle.from_data(X, y, weights=[1, 1, 2, 0], random_state=0)
    assert oracle.error(lambda X: np.full(len(X), "w")) == 0.5
    noisy = pac.ClassificationNoise(oracle, [0, 0.2, 0.4])
    expected = [[0.25, 0, 0], [0.025, 0.2, 0.025], [0.1, 0.1, 0.3]]
    rows, labels = noisy.draw(200_000)
    assert_allclose(pd.crosstab(rows.a, labels, normalize=True), expected, atol=0.004)
    (tally,) = noisy._tally(10**12)
    shares = np.bincount(3 * tally.X[:, 0] + tally.labels, tally.weights) / 10**12
    assert_allclose(shares, np.ravel(expected), atol=1e-5)


def test_a_classifier_is_a_target_and_a_function_a_distribution():
    tree = DecisionTreeClassifier().fit([[-1], [1]], ["low", "high"])
    X, y = pac.Oracle(lambda n, rng: rng.normal(size=(n, 1)), tree, 0).draw(50)
    assert_array_equal(y, np.where(X[:, 0] > 0, "high", "low"))


def test_the_adversary_sees_the_target_and_the_progress():
    seen = []

    def adversary(attack):
        seen.append((attack.oracle.target, attack.progress, attack.n_drawn))
        return np.full(attack.X.shape, 0.5), np.ones(len(attack.X), int)

    oracle = pac.MaliciousNoise(clean(), 0.25, adversary)
    oracle.draw(100)
    X, y = oracle.draw(40_000, progress="so far")
    assert seen == [(both, None, 0), (both, "so far", 100)]
    assert (X[:, 0] == 0.5).mean() == pytest.approx(0.25, abs=0.01)
    assert_array_equal(y, both(X > 0))


@pytest.mark.parametrize("n_draws", [1, 5000])
def test_bursts_have_their_length_and_rate_across_draws(n_draws):
    oracle = pac.MaliciousNoise(clean(), 0.2, burst_length=25)
    parts = [oracle.draw(100_000 // n_draws) for _ in range(n_draws)]
    hit = np.concatenate([y != both(X) for X, y in parts])
    assert hit.mean() == pytest.approx(0.2, abs=0.025)
    assert hit.sum() / (hit[1:] > hit[:-1]).sum() == pytest.approx(25, rel=0.12)


def ask(function):
    return pac.StatisticalQueryOracle(clean(), 0.1).query(function)


BAD_CALLS = {
    "probabilities must": lambda: pac.ProductDistribution(3, [0.5, 0.5]),
    "weights must": lambda: pac.FiniteDistribution([[0], [1]], [0, np.nan]),
    "X must be finite": lambda: pac.Oracle.from_data([[0], [np.nan]], [0, 1]),
    "y has 3": lambda: pac.Oracle.from_data([[0], [1]], [0, 1, 1]),
    "target gave 2": lambda: pac.Oracle(pac.ProductDistribution(2), lambda X: X.sum(axis=1)),
    "distribution gave 2": lambda: pac.Oracle(lambda n, rng: np.eye(2), both),
    "one for each class": lambda: pac.ClassificationNoise(clean(), [0.1] * 3),
    "from 0 to 1": lambda: pac.AttributeNoise(clean(), -0.1),
    "oracle must be an": lambda: pac.AttributeNoise(None, 0.1),
    "zeros and ones": lambda: pac.AttributeNoise(pac.Oracle.from_data([[2], [3]], [0, 1]), 0).draw(
        1
    ),
    "at least 9": lambda: pac.MaliciousNoise(clean(), 0.9, burst_length=2),
    "adversary must give": lambda: pac.MaliciousNoise(clean(), 0.9, lambda _: (0, 0)).draw(9),
    "in parts": lambda: clean().draw(10**12),
    "Use 'sampled'": lambda: pac.StatisticalQueryOracle(clean(30), 0.1),
    "Raise tolerance": lambda: pac.StatisticalQueryOracle(clean(30), 1e-7, "sampled"),
    "noise-free": lambda: pac.StatisticalQueryOracle(WRAPPERS["labels"](clean()), 0.1),
    "must lie from 0 to 1": lambda: ask(lambda X, y: 2 * y - 1),
    "must give 16 rows": lambda: ask(lambda X, y: 0.5),
    "need at least": lambda: pac.learn_by_queries(
        pac.conjunction_by_queries, clean().draw(99), 0.1, 0
    ),
    "n_trials": lambda: pac.run_trials(pac.ParityClassifier(), clean(), 9, 0.1, n_trials=0),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_is_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD_CALLS[message]()


@pytest.mark.parametrize(
    ("answers", "n_features"), [("exact", 4), ("worst", 4), ("sampled", 4), ("sampled", 20)]
)
def test_answers_are_within_the_tolerance_and_counted(answers, n_features):
    oracle = pac.StatisticalQueryOracle(clean(n_features), 0.02, answers, max_queries=45)
    answer = oracle.query(lambda X, y: y)
    assert answer == {"exact": 0.25, "worst": 0.27}.get(answers, pytest.approx(0.25, abs=0.02))
    assert clean(n_features).error(pac.conjunction_by_queries(oracle)) == 0
    assert oracle.n_queries == 1 + 2 * n_features
    with pytest.raises(RuntimeError, match="max_queries=45"):
        oracle.query(lambda X, y: np.ones((len(X), 40)))


def test_queries_say_nothing_of_a_parity_that_elimination_finds():
    def correlations(subset):
        target = pac.Oracle(pac.ProductDistribution(10), lambda X: X[:, subset].sum(1) % 2, 0)
        assert target.error(pac.ParityClassifier().fit(*target.draw(40))) == 0
        oracle = pac.StatisticalQueryOracle(target, 0.04, "worst")
        return oracle.query(lambda X, y: (X @ weights > weights.sum(axis=0) / 2) == y[:, None])

    weights = np.random.default_rng(0).random((10, 30))
    for subset in list(combinations(range(10), 6))[::30]:
        assert_allclose(correlations(list(subset)), 0.5)


def bisection(oracle):
    """An adaptive learner of a threshold. Answers from a wrong rate can make it fail."""
    low, high, positives = 0.0, 1.0, oracle.query(lambda X, y: y)
    if not positives:
        raise ArithmeticError
    for _ in range(6):
        cut = (low + high) / 2
        above = oracle.query(lambda X, y, cut=cut: X[:, 0] > cut)
        low, high = (cut, high) if above > positives else (low, cut)
    return lambda X: X[:, 0] > low


@pytest.mark.parametrize("source", ["oracle", "arrays"])
def test_the_reduction_runs_an_adaptive_learner(source):
    target = pac.Oracle(lambda n, rng: rng.random((n, 1)), lambda X: X[:, 0] > 0.8, 0)
    noisy = pac.ClassificationNoise(target, 0.2)
    examples = noisy if source == "oracle" else noisy.draw(400_000)
    found = pac.learn_by_queries(bisection, examples, 0.05, 0.32, max_queries=7, epsilon=0.1)
    assert target.error(found.hypothesis) < 0.03
    assert found.disagreement == pytest.approx(0.2, abs=0.03)
    assert found.n_queries == 7
    assert 0 < found.n_abandoned < found.n_guesses


@pytest.mark.parametrize("rate", [0, 0.013, 0.21, 0.4])
def test_some_guess_answers_every_query_within_the_tolerance(rate):
    misses = []

    def learner(oracle):
        answers = oracle.query(lambda X, y: np.column_stack([y == both(X), y != both(X), y]))
        misses.append(np.abs(answers - [1, 0, 0.25]).max())
        return both

    pac.learn_by_queries(learner, pac.ClassificationNoise(clean(), rate), 0.02, 0.4)
    assert min(misses) <= 0.02 < max(misses)


def test_a_learner_that_always_fails_is_heard():
    with pytest.raises(ZeroDivisionError):
        pac.learn_by_queries(lambda oracle: 1 / 0, clean(), 0.1, 0.2)


@pytest.mark.parametrize(
    "learner", [pac.ConjunctionClassifier(), DecisionTreeClassifier()], ids=repr
)
def test_trials_repeat_on_any_number_of_workers(learner, capsys):
    oracle, options = WRAPPERS["bursts"](clean()), {"n_trials": 37, "random_state": 3}
    alone = pac.run_trials(learner, oracle, 60, 0.1, **options)
    shared = pac.run_trials(learner, oracle, 60, 0.1, n_jobs=2, verbose=True, **options)
    assert_array_equal(alone.errors, shared.errors)
    assert "trials" in capsys.readouterr().err
    assert 0 < alone.success_rate < 1
    expected = binomtest(int((alone.errors <= 0.1).sum()), 37).proportion_ci()
    assert_allclose([alone.lower, alone.upper], expected)


def test_the_plot_shows_the_rates_and_the_line_up_to_the_limit():
    def make(rate):
        return pac.MaliciousNoise(
            pac.Oracle(pac.ProductDistribution(4), lambda X: X[:, 2], 0), rate
        )

    learner, ax = pac.LeastDisagreementClassifier(), Figure().subplots()
    assert pac.plot_success(learner, make, [3, 300], [0, 0.6], 0.25, n_trials=20, ax=ax) is ax
    assert_array_equal(ax.collections[0].get_array()[:, 1], [1, 0])
    sizes, rates = ax.lines[0].get_data()
    assert sizes[0] == pac.sample_size("noise-free", 0.25, n_hypotheses=4)
    assert 0.18 < rates[-1] < 0.2


@pytest.mark.parametrize("noise", ["labels", "bursts"])
def test_no_line_is_drawn_without_a_guarantee(noise):
    def make(rate):
        return WRAPPERS[noise](clean())

    learner, ax = pac.ConjunctionClassifier(), Figure().subplots()
    assert not pac.plot_success(learner, make, [5, 9], [0, 0.1], 0.2, n_trials=1, ax=ax).lines


def test_signs_count_as_booleans_and_too_low_a_bound_warns():
    X, y = clean().draw(100)
    signs = pac.Oracle.from_data(2 * X - 1, y)
    assert signs.error(pac.conjunction_by_queries(pac.StatisticalQueryOracle(signs, 0.001))) == 0
    noisy = pac.ClassificationNoise(clean(), 0.3)
    with pytest.warns(UserWarning, match="above max_noise_rate"):
        pac.learn_by_queries(pac.conjunction_by_queries, noisy, 0.01, 0.1)
