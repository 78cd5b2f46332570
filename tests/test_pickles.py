"""What a release stored must load in every later one. Never rewrite a file in pickles/."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from lt_fast.rademacher import exact
from tests.test_contract import assert_same, outputs


def stored(topic):
    paths = sorted(Path(__file__).with_name("pickles").glob(f"{topic}-*.pickle"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@stored("lmnn")
def test_stored_models_answer_as_they_did_and_go_on(build, path):
    # Each model was fitted with `warm_start`.
    for model, X, y, expected in pickle.loads(path.read_bytes()):
        assert_same(outputs(model, X), expected, 1e-9)
        stored_objective = model.objective_
        assert model.set_params(tol=1e-4).fit(X, y).objective_ < stored_objective


@stored("experts")
def test_stored_learners_go_on_as_they_would_have(build, path):
    for learner, advice, outcomes, predictions, weights, bound in pickle.loads(path.read_bytes()):
        assert_allclose(learner.run(advice, outcomes), predictions, rtol=1e-9)
        assert_allclose(learner.weights_, weights, atol=1e-9)
        assert learner.loss_bound() == pytest.approx(bound)
        assert learner.history_.rounds.tolist() == [10, 20, 30, 40]


@stored("rademacher")
def test_stored_classes_and_results(path):
    classes, results = pickle.loads(path.read_bytes())
    for members, value in classes:
        assert exact(members) == pytest.approx(value)
    for result, attribute, value in results:
        assert_allclose(getattr(result, attribute), value)


@stored("neural")
def test_stored_networks_answer_as_they_did_and_go_on(build, path):
    models, (network, X, expected) = pickle.loads(path.read_bytes())
    assert_allclose(network.forward(X), expected)
    for model, X, y, before, after in models:
        answer = getattr(model, "predict_proba", model.predict)
        assert_allclose(answer(X), before, atol=1e-5)
        model.partial_fit(X, y)
        assert_allclose(answer(X), after, atol=1e-5)


@stored("metrics")
def test_stored_extensions_of_lmnn(build, path):
    models, queries, trajectories, moved, metric, distance, X = pickle.loads(path.read_bytes())
    for model, expected in models:
        assert_same(outputs(model, queries), expected, 1e-9)
    assert_allclose(trajectories.displacements([0.5]), moved)
    assert metric(X[0], X[1]) == pytest.approx(distance)


@stored("pac")
def test_stored_rules_and_oracles(build, path):
    models, X, oracle, next_examples, results = pickle.loads(path.read_bytes())
    for model, expected, text in models:
        assert_same(outputs(model, X), expected, 1e-9)
        assert text is None or model.describe() == text
    for actual, expected in zip(oracle.draw(50), next_examples, strict=True):
        assert_allclose(actual, expected)
    for result, text in results:
        assert repr(result) == text


@stored("features")
def test_stored_selectors_and_dictionaries(build, path):
    models, X = pickle.loads(path.read_bytes())
    for model, expected, attributes in models:
        assert_same(outputs(model, X), expected, 1e-9)
        assert_same({name: getattr(model, name) for name in attributes}, attributes, 1e-12)
