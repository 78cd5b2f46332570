"""Whatever a user puts in place of an array attribute, no call crashes the interpreter."""

import pickle
import warnings
from contextlib import suppress
from copy import deepcopy
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from lt_fast import experts, lmnn, neural, pac, rademacher
from tests.test_contract import ESTIMATORS, WRAPPERS, examples

METHODS = [
    "predict",
    "predict_proba",
    "transform",
    "inverse_transform",
    "kneighbors",
    "energy",
    "margins",
    "describe",
    "partial_fit",
    "advance",
    "forecast",
    "fit",
]


def spoiled(array):
    """Shorter and longer along each axis, of other ranks and types, and with wild values."""
    for axis in range(array.ndim):
        yield array.take(range(array.shape[axis] // 2), axis)
        yield np.concatenate([array] * 9, axis)
    yield from (array[:0], array[None], array.ravel(), array.T)
    if array.dtype.kind in "iuf":
        yield array.astype(np.float32)
        yield np.full_like(
            array, np.nan if array.dtype.kind == "f" else min(np.iinfo(array.dtype).max, 10**9)
        )


def places(holder, depth=0):
    """The paths to the arrays among its attributes, private ones and nested ones too."""
    if isinstance(holder, dict | list):
        items = holder.items() if isinstance(holder, dict) else enumerate(holder)
    else:
        items = (
            vars(holder).items()
            if type(holder).__module__.startswith("lt_fast") and hasattr(holder, "__dict__")
            else ()
        )
    for key, value in list(items):
        if isinstance(value, np.ndarray) and value.ndim:
            yield (key,)
        elif depth < 2:
            yield from ((key, *rest) for rest in places(value, depth + 1))


def tamper(subject, calls):
    """Returns the number of attempts."""
    n_attempts = 0
    for path in places(deepcopy(subject)):
        for index in range(99):
            victim = holder = deepcopy(subject)
            for key in path:
                parent = holder if isinstance(holder, dict | list) else vars(holder)
                holder = parent[key]
            if index >= len(arrays := list(spoiled(holder))):
                break
            parent[key] = arrays[index]
            for call in calls:
                with suppress(Exception):
                    call(victim)
            with suppress(Exception):
                calls[0](pickle.loads(pickle.dumps(victim)))
            n_attempts += 1
    return n_attempts


def estimators():
    for model in ESTIMATORS + WRAPPERS:
        X, y = examples(model, 40)
        model = clone(model).fit(X, y)
        if "warm_start" in model.get_params():
            model.set_params(warm_start=True, max_iter=3)
        names = [name for name in METHODS if hasattr(model, name)]
        names = names if "warm_start" in model.get_params() else names[:-1]
        arguments = {"fit": (X, y), "partial_fit": (X, y), "margins": (X, y), "describe": ()}
        yield model, [methodcaller(name, *arguments.get(name, (X,))) for name in names]


def others():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(70, 9)), rng.integers(2, size=70)
    kinds = "", "Shifting", "Randomized", "Continuous"
    learners = [getattr(experts, f"{kind}WeightedMajority")() for kind in kinds]
    for learner in [*learners, *map(experts.Aggregator, ["mlpol", "boa", "hedge"])]:
        learner.run(X, y)
        yield (
            learner,
            [lambda m: m.run(X, y), lambda m: m.predict(X[0]), lambda m: m.update(X[0], 1)],
        )
    calls = "forward", "jacobian", "gradient", "step"
    arguments = (X,), (X,), (X, y), (X[0], 1, 0.1)
    yield (
        neural.Network([9, 5, 1]),
        [lambda m, c=c, a=a: getattr(m, c)(*a) for c, a in zip(calls, arguments, strict=True)],
    )
    rows, r = rng.normal(size=(9, 3)), rademacher
    for members in (
        r.Stumps(rows),
        r.Intervals(rows),
        r.LinearClass(rows),
        r.KernelClass(rows @ rows.T),
    ):
        yield members, [r.exact, lambda m: r.estimate(m, 9)]
    moves = lmnn.Trajectories(X[:, None] / 9, [[1]], [(-1, 1)])
    yield moves, [lambda m: lmnn.LMNN(max_iter=2).fit(X, y, trajectories=m)]
    yield pac.AttributeNoise(pac.Oracle.from_data(X, y), 0.1), [lambda m: m.draw(9)]


def tamper_with_all(group):
    warnings.simplefilter("ignore")
    for subject, calls in globals()[group]():
        print(subject, flush=True)
        calls[0](subject)
        print(tamper(subject, calls))


@pytest.mark.parametrize("group", ["estimators", "others"])
def test_nothing_crashes(python, group):
    code = f"""
        import faulthandler, sys
        faulthandler.enable()
        sys.path.append({str(Path(__file__).parent.parent)!r})
        from tests.test_tampering import tamper_with_all
        tamper_with_all({group!r})
    """
    assert sum(int(line) for line in python(code).stdout.splitlines() if line.isdigit()) > 100
