"""Fit a smooth surrogate to noisy measurements, and let the evidence choose the penalty."""

import numpy as np
from sklearn.datasets import make_friedman1

from lt_fast.neural import MLPRegressor

X, y = make_friedman1(400, n_features=5, noise=1.0, random_state=0)
X_new, truth = make_friedman1(2000, n_features=5, random_state=1)

for name, alpha in ("almost no penalty", 1e-4), ("Bayesian", "bayesian"):
    model = MLPRegressor(20, "tanh", solver="lm", alpha=alpha, tol=1e-3, random_state=0).fit(X, y)
    error = np.sqrt(np.mean((model.predict(X_new) - truth) ** 2))
    print(f"{name}: alpha {model.alpha_:.2g}, error {error:.2f} against the noiseless function")

print(f"The data determine {model.effective_parameters_:.0f}", end=" ")
print(f"of the {model.network_.n_parameters} parameters.")
