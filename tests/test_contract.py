"""What every public estimator does with awkward and bad input."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks, get_tags
from threadpoolctl import threadpool_info, threadpool_limits

from lt_fast import features, pac
from lt_fast.lmnn import LMNN, LMNNClassifier, MultiMetricLMNNClassifier
from lt_fast.neural import MLPClassifier, MLPRegressor, RecurrentRegressor
from tests.data import blobs

NETWORKS = [MLPClassifier, MLPRegressor, RecurrentRegressor]
ITERATIVE = [
    LMNN(),
    LMNNClassifier(),
    LMNNClassifier(rule="energy", n_passes=2),
    LMNNClassifier(diagonal=True),
    MultiMetricLMNNClassifier(),
    *(network(random_state=0) for network in NETWORKS),
    features.SparseAutoencoder(4, 2, random_state=0),
]
ESTIMATORS = [
    *ITERATIVE,
    pac.ConjunctionClassifier(),
    pac.DecisionListClassifier(),
    pac.AttributeNoiseClassifier(),
    pac.LeastDisagreementClassifier(),
    pac.ParityClassifier(),
    features.ForwardSelector(),
    features.ForwardSelector(loss="logistic"),
    features.BackwardSelector(),
    features.StumpBoostClassifier(),
    features.ClipTransformer(),
    features.SigmoidTransformer(),
    features.LogTransformer(),
]
# What these do with X is mostly up to the estimator inside.
WRAPPERS = [pac.NoiseTolerantClassifier(LogisticRegression(), random_state=0)]
BOUND_TO_UNITS = (
    pac.LeastDisagreementClassifier,
    features.SparseAutoencoder,
    features.ClipTransformer,
    features.SigmoidTransformer,
    features.LogTransformer,
)
METHODS = ["transform", "predict", "predict_proba"]
pytestmark = pytest.mark.filterwarnings(
    "ignore:No parity agrees",
    "ignore:The labels depend too",
    "ignore:Stopped at",
    "ignore:No features were",
    "ignore:Least squares has no",
)


def takes_classes(estimator):
    is_squared = getattr(estimator, "loss", "squared") == "squared" and is_selector(estimator)
    return get_tags(estimator).target_tags.required and not (is_regressor(estimator) or is_squared)


def is_selector(estimator):
    return hasattr(estimator, "get_support")


@pytest.fixture(params=ESTIMATORS, ids=repr)
def estimator(request):
    return clone(request.param)


@pytest.fixture(params=[model for model in ESTIMATORS + WRAPPERS if takes_classes(model)], ids=repr)
def labelled(request):
    """The estimators whose targets are classes."""
    return clone(request.param)


def examples(estimator, *shape, **options):
    X, y = blobs(*shape, **options)
    X = np.abs(X) if get_tags(estimator).input_tags.positive_only else X
    is_binary = is_classifier(estimator) and not get_tags(estimator).classifier_tags.multi_class
    return X, y % 2 if is_binary else y


def over(models):
    return pytest.mark.parametrize("estimator", models, ids=repr, indirect=True)


def is_network(estimator):
    return type(estimator) in NETWORKS


def outputs(model, X):
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    return {"transform": np.asarray(found["transform"], float)} if is_selector(model) else found


def assert_same(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_allclose(actual[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def broken_by_design(estimator):
    if not isinstance(estimator, RecurrentRegressor):
        return {}
    checks = [
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ]
    return dict.fromkeys(checks, "An output depends on the rows before it.")


# Some checks cap a network at five epochs.
@pytest.mark.filterwarnings("ignore:.* reached max_iter=5 ")
@estimator_checks.parametrize_with_checks(
    ESTIMATORS + WRAPPERS, expected_failed_checks=broken_by_design
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
@over(ESTIMATORS + WRAPPERS)
def test_scikit_learn_checks_of_names(estimator, check):
    if hasattr(estimator, "transform") or "column_names" in check:
        getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def read_only(X, path):
    X = X.copy()
    X.flags.writeable = False
    return X


def memory_mapped(X, path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


def unaligned(X, path):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


CONTAINERS = {
    "list": lambda X, path: X.tolist(),
    "frame": lambda X, path: pd.DataFrame(X).add_prefix("x"),
    "nullable frame": lambda X, path: pd.DataFrame(X).astype("Int64"),
    "numbered frame": lambda X, path: pd.DataFrame(X),
    "mixed frame": lambda X, path: pd.DataFrame(X).astype({0: np.uint8, 1: np.float32, 2: int}),
    "object": lambda X, path: X.astype(object),
    "int64": lambda X, path: X.astype(np.int64),
    "uint8": lambda X, path: X.astype(np.uint8),
    "float16": lambda X, path: X.astype(np.float16),
    "float32": lambda X, path: X.astype(np.float32),
    "big-endian": lambda X, path: X.astype(">f8"),
    "Fortran": lambda X, path: np.asfortranarray(X),
    "strided": lambda X, path: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "unaligned": unaligned,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_gives_the_same_result(estimator, container, tmp_path):
    X, y = examples(estimator)
    X = np.round(X * 20 + 128)
    held = CONTAINERS[container](X.copy(), tmp_path)
    expected = outputs(clone(estimator).fit(X, y), X)
    actual = outputs(estimator.fit(held, y.tolist()), held)
    # A network trains in the precision of its rows, and rounding adds up over its steps.
    rounding = 0.05 if is_network(estimator) else 1e-5
    assert_same(actual, expected, rounding if container == "float32" else 1e-12)
    assert_array_equal(np.asarray(held, dtype=float), X)
    if is_selector(estimator):
        return  # It keeps the columns as they are.
    for name in actual.keys() - ({"predict"} if is_classifier(estimator) else set()):
        assert actual[name].dtype == (np.float32 if container == "float32" else np.float64)


@pytest.mark.parametrize("container", sorted(set(CONTAINERS) - {"float16", "float32"}))
@over(WRAPPERS)
def test_a_wrapper_takes_any_container(estimator, container, tmp_path):
    X, y = examples(estimator, 600, spread=2)
    X, y = np.round(X + 9), y ^ (np.arange(600) % 7 == 0)
    estimator.set_params(estimator__solver="newton-cholesky", estimator__tol=1e-9)
    held = CONTAINERS[container](X.copy(), tmp_path)
    expected = outputs(clone(estimator).fit(X, y), X)
    assert_same(outputs(estimator.fit(held, y.tolist()), held), expected, 1e-5)
    assert estimator.noise_rates_.all()


def test_booleans_count_as_zero_and_one(estimator):
    X, y = examples(estimator, n_columns=9)
    expected = outputs(clone(estimator).fit((X > 0) * 1.0, y), (X > 0) * 1.0)
    assert_same(outputs(estimator.fit(X > 0, y), X > 0), expected)


@pytest.mark.parametrize("names", [["a", "bb", "c"], [-7, -1, 4], [2, 50, 2**40], [0.0, 1.0, 5.0]])
@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.Categorical])
def test_any_labels_work(labelled, names, holder):
    estimator, (X, y) = labelled, examples(labelled)
    expected = outputs(clone(estimator).fit(X, y), X)
    actual = outputs(estimator.fit(X, holder([names[label] for label in y])), X)
    if "predict" in expected:
        assert_array_equal(actual.pop("predict"), np.array(names)[expected.pop("predict")])
    assert_same(actual, expected)


@pytest.mark.parametrize("model", list(filter(is_classifier, ESTIMATORS + WRAPPERS)), ids=repr)
def test_nullable_integer_labels_stay_integers(model):
    X, y = examples(model)
    predicted = clone(model).fit(X, pd.Series(2**60 + y, dtype="Int64")).predict(X)
    assert_array_equal(predicted - 2**60, clone(model).fit(X, y).predict(X), strict=True)


@over(ESTIMATORS + WRAPPERS)
def test_reordered_columns_are_refused(estimator):
    X, y = examples(estimator)
    frame = pd.DataFrame(X).add_prefix("x")
    estimator.fit(frame, y)
    for name in outputs(estimator, frame):
        with pytest.raises(ValueError, match="same order"):
            getattr(estimator, name)(frame.iloc[:, ::-1])


def with_last(X, value):
    X = X.astype(type(value) if isinstance(value, float) else object)
    X.flat[-1] = value
    return X


BAD_DATA = {
    "NaN": (lambda X, y: (with_last(X, np.nan), y), "X contains NaN"),
    "infinity": (lambda X, y: (with_last(X, np.inf), y), "X contains infinity"),
    "masked": (lambda X, y: (np.ma.masked_greater(X, 1), y), "X contains NaN"),
    "None": (lambda X, y: (with_last(X, None), y), "X contains NaN"),
    "None in a list": (lambda X, y: (with_last(X, None).tolist(), y), "X contains NaN"),
    "NaN label": (lambda X, y: (X, with_last(y, np.nan)), "y contains NaN"),
    "None label": (lambda X, y: (X, with_last(y.astype(str), None)), "y must hold"),
    "real labels": (lambda X, y: (X, X[:, 0]), "continuous"),
    "no rows": (lambda X, y: (X[:0], y[:0]), "no rows|0 sample"),
    "no columns": (lambda X, y: (X[:, :0], y), "0 feature"),
    "lengths": (lambda X, y: (X, y[1:]), r"X has 120 rows, but y has 119|samples: \[120, 119\]"),
    "one class": (lambda X, y: (X, y * 0), "y holds only one class"),
    "sparse": (lambda X, y: (sparse.csr_array(X), y), "[Ss]parse"),
}


def is_fault(estimator, fault):
    tags = get_tags(estimator)
    if fault == "sparse":
        return not tags.input_tags.sparse
    if fault in ("real labels", "one class"):
        return takes_classes(estimator)
    return tags.target_tags.required or fault not in ("NaN label", "None label", "lengths")


@pytest.mark.parametrize(
    ("estimator", "fault"),
    [
        (model, fault)
        for model in ESTIMATORS + WRAPPERS
        for fault in BAD_DATA
        if is_fault(model, fault)
    ],
    ids=repr,
)
@pytest.mark.parametrize("fitted", [False, True])
def test_bad_data_is_named_and_changes_nothing(estimator, fault, fitted):
    estimator = clone(estimator)
    if fitted:
        estimator.fit(*examples(estimator))
    before, (spoil, message) = pickle.dumps(estimator), BAD_DATA[fault]
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(*spoil(*examples(estimator, n_columns=7)))
    assert pickle.dumps(estimator) == before


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "nonsense", [1, 2]], ids=repr)
@over(ESTIMATORS + WRAPPERS)
def test_every_parameter_refuses_nonsense_by_name(estimator, value):
    valid = {"n_iter_no_change": np.inf, "n_jobs": -1}
    if isinstance(estimator, features.BackwardSelector):
        valid["tol"] = -1
    if not isinstance(estimator, RecurrentRegressor):
        valid["hidden_layer_sizes"] = [1, 2]
    for name in estimator.get_params(deep=False):
        if valid.get(name) == value:
            continue
        model = clone(estimator).set_params(**{name: value})
        with pytest.raises((ValueError, TypeError), match=name):
            model.fit(*examples(estimator))
        assert not [attribute for attribute in vars(model) if attribute.endswith("_")]


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), (1e-6, 0), (1e150, 0), (1e-150, 0), (1, 1e8)]
)
@over([model for model in ESTIMATORS if not isinstance(model, BOUND_TO_UNITS)])
def test_units_and_offsets_change_nothing(estimator, scale, shift):
    X, y = examples(estimator, 300)
    expected = outputs(clone(estimator).fit(X[:200], y[:200]), X[200:])
    X = X * scale + shift
    actual = outputs(estimator.fit(X[:200], y[:200]), X[200:])
    if is_selector(estimator):
        actual["transform"] = (actual["transform"] - shift) / scale
    for result in (actual, expected) if "transform" in actual else ():
        result["transform"] -= result["transform"][0].copy()
    assert_same(actual, expected, 1e-4)


@pytest.mark.parametrize("n_columns", [5, 100])
def test_constant_repeated_and_surplus_columns(estimator, n_columns):
    X, y = examples(estimator, 60, n_columns)
    X = np.column_stack([X, X[:, 0], np.full(60, 0.1)])
    estimator.fit(X, y)
    names = [name for name in dir(estimator) if name.endswith("_") and name[0] != "_"]
    names = set(names) - {"rules_", "clauses_", "conditions_"}
    for value in *(getattr(estimator, name) for name in names), outputs(estimator, X):
        parts = list(value.values()) if isinstance(value, dict) else value
        for array in parts if isinstance(parts, list) else [parts]:
            assert np.asarray(array).dtype.kind in "OU" or np.isfinite(array).all()


@over(ITERATIVE)
def test_the_iteration_cap_warns_with_advice(estimator):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        estimator.set_params(max_iter=2).fit(*examples(estimator))
    assert estimator.n_iter_ == 2 * getattr(estimator, "n_passes", 1)


@pytest.mark.parametrize(
    "seed", [lambda: 3, lambda: np.random.default_rng(3), lambda: np.random.RandomState(3)]
)
@over(ITERATIVE)
def test_the_same_seed_gives_the_same_result(estimator, seed):
    X, y = examples(estimator)
    if "init" in estimator.get_params():
        estimator.set_params(init="random")
    models = [clone(estimator).set_params(random_state=s).fit(X, y) for s in (seed(), seed(), 4)]
    first, second, other = (outputs(m, X) | {"L": getattr(m, "components_", 0)} for m in models)
    assert_same(first, second)
    assert not all(np.array_equal(first[name], other[name]) for name in first)


def test_the_thread_count_changes_nothing(estimator, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")  # Allows more threads than CPUs.
    X, y = examples(estimator, 4000, 40, 5, spread=0.5)
    results = []
    for n_threads in 1, 2, 5:
        with threadpool_limits(n_threads, "openmp"):
            results.append(
                outputs(estimator.fit(X, y), X) | {"n_iter": getattr(estimator, "n_iter_", 0)}
            )
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])


@over(ESTIMATORS + WRAPPERS)
def test_python_threads_do_not_disturb_each_other(estimator):
    X, y = examples(estimator, 1500, 20, spread=0.5)
    shared = clone(estimator).fit(X, y)

    def job(start):
        return outputs(clone(estimator).fit(X[start:], y[start:]), X), outputs(shared, X[start:])

    pools, expected = threadpool_info(), [job(start) for start in range(8)]
    with ThreadPoolExecutor(4) as executor:
        for actual, wanted in zip(executor.map(job, range(8)), expected, strict=True):
            assert_same(actual[0], wanted[0], 1e-12)
            assert_same(actual[1], wanted[1], 1e-12)
    assert sorted(threadpool_info(), key=str) == sorted(pools, key=str)


@over(ESTIMATORS + WRAPPERS)
def test_a_pickle_continues_as_if_never_stopped(estimator):
    def with_options(model, **options):
        return model.set_params(**{k: v for k, v in options.items() if k in model.get_params()})

    X, y = examples(estimator)
    stored = pickle.dumps(with_options(estimator, warm_start=True, tol=0.2).fit(X, y))
    assert not re.search(rb"lt_fast(\.\w+)?\._", stored)
    loaded = pickle.loads(stored)
    assert_same(outputs(loaded, X), outputs(estimator, X))
    # A cluster sends arrays apart from the pickle, and may hand them over at any address.
    buffers = []
    stored = pickle.dumps(estimator, 5, buffer_callback=buffers.append)
    sent = pickle.loads(stored, buffers=[memoryview(b"0" + part.raw())[1:] for part in buffers])
    assert_same(outputs(sent, X), outputs(estimator, X), 1e-12)
    assert_same(*(outputs(with_options(m, tol=1e-3).fit(X, y), X) for m in (loaded, estimator)))
