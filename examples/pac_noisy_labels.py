"""Train on mislabelled tumours, and bound the true error from test labels that are as noisy."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lt_fast.pac import DecisionListClassifier, NoiseTolerantClassifier, clean_error

data = load_breast_cancer()
X, y, rates = data.data, data.target, np.array([0.05, 0.3])
noisy = y ^ (np.random.default_rng(0).random(len(y)) < rates[y])
train, test = slice(0, None, 2), slice(1, None, 2)

plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[train], noisy[train])
corrected = NoiseTolerantClassifier(plain, random_state=0).fit(X[train], noisy[train])
print(f"estimated rates {corrected.noise_rates_.round(2)}, true rates {rates}")

for name, model in ("plain", plain), ("corrected", corrected):
    error = clean_error(noisy[test], model.predict(X[test]), rates)
    truth = 1 - model.score(X[test], y[test])
    print(f"{name}: error {truth:.1%}; the noisy labels say {error.lower:.0%} to {error.upper:.0%}")

rules = DecisionListClassifier().fit(X[train], data.target_names[noisy[train]])
print(rules.describe(data.feature_names))
