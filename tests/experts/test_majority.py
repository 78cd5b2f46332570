"""The deterministic rules against rational arithmetic, on every build."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from lt_fast.experts import (
    InfiniteWeightedMajority,
    ShiftingWeightedMajority,
    WeightedMajority,
    _labels,
    _referee,
    _voting,
)
from tests.reference import experts as reference

BETAS = [0.5, 0.25, Fraction(1, 3), 1 / 3, 0.1, 0.75, 0.999, (5**0.5 - 1) / 2, 1e-9, 1e-60]


def make(beta, gamma, priors=None):
    if gamma:
        return ShiftingWeightedMajority(beta, gamma, priors=priors)
    return WeightedMajority(beta, priors=priors)


def assert_exact(advice, outcomes, beta, priors=None, gamma=0):
    rows = [[None if label != label else label for label in row] for row in advice.tolist()]
    expected, weights = reference.weighted_majority(rows, outcomes.tolist(), beta, priors, gamma)
    expected = np.array(expected, float)
    whole, live = make(beta, gamma, priors), make(beta, gamma, priors)
    assert_array_equal(whole.run(advice, outcomes), expected)
    for row, outcome, label in zip(advice, outcomes.tolist(), expected, strict=True):
        assert_array_equal(live.predict(row), label)
        live.update(row, outcome)
    for learner in whole, make(beta, gamma, priors):
        assert_array_equal(learner.predict(advice[:30]), list(map(learner.predict, advice[:30])))
    answered = ~np.isnan(advice.astype(float))
    mistakes = (expected != outcomes) & answered.any(axis=1)
    wrong = (advice != outcomes[:, None]) & answered
    for learner in whole, live:
        assert_allclose(learner.weights_, weights, rtol=1e-10, atol=1e-300)
        assert (learner.mistakes_, learner.n_rounds_) == (mistakes.sum(), len(advice))
        assert_array_equal(learner.expert_mistakes_, wrong.sum(axis=0), strict=True)
        assert_array_equal(learner.regrets_, mistakes * 1 @ answered - wrong.sum(axis=0))


@pytest.mark.parametrize("beta", BETAS, ids=str)
@pytest.mark.parametrize("n_experts", [1, 2, 4, 8])
@pytest.mark.parametrize("gamma", [0, 0.25])
def test_small_pools_are_full_of_ties(build, beta, n_experts, gamma):
    bits = np.random.default_rng(0).integers(2, size=(150, n_experts + 1), dtype=np.uint8)
    assert_exact(bits[:, 1:], bits[:, 0], beta, gamma=gamma)


@pytest.mark.parametrize("n_experts", [31, 64, 65, 200, 1100])
@pytest.mark.parametrize(("n_labels", "gamma"), [(2, 0), (3, 0), (2, 0.4), (300, 0)])
def test_larger_pools(build, n_experts, n_labels, gamma):
    n_rounds = 600 if n_experts < 100 else 40
    labels = np.random.default_rng(0).integers(n_labels, size=(n_rounds, n_experts + 1))
    assert_exact(labels[:, 1:], labels[:, 0], 0.5, gamma=gamma)


@given(
    seed=st.integers(0, 999),
    beta=st.sampled_from(BETAS),
    priors=st.lists(st.sampled_from([1, 2, 3, 0.1, 0.2, 0.3, 1e-40, 1e30]), min_size=1, max_size=7),
    n_labels=st.integers(2, 4),
    gaps=st.sampled_from([0, 0.4]),
    gamma=st.sampled_from([0, 0.1, Fraction(1, 3), 1e-30]),
)
def test_any_priors_labels_and_abstentions(build, seed, beta, priors, n_labels, gaps, gamma):
    rng = np.random.default_rng(seed)
    advice = rng.integers(n_labels, size=(60, len(priors))).astype(float)
    advice[rng.random(advice.shape) < gaps] = np.nan
    assert_exact(advice, rng.integers(n_labels, size=60), beta, priors, gamma)


@pytest.mark.parametrize("beta", [0.5, 0.9])
def test_a_tie_is_broken_by_a_weight_far_below_any_float(build, beta):
    learner = WeightedMajority(beta, priors=[1] * 4)
    stored = learner.__getstate__()
    stored["state"]["shrinks"][:] = 0, 0, 10**12, 10**12 + 1
    learner.__setstate__(stored)
    rows = [
        [0, 1, 1, 0],
        [0, 1, 0, 1],
        [1, 0, 1, 1],
        [1, 0, np.nan, np.nan],
        [np.nan, np.nan, 5, 4],
    ]
    assert [learner.predict(row) for row in rows] == [1, 0, 1, 0, 5]
    assert_array_equal(learner.run(np.array(rows[:3], np.uint8), [1, 0, 1]), [1, 0, 1])


def test_an_expert_far_behind_recovers_exactly(build):
    # The learner errs in every round, which leaves the third expert 1,000 halvings behind.
    burial = np.tile(np.array([[0, 1, 0], [1, 0, 0]], np.uint8), (1000, 1))
    learner = WeightedMajority()
    learner.run(burial, np.ones(2000, np.uint8))
    assert (learner.mistakes_, learner.weights_[2] < 1e-300) == (2000, True)
    predictions = learner.run(np.tile(np.uint8([0, 0, 1]), (10**6, 1)), np.ones(10**6, np.uint8))
    # The two lead by 1,001 halvings together, and the tie goes to the label 0.
    assert_array_equal(predictions, np.arange(10**6) >= 1002)


@pytest.mark.parametrize("n_experts", [5, 64, 130])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_blocks_threads_and_calm_stretches_change_nothing(build, monkeypatch, n_experts, n_labels):
    rng = np.random.default_rng(0)
    outcomes = rng.integers(2, size=9001, dtype=np.uint8)
    stormy = rng.random(9001) < np.repeat([0, 1, 0, 0.002, 0, 0, 0.01, 1, 0, 0], 901)[:9001]
    wrong = rng.random((9001, n_experts)) < np.where(stormy, 0.6, 0.01)[:, None]
    advice = outcomes[:, None] ^ wrong
    advice[5000:5100:7, 0] = n_labels - 1
    live = WeightedMajority()
    expected = []
    for row, outcome in zip(advice.tolist(), outcomes.tolist(), strict=True):
        expected.append(live.predict(row))
        live.update(row, outcome)
    monkeypatch.setattr(_voting, "PART_ENTRIES", 1024)
    for n_threads in 1, 3:
        monkeypatch.setattr(_voting, "threads_for", lambda work, n=n_threads: n)
        learner = WeightedMajority()
        assert_array_equal(learner.run(advice, outcomes), expected)
        assert_array_equal(learner.expert_mistakes_, live.expert_mistakes_)
        assert_array_equal(learner.weights_, live.weights_)


def test_a_wide_pool_against_whole_numbers(build):
    rng = np.random.default_rng(0)
    advice, outcomes = rng.integers(2, size=(60, 50_001), dtype=np.uint8), rng.integers(2, size=60)
    weights, expected = np.full(50_001, 2**45), []
    for row, outcome in zip(advice, outcomes, strict=True):
        expected.append(2 * (weights @ row) > weights.sum())
        weights >>= (row != outcome) & (expected[-1] != outcome)
    assert weights.min() > 0
    with threadpool_limits(2, "openmp"):
        assert_array_equal(WeightedMajority().run(advice, outcomes), expected)


@pytest.mark.parametrize("bitorder", ["big", "little"])
@pytest.mark.parametrize("n_experts", [1, 7, 8, 64, 67, 1000])
def test_packed_advice(build, n_experts, bitorder):
    bits = np.random.default_rng(0).integers(2, size=(700, n_experts + 1), dtype=np.uint8)
    advice, outcomes = bits[:, 1:], bits[:, 0]
    # Whatever lies in the spare bits is ignored.
    packed = np.packbits(np.c_[advice, bits[:, : -n_experts % 8 and 1]], 1, bitorder)
    plain, tight = WeightedMajority(), WeightedMajority()
    found = tight.run_packed(packed, outcomes.tolist(), n_experts, bitorder)
    assert_array_equal(found, plain.run(advice, outcomes), strict=True)
    assert_array_equal(tight.expert_mistakes_, plain.expert_mistakes_)
    assert_array_equal(tight.weights_, plain.weights_)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f4", "f8", "U4"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_labels", [1, 2, 20, 100])
def test_labels_become_their_ranks(build, dtype, order, n_labels):
    table = np.random.default_rng(0).integers(n_labels, size=(37, 91)) - 7
    table[30, 80] = -100  # A label that no sample of the table shows.
    advice, outcomes = table[:, 1:].astype(dtype, order), table[:, 0].astype(dtype)
    if dtype == "f8":
        advice[5, 5], advice[6, 6] = np.nan, -0.0
    coded, (codes, truths) = _labels.encode(advice, outcomes), reference.encode(advice, outcomes)
    ours, expected = np.c_[coded.advice, coded.outcomes], np.c_[codes, truths]
    assert_array_equal(
        np.unique(ours, return_inverse=True)[1], np.unique(expected, return_inverse=True)[1]
    )
    assert_array_equal(coded.decode(coded.advice), advice)


def test_fractions_as_priors_stay_exact():
    assert WeightedMajority(priors=[Fraction(k, 10) for k in (1, 2, 3)]).predict([1, 1, 0]) == 0
    assert WeightedMajority(priors=[0.1, 0.2, 0.3]).predict([1, 1, 0]) == 1


def test_large_integers_are_not_rounded():
    for other in -1, np.nan:
        label = 2**63 + 1
        assert WeightedMajority().run([[label, other, label]], [label])[0] == label


def test_counts_pass_32_bits(build):
    learner = WeightedMajority(priors=[1, 1])
    stored = learner.__getstate__()
    for name in "shrinks", "losses", "loss", "n_rounds":
        stored["state"][name][...] = 2**32 - 1
    learner.__setstate__(stored)
    assert learner.run([[0, 1]] * 2, [1, 1]).tolist() == [0, 1]
    assert (learner.mistakes_, learner.n_rounds_) == (2**32, 2**32 + 1)
    assert learner.expert_mistakes_.tolist() == [2**32 + 1, 2**32 - 1]


@given(
    terms=st.dictionaries(st.integers(0, 40), st.integers(-9, 9), max_size=6),
    beta=st.sampled_from([Fraction(1, 2), Fraction(2, 3), Fraction(0.9)]),
)
def test_the_sign_of_a_polynomial(terms, beta):
    value = sum(term * beta**level for level, term in terms.items())
    assert _referee.sign_of_polynomial(terms, beta) == (value > 0) - (value < 0)


def test_an_interrupt_in_the_referee_changes_nothing(build, monkeypatch):
    def interrupted(terms, beta):
        raise KeyboardInterrupt

    learner = WeightedMajority(priors=[0.1, 0.1, 0.3])
    monkeypatch.setattr(_referee, "sign_of_polynomial", interrupted)
    row = [0, 1, np.nan]
    for call in lambda: learner.update(row, 1), lambda: learner.run([row] * 99, [1] * 99):
        with pytest.raises(KeyboardInterrupt):
            call()
    assert learner.n_rounds_ == learner.mistakes_ == learner.expert_mistakes_.sum() == 0


def hashed(inputs, n):
    return (inputs[:, None] * np.arange(1, n + 1) ** 2) % 1009 % 3


@pytest.mark.parametrize("beta", [0.5, 0.8])
def test_the_infinite_pool(build, beta):
    rng = np.random.default_rng(0)
    inputs = rng.integers(1009, size=300)
    outcomes = np.where(rng.random(300) < 0.1, 0, hashed(inputs, 9)[:, 8])
    weights = {"prior": lambda i: 0.5**i, "tail": lambda i: 2 * 0.5**i}
    expected = reference.infinite_majority(
        lambda x, i: x * i**2 % 1009 % 3, inputs.tolist(), outcomes.tolist(), beta, **weights
    )
    whole, live = (InfiniteWeightedMajority(hashed, beta, history=9, **weights) for _ in "ab")
    assert_array_equal(whole.run(inputs, outcomes), expected)
    for x, outcome, label in zip(inputs, outcomes, expected, strict=True):
        assert live.predict(x) == label
        live.update(x, outcome)
    assert_array_equal(live.history_.weights, whole.history_.weights)
    assert_array_equal(live.regrets_, whole.regrets_)
    assert whole.weights_.argmax() == whole.regrets_.argmax() == 8
    assert whole.mistakes_ <= whole.mistake_bound() < np.inf


def test_the_infinite_pool_stops_at_its_cap():
    learner = InfiniteWeightedMajority(hashed, max_experts=500)
    learner.run([1, 2], [0, 0])
    before = learner.weights_
    with pytest.raises(ValueError, match="max_experts=500"):
        learner.run(np.arange(100), np.full(100, 7))
    assert learner.n_rounds_ == 2
    assert_array_equal(learner.weights_, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": lambda i: 1 / i, "tail": lambda i: 1 / i}, "tail"),
        ({"prior": lambda i: 0 * i, "tail": lambda i: 1 / i}, "prior"),
        ({"prior": lambda i: 1 / i}, "both"),
        ({"pool": lambda inputs, n: inputs}, "shape"),
        ({"pool": None}, "callable"),
    ],
)
def test_a_faulty_pool_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        InfiniteWeightedMajority(**{"pool": hashed} | options).run(range(9), [7] * 9)
