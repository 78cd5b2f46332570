import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from lt_fast.features import ClipTransformer, LogTransformer, SigmoidTransformer

X = np.array([[-0.5, 0, 1e-9], [2, 0, 7]])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (ClipTransformer(0.3), np.sign(X) * np.minimum(0.3, abs(X))),
        (SigmoidTransformer(2), 1 / (1 + np.exp(-2 * X))),
        (LogTransformer(), np.log(1 + X)),
        (LogTransformer(3), np.log(3 + X)),
    ],
)
def test_formulas_inverses_and_sparse_input(model, expected):
    assert_allclose(model.fit_transform(X), expected, atol=1e-15)
    if hasattr(model, "inverse_transform"):
        assert_allclose(model.inverse_transform(expected), X, atol=1e-9)
    if expected[0, 1]:
        with pytest.raises(TypeError, match="Sparse"):
            model.transform(sparse.csr_array(X))
    else:
        assert_allclose(model.transform(sparse.coo_array(X)).toarray(), expected, atol=1e-15)


def test_the_ends_of_the_domains():
    assert SigmoidTransformer().fit_transform([[-1e9, 1e9]]).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="Raise offset"):
        LogTransformer().fit(X).transform(X - 0.5)
