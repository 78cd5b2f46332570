"""LMNN's kernels against their references, on every build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lt_fast._core.tall import first_copies
from lt_fast.lmnn import _hinges, _impostors
from lt_fast.lmnn._hinges import HingeSums, Smoothing, pull_forces, thresholds
from lt_fast.lmnn._impostors import Scanner
from lt_fast.lmnn._neighbors import NeighborIndex, find_targets
from lt_fast.lmnn._panels import empty_panels, group_bounds, grow_tree
from tests.data import blobs
from tests.reference import lmnn as reference
from tests.reference.tall import padded

LAYOUTS = {
    "normal": lambda X: X,
    "decaying": lambda X: X / np.arange(1, X.shape[1] + 1),  # The sieve drops most pairs early.
    "ties": np.round,
    "decimal ties": lambda X: np.round(X) / 10,
    "copies": lambda X: X[np.arange(len(X)) // 4],
    "far clusters": lambda X: X + 1e4 * np.sign(X[:, :1]),  # float32 cannot tell the rows apart.
    "tiny": lambda X: X * 1e-25,  # Squares underflow in float32.
}


@st.composite
def labelled_rows(draw, sizes=(2, 5, 31, 32, 33, 129, 400), layouts=tuple(LAYOUTS)):
    """Rows and their sorted labels."""
    n_rows = draw(st.sampled_from(sizes))
    n_columns = draw(st.sampled_from([1, 2, 7, 16, 17, 25, 50, 110]))
    n_classes = min(draw(st.sampled_from([2, 3, 40])), n_rows)
    X, y = blobs(n_rows, n_columns, n_classes, spread=0.5, seed=draw(st.integers(0, 99)))
    order = np.argsort(y)
    return LAYOUTS[draw(st.sampled_from(layouts))](X)[order], y[order]


def found_targets(X, y, k):
    return find_targets(padded(X), X.shape[1], y, first_copies(padded(X), y), k)


def scanned(X, y, radii):
    pairs = np.concatenate(list(Scanner(y, X.shape[1]).pairs(padded(X), radii)))
    pairs.sort(axis=1)
    return pairs[np.lexsort(pairs.T[::-1])]


@given(labelled_rows(), st.sampled_from([0.002, 0.05, 1]))
def test_the_scan_finds_exactly_the_brute_force_set(build, data, share):
    X, y = data
    rng = np.random.default_rng(0)
    radii = np.quantile(reference.squared_distances(X, X), share) * rng.exponential(size=len(X))
    radii[::7] = 0
    assert_array_equal(scanned(X, y, radii), reference.impostors(X, y, radii))


@given(labelled_rows(), st.sampled_from([-1e-12, 1e-12]))
def test_the_scan_decides_the_boundary_in_float64(build, data, nudge):
    X, y = data
    distances = np.where(y[:, None] != y, reference.squared_distances(X, X), np.inf)
    radii = distances.min(axis=1) * (1 + nudge)
    assert_array_equal(scanned(X, y, radii), reference.impostors(X, y, radii))


@pytest.mark.parametrize("radius", [3.0, 1e3])
def test_paused_tasks_resume_without_loss(build, monkeypatch, radius):
    monkeypatch.setattr(_impostors, "TASKS_PER_CALL", 3)
    monkeypatch.setattr(_impostors, "WORK_PER_CALL", 1e5)
    X, y = blobs(1300, 6, 4)
    radii, y = np.full(len(X), radius), np.sort(y)
    assert_array_equal(scanned(X, y, radii), reference.impostors(X, y, radii))


def test_the_scan_over_many_teams_of_tasks(build):
    X, y = blobs(5000, 3, 6)
    radii, y = np.random.default_rng(0).exponential(0.1, len(X)), np.sort(y)
    assert_array_equal(scanned(X, y, radii), reference.impostors(X, y, radii))


@given(labelled_rows(), st.sampled_from([1, 3, 40]), st.sampled_from([1, 9, 300]))
def test_nearest(build, data, k, n_queries):
    X, rng = data[0], np.random.default_rng(0)
    queries, k = X[rng.integers(len(X), size=(2, n_queries))].mean(axis=0), min(k, len(X))
    distances, indices = NeighborIndex(padded(X), X.shape[1]).nearest(padded(queries), k)
    expected = reference.nearest(X, queries, k)
    assert_array_equal(indices, expected[1])
    assert_allclose(distances, expected[0], rtol=1e-10)


@given(labelled_rows(), st.sampled_from([1, 3, 9]))
def test_targets(build, data, k):
    order = np.random.default_rng(0).permutation(len(data[0]))
    X, y = data[0][order], data[1][order]
    assert_array_equal(found_targets(X, y, k), reference.targets(X, y, k))


def test_targets_through_the_rotation(build):
    X, y = blobs(1500, 20)
    X = np.round(X @ np.random.default_rng(0).normal(size=(20, 20)))
    assert_array_equal(found_targets(X, y, 3), reference.targets(X, y, 3))


@given(labelled_rows())
def test_the_tree_keeps_classes_together_and_panels_hold_their_rows(build, data):
    X, y = data
    order = grow_tree(padded(X), np.arange(len(X)), group_bounds(np.bincount(y))).order
    assert_array_equal(np.sort(order), np.arange(len(X)))
    assert_array_equal(y[order], y)
    packed = empty_panels(*X.shape).fill(padded(X), order)
    panels = X[np.pad(order, (0, -len(X) % 32), "edge")].reshape(-1, 32, X.shape[1])
    panels = panels.astype(np.float32)
    assert_array_equal(packed.values[:, : X.shape[1]], -2 * panels.transpose(0, 2, 1))
    corners = np.stack([panels.min(axis=1), panels.max(axis=1)], axis=1)
    assert_array_equal(packed.boxes[:, :, : X.shape[1]], corners[:, :, :16])


def test_each_row_is_located_in_its_own_panel(build):
    X = padded(blobs(1000, 3)[0].astype(np.float32))
    tree = grow_tree(X, np.arange(1000), np.array([0, 1000]))
    assert_array_equal(tree.locate(X[tree.order]), np.arange(1000) // 32)


@given(
    labelled_rows(sizes=(5, 33, 129), layouts=("normal", "ties", "copies")),
    st.sampled_from([1, 3, 6]),
    st.sampled_from([Smoothing(0.05, 0.5), Smoothing(1.0, 0.1)]),
    st.sampled_from([np.float32, np.float64]),
    st.booleans(),
)
def test_hinges_and_their_gradient(build, monkeypatch, data, k, smoothing, dtype, tabulated):
    monkeypatch.setattr(_hinges, "WIDE", 0 if tabulated else np.inf)
    X, y = data
    d, noise = X.shape[1], 3e4 * np.finfo(dtype).eps
    L = np.random.default_rng(0).normal(size=(1 + d // 2, d)) / d
    targets = np.pad(reference.targets(X, y, k), [(0, 0), (0, -k % 4)], constant_values=-1)
    targets, embedded, rows = targets.astype(np.intc), padded(X @ L.T, dtype), padded(X, dtype)
    limits, radii = thresholds(embedded, targets, smoothing.margin)
    assert_allclose(limits, reference.thresholds(X @ L.T, targets, smoothing.margin), rtol=noise)
    assert_array_equal(radii, limits.max(axis=1))

    copies = 1 + np.arange(len(X)) % 3
    limits = thresholds(embedded, targets, smoothing.margin)
    sums = HingeSums(embedded, limits, copies, smoothing, rows, np.ones_like(rows))
    pairs = np.argwhere(y[:, None] < y).astype(np.intc, order="C")
    for batch in np.array_split(pairs, 2):
        sums.add(batch)
    totals, gradient = reference.hinge_sums(X, y, targets, L, *smoothing, copies)
    assert_allclose(sums.totals, totals, rtol=noise, atol=noise)
    actual = (sums.finish(targets).T @ rows)[:d, :d]
    assert_allclose(actual, gradient, atol=noise * (1 + abs(gradient).max()))

    gaps = reference.target_differences(X, targets)
    actual = (pull_forces(rows, targets, np.ones_like(rows)).T @ rows)[:d, :d]
    assert_allclose(actual, gaps.T @ gaps, atol=noise * len(X))


def test_the_reference_gradient_matches_finite_differences():
    X, y = blobs(30, 3)
    targets, (L, step) = reference.targets(X, y, 2), np.random.default_rng(0).normal(size=(2, 3, 3))
    up, down = (reference.hinge_sums(X, y, targets, L + h * step, 0.3, 0.5) for h in (1e-6, -1e-6))
    assert (up[0][1] - down[0][1]) / 2e-6 == pytest.approx(np.vdot(2 * L @ up[1], step), rel=1e-4)
