"""Learn a metric for unscaled wines, and see which measurements it relies on."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from lt_fast.lmnn import LMNNClassifier

wine = load_wine()
X, X_test, y, y_test = train_test_split(
    wine.data, wine.target, test_size=0.3, stratify=wine.target, random_state=0
)

model = LMNNClassifier(tol=1e-4).fit(X, y)
print(f"Euclidean accuracy: {KNeighborsClassifier(3).fit(X, y).score(X_test, y_test):.1%}")
print(f"LMNN accuracy:      {model.score(X_test, y_test):.1%}")

print("\nsteps  objective  proven lower bound")
history = model.history_
for row in zip(history["n_iter"], history["objective"], history["lower_bound"], strict=True):
    print("{:5} {:10.2f} {:19.2f}".format(*row))

print("\nThe distance that one standard deviation of a measurement makes:")
weights = np.linalg.norm(model.components_, axis=0) * X.std(axis=0)
for column in np.argsort(-weights)[:5]:
    print(f"{weights[column]:6.2f}  {wine.feature_names[column]}")
