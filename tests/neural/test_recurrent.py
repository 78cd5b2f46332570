"""The Elman network's state, series and forecasts."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.datasets import series as stored_series
from lt_fast.neural import RecurrentRegressor
from tests.reference import neural as reference

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TIME = np.arange(700)
WAVES = np.c_[100 + 20 * np.sin(TIME / 3), np.cos(TIME / 5) / 1000]
each_horizon = pytest.mark.parametrize("horizon", [1, 4])


def quick(**options):
    return RecurrentRegressor(6, max_iter=3, random_state=0, **options)


def test_predictions_follow_the_formula_in_raw_units():
    model = quick().fit(WAVES, WAVES[:, 0] ** 2)
    twin = reference.copy_of(model.network_) | {
        "weights": model.coefs_,
        "biases": model.intercepts_,
    }
    steps = reference.traces(twin, WAVES)
    assert_allclose(model.predict(WAVES), [outputs[0] for *_, outputs in steps])
    assert_allclose(model.state_, steps[-1][0][-1], atol=1e-12)


@pytest.mark.parametrize(("horizon", "y"), [(1, TIME[:500]), (1, None), (4, None)])
def test_the_state_is_carried_between_calls(horizon, y):
    model = quick(horizon=horizon).fit(WAVES[:500], y)
    whole, state = model.predict(WAVES), model.state_
    assert_allclose(model.predict(WAVES[500:], resume=True), whole[500:])
    assert_array_equal(model.state_, state)
    model = pickle.loads(pickle.dumps(model))
    pieces = [model.advance(rows) for rows in np.split(WAVES[500:], [1, 2, 5, 100])]
    assert_allclose(np.concatenate(pieces), whole[500:])
    assert not model.reset_state().state_.any()
    assert_allclose(np.concatenate([model.advance(WAVES[:2]), model.advance(WAVES[2:])]), whole)


@each_horizon
def test_a_forecast_feeds_its_outputs_back(horizon):
    model = quick(horizon=horizon).fit(WAVES)
    ahead, known = model.forecast(11), WAVES
    while len(known) < len(WAVES) + 11:
        known = np.r_[known, model.predict(known)[-1].reshape(horizon, 2)]
    assert_allclose(ahead, known[len(WAVES) :][:11])
    assert_array_equal(model.forecast(11), ahead)


@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.DataFrame, np.float32])
def test_a_flat_series_is_forecast(holder):
    model = RecurrentRegressor(horizon=12, random_state=0).fit(holder(WAVES[:600, 0]))
    assert_allclose(model.forecast(12), WAVES[600:612, 0], atol=2)
    assert model.score(holder(WAVES[:, 0])) > 0.98


@each_horizon
@pytest.mark.parametrize("size", [1, 3, 50])
def test_a_stream_trains_on_the_same_rows_as_a_fit(horizon, size):
    options = {"solver": "sgd", "batch_size": 1, "scale": False, "momentum": 0, "horizon": horizon}
    series = np.sin(TIME[:200] / 3)
    streamed = quick(**options)
    for start in range(0, 200, size):
        streamed.partial_fit(series[start : start + size])
    # The first row stands in for those before it.
    fitted = quick(**options).set_params(max_iter=1).fit(np.r_[[series[0]] * horizon, series])
    assert_allclose(streamed.network_.parameters, fitted.network_.parameters, atol=1e-12)


@each_horizon
def test_validation_follows_on_from_the_training_rows(horizon):
    series = WAVES[:, 0] / 100
    model = quick(horizon=horizon, scale=False).fit(series[:500], X_val=series[500:])
    ahead = np.lib.stride_tricks.sliding_window_view(series[1:], horizon)
    errors = (model.predict(series)[:-horizon].reshape(ahead.shape) - ahead)[-200:]
    assert min(model.validation_loss_curve_) == pytest.approx(np.square(errors).sum() / 400)


def test_early_stopping_holds_out_the_last_rows():
    y = np.r_[np.zeros(630), np.full(70, 10)]
    model = quick(early_stopping=True).fit(WAVES, y)
    assert not model.predict(WAVES).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(WAVES, TIME).forecast(3), "without y"),
        (lambda model: model.fit(WAVES).reset_state().forecast(3), "advance"),
        (lambda model: model.fit(WAVES).forecast(0), "n_steps"),
        (lambda model: model.fit(WAVES).partial_fit(WAVES, TIME), "as in the earlier fit"),
        (lambda model: model.set_params(horizon=2).fit(WAVES, TIME), "horizon is for a series"),
        (lambda model: model.set_params(horizon=5).fit(WAVES[:5]), "n_samples=5"),
        (lambda model: model.fit([1, np.nan, 3]), "X contains NaN"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(quick())


@pytest.mark.parametrize("method", ["advance", "partial_fit"])
def test_a_bad_row_leaves_the_state(method):
    model = quick(horizon=3).fit(WAVES)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="X contains NaN"):
        getattr(model, method)(np.r_[WAVES, [[0, np.nan]]])
    assert pickle.dumps(model) == before


@pytest.mark.skipif("LT_FAST_DATA" not in os.environ, reason="needs LT_FAST_DATA")
@pytest.mark.parametrize("seed", range(5))
def test_sunspots_a_year_ahead_beat_persistence(seed):
    series = stored_series("sunspots_monthly")
    cut = len(series) * 4 // 5
    model = RecurrentRegressor(horizon=12, random_state=seed).fit(series[:cut])
    errors = model.predict(series)[cut - 12 : -12, -1] - series[cut:]
    assert np.linalg.norm(errors) < 0.8 * np.linalg.norm(series[cut - 12 : -12] - series[cut:])


@pytest.mark.parametrize("activation", ["identity", "relu"])
@pytest.mark.parametrize("solver", ["auto", "scg"])
@pytest.mark.parametrize("seed", range(4))
def test_an_unbounded_state_starts_stable(activation, solver, seed):
    model = RecurrentRegressor(8, activation, solver=solver, max_iter=200, random_state=seed)
    assert model.fit(WAVES[:, 0]).score(WAVES[:, 0]) > 0.95


def test_a_callback_sees_a_state_at_rest():
    states = []
    model = quick().fit(WAVES).set_params(hidden_layer_sizes=40)
    model.set_params(callback=lambda model, _: states.append(model.state_)).fit(WAVES)
    assert_array_equal(states, np.zeros((3, 40)))
