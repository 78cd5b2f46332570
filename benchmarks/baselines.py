"""What a skilled user would write without lt_fast. Call each Numba function once before timing."""

import numpy as np
from numba import njit
from scipy.linalg import LinAlgError, cho_factor, cho_solve


@njit(fastmath=True)
def rademacher_gray_code(values):
    """Exact signed complexity of C-contiguous values[n_samples, n_functions]."""
    m, n = values.shape
    sums, signs = values.sum(0), np.ones(m)
    total = sums.max() - sums.min()
    for step in range(1, 1 << (m - 1)):
        bit = 0
        while not (step >> bit) & 1:
            bit += 1
        signs[bit] = -signs[bit]
        change, high, low = 2 * signs[bit], -1e300, 1e300
        for f in range(n):
            value = sums[f] + change * values[bit, f]
            sums[f] = value
            high, low = max(high, value), min(low, value)
        total += high - low
    return total / 2**m / m


def rademacher_monte_carlo(values, n_draws, rng):
    """Monte Carlo estimate by one matrix product."""
    signs = 2 * rng.integers(0, 2, (n_draws, len(values)), np.int8).astype(values.dtype) - 1
    return (signs @ values).max(1).mean() / len(values)


@njit(fastmath=True)
def weighted_majority(advice, outcomes, beta):
    """Predictions for uint8 0/1 advice[n_rounds, n_experts]. Its weights can underflow."""
    weights, predictions = np.ones(advice.shape[1]), np.empty(len(advice), np.uint8)
    for t in range(len(advice)):
        ones = total = 0.0
        for i in range(advice.shape[1]):
            ones += weights[i] * advice[t, i]
            total += weights[i]
        predictions[t] = 2 * ones > total
        if predictions[t] != outcomes[t]:
            for i in range(advice.shape[1]):
                weights[i] *= (beta if advice[t, i] != outcomes[t] else 1.0) / total
    return predictions


@njit(fastmath=True, error_model="numpy", inline="always")
def _mlpol(advice, outcomes, tuned):
    n = advice.shape[1]
    regret, squares, largest = np.zeros(n), np.zeros(n), 1e-300
    predictions = np.empty(len(advice))
    for t in range(len(advice)):
        x, total, weighted = advice[t], 0.0, 0.0
        for i in range(n):
            weight = max(regret[i], 0.0) / (largest + squares[i])
            total += weight
            weighted += weight * x[i]
        prediction = predictions[t] = weighted / total if total > 0 else x.mean()
        slope, top = 2 * (prediction - outcomes[t]), np.float64(largest).view(np.int64)
        for i in range(n):
            gain = slope * (prediction - x[i])
            regret[i] += gain
            squares[i] += gain * gain
            if tuned:
                top = max(top, np.float64(gain * gain).view(np.int64))
            else:
                largest = max(largest, gain * gain)
        if tuned:
            largest = np.int64(top).view(np.float64)
    return predictions


@njit(fastmath=True, error_model="numpy")
def mlpol(advice, outcomes):
    """Predictions for squared loss and its gradient. It keeps no losses and checks nothing."""
    return _mlpol(advice, outcomes, False)


@njit(fastmath=True, error_model="numpy")
def mlpol_tuned(advice, outcomes):
    """The same, comparing squares by their bits: Numba vectorises only a maximum of integers."""
    return _mlpol(advice, outcomes, True)


@njit(fastmath=True, error_model="numpy")
def online_epoch(X, y, rate, W1, b1, W2, b2):
    """Per-sample SGD, ReLU and softmax, in place. Pass aligned float32 W1[in, h], W2[out, h]."""
    n_hidden, n_out, zero = len(b1), len(b2), np.float32(0)
    hidden, delta = np.empty(n_hidden, np.float32), np.empty(n_hidden, np.float32)
    out, live = np.empty(n_out, np.float32), np.empty(X.shape[1] + 1, np.uint32)
    for t in range(len(X)):
        x, count = X[t], 0
        for i in range(len(x)):
            live[np.uint64(count)] = i
            count += x[i] != 0
        for j in range(n_hidden):
            hidden[j], delta[j] = b1[j], zero
        for k in range(count // 4):
            p, q, r, s = live[4 * k], live[4 * k + 1], live[4 * k + 2], live[4 * k + 3]
            xp, xq, xr, xs = x[p], x[q], x[r], x[s]
            for j in range(n_hidden):
                hidden[j] += xp * W1[p, j] + xq * W1[q, j] + xr * W1[r, j] + xs * W1[s, j]
        for k in range(count // 4 * 4, count):
            p = live[k]
            for j in range(n_hidden):
                hidden[j] += x[p] * W1[p, j]
        for j in range(n_hidden):
            hidden[j] = max(hidden[j], zero)
        top, total = np.float32(-1e30), zero
        for c in range(n_out):
            score = b2[c]
            for j in range(n_hidden):
                score += W2[c, j] * hidden[j]
            out[c], top = score, max(top, score)
        for c in range(n_out):
            out[c] = np.exp(max(out[c] - top, np.float32(-30)))
            total += out[c]
        for c in range(n_out):
            step = rate * (out[c] / total - np.float32(c == y[t]))
            b2[c] -= step
            for j in range(n_hidden):
                delta[j] += step * W2[c, j]
                W2[c, j] -= step * hidden[j]
        for j in range(n_hidden):
            delta[j] = delta[j] if hidden[j] > 0 else zero
            b1[j] -= delta[j]
        for k in range(count):
            p = live[k]
            xp = x[p]
            for j in range(n_hidden):
                W1[p, j] -= xp * delta[j]


def levenberg_marquardt(X, y, n_hidden, goal, rng, max_iter=300):
    """Train a tanh net to a mean squared error of `goal`; returns the error. Best on one thread."""
    inputs = np.c_[X, np.ones(len(X))]
    n, d = inputs.shape
    cut, columns = d * n_hidden, np.ascontiguousarray(inputs.T, np.float32)
    first = rng.uniform(-1, 1, cut) * np.sqrt(6 / (d + n_hidden))
    w = np.r_[first, rng.uniform(-1, 1, n_hidden) * np.sqrt(6 / (n_hidden + 1)), 0.0]

    def residual(w):
        return np.tanh(inputs @ w[:cut].reshape(d, -1)) @ w[cut:-1] + w[-1] - y

    J, r, damping = np.ones((len(w), n), np.float32), residual(w), 1e-3 * n
    for _ in range(max_iter):
        single = w.astype(np.float32)
        J[cut:-1] = np.tanh(single[:cut].reshape(d, -1).T @ columns)
        slope = (1 - J[cut:-1] ** 2) * single[cut:-1, None]
        np.multiply(columns[:, None], slope, out=J[:cut].reshape(d, -1, n))
        normal, gradient = (J @ J.T).astype(float), J @ r.astype(np.float32)
        while damping < 1e10:
            try:
                factor = cho_factor(normal + damping * np.eye(len(w)), check_finite=False)
            except LinAlgError:
                damping *= 10
                continue
            trial = w - cho_solve(factor, gradient, check_finite=False)
            if (new := residual(trial)) @ new < r @ r:
                w, r, damping = trial, new, damping / 10
                break
            damping *= 10
        if r @ r / n <= goal:
            break
    return r @ r / n


def aligned(array):
    """A copy that starts on a cache line."""
    buffer = np.empty(array.nbytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@njit(fastmath=True, error_model="numpy")
def forward_row(x, W1, b1, W2, b2):
    """The forward half of `online_epoch`, for one row."""
    hidden, out = b1.copy(), b2.copy()
    live, count = np.empty(len(x) + 1, np.uint32), 0
    for i in range(len(x)):
        live[np.uint64(count)] = i
        count += x[i] != 0
    for k in range(count // 4):
        p, q, r, s = live[4 * k], live[4 * k + 1], live[4 * k + 2], live[4 * k + 3]
        xp, xq, xr, xs = x[p], x[q], x[r], x[s]
        for j in range(len(b1)):
            hidden[j] += xp * W1[p, j] + xq * W1[q, j] + xr * W1[r, j] + xs * W1[s, j]
    for k in range(count // 4 * 4, count):
        p = live[k]
        for j in range(len(b1)):
            hidden[j] += x[p] * W1[p, j]
    for j in range(len(b1)):
        hidden[j] = max(hidden[j], np.float32(0))
    top, total = np.float32(-1e30), np.float32(0)
    for c in range(len(b2)):
        score = b2[c]
        for j in range(len(b1)):
            score += W2[c, j] * hidden[j]
        out[c], top = score, max(top, score)
    for c in range(len(b2)):
        out[c] = np.exp(out[c] - top)
        total += out[c]
    for c in range(len(b2)):
        out[c] /= total
    return out


def forward_selection(X, y, count, n_folds=5):
    """Cross-validated R2 from per-fold Gram matrices, scoring all the candidates at once."""
    rows = np.column_stack([np.ones(len(X)), X - X.mean(axis=0), y - y.mean()])
    tests = np.array([part.T @ part for part in np.array_split(rows, n_folds)])
    trains, chosen = tests.sum(axis=0) - tests, [0]
    spreads = tests[:, -1, -1] - tests[:, 0, -1] ** 2 / tests[:, 0, 0]
    for _ in range(count):
        known, known_tests = trains[:, chosen], tests[:, chosen]
        fits = np.linalg.solve(known[:, :, chosen], known)
        spill = known_tests[:, :, chosen] @ fits - known_tests
        norms = np.einsum("fjj->fj", trains) - (fits * known).sum(axis=1)
        test_norms = np.einsum("fjj->fj", tests) + (fits * (spill - known_tests)).sum(axis=1)
        products = trains[:, -1] - (fits[:, :, -1:] * known).sum(axis=1)
        test_products = tests[:, -1] + (
            fits * spill[:, :, -1:] - fits[:, :, -1:] * known_tests
        ).sum(1)
        norms[:, chosen] = np.inf
        slopes = products / norms
        gains = (1 / spreads) @ (slopes * (2 * test_products - slopes * test_norms))
        gains[chosen] = -np.inf
        chosen.append(int(gains[:-1].argmax()))
    return [column - 1 for column in chosen[1:]]
