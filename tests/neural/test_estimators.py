"""The perceptrons' interface: targets, weights, scaling, streams and fitted attributes."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import (
    load_diabetes,
    load_digits,
    make_friedman1,
    make_multilabel_classification,
)
from threadpoolctl import threadpool_limits

from lt_fast.neural import MLPClassifier, MLPRegressor, plot_loss
from tests.data import blobs
from tests.reference import neural as reference

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_kind = pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
MODES = {
    "auto": {},
    "rows": {"solver": "sgd", "batch_size": 1, "max_iter": 5},
    "lm": {"solver": "lm", "max_iter": 3, "hidden_layer_sizes": 5},
}


def real_outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def odd_units(n_rows=120):
    X, y = blobs(n_rows, 6)
    X[:, 4] *= X[:, 4] > 1
    return X * [1, 1e4, 1e-4, 1, 50, 0] + [0, 0, 0, 1e5, 0, 3], y


def feed(model, X, y, size=1):
    first = {"classes": np.unique(y)} if isinstance(model, MLPClassifier) else {}
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size], y[start : start + size], **first)
    return model


@each_kind
@pytest.mark.parametrize("scale", [False, True])
def test_coefficients_act_on_raw_inputs(kind, scale):
    X, y = odd_units() if scale else blobs()
    model = kind((5, 4), ("tanh", "relu"), scale=scale, max_iter=20).fit(X, y)
    twin = reference.copy_of(model.network_) | {
        "weights": model.coefs_,
        "biases": model.intercepts_,
    }
    expected = real_outputs(model, X).reshape(len(X), -1)
    assert_allclose(reference.forward(twin, X), expected, atol=1e-8)
    assert_allclose(model.network_.forward(X), expected, atol=1e-8)


@each_kind
@pytest.mark.parametrize("scale", [False, True])
def test_assigned_coefficients_take_effect(kind, scale):
    (X, y), rng = odd_units(), np.random.default_rng(0)
    model = kind(4, "tanh", scale=scale, max_iter=1).fit(X, y)
    coefs = [rng.normal(size=array.shape) * 1e-5 for array in model.coefs_]
    intercepts = [rng.normal(size=array.shape) for array in model.intercepts_]
    model.coefs_, model.intercepts_ = coefs, intercepts
    model.coefs_[1] = coefs[1] = coefs[1] * 1e5
    twin = reference.copy_of(model.network_) | {"weights": coefs, "biases": intercepts}
    assert_allclose(real_outputs(model, X + 1).ravel(), reference.forward(twin, X + 1).ravel())
    with pytest.raises(ValueError, match="coefs_ must have the shapes"):
        model.coefs_[0] = np.zeros((2, 2))
    if scale:
        with pytest.raises(ValueError, match="read-only"):
            model.coefs_[0][0, 0] = 7
    else:
        model.coefs_[0][0, 0] = 7
        assert model.coefs_[0][0, 0] == 7


@each_kind
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_give_the_dense_result(kind, mode, form):
    X, y = odd_units()
    model = kind(random_state=0, **MODES[mode])
    expected = real_outputs(model.fit(X, y), X)
    assert_allclose(real_outputs(model.fit(form(X), y), form(X)), expected, atol=1e-4)


def test_repeated_sparse_entries_add_up_and_are_left_alone():
    X = sparse.csr_array(([1.0, 2, 5, 1], [1, 1, 0, 0], [0, 3, 3, 4]), shape=(3, 2))
    model = MLPRegressor(random_state=0).fit(X, [1, 2, 3])
    assert X.nnz == 4
    assert_allclose(model.predict(X), model.fit(X.toarray(), [1, 2, 3]).predict(X.toarray()))


def test_a_wide_sparse_table_is_never_made_dense():
    n_rows, width = 20_000, 500_000  # 80 GB if dense.
    y = np.arange(n_rows) % 2
    columns = np.c_[y, np.random.default_rng(0).integers(2, width, n_rows)].ravel()
    X = sparse.csr_array((np.ones(2 * n_rows), columns, 2 * np.arange(n_rows + 1)), (n_rows, width))
    model = MLPClassifier(4, solver="sgd", batch_size=1, max_iter=2, random_state=0)
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e8), (-1e200, 0)])
def test_the_targets_units_change_nothing(factor, shift):
    X, y = blobs()
    y = np.c_[np.sin(X[:, 0]), X[:, 1] * y]
    expected = MLPRegressor(random_state=0).fit(X, y * np.sign(factor)).predict(X)
    scaled = MLPRegressor(random_state=0).fit(X, y * factor + shift).predict(X)
    tolerance = 1e-4 if abs(factor) < 1e100 else 1  # There the largest gap is the unit.
    assert_allclose((scaled - shift) / abs(factor), expected, atol=tolerance)


def test_rounding_noise_is_not_taken_for_a_signal():
    X, y = blobs()
    X[:, 0] = np.where(y == 0, 0.1 + 0.2, 0.3)
    assert not MLPClassifier(max_iter=2).fit(X, y).coefs_[0][0].any()


@pytest.mark.parametrize("holder", [np.array, pd.DataFrame, sparse.csr_array, lambda y: y > 0])
def test_several_labels_a_row(holder):
    X, y = make_multilabel_classification(200, n_classes=4, random_state=0)
    model = MLPClassifier(dropout=0, random_state=0).fit(X, holder(y))
    assert (model.predict(X) == y).mean() > 0.98
    assert model.predict_proba(X).shape == y.shape
    assert clone(model).partial_fit(X[:1], holder(y[:1])).predict(X).shape == y.shape
    with pytest.raises(ValueError, match="only 0 and 1"):
        model.fit(X, 2 * y - 1)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifiers_take_other_losses(loss, n_classes):
    X, y = blobs(n_classes=n_classes, spread=2)
    assert MLPClassifier(loss=loss, random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("mode", MODES)
def test_class_weights_are_sample_weights(mode):
    X, y = blobs()
    names = np.array(list("abc"))[y[:100]]
    model = MLPClassifier(random_state=0, **MODES[mode])
    balanced = 100 / (3 * np.bincount(y[:100]))
    for class_weight, factors in ({"b": 5, "c": 0}, np.array([1, 5, 0])), ("balanced", balanced):
        expected = (
            model.set_params(class_weight=None)
            .fit(X[:100], names, factors[y[:100]])
            .predict_proba(X)
        )
        actual = model.set_params(class_weight=class_weight).fit(X[:100], names).predict_proba(X)
        assert_allclose(actual, expected, atol=1e-9)
    with pytest.raises(ValueError, match="class_weight names 1"):
        model.set_params(class_weight={1: 2}).fit(X[:100], names)


@pytest.mark.parametrize("streamed", [False, True])
def test_weights_count_in_batches_of_one(streamed):
    X, y, weights = np.zeros((4000, 1)), np.tile([0.0, 1], 2000), np.tile([1, 9], 2000)
    model = MLPRegressor((), solver="sgd", batch_size=1, max_iter=1, random_state=0)
    if streamed:
        for row in range(len(X)):
            model.partial_fit(X[[row]], y[[row]], weights[[row]])
    else:
        model.fit(X, y, weights)
    assert model.predict([[0]]) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("weights", [[1, 2], -np.ones(120), np.zeros(120), [np.nan] * 120, "a"])
def test_bad_weights_are_named(weights):
    with pytest.raises((ValueError, TypeError), match="sample_weight"):
        MLPRegressor().fit(*blobs(), weights)


@each_kind
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_one_bad_value_is_found_wherever_it_is(kind, mode, scale, value, form):
    X, y = blobs(300)
    model = kind(activation="tanh", scale=scale, **MODES[mode] | {"max_iter": 1}).fit(X, y)
    bad, before = X.copy(), pickle.dumps(model)
    bad[-1, -1], unweighted = value, np.arange(300) < 299
    calls = [
        lambda: model.fit(form(bad), y),
        lambda: model.fit(form(bad), y, unweighted),
        lambda: model.fit(X, y, X_val=form(bad), y_val=y),
        lambda: model.predict(form(bad)),
        lambda: model.predict(form(bad[-1:])),
    ]
    if mode != "lm":
        calls.append(lambda: model.partial_fit(form(bad), y))
        calls.append(lambda: model.partial_fit(form(bad[-1:]), y[-1:]))
    for call in calls:
        with pytest.raises(ValueError, match=r"X(_val)? contains (NaN|infinity)"):
            call()
        assert pickle.dumps(model) == before


@each_kind
def test_a_failed_step_in_a_stream_changes_nothing(kind):
    X, y = blobs()
    for options in {"solver": "adam"}, {"solver": "sgd", "batch_size": 1}:
        model = feed(kind(**options), X, y)
        before = pickle.dumps(model)
        for rows, targets in (
            ([[np.nan] * 5], y[:1]),
            (X[:1], [np.nan]),
            (X[:1], ["a"]),
            (X[:2], [1]),
        ):
            with pytest.raises((ValueError, TypeError), match=r"X|y"):
                model.partial_fit(np.array(rows), np.array(targets))
            assert pickle.dumps(model) == before


@each_kind
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_stream_learns_from_one_row_in_any_units(kind, form):
    X, y = blobs(2500, 6, spread=1.5)
    targets = y if kind is MLPClassifier else 1e6 + 1e3 * X[:, 0] * (y == 1)
    raw = X * [1, 1e6, 1e-6, 1, 1, 1] + [0, 0, 0, 1e8, 0, 0]
    model = kind(random_state=0).partial_fit(
        form(raw[:1]), targets[:1], **({"classes": [0, 1, 2]} if kind is MLPClassifier else {})
    )
    assert all(np.isfinite(array).all() for array in model.coefs_ + model.intercepts_)
    feed(model, form(raw[1:2000]), targets[1:2000])
    assert model.score(raw[2000:], targets[2000:]) > (0.9 if kind is MLPClassifier else 0.7)
    plain = feed(kind(random_state=0), X[:2000], targets[:2000])
    assert_allclose(real_outputs(model, raw), real_outputs(plain, X), rtol=1e-5, atol=1e-4)


def test_a_column_that_wakes_late_does_no_harm():
    X, y = blobs(3000, spread=1.5)
    X[:1500, 0], X[1500:, 0] = 0, 1e9 * X[1500:, 0]
    assert feed(MLPClassifier(random_state=0), X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9


@each_kind
def test_revising_a_trusted_scaling_keeps_the_predictions(kind):
    X, y = blobs()
    model = kind(solver="adam", max_iter=20).fit(X, y)
    expected, unit = real_outputs(model, X), model._model.inputs.unit
    model.set_params(learning_rate_init=1e-300).partial_fit(
        2 * X + 3, y if kind is MLPClassifier else 9 * y
    )
    assert (model._model.inputs.unit > 1.5 * unit).all()
    assert_allclose(real_outputs(model, X), expected, atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "sgd", "adam"])
def test_a_stream_may_lack_classes_and_follow_early_stopping(solver):
    X, y = blobs(300)
    model = MLPClassifier(solver=solver, early_stopping=True, random_state=0).fit(X, y)
    n_losses, share = len(model.loss_curve_), model.predict_proba(X)[:, 1].mean()
    for _ in range(20):  # Enough to outlast the fit's momentum.
        model.partial_fit(X[y == 1], y[y == 1])
    assert len(model.loss_curve_) == n_losses + 20
    assert model.predict_proba(X)[:, 1].mean() > share


def test_a_streams_classes_are_checked():
    X, y = blobs()
    model = MLPClassifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="y holds 2, which is not in classes_"):
        model.partial_fit(X, y, classes=[0, 1])
    assert vars(model) == vars(MLPClassifier())
    with pytest.raises(ValueError, match="differs"):
        model.partial_fit(X, y, classes=[2, 1, 0]).partial_fit(X, y, classes=[0, 1, 2, 3])
    assert not hasattr(MLPClassifier(solver="lm"), "partial_fit")


@each_kind
@pytest.mark.parametrize("options", [{"dropout": 0.2}, {"solver": "sgd", "batch_size": 1}], ids=str)
@pytest.mark.parametrize("size", [1, 250])
def test_a_pickled_stream_goes_on_as_if_never_stopped(kind, options, size):
    X, y = odd_units(600)
    model = feed(kind(random_state=0, **options), X[:300], y[:300], size)
    copies = pickle.loads(pickle.dumps(model)), deepcopy(model)
    expected = real_outputs(feed(model, X[300:], y[300:], size), X)
    for other in copies:
        assert_array_equal(real_outputs(feed(other, X[300:], y[300:], size), X), expected)


def test_parameters_set_during_a_stream_take_effect():
    X, y = blobs()
    model = feed(MLPRegressor(scale=False), X, y)
    before = model.predict(X)
    model.learning_rate_init = 1e-300
    assert_array_equal(model.partial_fit(X[:1], y[:1]).predict(X), before)
    for name, value in {"hidden_layer_sizes": 3, "activation": "tanh", "scale": True}.items():
        with pytest.raises(ValueError, match=f"{name} has changed"):
            deepcopy(model).set_params(**{name: value}).partial_fit(X, y)


@pytest.mark.parametrize("mode", MODES)
def test_a_warm_start_goes_on_from_the_last_fit(mode):
    X, y = odd_units()
    model = MLPRegressor(warm_start=True, dropout=0, random_state=0, **MODES[mode]).fit(X, y)
    first = list(model.loss_curve_)
    model.fit(X, y)
    assert model.loss_curve_[: len(first)] == first
    assert model.loss_curve_[len(first)] < first[0]


def test_early_stopping_holds_out_a_share_of_each_class_and_never_trains_on_it():
    X, y = blobs(200, 30, n_classes=2, spread=0)
    y[0] = 2  # A class of one row stays in training.
    model = MLPClassifier(early_stopping=True, dropout=0, max_iter=60, n_iter_no_change=np.inf)
    model.set_params(random_state=0).fit(X, y)
    assert model.t_ == 180 * model.n_iter_
    assert model.loss_curve_[-1] < 0.01 < 1 < model.validation_loss_curve_[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "lm", "dropout": 0.5}, "dropout needs"),
        ({"solver": "adam", "alpha": "bayesian"}, "bayesian"),
        ({"solver": "sgd", "steps_per_sample": 2}, "batch_size=1"),
        ({"activation": ["relu", "tanh"]}, "activation names 2 layers"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, "the limit is"),
        ({"momentum": 1.5}, "momentum"),
        ({"early_stopping": True, "validation_fraction": 0.999}, "early_stopping leaves"),
    ],
    ids=str,
)
def test_parameters_that_clash_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor(**options).fit(*blobs())


@pytest.mark.parametrize(
    "options", [{"batch_size": 1}, {"batch_size": 40}, {"solver": "lm"}], ids=str
)
def test_the_thread_count_changes_no_solvers_result(options, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")  # Allows more threads than CPUs.
    X, y = load_digits(return_X_y=True)
    X, hidden = (X, 4) if "solver" in options else (np.tile(X, 18), 100)
    model = MLPClassifier(hidden, max_iter=2, random_state=0, **{"solver": "sgd"} | options)
    results = []
    for n_threads in 1, 2, 5:
        with threadpool_limits(n_threads, "openmp"):
            results.append(model.fit(X, y).predict_proba(X))
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])


def test_progress_is_shown_only_when_asked(capsys):
    MLPRegressor(max_iter=3).fit(*blobs())
    assert capsys.readouterr() == ("", "")
    MLPRegressor(max_iter=3, verbose=True).fit(*blobs())
    assert "3/3" in capsys.readouterr().err


def test_the_plot_shows_both_curves_and_the_weights_kept():
    model = MLPClassifier(early_stopping=True, random_state=0).fit(*blobs())
    training, validation, kept = plot_loss(model, ax=Figure().subplots()).lines
    assert list(training.get_ydata()) == model.loss_curve_
    assert list(validation.get_ydata()) == model.validation_loss_curve_
    assert kept.get_xdata()[0] == 1 + np.argmin(model.validation_loss_curve_)


@pytest.mark.parametrize("quiet", [1e-2, 1e-4])
@pytest.mark.parametrize("size", [1, 50])
def test_a_column_that_starts_quiet_does_no_harm(quiet, size):
    X = np.random.default_rng(1).normal(size=(4000 if size == 1 else 40_000, 4))
    y, seen = 2 * X[:, 0] + np.sin(X[:, 1]), X.copy()
    seen[:100, 3] *= quiet
    assert feed(MLPRegressor(random_state=0), seen, y, size).score(X, y) > 0.98


def test_both_classes_keep_their_small_chances():
    X, y = blobs(n_classes=2, spread=4)
    model = MLPClassifier(random_state=0).fit(np.float32(X), y)
    logs = model.predict_log_proba(np.float32(X))
    assert np.isfinite(logs).all()
    assert (logs.min(axis=0) < np.log(2.0**-25)).all()  # Which 1 - p cannot be.


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e8), (1e39, 0)])
def test_float32_rows_do_not_cost_the_targets_their_digits(factor, shift):
    X = np.float32(blobs()[0])
    y = X[:, 0].astype(float) * factor + shift
    assert MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.98


def test_views_stay_live_through_later_fits():
    X, y = blobs(500)
    model = MLPRegressor(5, solver="sgd", scale=False, warm_start=True, max_iter=2).fit(X, y)
    view = model.coefs_[0]
    model.partial_fit(X, y).fit(X, y)
    view[:] = 0
    assert np.ptp(model.predict(X)) == 0


def test_the_default_suits_a_deep_regressor_and_a_small_one_on_noise():
    X, y = make_friedman1(1000, random_state=0)
    assert (
        MLPRegressor((100,) * 3, random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:])
        > 0.95
    )
    X, y = load_diabetes(return_X_y=True)
    assert MLPRegressor(5, "tanh", max_iter=1).fit(X[:265], y[:265]).solver_ == "adam"


@each_kind
@pytest.mark.parametrize("mode", MODES)
def test_an_interrupted_warm_start_changes_nothing(kind, mode):
    def interrupt(estimator, n_iter):
        raise KeyboardInterrupt

    X, y = blobs()
    model = kind(warm_start=True, **MODES[mode]).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callback=interrupt).fit(2 * X, y)
    assert pickle.dumps(model.set_params(callback=None)) == before
