"""The tall-matrix kernels, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lt_fast._core import tall
from lt_fast._kernels.common import tall as kernels
from tests.reference import tall as reference

sizes = st.sampled_from([1, 2, 7, 16, 33, 385, 2100])
widths = st.integers(1, 40)
dtypes = st.sampled_from([np.float32, np.float64])


@given(n_rows=sizes, n_in=widths, n_out=widths, dtype=dtypes)
def test_products(build, n_rows, n_in, n_out, dtype):
    rng = np.random.default_rng(n_rows)
    X, matrix = rng.normal(size=(n_rows, n_in)), rng.normal(size=(n_in, n_out))
    rows = tall.gather(X, np.zeros(n_in), out=tall.padded_zeros(n_rows, n_in, dtype))
    product, noise = tall.multiply(rows, matrix), 1000 * np.finfo(dtype).eps
    assert product.dtype == dtype
    assert_allclose(product, reference.padded(X @ matrix, dtype), atol=noise)
    assert_allclose(tall.cross(rows, product, (n_in, n_out)), X.T @ X @ matrix, atol=noise * n_rows)
    tall.clear(product)
    assert not product.any()


def test_products_split_into_several_calls(monkeypatch):
    monkeypatch.setattr(tall, "WORK_PER_CALL", 1)
    X = np.random.default_rng(0).normal(size=(1700, 8))
    assert_allclose(tall.cross(X, tall.multiply(X, np.eye(8)), (8, 8)), X.T @ X)


@given(n_rows=sizes, width=widths)
def test_gather(build, n_rows, width):
    rng = np.random.default_rng(width)
    X, order = rng.normal(size=(n_rows, width)), rng.integers(n_rows, size=50)
    gathered = tall.gather(X, X[0], 0.5, order)
    assert_array_equal(gathered, reference.padded((X[order] - X[0]) * 0.5, np.float64))
    assert gathered.ctypes.data % 64 == 0


@given(n_rows=sizes, width=widths)
def test_summarize(build, n_rows, width):
    X = np.random.default_rng(width).normal(size=(n_rows, width))
    expected = X.min(axis=0), X.max(axis=0), X.mean(axis=0), (X**2).mean(axis=0)
    assert_allclose(tall.summarize(X), expected, atol=1e-14)


@given(n_rows=sizes, width=st.integers(1, 6))
def test_first_copies(build, n_rows, width):
    rng = np.random.default_rng(width)
    X, groups = rng.choice([0.0, -0.0, 1.0, 2.0], (n_rows, width)), rng.integers(3, size=n_rows)
    assert_array_equal(tall.first_copies(X, groups), reference.first_copies(X, groups))


def test_first_copies_does_not_trust_the_hash(monkeypatch):
    monkeypatch.setattr(kernels, "hash_rows", lambda rows, hashes, n_threads: hashes.fill(0))
    X, groups = np.array([[1.0], [2.0], [1.0], [1.0]]), np.array([0, 0, 0, 1])
    assert_array_equal(tall.first_copies(X, groups), [0, 1, 0, 3])


def test_offsets_past_32_bits_do_not_wrap(tmp_path):
    # The file is sparse, so only the rows that are touched take space.
    rows = np.memmap(tmp_path / "rows", np.float64, "w+", shape=(2**21 + 2, 1024))
    rows[-1] = 7
    gathered = tall.gather(rows, np.zeros(1024), order=np.array([len(rows) - 1, 1]))
    assert_array_equal(gathered[:, -1], [7, 0])


def test_inconsistent_arrays_are_refused():
    with pytest.raises(ValueError, match="indices of rows"):
        tall.gather(np.zeros((3, 2)), np.zeros(2), order=np.array([3]))
    with pytest.raises(ValueError, match="a column for each row"):
        tall.multiply(np.zeros((3, 8)), np.zeros((9, 2)))
