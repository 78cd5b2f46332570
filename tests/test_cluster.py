"""Through joblib, a Dask cluster gives what one process does."""

import joblib
import numpy as np
from distributed import Client, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from lt_fast import lmnn, pac, rademacher
from tests.data import blobs


def experiments(n_jobs):
    table = np.random.default_rng(0).normal(size=(28, 100))
    yield rademacher.exact(table, n_jobs=n_jobs)
    clean = pac.Oracle(pac.ProductDistribution(6), lambda X: X[:, 0] & X[:, 1], random_state=0)
    noisy = pac.ClassificationNoise(clean, 0.3)
    yield pac.run_trials(pac.ConjunctionClassifier(), noisy, 150, 0.1, n_jobs=n_jobs).errors
    search = GridSearchCV(lmnn.LMNNClassifier(), {"n_neighbors": [1, 3, 5]}, n_jobs=n_jobs)
    yield search.fit(*blobs(300, spread=0.7)).cv_results_["mean_test_score"]


def test_a_local_cluster_gives_the_same_results():
    expected = list(experiments(None))
    with (
        Client(n_workers=2, threads_per_worker=1, dashboard_address=None),
        joblib.parallel_config("dask"),
    ):
        on_cluster = experiments(-1)
        for wanted in expected:
            with get_task_stream() as tasks:
                assert_array_equal(next(on_cluster), wanted)
            assert len(tasks.data) > 1
