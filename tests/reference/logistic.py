"""scikit-learn's logistic regression, whose penalty is `alpha`, or `1 / C` before 1.10."""

from sklearn.linear_model import LogisticRegression


def penalised(alpha, kind=LogisticRegression, **options):
    return kind(**({"alpha": alpha} if hasattr(kind(), "alpha") else {"C": 1 / alpha}), **options)
