"""Models stored by a release must load in every later one. Never rewrite a file in pickles/.

Each holds a list of (model, X, y, outputs by method). Each model was fitted with `warm_start`.
"""

import pickle
from pathlib import Path

import pytest

from tests.test_contract import assert_same, outputs

STORED = sorted(Path(__file__).with_name("pickles").glob("*.pickle"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_stored_models_answer_as_they_did_and_go_on(build, path):
    for model, X, y, expected in pickle.loads(path.read_bytes()):
        assert_same(outputs(model, X), expected, 1e-9)
        stored_objective = model.objective_
        assert model.set_params(tol=1e-4).fit(X, y).objective_ < stored_objective
