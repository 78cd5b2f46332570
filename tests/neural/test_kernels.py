"""The kernels against the reference and against finite differences, on every build."""

from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from lt_fast._kernels.common import tall
from lt_fast.neural import MLPClassifier, MLPRegressor, Network, RecurrentRegressor, _examples
from lt_fast.neural._examples import Examples
from lt_fast.neural._objective import Objective
from lt_fast.neural._scaling import Scaling
from tests.reference import neural as reference

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

HIDDEN = ["identity", "logistic", "tanh", "relu"]
ENDS = [
    *(
        (name, loss)
        for name in [*HIDDEN, "softmax"]
        for loss in ("squared_error", "absolute_error")
    ),
    ("logistic", "log_loss"),
    ("softmax", "log_loss"),
]
TOLERANCE = {np.float32: 3e-5, np.float64: 1e-12}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCE)


def assert_close(actual, expected, tolerance):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1e-3))


def examples_for(net, n_rows, density, rng):
    sizes, last = net.layer_sizes, net.__getstate__()["activations"][-1]
    X = rng.normal(size=(n_rows, sizes[0])) * (rng.random((n_rows, sizes[0])) < density)
    y = (
        rng.integers(sizes[-1], size=n_rows)
        if last == "softmax"
        else rng.random((n_rows, sizes[-1]))
    )
    return X.astype(net.dtype), y, rng.uniform(0.1, 2, n_rows)


@st.composite
def cases(draw, widths=(2, 3, 7, 16, 17, 33, 50, 100, 130), rows=(1, 2, 3, 5, 13, 25, 61)):
    recurrent, (last, loss) = draw(st.booleans()), draw(st.sampled_from(ENDS))
    n_hidden = 1 if recurrent else draw(st.integers(0, 3))
    sizes = [draw(st.sampled_from((1, *widths))) for _ in range(n_hidden + 1)]
    sizes.append(draw(st.sampled_from((2, 3, 5, 18) if last == "softmax" else (1, 2, 5, 18))))
    activations = [draw(st.sampled_from(HIDDEN)) for _ in range(n_hidden)]
    dtype, rng = draw(st.sampled_from(list(TOLERANCE))), np.random.default_rng(draw(st.integers(0)))
    net = Network(
        sizes, activations, last, loss, recurrent=recurrent, dtype=dtype, random_state=rng
    )
    net.weights[0] *= 0.5  # Keeps a linear state from growing.
    n_rows, density = draw(st.sampled_from(rows)), draw(st.sampled_from([0.0, 0.05, 0.3, 1.0]))
    return net, *examples_for(net, n_rows, density, rng), draw(st.booleans())


@given(cases())
def test_outputs_losses_and_gradients(build, case):
    net, X, y, weights, as_sparse = case
    twin, tolerance = reference.copy_of(net), TOLERANCE[net.dtype.type]
    held = sparse.csr_array(X) if as_sparse else X
    assert_close(net.forward(held), reference.forward(twin, X), tolerance)
    assert_close(net.forward(X[0]), reference.forward(twin, X[:1])[0], tolerance)
    loss, gradient = reference.loss_and_gradient(twin, X, y, weights)
    assert_close(net.loss(held, y, weights), loss, tolerance)
    assert_close(net.gradient(held, y, weights), gradient, tolerance)
    target = y[0] if y.ndim == 1 else y[0].astype(net.dtype)
    first = reference.loss_and_gradient(twin, X[:1], y[:1])[1]
    assert_close(net.gradient(X[0], target), first, tolerance)


@given(cases(widths=(2, 5, 17), rows=(1, 3, 14, 27)), st.sampled_from(list(TOLERANCE)))
def test_jacobians_and_curvature(build, case, precision):
    net, X, y, weights, as_sparse = case
    twin, tolerance = reference.copy_of(net), TOLERANCE[net.dtype.type]
    held, expected = sparse.csr_array(X) if as_sparse else X, reference.jacobian(twin, X)
    assert_close(net.jacobian(held), expected, tolerance)
    assert_close(net.jacobian(X[0]), expected[0], tolerance)
    targets = y.reshape(len(X), -1).astype(net.dtype)
    objective = Objective(Examples(net._runner, held, targets, weights), 0)
    point = objective.start()
    least_error = point.value / (10 * net.layer_sizes[-1]) + 1e-12
    assert_close(
        np.triu(objective.curvature(point, precision)),
        np.triu(reference.gauss_newton(twin, X, y, weights, least_error)),
        10 * max(tolerance, TOLERANCE[precision]),
    )


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("hidden", HIDDEN)
@pytest.mark.parametrize(("last", "loss"), ENDS)
def test_derivatives_match_finite_differences(recurrent, hidden, last, loss):
    sizes = [3, 4, 3] if recurrent else [3, 5, 4, 3]
    net = Network(sizes, hidden, last, loss, recurrent=recurrent, random_state=1)
    X, y, weights = examples_for(net, 9, 1.0, np.random.default_rng(0))
    start, gradient, jacobian = net.parameters, net.gradient(X, y, weights), net.jacobian(X)
    for index, nudge in enumerate(1e-6 * np.eye(net.n_parameters)):
        net.parameters = start + nudge
        above = net.loss(X, y, weights), net.forward(X)
        net.parameters = start - nudge
        assert (above[0] - net.loss(X, y, weights)) / 2e-6 == pytest.approx(
            gradient[index], abs=1e-7
        )
        assert_allclose((above[1] - net.forward(X)) / 2e-6, jacobian[..., index], atol=1e-7)


@pytest.mark.parametrize("recurrent", [False, True])
def test_work_in_several_blocks_is_the_same(build, recurrent, monkeypatch):
    net = Network([4, 6, 2], "tanh", recurrent=recurrent, random_state=0)
    X, y, _ = examples_for(net, 50, 1.0, np.random.default_rng(0))
    monkeypatch.setattr(_examples, "TIMELINE_BYTES", 3000)
    monkeypatch.setattr(_examples, "JACOBIAN_BYTES", 9000)
    twin = reference.copy_of(net)
    assert_close(net.forward(X), reference.forward(twin, X), 1e-12)
    for actual, expected in zip(
        net.loss_and_gradient(X, y), reference.loss_and_gradient(twin, X, y), strict=True
    ):
        assert_close(actual, expected, 1e-12)
    assert_close(net.jacobian(X), reference.jacobian(twin, X), 1e-12)


@each_dtype
def test_a_batch_that_is_cut_into_rounds_and_parts(build, dtype):
    net = Network([300, 400, 3], "tanh", dtype=dtype, random_state=0)
    X, y, _ = examples_for(net, 7, 1.0, np.random.default_rng(0))
    gradient = net.gradient(np.tile(X, (2000, 1)), np.tile(y, (2000, 1)))
    expected = reference.loss_and_gradient(reference.copy_of(net), X, y)[1]
    assert_close(gradient, expected, TOLERANCE[dtype])


@each_dtype
@pytest.mark.parametrize(("name", "function"), [("tanh", np.tanh), ("logistic", expit)])
def test_activations_are_accurate_from_tiny_to_huge(build, dtype, name, function):
    net = Network([1, 1], output_activation=name, dtype=dtype)
    net.parameters = [1, 0]
    z = np.r_[np.geomspace(1e-20, 1e30, 3000), np.linspace(0, 30, 3000)]
    z = np.r_[z, -z].astype(dtype)
    expected = function(z.astype(float))
    floor = 0 if name == "tanh" else 5e-18 if dtype is np.float32 else 1e-130
    assert_allclose(net.forward(z[:, None])[:, 0], expected, 8 * np.finfo(dtype).eps, floor)


@each_dtype
@pytest.mark.parametrize(("last", "y"), [("softmax", 1), ("logistic", [0, 1])])
def test_cross_entropy_is_exact_for_a_confident_mistake(build, dtype, last, y):
    net = Network([1, 2], output_activation=last, dtype=dtype)
    net.parameters = [1e4, -1e4, 0, 0]
    assert net.loss([1], y) == 2e4
    assert_allclose(net.gradient([1], y), [1, -1, 1, -1])


def test_cross_entropy_of_thousands_of_labels(build):
    net = Network([1, 3000], output_activation="logistic")
    net.parameters = np.zeros(6000)
    assert net.loss([1], np.ones(3000)) == pytest.approx(3000 * np.log(2))


@given(cases(rows=(5,)), st.integers(1, 3))
def test_steps(build, case, n_steps):
    net, X, y, _, as_sparse = case
    twin, tolerance = reference.copy_of(net), 10 * TOLERANCE[net.dtype.type]
    if twin["recurrent"]:
        with pytest.raises(ValueError, match="not recurrent"):
            net.step(X[0], y[0], 0.01)
        return
    for row in range(len(X)):
        before = reference.loss_and_gradient(twin, X[[row]], y[[row]])[0]
        x = sparse.csr_array(X[[row]]) if as_sparse else X[row]
        assert_close(
            net.step(x, y[[row]] if as_sparse else y[row], 1e-3, n_steps), before, tolerance
        )
        options = {"solver": "sgd", "batch_size": 1, "alpha": 0, "momentum": 0}
        reference.descend(twin, X[[row]], y[[row]], np.ones(1), [1e-3] * n_steps, **options)
    assert_close(net.parameters, reference.parameters(twin), tolerance)


def follow(model, X, y, weights, tolerance, held=None, n_epochs=2):
    """Fit from known weights, and compare the path with the reference's."""
    held = X if held is None else held
    model.set_params(scale=False, warm_start=True, random_state=0, max_iter=1, tol=0)
    model.fit(held, y, weights).set_params(max_iter=n_epochs)
    twin, start, given = reference.copy_of(model.network_), model.network_.parameters, vars(model)
    losses = reference.descend(
        *(twin, X, y, weights, [model.learning_rate_init] * n_epochs),
        **{name: given[name] for name in ("solver", "batch_size", "alpha", "momentum")},
        nesterov=model.nesterovs_momentum,
        repeats=given.get("steps_per_sample", 1),
        dropout=0 if given.get("dropout", "auto") == "auto" else model.dropout,
        key=model._model.seed + model.t_ * (model.n_layers_ - 1),
    )
    model.fit(held, y, weights)
    assert_close(model.network_.parameters - start, reference.parameters(twin) - start, tolerance)
    n_batches = -(-len(X) // model.batch_size)
    squares = sum(np.square(layer).sum() for layer in twin["weights"])
    penalty = model.alpha / 2 * squares * n_batches / weights.sum()
    assert_close(model.loss_, losses[-1] + penalty, tolerance)


RULES = {
    "plain": {"momentum": 0, "alpha": 0},
    "penalty": {"momentum": 0, "alpha": 0.3},
    "Nesterov": {"momentum": 0.8, "alpha": 0.1},
    "heavy ball": {"momentum": 0.8, "alpha": 0.1, "nesterovs_momentum": False},
    "dropout": {"momentum": 0, "alpha": 0, "dropout": 0.3},
}


@each_dtype
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("sizes", "density", "as_sparse"),
    [
        ((5, 3), 1.0, False),
        ((20, 9, 17, 3), 0.5, True),
        ((530, 70, 3), 1.0, False),
        ((530, 100, 3), 0.05, False),
        ((1100, 130, 3), 0.1, True),
    ],
    ids=str,
)
def test_per_sample_descent_follows_the_reference(build, dtype, rule, sizes, density, as_sparse):
    net = Network(sizes, output_activation="softmax", dtype=dtype)
    X, y, weights = examples_for(net, 55, density, np.random.default_rng(0))
    model = MLPClassifier(sizes[1:-1], "tanh", solver="sgd", batch_size=1, shuffle=False)
    model.set_params(learning_rate_init=0.002, **RULES[rule])
    held = sparse.csr_array(X) if as_sparse else X
    follow(model, X, y, weights, 100 * TOLERANCE[dtype], held)


@pytest.mark.parametrize("rule", RULES)
def test_several_steps_on_each_sample(build, rule):
    X, y, weights = examples_for(Network([6, 2]), 30, 1.0, np.random.default_rng(0))
    model = MLPRegressor(8, solver="sgd", batch_size=1, shuffle=False, steps_per_sample=3)
    follow(model.set_params(learning_rate_init=0.01, **RULES[rule]), X, y, weights, 1e-10)


def test_a_long_idle_column_catches_up(build):
    X, y, weights = examples_for(Network([3, 1]), 400, 1.0, np.random.default_rng(0))
    X[3:-3, 0] = 0
    model = MLPRegressor(4, "tanh", solver="sgd", batch_size=1, shuffle=False, momentum=0.99)
    follow(model.set_params(learning_rate_init=1e-4, alpha=0.5), X, y, weights, 1e-10)


@pytest.mark.parametrize("rule", [*RULES, "adam"])
@pytest.mark.parametrize("batch_size", [1, 7, 40, 64])
@pytest.mark.parametrize("density", [0.1, 1.0])
def test_mini_batches_follow_the_reference(build, rule, batch_size, density):
    X, y, weights = examples_for(Network([90, 2]), 64, density, np.random.default_rng(0))
    model = MLPRegressor((60, 5), ("tanh", "logistic"), batch_size=batch_size, shuffle=False)
    options = RULES.get(rule, {"solver": "adam", "alpha": 0.1, "dropout": 0.2})
    follow(
        model.set_params(**{"solver": "sgd", "learning_rate_init": 0.01} | options),
        X,
        y,
        weights,
        1e-9,
    )


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("window", [1, 6, 40])
def test_truncated_backpropagation_through_time(build, solver, window):
    X, y, weights = examples_for(Network([3, 2]), 40, 1.0, np.random.default_rng(0))
    model = RecurrentRegressor(5, solver=solver, batch_size=window, learning_rate_init=0.01)
    follow(model, X, y, weights, 1e-9)


def test_one_epoch_equals_its_single_steps(build):
    net = Network([40, 3], output_activation="softmax")
    X, y, _ = examples_for(net, 100, 0.4, np.random.default_rng(0))
    options = {"solver": "sgd", "batch_size": 1, "scale": False, "shuffle": False}
    model = MLPClassifier(20, momentum=0, alpha=0, learning_rate_init=0.05, **options)
    by_hand = deepcopy(model.partial_fit(X[:1], y[:1], classes=[0, 1, 2]).network_)
    losses = [by_hand.step(row, label, 0.05) for row, label in zip(X, y, strict=True)]
    assert model.partial_fit(X, y).loss_ == pytest.approx(np.mean(losses))
    assert_close(model.network_.parameters, by_hand.parameters, 1e-12)


@each_dtype
@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("n_rows", [1, 9, 2100])
def test_scaling(build, dtype, as_sparse, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (n_rows, 6)) * (rng.random((n_rows, 6)) < [0, 0.1, 0.3, 0.8, 1, 1])
    X[:, 5] = np.where(rng.random(n_rows) < 0.9, 7, 0)
    X, weights = X.astype(dtype), rng.uniform(0.5, 1, n_rows) * (np.arange(n_rows) != 4)
    held = sparse.csr_array(X) if as_sparse else X
    scaling = Scaling.about(held, weights).revised(held, weights, np.float64)
    assert_allclose((scaling.centre, scaling.unit), reference.centres_and_units(X, weights), 1e-12)


@each_dtype
@pytest.mark.parametrize("n_rows", [1, 2, 100])
def test_grams(build, dtype, n_rows):
    rows, parts = np.random.default_rng(0).normal(size=(n_rows, 7)), np.ones((4, 7, 7), dtype)
    tall.add_grams(rows.astype(dtype), parts, 2)
    assert_close(np.triu(parts.sum(axis=0)), np.triu(4 + rows.T @ rows), TOLERANCE[dtype])


def test_a_row_past_two_to_the_31_elements(build):
    net = Network([2**14, 2, 1], "tanh", dtype=np.float32, random_state=0)
    X = np.zeros((2**17 + 2, 2**14), np.float32)  # Only the pages that are read take memory.
    X[-1] = np.random.default_rng(0).normal(size=2**14)
    outputs, _ = Examples(net._runner, X, order=np.array([len(X) - 1])).outputs()
    assert_close(outputs, reference.forward(reference.copy_of(net), X[-1:]), 1e-4)
