"""Matching pursuit, and the auto-encoder built on it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import orthogonal_mp
from threadpoolctl import threadpool_limits

from lt_fast.features import SparseAutoencoder, _pursuit
from lt_fast.features import orthogonal_matching_pursuit as pursue
from lt_fast.features._autoencoder import moments
from tests.reference import features as reference
from tests.test_contract import CONTAINERS

rules = pytest.mark.parametrize("rule", _pursuit.RULES)


def task(n_rows=20, n_columns=37, n_signals=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    return X, rng.normal(size=(n_rows, n_signals))


@pytest.mark.filterwarnings("ignore:Stopped at")
@rules
@settings(max_examples=15)
@given(
    st.integers(0, 2**32), st.sampled_from([1, 6, 37]), st.sampled_from([1, 2, 50]), st.booleans()
)
def test_against_refitting(build, rule, seed, n_columns, n_signals, by_tol):
    X, Y = task(12, n_columns, n_signals, seed)
    options = {"tol": 5.0} if by_tol else {"n_nonzero_coefs": min(4, n_columns)}
    found = pursue(X, np.asfortranarray(Y) if seed % 2 else Y, rule=rule, **options)
    limits = (n_columns, rule, 5.0) if by_tol else (min(4, n_columns), rule)
    for signal in 0, -1:
        assert_allclose(found[:, signal], reference.pursue(X, Y[:, signal], *limits), 1e-8)


@rules
@pytest.mark.parametrize("room", [2**26, 5000])
@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_matrix])
def test_rows_of_the_gram_matrix_on_demand(build, monkeypatch, rule, room, holder):
    X, Y = task(60, 300, 40)
    expected = pursue(X, Y, n_nonzero_coefs=30, rule=rule)
    monkeypatch.setattr(_pursuit, "ROOM", room)
    monkeypatch.setattr(_pursuit, "WORK_PER_CALL", 1e6)
    assert_allclose(pursue(holder(X), Y, n_nonzero_coefs=30, rule=rule), expected, 1e-8)


def test_scikit_learns_rule_gives_its_coefficients():
    X, Y = task(n_signals=30)
    X /= np.linalg.norm(X, axis=0)
    for options in {}, {"n_nonzero_coefs": 8}, {"tol": 2.0, "n_nonzero_coefs": 1}:
        expected = orthogonal_mp(X, Y, **options)
        assert_allclose(pursue(X, Y, rule="correlation", **options), expected, atol=1e-10)
    assert not np.array_equal(pursue(X, Y, tol=2.0) != 0, expected != 0)


@rules
@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6])
def test_nearly_collinear_columns(rule, gap):
    X, _ = task(30, 7)
    y = 9 * X[:, 0] + 5 * X[:, 6] + X[:, 2]
    X[:, 5] = X[:, 0] + gap * X[:, 6]
    X, budget = X[:, :6], 4 if rule == "projection" else 6
    y = y + np.sin(np.arange(30)) / 100
    found, expected = (
        pursue(X, y, n_nonzero_coefs=budget, rule=rule),
        reference.pursue(X, y, budget, rule),
    )
    assert_array_equal(found != 0, expected != 0)
    assert_allclose(X @ found, X @ expected, atol=1e-12 / gap)


@rules
@pytest.mark.parametrize("extreme", [1e6, 1e200])
def test_units_change_nothing(rule, extreme):
    X, Y = task()
    units, expected = np.geomspace(1 / extreme, extreme, 37), pursue(X, Y, rule=rule)
    assert_allclose(pursue(X * units, Y, rule=rule) * units[:, None], expected)
    assert_allclose(pursue(X, Y * extreme, rule=rule) / extreme, expected)


@pytest.mark.parametrize("n_signals", [1, 30])
def test_early_stops_are_told(n_signals):
    X, Y = task(20, 3, n_signals)
    X = np.column_stack([np.zeros(20), X, 7 * X[:, 0], X[:, 1] + X[:, 2]])
    with pytest.warns(UserWarning, match=r"Stopped at 3 features.*short of 5"):
        found = pursue(X, Y, n_nonzero_coefs=5)
    assert not found[[0, 4]].any()
    assert_allclose(X @ found, X @ np.linalg.lstsq(X, Y, rcond=1e-9)[0])
    for count, target in (0, 0 * Y), (1, X[:, [2] * n_signals]):
        with pytest.warns(UserWarning, match=rf"Stopped at {count} features.*short of 2"):
            assert np.count_nonzero(pursue(X, target, n_nonzero_coefs=2)) == count * n_signals


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container(container, tmp_path):
    X, Y = (np.round(part * 20 + 128) for part in task(n_signals=37))
    (tmp_path / "Y").mkdir()
    found = pursue(CONTAINERS[container](X, tmp_path), CONTAINERS[container](Y, tmp_path / "Y"))
    assert_allclose(found, pursue(X, Y), 1e-6)
    assert found.dtype == (np.float32 if container in ("float16", "float32") else np.float64)


def test_a_tol_out_of_reach_is_told_and_one_in_reach_needs_little_room():
    with pytest.warns(UserWarning, match="short of tol"):
        pursue(*task(20, 3), tol=1e-3)
    X = sparse.eye_array(5000, 2**20, format="csc")
    assert pursue(X, X[:, :3].sum(axis=1), tol=1e-6, sparse_output=True).nnz == 3


def test_shapes_and_sparse_output():
    X, Y = task()
    assert (pursue(X, Y[:, 0]).shape, pursue(X, Y[:, :1]).shape) == ((37,), (37, 1))
    found = pursue(X, Y, tol=9.0, sparse_output=True)
    assert_array_equal(found.toarray(), pursue(X, Y, tol=9.0))
    assert found.format == "csc"
    assert found.data.all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((20, 3), np.nan)}, "X contains NaN"),
        ({"Y": np.full(20, np.inf)}, "Y contains infinity"),
        ({"Y": np.ones(19)}, "Y has 19 rows"),
        ({"X": np.ones((0, 3))}, "X must have two axes"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs"),
        ({"tol": -1}, "tol"),
        ({"rule": "best"}, "rule"),
        ({"X": sparse.eye_array(10**5), "Y": np.ones(10**5), "n_nonzero_coefs": 10**5}, "GiB"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        pursue(**(dict(zip("XY", task(), strict=True)) | change))


def test_moments(build):
    X, Y = task(n_signals=90)
    codes = _pursuit.Dictionary(X, 9).encode(Y.T, tol=9.0)
    V = codes.as_dense(37, float)
    for actual, expected in zip(moments(Y.T.copy(), codes, 37), (V.T @ Y.T, V.T @ V), strict=True):
        assert_allclose(actual, expected, atol=1e-10)


def test_a_planted_dictionary_is_recovered():
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(40, 25))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = np.einsum("ik,ikj->ij", rng.normal(size=(4000, 3)), atoms[rng.integers(40, size=(4000, 3))])
    model = SparseAutoencoder(50, 3, random_state=0).fit(X)
    assert np.mean(np.abs(atoms @ model.components_.T).max(axis=1) > 0.99) >= 0.9
    codes = model.transform(X)
    assert_allclose(codes.T, pursue(model.components_.T, X.T, n_nonzero_coefs=3))
    rebuilt = model.inverse_transform(sparse.csr_array(codes))
    assert np.square(X - rebuilt).sum() / np.square(X).sum() == pytest.approx(model.error_)
    assert model.error_ < 0.03


@pytest.mark.parametrize("X", [np.zeros((5, 4)), np.ones((50, 4)), np.eye(4)[:2]])
def test_more_atoms_than_distinct_rows(X):
    model = SparseAutoencoder(9, 2, random_state=0).fit(X)
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-6)


@pytest.mark.parametrize("n_columns", [200, 20_000])
def test_threads_of_either_kind_change_nothing(monkeypatch, n_columns):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    X, Y = task(40, n_columns, 400)
    with threadpool_limits(1):
        expected = pursue(X, Y, n_nonzero_coefs=9)
    with threadpool_limits(5, "openmp"), ThreadPoolExecutor(3) as executor:
        for found in executor.map(lambda _: pursue(X, Y, n_nonzero_coefs=9), range(3)):
            assert_allclose(found, expected, 1e-9)
