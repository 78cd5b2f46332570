"""Signals, forks and CPU limits, each in a process of its own."""

import os

import pytest

from lt_fast._core import threads
from lt_fast._kernels import machine

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")
# A kernel call is sized for the real build. Sanitizers stretch it, and so the wait for Ctrl-C.
SLOWDOWN = 60 if os.environ.get("LT_FAST_SANITIZE") == "1" else 1


@posix
@pytest.mark.parametrize(
    ("shape", "delay"), [((60_000, 100), 0.05), ((60_000, 100), 1.5), ((2500, 2600), 1.5)]
)
def test_ctrl_c_stops_a_fit_promptly_and_keeps_the_old_model(python, shape, delay):
    # Uninterrupted, each fit takes a minute or more. CPU time ignores a busy machine.
    python(
        f"""
        import os, pickle, signal, threading, time
        import numpy as np
        from threadpoolctl import threadpool_info
        from lt_fast.lmnn import LMNNClassifier

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        X, y = rng.normal(size={shape}), rng.integers(5, size={shape[0]})
        model = LMNNClassifier(tol=1e-6).fit(X[:50, :2], y[:50])
        before, pools, sent = pickle.dumps(model), threadpool_info(), []

        def interrupt():
            sent.append(time.process_time())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        threading.Timer({delay}, interrupt).start()
        try:
            model.fit(X, y)
        except KeyboardInterrupt:
            assert time.process_time() - sent[0] < {2 * SLOWDOWN}
        else:
            raise AssertionError("the interrupt was swallowed")
        assert pickle.dumps(model) == before and threadpool_info() == pools
        """,
        OMP_NUM_THREADS="2",
    )


@posix
@pytest.mark.parametrize(
    "call",
    [
        "exact(X[:38])",
        "exact(X[:46] > 0)",
        "estimate(X, 10**9)",
        "estimate(Intervals(X[:, :200]), 10**9)",
        "voter.run(np.broadcast_to(X[0] > 0, (10**8, 1000)), np.zeros(10**8, bool))",
        "mixer.run(np.broadcast_to(X[0], (10**7, 1000)), np.zeros(10**7))",
        "voter.run(np.tile(np.arange(256, dtype=np.uint8), (4000, 32)), np.zeros(4000, int))",
        "best_convex(X.reshape(-1, 50), X.ravel()[::50] / 2, 'absolute')",
        "best_sequence(X, X[:, 0], 2000)",
        "mlp(3000, solver='sgd', batch_size=1, learning_rate_init=1e-6).fit(X, X[:, 0])",
        "mlp(9000, solver='adam', batch_size=1).partial_fit(X, X[:, 0])",
        "mlp((3000, 3000), solver='lbfgs').fit(X, X[:, 0])",
        "neural.Network([1000, 99, 1]).step(X[0], 0, 1e-9, 10**9)",
        "lmnn.MultiMetricLMNNClassifier(tol=1e-6).fit(X[:2000, :40], np.arange(2000) % 200)",
        "lmnn.LMNN(diagonal=True).fit(X[:5000], np.arange(5000) % 2)",
        "lmnn.LMNN().fit(X[:4000, :30], X[:4000, 0] > 0, trajectories=drift)",
        "lmnn.LMNNClassifier(max_iter=0, tol=9).fit(X[:2000, :9], X[:2000, 0] > 0).energy(many)",
        "pac.DecisionListClassifier(max_literals=2, max_thresholds=1).fit(X, X[:, :99].sum(1) > 0)",
        "pac.run_trials(pac.ConjunctionClassifier(), pac.kearns_li(0.1)[0], 99, 0, n_trials=10**6)",
        "pac.learn_by_queries(pac.conjunction_by_queries, coins, 0.02, 0.4)",
        "[pac.ParityClassifier().fit(X.reshape(4000, -1) > 0, X[:4000, 0] > 0) for _ in X]",
        "features.ForwardSelector(999).fit(X, X.sum(axis=1) ** 2)",
        "features.BackwardSelector(1).fit(X, X.sum(axis=1) ** 2)",
        "features.ForwardSelector(loss='logistic', rule='coordinate').fit(X[1:], X[:-1, 0] > 0)",
        "features.orthogonal_matching_pursuit(X[:1000], X.T, n_nonzero_coefs=300)",
        "features.StumpBoostClassifier(10**6).fit(X[1:, :200], X[:-1, 0] > 0)",
        "features.SparseAutoencoder(2000, 30).fit(X)",
        "mlp(4, solver='lm').fit(X, X[:, 0])",
        "neural.RecurrentRegressor(1000, solver='rprop').fit(X, X[:, 0])",
    ],
)
def test_ctrl_c_stops_other_work_promptly(python, call):
    python(
        f"""
        import os, signal, threading, time
        import numpy as np
        from lt_fast import features, lmnn, neural, pac
        from lt_fast.experts import Aggregator, WeightedMajority, best_convex, best_sequence
        from lt_fast.rademacher import Intervals, estimate, exact

        voter, mixer, mlp = WeightedMajority(), Aggregator("boa"), neural.MLPRegressor
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, sent = np.random.default_rng(0).normal(size=(20_000, 1000)), []
        drift = lmnn.Trajectories(X[:4000, None, 30:60], [[1]], [(-1, 1)])
        many = X[:, :900].reshape(-1, 9)
        coins = pac.Oracle(pac.ProductDistribution(30), lambda X: X[:, 0])

        def interrupt():
            sent.append(time.process_time())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        threading.Timer(0.5, interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            assert time.process_time() - sent[0] < {SLOWDOWN}
            assert voter.n_rounds_ == mixer.n_rounds_ == 0
            os._exit(0)  # A solver's thread may still be running.
        else:
            raise AssertionError("the interrupt was swallowed")
        """,
        OMP_NUM_THREADS="2",
    )


@posix
def test_a_forked_child_finishes(python):
    python("""
        import os, signal
        import numpy as np
        from lt_fast import features, pac
        from lt_fast.experts import Aggregator, WeightedMajority
        from lt_fast.lmnn import LMNNClassifier, MultiMetricLMNNClassifier, Trajectories
        from lt_fast.neural import MLPClassifier
        from lt_fast.rademacher import estimate, exact

        def results():
            labels = LMNNClassifier().fit(X, y).predict(X).tolist()
            labels += MultiMetricLMNNClassifier().fit(X[:600], y[:600]).predict(X).tolist()
            drift = Trajectories(X[:600, None] / 9, [[1]], [(-1, 1)])
            energy = LMNNClassifier(rule="energy").fit(X[:600], y[:600], trajectories=drift)
            labels += energy.predict(X).tolist()
            labels += MLPClassifier(random_state=0).fit(X, y).predict(X).tolist()
            labels += pac.DecisionListClassifier().fit(X, X[:, :3].sum(1) > 0).predict(X).tolist()
            labels += features.StumpBoostClassifier().fit(X, y).predict(X).tolist()
            labels += features.BackwardSelector().fit(X, y).order_.tolist()
            labels += features.orthogonal_matching_pursuit(X[:30], X.T).tolist()
            votes = WeightedMajority().run(np.tile(X > 0, (50, 1)), np.tile(y > 0, 50)).tolist()
            mixed = Aggregator().run(np.tile(X, (50, 1)), np.tile(y, 50)).tolist()
            return labels, exact(X[:22]), estimate(X, random_state=0), votes, mixed

        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(3000, 30)), rng.integers(3, size=3000)
        expected = results()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(int(results() != expected))
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_allowed_cpu_means_one_thread(python):
    shown = python("""
        import os, lt_fast
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        lt_fast.show_config()
    """)
    assert "threads: 1\n" in shown.stdout


def test_a_quota_limits_the_threads(python):
    # joblib reads the container's quota, and this variable, in the same call.
    shown = python("import lt_fast; lt_fast.show_config()", LOKY_MAX_CPU_COUNT="1")
    assert "threads: 1\n" in shown.stdout


def test_openmp_settings_are_followed(python):
    shown = python("import lt_fast; lt_fast.show_config()", OMP_NUM_THREADS="3")
    assert f"threads: {3 if machine.has_openmp() else 1}\n" in shown.stdout


def test_tiny_work_gets_one_thread():
    assert threads.threads_for(10_000) == 1
    assert threads.threads_for(1e12) == threads.available_threads()
