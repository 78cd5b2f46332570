"""The low-level network's interface."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lt_fast.neural import Network
from tests.data import blobs
from tests.test_contract import CONTAINERS


@pytest.fixture
def net():
    return Network([5, 7, 3], "tanh", "softmax", random_state=0)


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_gives_the_same_result(net, container, tmp_path):
    X, y = blobs(30)
    X = np.round(X + 10)
    held = CONTAINERS[container](X.copy(), tmp_path)
    row = held.iloc[3] if hasattr(held, "iloc") else held[3]
    assert_array_equal(net.forward(held), net.forward(X))
    assert_array_equal(net.forward(row), net.forward(X[3]))
    assert_array_equal(net.gradient(held, y.tolist()), net.gradient(X, y))
    assert_allclose(net.gradient(row, y[3]), net.gradient(X[3], y[3]))
    assert_array_equal(net.jacobian(held), net.jacobian(X))
    other = pickle.loads(pickle.dumps(net))
    assert net.step(row, np.eye(3)[y[3]].tolist(), 0.1) == other.step(X[3], int(y[3]), 0.1)
    assert_array_equal(net.parameters, other.parameters)


def test_shapes(net):
    assert net.forward(np.ones(5)).shape == (3,)
    assert net.forward(np.ones((1, 5))).shape == net.forward(sparse.eye(1, 5)).shape == (1, 3)
    assert net.jacobian(np.ones(5)).shape == (3, 66)
    assert net.jacobian(np.ones((1, 5))).shape == (1, 3, 66)
    assert [weights.shape for weights in net.weights] == [(5, 7), (7, 3)]
    assert repr(eval(repr(net))) == repr(net)


def test_every_way_of_setting_the_parameters_takes_effect(net):
    net.parameters = np.arange(66)
    assert net.weights[0][1, 2] == 9
    assert net.biases[1].tolist() == [63, 64, 65]
    net.weights[1] = np.zeros((7, 3))
    net.biases = [np.zeros(7), np.zeros(3)]
    net.biases[1][2] = np.log(2)
    assert_allclose(net.forward(np.ones(5)), [0.25, 0.25, 0.5])
    with pytest.raises(ValueError, match="read-only"):
        net.parameters[0] = 1


BAD_CALLS = {
    "NaN row": (lambda net: net.forward(np.full(5, np.nan)), "X contains NaN"),
    "infinite rows": (lambda net: net.jacobian(np.full((40, 5), np.inf)), "X contains inf"),
    "NaN gradient": (lambda net: net.gradient(np.full(5, np.nan), 0), "X contains NaN"),
    "NaN step": (lambda net: net.step(np.full(5, np.nan), 0, 0.1), "x contains NaN"),
    "width": (lambda net: net.forward(np.ones(10)), "X has 10 columns"),
    "no rows": (lambda net: net.forward(np.ones((0, 5))), "X must"),
    "three axes": (lambda net: net.forward(np.ones((2, 2, 5))), "X must"),
    "text": (lambda net: net.forward(list("abcde")), "X must"),
    "class": (lambda net: net.step(np.ones(5), 3, 0.1), "class number from 0 to 2"),
    "fraction": (lambda net: net.step(np.ones(5), 0.5, 0.1), "class number"),
    "no target": (lambda net: net.step(np.ones(5), None, 0.1), "y must"),
    "odds": (lambda net: net.loss(np.ones(5), np.ones(3)), "sum to 1"),
    "lengths": (lambda net: net.loss(np.ones((3, 5)), [0, 1]), "3 rows, but y has 2"),
    "two rows": (lambda net: net.step(np.ones((2, 5)), [0, 1], 0.1), "one row"),
    "rate": (lambda net: net.step(np.ones(5), 0, np.nan), "learning_rate"),
    "steps": (lambda net: net.step(np.ones(5), 0, 0.1, 0), "n_steps"),
    "no weight": (lambda net: net.loss(np.ones(5), 0, [0]), "sample_weight"),
    "shape": (lambda net: setattr(net, "weights", [np.ones((5, 7))] * 2), "weights must"),
    "NaN weights": (lambda net: setattr(net, "parameters", np.full(66, np.nan)), "finite"),
    "huge": (lambda net: net.jacobian(sparse.csr_array((10**7, 5))), "fewer rows"),
}


@pytest.mark.parametrize("fault", BAD_CALLS)
def test_a_bad_call_is_named_and_changes_nothing(net, fault):
    before, (call, message) = net.parameters, BAD_CALLS[fault]
    with pytest.raises((ValueError, TypeError), match=message):
        call(net)
    assert_array_equal(net.parameters, before)


@pytest.mark.parametrize(
    "options",
    [
        {"layer_sizes": [3]},
        {"layer_sizes": [3, 0, 1]},
        {"layer_sizes": [3, 1], "recurrent": True},
        {"activation": "softmax"},
        {"output_activation": "softmax"},
        {"loss": "log_loss"},
        {"dtype": int},
    ],
    ids=str,
)
def test_a_bad_design_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Network(**{"layer_sizes": [3, 2, 1]} | options)


def test_divergence_is_named():
    net = Network([1, 1], random_state=0)
    with pytest.raises(ValueError, match="diverged"):
        net.step([10], 0, 1.0, n_steps=1000)


def test_threads_may_share_a_network(net):
    X, y = blobs(3000)

    def job(start):
        return np.r_[net.forward(X[start]), net.gradient(X[start:], y[start:])]

    with ThreadPoolExecutor(4) as executor:
        assert_array_equal(list(executor.map(job, range(40))), [job(start) for start in range(40)])
