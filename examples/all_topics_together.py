"""Tell even digits from odd ones with all the topics, and bound the winner's risk."""

import numpy as np
from sklearn.datasets import load_digits

from lt_fast import experts, features, lmnn, neural, pac, rademacher

X, digits = load_digits(return_X_y=True)
y = digits % 2
train, stream, held_out = np.split(np.random.default_rng(0).permutation(len(y)), [800, 1200])

selector = features.ForwardSelector(32, cv="train").fit(X[train], np.eye(10)[digits[train]])
pixels = selector.transform(X)
print(f"kept {pixels.shape[1]} of {X.shape[1]} pixels")

models = {
    "metric": lmnn.LMNNClassifier(),
    "network": neural.MLPClassifier(random_state=0),
    "stumps": features.StumpBoostClassifier(200),
    "rules": pac.DecisionListClassifier(),
}
answers = np.column_stack([m.fit(pixels[train], y[train]).predict(pixels) for m in models.values()])

voter = experts.WeightedMajority()
voter.run(answers[stream], y[stream])
print(f"the vote erred {voter.mistakes_} times; its bound is {voter.mistake_bound():.0f}")

# The vote is now fixed, so on fresh rows it is one more classifier. The bound covers all five at
# once, and so it also covers the one that those rows pick.
votes = [voter.predict(advice) for advice in answers[held_out]]
mistakes = np.column_stack([answers[held_out], votes]) != y[held_out, None]
bound, names = rademacher.uniform_bound(mistakes, random_state=0), [*models, "vote"]
for name, risk, upper in zip(names, bound.risk, bound.upper, strict=True):
    print(f"{name:>8}: held-out error {risk:.1%}, true error at most {upper:.1%}")
print(f"winner, with 95% confidence in its bound: {names[bound.best]}")
