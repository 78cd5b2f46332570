"""Each kernel against its NumPy twin, on every build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from lt_fast._kernels.rademacher import hamming, maxplus, sampling
from lt_fast.rademacher import Intervals, Stumps, _enumerations, _matrix, _ordered, exact
from lt_fast.rademacher._enumerations import DistanceTransform, MaxPlus, of_columns
from lt_fast.rademacher._exact import mean_supremum
from lt_fast.rademacher._matrix import Matrix
from lt_fast.rademacher._signs import Fold, bits_of, pack, unpack
from tests.reference import rademacher as reference

both_definitions = pytest.mark.parametrize("absolute", [False, True])
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
}


def random_signs(n_draws, n_samples):
    return np.random.default_rng(1).choice([-1.0, 1.0], (n_draws, n_samples))


@both_definitions
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (9, 64), (13, 65), (17, 3), (16, 130)])
def test_max_plus(build, shape, dtype, absolute):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape) if dtype is np.float64 else rng.integers(-7, 8, shape)
    found = mean_supremum(MaxPlus(values.astype(dtype), Fold.EXTREMES, absolute))
    assert found / shape[0] == pytest.approx(reference.complexity(values, absolute), rel=1e-13)


@both_definitions
@pytest.mark.parametrize(("dtype", "size"), [(np.int8, 127), (np.int16, 32767)])
def test_max_plus_at_the_limit_of_its_type(build, dtype, size, absolute):
    column = np.r_[size - 11, np.ones(11, int)]
    values = np.c_[column, -column, column[::-1]]
    found = mean_supremum(MaxPlus(values.astype(dtype), Fold.EXTREMES, absolute))
    assert found / 12 == pytest.approx(reference.complexity(values, absolute), rel=1e-14)


@pytest.mark.parametrize(("fold", "norm"), [(Fold.SQUARES, 2), (Fold.MAGNITUDES, np.inf)])
@pytest.mark.parametrize("shape", [(2, 1), (14, 70)])
def test_max_plus_norms(build, shape, fold, norm):
    X = np.random.default_rng(0).normal(size=shape)
    expected = reference.linear_suprema(reference.all_signs(shape[0]), X, 1, norm).mean()
    assert mean_supremum(MaxPlus(X, fold, False)) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(("absolute", "centre"), [(False, 0), (True, 0), (True, 1), (True, -0.37)])
@pytest.mark.parametrize(("n_rows", "n_codes"), [(7, 1), (8, 20), (11, 9), (17, 40), (15, 600)])
def test_distance_transform(build, n_rows, n_codes, absolute, centre):
    codes = np.random.default_rng(0).integers(2**n_rows, size=n_codes, dtype=np.uint64)
    expected = reference.complexity(2.0 * bits_of(codes, n_rows) - 1 + centre, absolute)
    found = mean_supremum(DistanceTransform(codes, n_rows, absolute, centre))
    assert found / n_rows == pytest.approx(expected, rel=1e-13, abs=1e-15)


@both_definitions
def test_the_largest_cube_agrees_with_max_plus(build, absolute):
    plus = np.random.default_rng(0).random((21, 5000)) < 0.3
    assert isinstance(of_columns(Matrix(plus, "values"), absolute), DistanceTransform)
    expected = mean_supremum(MaxPlus(plus.astype(np.int8), Fold.EXTREMES, absolute)) / 21
    assert exact(plus, absolute=absolute) == pytest.approx(expected, rel=1e-14)


@both_definitions
def test_items_beyond_32_bits(build, absolute):
    rng = np.random.default_rng(0)
    codes = rng.integers(2**60, size=30, dtype=np.uint64)
    values, item = 2.0 * bits_of(codes, 60) - 1, 2**40 + 2**33 + 5
    for enumeration, sign, both in [
        (MaxPlus(values, Fold.EXTREMES, absolute), -1, True),
        (DistanceTransform(codes, 60, absolute, 0.0), 1, absolute),
    ]:
        size = 2 ** (60 - both) // enumeration.n_items
        signs = sign * (2.0 * bits_of(item * size + np.arange(size), 60).T - 1)
        expected = reference.suprema(np.r_[signs, -signs] if both else signs, values, absolute)
        assert enumeration.item_means(item, 1)[0] == pytest.approx(expected.mean(), rel=1e-13)


@both_definitions
@pytest.mark.parametrize(
    ("levels", "method"),
    [
        ([0, 1], DistanceTransform),
        ([-0.3, 1.7], DistanceTransform),
        ([-1, 0, 1], np.int8),
        ([0, 0.5, 1.25], np.int8),
        (np.arange(-100, 101), np.int16),
        ([0, 1, 1 + 1e-11], np.float64),
        ([0, 1, np.pi], np.float64),
    ],
)
def test_the_method_follows_the_values(build, monkeypatch, levels, method, absolute):
    monkeypatch.setattr(_enumerations, "SMALL_WORK", 0)
    values = np.random.default_rng(0).choice(levels, (12, 200))
    chosen = of_columns(Matrix(values, "values"), absolute)
    assert (chosen.values.dtype if isinstance(chosen, MaxPlus) else type(chosen)) == method
    expected = reference.complexity(values, absolute)
    assert exact(values, absolute=absolute) == pytest.approx(expected, rel=1e-13)


@given(
    data=st.data(),
    shape=st.tuples(st.integers(1, 10), st.integers(1, 40)),
    levels=st.lists(st.integers(-300, 300) | st.floats(-9, 9), min_size=1, max_size=4),
    absolute=st.booleans(),
)
def test_exact_on_any_levels(build, monkeypatch, data, shape, levels, absolute):
    monkeypatch.setattr(_enumerations, "SMALL_WORK", 0)
    values = data.draw(arrays(float, shape, elements=st.sampled_from(levels), fill=st.nothing()))
    expected = reference.complexity(values, absolute)
    assert exact(values, absolute=absolute) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", _matrix.STORED_TYPES)
@pytest.mark.parametrize("shape", [(1, 1), (23, 129), (600, 17)])
def test_survey(build, shape, dtype, layout):
    values = LAYOUTS[layout](np.random.default_rng(0).integers(-100, 100, shape).astype(dtype))
    matrix = Matrix(values, "values")
    found = matrix.row_least, matrix.row_largest, matrix.column_sums, matrix.column_squares
    for ours, expected in zip(found, reference.summary(values), strict=True):
        assert_array_equal(ours, expected)
    lattice = matrix.lattice(255)
    assert_array_equal(lattice.origin + lattice.unit * lattice.levels, values)


def test_one_value_off_the_lattice_is_noticed(build):
    values = np.random.default_rng(0).integers(2, size=(500, 300)).astype(float)
    values[401, 203] = 1 - 1e-12
    assert Matrix(values, "values").lattice(255) is None


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["float64", "float32", "bool", "ten levels", "shifted", "pixels"])
@pytest.mark.parametrize(
    ("shape", "n_draws"), [((1, 1), 1), ((24, 700), 3), ((241, 130), 1100), ((800, 33), 70)]
)
def test_sampled_folds(build, monkeypatch, shape, n_draws, kind, layout):
    monkeypatch.setattr(_matrix, "WORK_PER_CALL", 1e5)
    rng = np.random.default_rng(0)
    values = {
        "float64": rng.normal(size=shape),
        "float32": rng.normal(size=shape).astype(np.float32),
        "bool": rng.random(shape) < 0.9,
        "ten levels": np.minimum(rng.integers(40, size=shape), 10) / 4,
        "shifted": rng.integers(-3, 2, shape),
        "pixels": rng.integers(256, size=shape, dtype=np.uint8),
    }[kind]
    signs = random_signs(n_draws, shape[0])
    signs[0] = 1  # The largest sums that a narrow type must hold.
    matrix, bits, sums = Matrix(LAYOUTS[layout](values), "values"), pack(signs > 0), signs @ values
    close = {"rtol": 1e-5, "atol": 1e-4} if kind == "float32" else {"rtol": 1e-12, "atol": 1e-11}
    assert_allclose(matrix.extremes(bits, False), [sums.max(axis=1), sums.min(axis=1)], **close)
    assert_allclose(np.subtract(*matrix.extremes(bits, True)), np.ptp(sums, axis=1), **close)
    assert_allclose(matrix.fold(bits, Fold.SQUARES), (sums**2).sum(axis=1), **close)
    assert_allclose(matrix.fold(bits, Fold.MAGNITUDES), np.abs(sums).sum(axis=1), **close)


@pytest.mark.parametrize("n_samples", [1, 17, 300])
@pytest.mark.parametrize("whole", [False, True])
def test_sampled_quadratic_forms(build, n_samples, whole):
    K = np.random.default_rng(0).random((n_samples, n_samples))
    K, signs = K.round() if whole else K, random_signs(50, n_samples)
    found = Matrix(K, "K").fold(pack(signs > 0), Fold.QUADRATIC)
    assert_allclose(found, ((signs @ np.triu(K, 1)) * signs).sum(axis=1), atol=1e-10)


def assert_walks_agree(X, signs):
    for kind, values in (Stumps, reference.stump_values), (Intervals, reference.interval_values):
        found = kind(X)._both_ways(pack(signs > 0), centred=False)
        assert_array_equal(found, [reference.suprema(s, values(X)) for s in (signs, -signs)])


@given(
    X=arrays(int, st.tuples(st.integers(1, 30), st.integers(1, 5)), elements=st.integers(0, 6)),
    n_draws=st.integers(1, 130),
)
def test_walks(build, monkeypatch, X, n_draws):
    monkeypatch.setattr(_ordered, "SUPREMA_PER_CALL", 1)
    assert_walks_agree(X, random_signs(n_draws, len(X)))


@given(ties=st.lists(st.sampled_from([1, 2, 30, 126, 127, 128, 900]), min_size=1, max_size=12))
def test_walks_with_ties_and_equal_signs_across_stretches(build, ties):
    column, rng = np.repeat(np.arange(len(ties)), ties), np.random.default_rng(0)
    turns = rng.random((40, len(column))) < np.geomspace(1e-4, 0.5, 40)[:, None]
    assert_walks_agree(column[:, None], np.where(turns.cumsum(axis=1) % 2, -1, 1))


@pytest.mark.parametrize("kind", [Stumps, Intervals])
@pytest.mark.parametrize("n_samples", [32767, 32768, 70_000])
def test_long_walks_do_not_overflow(build, kind, n_samples):
    signs = np.ones((3, n_samples))
    signs[1], signs[2, :100] = -1, -1
    assert_array_equal(kind(np.arange(n_samples)).supremum(signs), n_samples)


def test_more_than_2_to_the_31_values():
    column = np.random.default_rng(0).integers(2, size=2**15 + 1, dtype=np.uint8)
    matrix = Matrix(np.lib.stride_tricks.sliding_window_view(np.tile(column, 3), 2**16), "values")
    signs = random_signs(2, matrix.n_samples)
    assert matrix.stored.size > 2**31
    expected = [np.correlate(np.tile(column, 3), s)[: len(column)].max() for s in signs]
    assert_array_equal(matrix.extremes(pack(signs > 0), False)[0], expected)


def test_packing_round_trip():
    signs = random_signs(5, 61)
    assert_array_equal(unpack(pack(signs > 0), 61), signs)


def test_kernels_refuse_inconsistent_arrays(build):
    scratch, out = np.empty((1, 64), np.uint8), np.empty((1, 1))
    with pytest.raises(ValueError, match="Inconsistent"):
        maxplus.item_means(np.ones((1, 9, 2)), np.ones((5, 32)), 0, 0, False, 0, out, scratch)
    with pytest.raises(ValueError, match="Inconsistent"):
        hamming.item_means(np.ones(1, np.uint64), 9, 3, False, 0, 0, out[0], scratch)
    with pytest.raises(ValueError, match="Inconsistent"):
        sampling.fold_sums(np.ones((99, 2)), np.ones(99), scratch, 0, 1, 1, 0, out, out, scratch)
