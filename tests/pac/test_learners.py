"""What the rule learners find, and how they say it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from lt_fast import pac
from tests.reference import pac as reference

seeds = st.integers(0, 2**32)


def flags(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).random((n_rows, n_columns)) < 0.5


def random_terms(rng, count, length, n_columns):
    def term():
        columns = rng.choice(n_columns, length, replace=False)
        return tuple((column, rng.choice([">", "<="]), 0.5) for column in columns)

    return [term() for _ in range(count)]


@given(seeds, st.integers(1, 2), st.booleans())
def test_a_consistent_rule_is_found_if_there_is_one(seed, length, is_list):
    rng, X = np.random.default_rng(seed), flags(150, 6, seed)
    terms = random_terms(rng, 3, length, 6)
    if is_list:
        y = reference.decide([*zip(terms, [0, 1, 2], strict=True), ((), 1)], X)
    else:
        y = reference.conjunction(terms, X)
    if len(set(y)) > 1:
        kind = pac.DecisionListClassifier if is_list else pac.ConjunctionClassifier
        model = kind(max_literals=length, noise_tolerant=False).fit(X, y)
        assert_array_equal(model.predict(X), y)
        assert model.disagreement_ == 0


@given(seeds, st.integers(1, 2))
def test_predictions_and_disagreement_follow_the_stated_rule(build, seed, length):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=200), rng.integers(4, size=(200, 2)), flags(200, 1)])
    y = (X[:, 0] > -1) & (X[:, 1] != 2) ^ (rng.random(200) < 0.1)
    options = {"max_literals": length, "max_thresholds": 5}
    rules = pac.DecisionListClassifier(**options).fit(X, y)
    clauses = pac.ConjunctionClassifier(**options).fit(X, y)
    assert_array_equal(rules.predict(X), reference.decide(rules.rules_, X))
    assert_array_equal(
        clauses.predict(X) == clauses.pos_label_, reference.conjunction(clauses.clauses_, X)
    )
    for model in rules, clauses:
        assert model.disagreement_ == pytest.approx(1 - model.score(X, y))


def test_a_list_is_recovered_from_noisy_labels_and_printed():
    X = pd.DataFrame(flags(20_000, 30)).add_prefix("c")
    y = np.select([X.c4, ~X.c9, X.c2], ["hot", "cold", "hot"], "cold")
    noisy = np.where(np.random.default_rng(1).random(len(y)) < 0.3, np.roll(y, 1), y)
    model = pac.DecisionListClassifier().fit(X, noisy)
    assert model.describe().startswith("if c4: hot\nelif not c")
    assert len(model.rules_) == 4
    assert model.score(X, y) == 1
    assert model.describe(range(30)).startswith("if 4: hot")
    with pytest.raises(ValueError, match="feature_names must hold 30"):
        model.describe(["a"])


def test_clauses_are_as_short_as_they_can_be():
    X = flags(30_000, 12)
    y = (X[:, 0] & (X[:, 1] | ~X[:, 2])) ^ (np.random.default_rng(1).random(len(X)) < 0.2)
    model = pac.ConjunctionClassifier(max_literals=2).fit(X, y)
    assert model.describe() == "if x0 and (x1 or not x2): True\nelse: False"


def test_labels_that_are_pure_noise_give_no_rule():
    X, y = flags(2000, 300), np.random.default_rng(1).random(2000) < 0.2
    assert pac.DecisionListClassifier().fit(X, y).describe() == "always: False"
    assert pac.ConjunctionClassifier(pos_label=1).fit(X, y).describe().startswith("if false: True")
    assert pac.ConjunctionClassifier().fit(X, ~y).describe().startswith("if true: True")
    assert not pac.ConjunctionClassifier().fit(X, y).predict(X).any()
    with pytest.raises(ValueError, match="noise_tolerant=True"):
        pac.DecisionListClassifier(noise_tolerant=False).fit(X, y)


@pytest.mark.parametrize("kind", [pac.ConjunctionClassifier, pac.AttributeNoiseClassifier])
def test_either_class_can_be_the_conjunction(kind):
    X = flags(3000, 8)
    y = np.where(X[:, 1] & X[:, 2], "a", "b")
    assert kind(pos_label="b").fit(X, y).pos_label_ == "b"
    model = kind().fit(X, y)
    assert model.describe() == "if x1 and x2: a\nelse: b"
    assert model.score(X, y) == 1


def test_real_columns_and_many_classes():
    X, y = load_iris(return_X_y=True)
    assert pac.DecisionListClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


@pytest.mark.parametrize("rate", [0, 0.1])
def test_cuts_between_the_quantiles_are_found(rate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 5))
    y = ((X[:, 0] > 1) | (X[:, 3] < 0)) ^ (rng.random(len(X)) < rate)
    rules = pac.DecisionListClassifier().fit(X, y).rules_
    assert len(rules) == 3
    assert_allclose(sorted(term[0][2] for term, _ in rules[:2]), [0, 1], atol=0.003)


def test_one_code_of_a_column_is_one_condition():
    X = np.random.default_rng(0).integers(9, size=(500, 3))
    assert pac.ConjunctionClassifier().fit(X, X[:, 1] != 4).clauses_ == [
        ((1, "<=", 3.5), (1, ">", 4.5))
    ]


def test_thresholds_reach_rare_and_periodic_values():
    X = np.zeros((100_000, 2))
    X[5::10_000, 0], X[:, 1] = np.arange(1, 11), np.arange(100_000) % 12
    for y in X[:, 0] > 0, X[:, 1] > 6:
        assert pac.DecisionListClassifier().fit(X, y).score(X, y) == 1


def test_neighbouring_floats_are_split():
    for dtype in np.float32, np.float64:
        low = np.nextafter(dtype(1), dtype(2))
        X = np.tile([low, np.nextafter(low, dtype(2))], 20)[:, None]
        assert pac.DecisionListClassifier().fit(X, X[:, 0] > low).score(X, X[:, 0] > low) == 1


def test_too_many_terms_are_refused():
    with pytest.raises(ValueError, match="Lower max_literals"):
        pac.ConjunctionClassifier(max_literals=3).fit(flags(10, 2000), [0, 1] * 5)


def test_attribute_noise_finds_the_literals_and_the_rate():
    clean = pac.Oracle(pac.ProductDistribution(50), lambda X: X[:, 3] & ~X[:, 40], 0)
    X, y = pac.AttributeNoise(clean, 0.35).draw(100_000)
    model = pac.AttributeNoiseClassifier().fit(np.column_stack([X, np.ones(len(X))]), y)
    assert model.describe().startswith("if x3 and not x40: True")
    assert model.noise_rate_ == pytest.approx(0.35, abs=0.01)


@pytest.mark.parametrize("chance", [0.5, 0.002])
def test_a_parity_is_found_even_from_rare_columns(build, chance):
    rng = np.random.default_rng(0)
    X, used = rng.random((20_000, 130)) < chance, rng.random(130) < 0.5
    model = pac.ParityClassifier().fit(X, (X[:, used].sum(axis=1) + 1) % 2)
    assert [column for column, _, _ in model.conditions_] == np.flatnonzero(used).tolist()
    assert model.intercept_
    assert_array_equal(model.predict(X), (X[:, used].sum(axis=1) + 1) % 2)


def test_one_flipped_label_makes_elimination_warn():
    X = flags(1000, 10)
    y = X[:, 0] ^ X[:, 1] ^ (np.arange(1000) == 900)
    with pytest.warns(UserWarning, match="No parity"):
        assert pac.ParityClassifier().fit(X, y).disagreement_ == 0.001


@pytest.mark.parametrize("values", [(False, True), (-1, 1), (1, 2), (0.1, 0.9), (-3.0, 0.5)])
def test_least_disagreement_reads_any_votes(build, values):
    votes, y = flags(300, 70), flags(300, 1, seed=1)[:, 0]
    votes[:, 5], votes[:, 6] = True, False
    X = np.array(values)[votes * 1]
    if isinstance(values[0], float):
        X *= np.random.default_rng(0).uniform(0.9, 1, X.shape)
    model, expected = pac.LeastDisagreementClassifier().fit(X, y), (y != votes.T).mean(axis=1)
    assert_allclose(model.disagreements_, expected)
    assert_array_equal(model.predict(X), votes[:, expected.argmin()])


def test_least_disagreement_over_functions_and_models():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.where(X[:, 1] > 0.5, "up", "down")
    tree = DecisionTreeClassifier().fit(X, y)
    model = pac.LeastDisagreementClassifier([lambda X: X[:, 1] > 0, tree.predict]).fit(X, y)
    assert_allclose(model.disagreements_, [np.mean((X[:, 1] > 0) & (X[:, 1] <= 0.5)), 0])
    assert_array_equal(model.predict(X), y)
    for wrong, message in (lambda X: X[:, 0], "not one of"), (lambda X: X > 0, "one label"):
        with pytest.raises(ValueError, match=rf"hypotheses\[0\].*{message}"):
            pac.LeastDisagreementClassifier([wrong]).fit(X, y)


@pytest.mark.parametrize("order", "CF")
def test_more_than_two_to_the_31_entries(order):
    X, y = np.zeros((2**21 + 64, 1024), bool, order), np.arange(2**21 + 64) >= 2**21 + 10
    X[y, -1] = True
    assert pac.DecisionListClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [pac.ConjunctionClassifier, pac.DecisionListClassifier])
@pytest.mark.parametrize("cut", [2.5, 3.6, -3])
def test_a_class_far_in_a_tail_is_found(kind, cut):
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    assert kind().fit(X, X[:, 0] > cut).disagreement_ == 0


@given(seeds)
def test_a_box_is_always_found(seed):
    X = np.random.default_rng(seed).normal(size=(2000, 5))
    y = (X[:, 0] > -0.3) & (X[:, 1] < 0.7) & (X[:, 2] > -1)
    assert len(pac.ConjunctionClassifier(noise_tolerant=False).fit(X, y).clauses_) == 3


def test_large_offsets_are_printed_in_full_or_do_no_harm():
    steps = np.arange(500)[:, None] % 100
    model = pac.DecisionListClassifier().fit(1000 + steps * 1e-5, steps[:, 0] > 50)
    assert " 1000.000505:" in model.describe()
    assert len(model.fit(17 * 10**17 + steps, steps[:, 0] > 50).rules_) == 1


def test_hypotheses_get_the_rows_as_they_are():
    X = flags(50, 2)
    frame, y = pd.DataFrame(X, columns=["a", "b"]), X.all(axis=1)
    for rows, rule in (X.astype("i2"), lambda X: X[:, 0] & X[:, 1]), (frame, lambda X: X.a & X.b):
        assert pac.LeastDisagreementClassifier([rule]).fit(rows, y).score(rows, y) == 1
    assert pac.Oracle.from_data(frame, y).error(rule) == 0
