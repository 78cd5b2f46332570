"""Find the few measurements, and products of two, that predict how diabetes progresses."""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from lt_fast.features import ForwardSelector

data = load_diabetes()
products = PolynomialFeatures(include_bias=False)
X, names = products.fit_transform(data.data), products.get_feature_names_out(data.feature_names)

selector = ForwardSelector("bic").fit(X, data.target)
for column, score in zip(selector.order_, selector.scores_[1:], strict=True):
    print(f"{names[column]:>10} {score:.3f}{' kept' * bool(selector.support_[column])}")

# The selection is part of the model, so an honest score repeats it inside each fold.
for name, steps in ("all 65 columns", []), ("those selected", [selector]):
    model = make_pipeline(*steps, LinearRegression())
    print(f"held-out R2 with {name}: {cross_val_score(model, X, data.target).mean():.3f}")
