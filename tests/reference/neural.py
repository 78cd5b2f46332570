"""Networks one row at a time, in float64. A net is a dict: weights, biases, activations, loss."""

import numpy as np
from scipy.special import expit, softmax

FUNCTIONS = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "softmax": softmax,
}
# The matrix of an activation's derivatives, from its outputs.
SLOPES = {
    "identity": lambda a: np.eye(len(a)),
    "logistic": lambda a: np.diag(a * (1 - a)),
    "tanh": lambda a: np.diag(1 - a * a),
    "relu": lambda a: np.diag(1.0 * (a > 0)),
    "softmax": lambda a: np.diag(a) - np.outer(a, a),
}


def copy_of(network):
    state = network.__getstate__()
    return state | {key: [a.astype(float) for a in state[key]] for key in ("weights", "biases")}


def pack(weights, biases):
    return np.concatenate([a.ravel() for pair in zip(weights, biases, strict=True) for a in pair])


def parameters(net):
    return pack(net["weights"], net["biases"])


def set_parameters(net, vector):
    for pair in zip(net["weights"], net["biases"], strict=True):
        for array in pair:
            array[...], vector = vector[: array.size].reshape(array.shape), vector[array.size :]


def is_weight(net):
    return pack(map(np.ones_like, net["weights"]), map(np.zeros_like, net["biases"]))


def gates(key, rate, count):
    """Dropout's factors for one row and layer."""
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    factors = []
    for unit in range(count):
        bits = ((key >> 32) + unit * 0x9E3779B9) % 2**32
        bits = (bits ^ bits >> 16) * 0x85EBCA6B % 2**32
        bits = (bits ^ bits >> 13) * 0xC2B2AE35 % 2**32
        factors.append((bits >= int(rate * 2**32)) / (1 - rate))
    return np.array(factors)


def trace(net, x, dropout=0.0, key=0):
    """Each layer's inputs and its matrix of slopes, and the outputs."""
    inputs, slopes, n_layers = [], [], len(net["weights"])
    for index in range(n_layers):
        inputs.append(x)
        name = net["activations"][index]
        x = FUNCTIONS[name](x @ net["weights"][index] + net["biases"][index])
        kept = gates(key + index, dropout, len(x)) if dropout and index < n_layers - 1 else 1
        slopes.append(SLOPES[name](x) * kept)
        x = x * kept
    return inputs, slopes, x


def traces(net, X, state=None, dropout=0.0, key=0):
    result, n_hidden = [], len(net["weights"]) - 1
    if net["recurrent"] and state is None:
        state = np.zeros(len(net["biases"][0]))
    for position, x in enumerate(np.asarray(X, float)):
        x = np.r_[x, state] if net["recurrent"] else x
        result.append(trace(net, x, dropout, key + position * n_hidden))
        state = result[-1][0][-1]
    return result


def forward(net, X):
    return np.array([outputs for _, _, outputs in traces(net, X)])


def loss_and_slope(net, outputs, target):
    """A row's loss, and its derivatives by the outputs."""
    target = np.atleast_1d(target)
    if len(target) != len(outputs):
        target = np.eye(len(outputs))[int(target[0])]
    error = outputs - target
    if net["loss"] == "squared_error":
        return error @ error / 2, error
    if net["loss"] == "absolute_error":
        return np.abs(error).sum(), np.sign(error)
    if net["activations"][-1] == "softmax":
        return -target @ np.log(outputs), -target / outputs
    loss = -target @ np.log(outputs) - (1 - target) @ np.log1p(-outputs)
    return loss, error / (outputs * (1 - outputs))


def backward(net, steps, seeds):
    """The gradient of the sum of <seed, outputs>, through time if the net is recurrent."""
    weights, biases = ([np.zeros_like(a) for a in net[key]] for key in ("weights", "biases"))
    carried = 0
    for (inputs, slopes, _), pull in zip(steps[::-1], seeds[::-1], strict=True):
        for index in reversed(range(len(weights))):
            delta = slopes[index] @ (pull + (carried if index == 0 else 0))
            weights[index] += np.outer(inputs[index], delta)
            biases[index] += delta
            pull = net["weights"][index] @ delta
        carried = pull[-len(delta) :] if net["recurrent"] else 0
    return pack(weights, biases)


def sums(net, steps, y, weights):
    """The weighted sums of the rows' losses and gradients."""
    pairs = [loss_and_slope(net, step[2], target) for step, target in zip(steps, y, strict=True)]
    seeds = [weight * slope for weight, (_, slope) in zip(weights, pairs, strict=True)]
    return np.dot(weights, [loss for loss, _ in pairs]), backward(net, steps, seeds)


def loss_and_gradient(net, X, y, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    return sums(net, traces(net, X), y, weights / weights.sum())


def jacobian(net, X):
    steps, units = traces(net, X), np.eye(len(net["biases"][-1]))
    rows = []
    for t in range(len(steps)):
        past = steps[: t + 1] if net["recurrent"] else [steps[t]]
        rows.append([backward(net, past, [0 * e] * (len(past) - 1) + [e]) for e in units])
    return np.array(rows)


def gauss_newton(net, X, y, weights, least_error):
    total = 0
    for J, p, target, weight in zip(jacobian(net, X), forward(net, X), y, weights, strict=True):
        if net["loss"] == "squared_error":
            bend = 1
        elif net["loss"] == "absolute_error":
            target = target if np.size(target) == len(p) else np.eye(len(p))[int(target)]
            bend = 1 / np.maximum(np.abs(p - target), least_error)
        else:
            bend = 1 / p if net["activations"][-1] == "softmax" else 1 / (p * (1 - p))
        total += weight * (J.T * bend) @ J
    return total / weights.sum()


def descend(
    net, X, y, weights, rates, *, solver, batch_size, alpha, momentum, nesterov=True, **more
):
    """An epoch for each rate, with the rows in order. Returns the losses, without the penalty."""
    velocity = squares = n_steps = 0
    repeats, dropout, key = more.get("repeats", 1), more.get("dropout", 0), more.get("key", 0)
    X, y, weights = (np.repeat(array, repeats, axis=0) for array in (X, y, weights))
    losses, n_layers = [], len(net["weights"])
    for epoch, rate in enumerate(rates):
        total, state = 0, None
        for start in range(0, len(X), batch_size):
            rows, n_steps = slice(start, start + batch_size), n_steps + 1
            first_key = key + epoch * len(X) * n_layers + start * (n_layers - 1)
            steps = traces(net, X[rows], state, dropout, first_key)
            loss, gradient = sums(net, steps, y[rows], weights[rows])
            w, total, state = parameters(net), total + loss, steps[-1][0][-1]
            gradient = (gradient + alpha * is_weight(net) * w) / (len(steps) * weights.mean())
            if solver == "adam":
                velocity = 0.9 * velocity + 0.1 * gradient
                squares = 0.999 * squares + 0.001 * gradient**2
                corrected = rate * np.sqrt(1 - 0.999**n_steps) / (1 - 0.9**n_steps)
                w -= corrected * velocity / (np.sqrt(squares) + 1e-8)
            else:
                velocity = momentum * velocity - rate * gradient
                w += momentum * velocity - rate * gradient if nesterov else velocity
            set_parameters(net, w)
        losses.append(total / weights.sum())
    return losses


def centres_and_units(X, weights):
    centres, units = [], []
    for column in X[weights > 0].T.astype(float):
        kept = weights[weights > 0]
        common = [value for value in column if kept[column == value].sum() > kept.sum() / 2]
        centres.append(common[0] if common else np.average(column, weights=kept))
        counted = column != centres[-1] if common else kept > 0
        squares = (column[counted] - centres[-1]) ** 2
        units.append(np.sqrt(np.average(squares, weights=kept[counted])) if counted.any() else 0)
    return np.array(centres), np.array(units)
