"""A short demonstration on data that scikit-learn ships: python -m lt_fast"""

from time import perf_counter

from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from lt_fast import show_config
from lt_fast.lmnn import LMNNClassifier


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


if __name__ == "__main__":
    show_config()
    print()
    demonstrate_lmnn()
