"""A short demonstration on data that scikit-learn ships: python -m lt_fast"""

from time import perf_counter

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from lt_fast import features, pac, show_config
from lt_fast.experts import WeightedMajority
from lt_fast.lmnn import LMNNClassifier
from lt_fast.neural import MLPClassifier
from lt_fast.rademacher import Stumps, class_bound, exact


def demonstrate_lmnn() -> None:
    print("LMNN: 3-nearest-neighbour error over 5 x 5 folds, and one fit on all the rows")
    print(f"{'data':<20}{'before':>8}{'after':>8}{'time':>10}{'certified gap':>16}")
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0)
    for name, load in ("wine", load_wine), ("digits", load_digits):
        X, y = load(return_X_y=True)
        before = 1 - cross_val_score(KNeighborsClassifier(3), X, y, cv=folds).mean()
        after = 1 - cross_val_score(LMNNClassifier(), X, y, cv=folds).mean()
        start = perf_counter()
        gap = LMNNClassifier().fit(X, y).duality_gap_
        seconds = perf_counter() - start
        label = f"{name}, {len(X)} x {X.shape[1]}"
        print(f"{label:<20}{before:>8.1%}{after:>8.1%}{seconds:>8.3f} s{gap:>16.2%}")


def demonstrate_rademacher() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    start = perf_counter()
    value = exact(Stumps(X[:28]))
    seconds = perf_counter() - start
    print(f"Rademacher: stumps on 28 tumours have complexity {value:.6f}", end="")
    print(f", over all 2^28 sign vectors in {seconds:.3f} s")
    mistakes = DecisionTreeClassifier(max_depth=1, random_state=0).fit(X, y).predict(X) != y
    bound = class_bound(Stumps(X), mistakes, random_state=0)
    print(f"the stump fitted to all {len(X)} errs on {np.mean(mistakes):.1%} of them", end="")
    print(f", and on at most {bound.upper[0]:.1%} of new ones, with 95% confidence")


def demonstrate_experts() -> None:
    rng = np.random.default_rng(0)
    outcomes = rng.integers(2, size=100_000, dtype=np.uint8)
    advice = rng.integers(2, size=(len(outcomes), 1000), dtype=np.uint8)
    advice[:, 617] = outcomes ^ (rng.random(len(outcomes)) < 0.01)
    learner, start = WeightedMajority(), perf_counter()
    learner.run(advice, outcomes)
    seconds = perf_counter() - start
    print(f"Weighted majority: 100,000 rounds of 1,000 experts in {seconds:.3f} s")
    print(f"it erred {learner.mistakes_} times, the one good expert", end=" ")
    print(f"{learner.expert_mistakes_.min()}, and the bound is {learner.mistake_bound():.0f}")


def demonstrate_neural() -> None:
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier(solver="sgd", batch_size=1, learning_rate_init=0.01, random_state=0)
    start = perf_counter()
    model.set_params(momentum=0, alpha=0).fit(X[::2], y[::2])
    seconds = perf_counter() - start
    print(
        f"Backpropagation: {model.t_:,} exact per-sample steps on digits in {seconds:.3f} s", end=""
    )
    print(f", for {model.score(X[1::2], y[1::2]):.1%} accuracy on the rest")


def demonstrate_pac() -> None:
    rows = pac.ProductDistribution(1000)
    clean = pac.Oracle(rows, lambda X: X[:, 17] & ~X[:, 203] & X[:, 500], random_state=0)
    X, y = pac.ClassificationNoise(clean, 0.4).draw(100_000)
    start = perf_counter()
    rule = pac.ConjunctionClassifier().fit(X, y).describe().splitlines()[0]
    seconds = perf_counter() - start
    print(f"PAC: from 100,000 x 1,000 with 40% of the labels flipped, in {seconds:.3f} s: {rule}")


def demonstrate_features() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 200))
    y = X[:, [12, 99, 150]] @ [3, 2, 1] + rng.normal(size=len(X))
    start = perf_counter()
    kept = features.ForwardSelector("bic").fit(X, y).get_support(indices=True)
    seconds = perf_counter() - start
    print(f"Forward selection: 5-fold R2 on 2,000 x 200 keeps {kept.tolist()}, in {seconds:.3f} s")


if __name__ == "__main__":
    show_config()
    print()
    demonstrate_lmnn()
    print()
    demonstrate_rademacher()
    print()
    demonstrate_experts()
    print()
    demonstrate_neural()
    print()
    demonstrate_pac()
    print()
    demonstrate_features()
