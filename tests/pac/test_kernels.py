"""The kernels, against their twins on every build."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lt_fast._kernels.pac import counting, elimination, packing
from lt_fast.pac import _bits
from lt_fast.pac._bits import DTYPES, Variables, pack, pack_flags, survey
from lt_fast.pac._conditions import first_terms
from lt_fast.pac._parity import Equations
from lt_fast.pac._terms import Tally, Terms, count_terms
from tests.reference import pac as reference

seeds = st.integers(0, 2**32)
rows = st.sampled_from([1, 7, 63, 64, 65, 200, 513, 4200])
widths = st.sampled_from([1, 3, 31, 64, 70, 1030])
orders = st.sampled_from("CF")


def table(rng, n_rows, width, dtype, order):
    """Some columns are constant, and some have a third value in a single row."""
    X = rng.integers(rng.integers(1, 4, width), size=(n_rows, width)) * 2
    X[rng.integers(n_rows, size=width), np.arange(width)] += rng.integers(2, size=width)
    return np.array(X if dtype in (np.uint8, np.bool_) else X - 2, dtype, order=order)


@given(seeds, rows, widths, st.sampled_from(DTYPES[:-1]), orders)
def test_survey(build, seed, n_rows, width, dtype, order):
    X = table(np.random.default_rng(seed), n_rows, width, dtype, order)
    for actual, expected in zip(survey(X), reference.ranges(X), strict=True):
        assert_array_equal(actual, expected)


@given(seeds, rows, widths, orders, st.sampled_from([np.nan, np.inf, -np.inf]))
def test_survey_finds_one_bad_value(build, seed, n_rows, width, order, value):
    rng = np.random.default_rng(seed)
    X = table(rng, n_rows, width, rng.choice(DTYPES[:2]), order)
    X[rng.integers(n_rows), rng.integers(width)] = value
    with pytest.raises(ValueError, match="X contains"):
        survey(X)


@given(seeds, rows, widths, st.sampled_from(DTYPES), orders, st.sampled_from([0.02, 0.5, 1, 3]))
def test_packing(build, seed, n_rows, width, dtype, order, share):
    rng = np.random.default_rng(seed)
    X = table(rng, n_rows, width, dtype, order)
    columns = np.sort(rng.choice(width, int(share * width), replace=share > 1))
    limits = rng.choice([-1e300, -200, -2, -0.5, -1e-60, 0, 0.5, 2 - 1e-12, 1e300], len(columns))
    bits = pack(X, Variables(columns, limits))
    assert_array_equal(reference.unpacked(bits, n_rows), reference.variables(X, columns, limits))


def variables_with_a_pair(rng, n_rows, n_variables):
    values = rng.random((n_rows, n_variables)) < rng.choice([0.1, 0.5, 1], n_variables)
    values[:, 0] |= values[:, -1]
    return values, np.array([[0, n_variables - 1]] * (n_variables > 1), np.intp).reshape(-1, 2)


@given(seeds, st.sampled_from([1, 64, 1100, 4097, 17_000]), st.integers(1, 5), st.integers(1, 3))
def test_every_term_is_counted(build, seed, n_rows, n_variables, max_literals):
    rng = np.random.default_rng(seed)
    values, pairs = variables_with_a_pair(rng, n_rows, n_variables)
    masks = rng.random((3, n_rows)) < [[0.2], [0.9], [1]]
    terms = Terms(pack_flags(values.T), max_literals, pairs)
    listed = [terms.literals(index) for index in range(len(terms))]
    assert set(listed[: count_terms(n_variables, max_literals)]) == {
        tuple(2 * v + sign for v, sign in zip(subset, signs, strict=True))
        for size in range(max_literals + 1)
        for subset in combinations(range(n_variables), size)
        for signs in product([0, 1], repeat=size)
    }
    assert_array_equal(terms.count(pack_flags(masks)), reference.counts(values, listed, masks))


@pytest.mark.parametrize("shape", [(1, 1), (2, 4), (4, 3), (5, 1), (9, 5), (70, 2), (4200, 1)])
@pytest.mark.parametrize("n_rows", [1, 70, 2100])
@pytest.mark.parametrize("work", [1, 1e11], ids=["at once", "in batches, on threads"])
def test_counts_follow_changing_masks(build, n_rows, shape, work):
    rng, (n_variables, max_literals) = np.random.default_rng(n_rows), shape
    values, pairs = variables_with_a_pair(rng, n_rows, n_variables)
    terms = Terms(pack_flags(values.T), max_literals, pairs)
    before, after = rng.random((2, 4, n_rows)) < [[[0], [0.5], [1], [1]], [[1], [0.5], [0], [1]]]
    counts = terms.count(pack_flags(before))
    terms.recount(pack_flags(before), pack_flags(after), counts, work)
    assert_array_equal(counts, terms.count(pack_flags(after)))
    some = np.r_[rng.integers(len(terms), size=50), 0, len(terms) - 1]
    listed = [terms.literals(index) for index in some.tolist()]
    assert_array_equal(counts[:, some], reference.counts(values, listed, after))


def test_a_tally_turns_to_the_table_and_stays_right():
    rng = np.random.default_rng(0)
    terms = Terms(pack_flags(rng.random((9, 3000)) < 0.5), 2, np.empty((0, 2), np.intp))
    masks = pack_flags(rng.random((3, 3000)) < 0.5)
    tally = Tally(terms, masks, terms.count(masks))
    for share in [0.01] * 30 + [0.5, 0.01]:
        masks = masks ^ pack_flags(rng.random((3, 3000)) < share)
        assert_array_equal(tally.count(masks), terms.count(masks))
    assert "table" in vars(terms)


@given(seeds, st.sampled_from([1, 64, 130]), st.integers(0, 8))
def test_first_terms(build, seed, n_rows, n_terms):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(n_rows, 5))

    def condition():
        return int(rng.integers(5)), str(rng.choice([">", "<="])), rng.integers(3) + 0.5

    terms = [tuple(condition() for _ in range(rng.choice([0, 1, 2, 2, 3]))) for _ in range(n_terms)]
    rules = [(term, index) for index, term in enumerate([*terms, ()])]
    assert_array_equal(first_terms(X, terms), reference.decide(rules, X))


@given(seeds, st.integers(1, 150), st.sampled_from([1, 5, 63, 64, 140]), st.booleans())
def test_elimination(build, seed, n_rows, width, is_planted):
    rng = np.random.default_rng(seed)
    values = rng.random((n_rows, width)) < rng.choice([0.03, 0.5])
    matrix = np.column_stack([np.ones(n_rows, int), values])
    sides = matrix @ rng.integers(2, size=width + 1) % 2 if is_planted else rng.random(n_rows) < 0.5
    equations = Equations(width, n_rows)
    for part in slice(n_rows // 2), slice(n_rows // 2, None):
        equations.add(values[part], sides[part])
    assert equations.rank == reference.rank(matrix)
    assert equations.is_solvable == (reference.rank(np.c_[matrix, sides]) == equations.rank)
    assert equations.is_solvable == np.array_equal(matrix @ equations.solve() % 2, sides)


def test_batches_change_nothing(monkeypatch):
    X = table(np.random.default_rng(0), 40_000, 70, np.float32, "C")
    variables = Variables(np.arange(70), np.zeros(70))
    monkeypatch.setattr("lt_fast._core.tall.WORK_PER_CALL", 1)
    for rows in X, np.asfortranarray(X):
        assert_array_equal(survey(rows).has_more, reference.ranges(X)[2])
        bits = pack(rows, variables)
        assert_array_equal(_bits.sizes(bits), (X > 0).sum(axis=0))
        assert_array_equal(reference.unpacked(bits, len(X)), X > 0)


def test_kernels_refuse_indices_out_of_range():
    words, far = np.zeros((2, 2), np.uint64), np.array([[4]])
    by_rows, counts = np.zeros((16, 64), np.uint8), np.zeros((2, 4, 1), np.int64)
    calls = [
        lambda: counting.count_subsets(words, far, words, np.empty((2, 1), np.int64), 1),
        lambda: counting.first_terms(words, far, np.empty(128, np.intp), 1),
        lambda: counting.recount(by_rows, words, far, np.arange(2), words, words, counts, 1),
        lambda: counting.recount(
            by_rows, words, 0 * far, 2 * np.arange(2), words, words, counts, 1
        ),
        lambda: packing.pack_columns(np.ones((128, 4)), far[0], np.ones(1), words[:1], 1),
        lambda: packing.survey(np.ones(3), np.array([0, 4]), np.ones((1, 3, 1)), 1),
        lambda: elimination.extend_basis(words, words, np.array([64, 0]), 1),
        lambda: elimination.substitute(words, np.array([0, -1]), words[0, :1]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="Inconsistent"):
            call()
