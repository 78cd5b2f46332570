"""Every public call, beside the best thing that a user could call or write in its place.

Each function takes a `Data`, and yields a name, our call, and the peer's or None.
"""

from collections import deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn import neural_network
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, orthogonal_mp
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from benchmarks import baselines
from lt_fast import experts, features, lmnn, neural, pac, rademacher


class Data(NamedTuple):
    X: Any  # As the user holds it.
    rows: np.ndarray
    y: np.ndarray
    target: np.ndarray
    flags: np.ndarray
    sign: np.ndarray


def make_data(n_rows, n_columns, n_classes, dtype=np.float64, as_frame=False):
    """Skewed classes of at least five rows, in columns of mixed units."""
    rng = np.random.default_rng(7)
    shares = 1 / np.arange(1, n_classes + 1)
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum())
    y[: 5 * n_classes] = np.arange(5 * n_classes) % n_classes
    y = rng.permutation(y)
    rows = rng.normal(size=(n_classes, n_columns))[y] + rng.normal(size=(n_rows, n_columns))
    target = rows[:, 0] + np.sin(rows[:, 1]) + rows[:, 2] / 2 + rng.normal(size=n_rows) / 4
    flags, sign = rows > np.median(rows, axis=0), target > np.median(target)
    X = rows = (rows * rng.uniform(0.5, 2, n_columns)).astype(dtype)
    if as_frame:
        import pandas as pd

        X = pd.DataFrame(rows)
    return Data(X, rows, y, target, flags, sign)


class Method:
    """A method of a model that is fitted only if it is wanted, and before it is timed."""

    def __init__(self, fit, name, *arguments):
        self.fit, self.name, self.arguments = fit, name, arguments

    def ready(self):
        method = partial(getattr(self.fit(), self.name), *self.arguments)
        return (lambda: deque(method(), 0)) if self.name.startswith("staged") else method


def ready(call):
    return call.ready() if isinstance(call, Method) else call


def estimator_calls(name, ours, peer, X, y, methods):
    yield f"{name}.fit", partial(ours.fit, X, y), None if peer is None else partial(peer.fit, X, y)
    for method in methods:
        theirs = peer is not None and hasattr(peer, method)
        yield (
            f"{name}.{method}",
            Method(partial(ours.fit, X, y), method, X),
            Method(partial(peer.fit, X, y), method, X) if theirs else None,
        )


def methods_of(name, fit, **arguments):
    """Methods without a peer."""
    for method, given in arguments.items():
        yield f"{name}.{method}", Method(fit, method, *given), None


def metric_learning(data):
    X, y, rows = data.X, data.y, data.rows
    # It stores all the distances.
    nca = NeighborhoodComponentsAnalysis(max_iter=10) if len(y) < 2000 else None
    yield "LMNN.fit", partial(lmnn.LMNN().fit, X, y), nca and partial(nca.fit, X, y)
    for option in {"n_components": 3}, {"diagonal": True}, {"diagonal": True, "n_components": 3}:
        yield f"LMNN.fit {option}", partial(lmnn.LMNN(**option).fit, X, y), None
    model, plain = lmnn.LMNNClassifier().fit(X, y), KNeighborsClassifier(3).fit(X, y)
    for method in "predict", "predict_proba", "kneighbors":
        yield f"LMNNClassifier.{method}", *(partial(getattr(m, method), X) for m in (model, plain))
    yield from methods_of(
        "LMNNClassifier",
        lambda: model,
        transform=[X],
        energy=[X[:500]],
        pair_distance=[np.stack([rows, rows[::-1]], axis=1)],
        get_mahalanobis_matrix=[],
        get_metric=[],
    )
    yield "Distance", partial(model.get_metric(), rows[0], rows[1]), None
    several = lmnn.MultiMetricLMNNClassifier()
    fit = partial(several.fit, X, y, clusters=y % 3)
    yield "MultiMetricLMNNClassifier.fit", fit, None
    yield "MultiMetricLMNNClassifier.predict", Method(fit, "predict", X), partial(plain.predict, X)
    shift = partial(lmnn.fit_trajectories, lambda X, t: X * (1 + t[0]), bounds=[(-0.05, 0.05)])
    yield "fit_trajectories", partial(shift, rows), None
    few = slice(max(60, len(y) // 10))
    moves = shift(rows[few])
    yield "Trajectories", partial(lmnn.LMNN().fit, rows[few], y[few] % 2, trajectories=moves), None
    yield from methods_of("Trajectories", lambda: moves, displacements=[[0.01]])


def networks(data):
    X, options = data.X, {"hidden_layer_sizes": 33, "solver": "adam", "max_iter": 5}
    for name, y in ("MLPClassifier", data.y), ("MLPRegressor", data.target):
        ours, peer = (getattr(m, name)(random_state=0, **options) for m in (neural, neural_network))
        methods = ["predict", "predict_proba", "predict_log_proba"] if y is data.y else ["predict"]
        yield from estimator_calls(name, ours, peer, X, y, methods)
        steps = (Method(partial(m.fit, X, y), "partial_fit", X, y) for m in (ours, peer))
        yield f"{name}.partial_fit", *steps
    elman = neural.RecurrentRegressor(max_iter=5, random_state=0)
    yield from estimator_calls("RecurrentRegressor", elman, None, X, data.target, ["predict"])
    yield from methods_of(
        "RecurrentRegressor",
        partial(elman.fit, data.target),
        advance=[data.target],
        forecast=[len(X) // 10],
        reset_state=[],
        score=[data.target],
    )
    net = neural.Network([X.shape[1], 33, 1], dtype=data.rows.dtype, random_state=0)
    (first, second), (low, high) = net.weights, net.biases

    def forward():
        return np.maximum(np.asarray(X) @ first + low, 0) @ second + high

    yield "Network.forward", partial(net.forward, X), forward
    yield from methods_of(
        "Network",
        lambda: net,
        **dict.fromkeys(["loss", "gradient", "loss_and_gradient"], (X, data.target)),
        jacobian=[X[: len(X) // 10]],
        step=[data.rows[0], 1.0, 1e-6],
    )


def expert_advice(data):
    votes, outcomes = data.flags.view(np.uint8), data.sign.view(np.uint8)

    def run(kind, advice, outcomes, *arguments):
        return lambda: kind(*arguments).run(advice, outcomes)

    loop = partial(baselines.weighted_majority, votes, outcomes, 0.5)
    yield "WeightedMajority.run", run(experts.WeightedMajority, votes, outcomes), loop
    yield from methods_of(
        "WeightedMajority",
        experts.WeightedMajority,
        run_packed=[np.packbits(votes, axis=1), outcomes, votes.shape[1]],
        update=[votes[0], 1],
        tune_beta=[votes.shape[1], 9],
    )
    (played := experts.WeightedMajority()).run(votes, outcomes)
    weights = played.weights_.astype(np.float32)
    yield "WeightedMajority.predict", partial(played.predict, votes), lambda: votes @ weights > 0.5
    yield from methods_of("WeightedMajority", lambda: played, loss_bound=[], mistake_bound=[])
    for kind in "Shifting", "Randomized", "Continuous":
        name = f"{kind}WeightedMajority"
        yield name, run(getattr(experts, name), votes, outcomes), None
    for rule in "mlpol", "boa", "hedge":
        yield f"Aggregator {rule}", run(experts.Aggregator, data.X, data.target, rule), None
    infinite = partial(
        experts.InfiniteWeightedMajority, lambda inputs, n: np.arange(n) < inputs[:, None]
    )
    inputs = np.arange(len(outcomes) // 10) % 9
    yield "InfiniteWeightedMajority", run(infinite, inputs, inputs > 3), None

    def least_loss():
        return np.square(np.asarray(data.X) - data.target[:, None]).sum(axis=0).argmin()

    yield "best_expert", partial(experts.best_expert, data.X, data.target), least_loss
    yield "best_convex", partial(experts.best_convex, data.X, data.target), None
    yield "best_sequence", partial(experts.best_sequence, data.X, data.target, 5), None
    members = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier(max_depth=2))]
    ours, peer = experts.WeightedMajorityClassifier(members), VotingClassifier(members)
    yield "WeightedMajorityClassifier.fit", partial(ours.fit, data.X, data.sign), None
    predictions = (
        Method(partial(m.fit, data.X, data.sign), "predict", data.X) for m in (ours, peer)
    )
    yield "WeightedMajorityClassifier.predict", *predictions
    fit = partial(experts.WeightedMajorityClassifier(members[:1]).fit, data.X, data.sign)
    yield from methods_of(
        "WeightedMajorityClassifier", fit, predict_proba=[data.X], partial_fit=[data.X, data.sign]
    )


def complexities(data):
    X, rows, rng, r = data.X, data.rows, np.random.default_rng(0), rademacher
    sampled = partial(r.estimate, n_draws=1000, random_state=0)
    for name, table in ("reals", X), ("flags", data.flags):
        peer = partial(baselines.rademacher_monte_carlo, np.asarray(table), 1000, rng)
        yield f"estimate {name}", partial(sampled, table), peer
    short = np.ascontiguousarray(rows[: int(np.log2(len(rows))) + 6], float)
    yield "exact", partial(r.exact, short), partial(baselines.rademacher_gray_code, short)
    few = rows[: max(20, len(rows) // 30)]
    classes = {
        "Stumps": lambda: r.Stumps(X),
        "Intervals": lambda: r.Intervals(X),
        "LinearClass": lambda: r.LinearClass(X),
        "KernelClass": lambda: r.KernelClass(few @ few.T.astype(float)),
        "Box": lambda: r.Box(0, 1, len(rows)),
    }
    for name, make in classes.items():
        yield name, lambda make=make: sampled(make()), None
    yield from methods_of("Stumps", classes["Stumps"], supremum=[2.0 * data.flags.T[:7] - 1])
    fitted = r.EstimatorClass(DecisionTreeClassifier(max_depth=1), few)
    yield "EstimatorClass", partial(r.estimate, fitted, 4), None
    yield "mean_width", partial(r.mean_width, X, 1000), None
    yield "uniform_bound", partial(r.uniform_bound, data.flags), None
    yield "class_bound", partial(r.class_bound, r.Stumps(X), data.sign), None
    yield "select_class", partial(r.select_class, [data.flags[:, :3], data.flags]), None
    risks = np.full(X.shape[1], 0.5)

    def gap():
        return (risks - data.flags.mean(axis=0)).max()

    yield "representativeness", partial(r.representativeness, data.flags, risks), gap
    yield "worst_case", partial(r.worst_case, rows, 8, n_steps=50, random_state=0), None

    def sampler(n_samples, rng):
        return data.flags[rng.integers(len(rows), size=n_samples)]

    options = {"value_range": (0, 1), "n_repeats": 10}
    yield "expected_complexity", partial(r.expected_complexity, sampler, len(few), **options), None
    yield "bounds.massart", partial(r.bounds.massart, X), None
    yield "bounds.linear", partial(r.bounds.linear, X), None
    yield "bounds.mcrapper", partial(r.bounds.mcrapper, 0.1, len(X), 9), None


def noisy_learning(data):
    X, flags, sign, rng = data.X, data.flags, data.sign, np.random.default_rng(0)
    tree = partial(DecisionTreeClassifier, max_depth=5)
    yield from estimator_calls(
        "DecisionListClassifier", pac.DecisionListClassifier(), tree(), X, data.y, ["predict"]
    )
    rule = pac.ConjunctionClassifier()
    yield from estimator_calls("ConjunctionClassifier", rule, tree(), X, sign, ["predict"])
    yield from methods_of("ConjunctionClassifier", partial(rule.fit, X, sign), describe=[])
    for name in "AttributeNoiseClassifier", "LeastDisagreementClassifier", "ParityClassifier":
        y = flags[:, 0] ^ flags[:, 2]
        yield from estimator_calls(name, getattr(pac, name)(), None, flags, y, ["predict"])
    corrected = pac.NoiseTolerantClassifier(LogisticRegression(), random_state=0)
    yield from estimator_calls(
        "NoiseTolerantClassifier", corrected, None, X, sign, ["predict", "predict_proba"]
    )
    yield "clean_error", partial(pac.clean_error, sign, flags[:, 0], 0.05), None
    n_rows, width = flags.shape
    source = pac.ProductDistribution(width, 0.7)
    yield "ProductDistribution", partial(source, n_rows, rng), lambda: rng.random(flags.shape) < 0.7
    yield "FiniteDistribution.choose", partial(pac.FiniteDistribution(X).choose, n_rows, rng), None
    clean = pac.Oracle(source, lambda X: X[:, 0] & X[:, 1], 0)
    yield from methods_of(
        "Oracle",
        lambda: clean,
        draw=[n_rows],
        error=[lambda X: X[:, 0], n_rows],
        from_data=[X, data.y],
        spawn=[1],
    )
    for name in "ClassificationNoise", "AttributeNoise", "MaliciousNoise":
        yield name, partial(getattr(pac, name)(clean, 0.1).draw, n_rows), None
    yield "kearns_li", lambda: pac.kearns_li(0.1)[0].draw(n_rows), None
    listed, learner = (
        pac.Oracle.from_data(flags, flags[:, :2].all(axis=1)),
        pac.conjunction_by_queries,
    )
    queries = partial(pac.StatisticalQueryOracle, listed, 0.01)
    yield "StatisticalQueryOracle.query", lambda: queries().query(lambda X, y: y), None
    yield "conjunction_by_queries", lambda: learner(queries()), None
    noisy = pac.ClassificationNoise(listed, 0.05)
    yield "learn_by_queries", partial(pac.learn_by_queries, learner, noisy, 0.01, 0.05), None
    trials = partial(pac.run_trials, pac.ConjunctionClassifier(), noisy, n_trials=5)
    yield "run_trials", partial(trials, n_rows, 0.1), None
    yield "sample_size", partial(pac.sample_size, "noise-free", 0.1, n_hypotheses=9), None
    yield "guaranteed_error", partial(pac.guaranteed_error, "noise-free", 99, n_hypotheses=9), None


def selection(data):
    X, rows, y, width = data.X, data.rows, data.target, data.X.shape[1]
    for name, count in ("Forward", 3), ("Backward", width - 2):
        peer = SequentialFeatureSelector(
            LinearRegression(), n_features_to_select=count, direction=name.lower()
        )
        ours = getattr(features, f"{name}Selector")(count)
        yield from estimator_calls(f"{name}Selector", ours, peer, X, y, [])
    calls = features.ForwardSelector(5).fit, partial(baselines.forward_selection, count=5)
    yield "ForwardSelector.fit, against NumPy", partial(calls[0], X, y), partial(calls[1], rows, y)
    logistic = features.ForwardSelector(3, loss="logistic", alpha=1)
    yield "ForwardSelector.fit logistic", partial(logistic.fit, X, data.sign), None
    unit = rows[:width].T / np.linalg.norm(rows[:width], axis=1)
    for name, task in ("one", (X, y)), ("many", (unit, rows[width:].T)):
        calls = features.orthogonal_matching_pursuit, orthogonal_mp
        yield (
            f"orthogonal_matching_pursuit {name}",
            *(partial(f, *task, n_nonzero_coefs=3) for f in calls),
        )
    boosters = features.StumpBoostClassifier(20), AdaBoostClassifier(n_estimators=20)
    methods = ["predict", "predict_proba", "decision_function"]
    methods += ["staged_predict", "staged_decision_function"]
    yield from estimator_calls("StumpBoostClassifier", *boosters, X, data.y, methods)
    fit = partial(boosters[0].fit, X, data.y)
    yield from methods_of("StumpBoostClassifier", fit, margins=[X, data.y])
    coder = features.SparseAutoencoder(45, 3, random_state=0)
    peer = MiniBatchDictionaryLearning(45, random_state=0)
    yield "SparseAutoencoder.fit", partial(coder.fit, X), partial(peer.fit, X)
    atoms = coder.fit(X).components_
    theirs = partial(sparse_encode, rows, atoms, algorithm="omp", n_nonzero_coefs=3)
    yield "SparseAutoencoder.transform", partial(coder.transform, X), theirs
    yield from methods_of(
        "SparseAutoencoder", lambda: coder, inverse_transform=[coder.transform(X)]
    )
    fit = partial(features.LogTransformer().fit, abs(X))
    yield from methods_of("LogTransformer", fit, inverse_transform=[abs(X)])
    functions = {"Clip": partial(np.clip, a_min=-1, a_max=1), "Sigmoid": expit, "Log": np.log1p}
    for name, function in functions.items():
        models = (
            getattr(features, f"{name}Transformer")(),
            FunctionTransformer(function, validate=True),
        )
        yield f"{name}Transformer", *(partial(m.fit(abs(X)).transform, abs(X)) for m in models)


TOPICS = {
    "lmnn": metric_learning,
    "neural": networks,
    "experts": expert_advice,
    "rademacher": complexities,
    "pac": noisy_learning,
    "features": selection,
}
