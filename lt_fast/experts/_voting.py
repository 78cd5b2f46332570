"""What the deterministic rules share: the exact vote."""

from math import frexp, inf, log, log1p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lt_fast._core.memory import aligned
from lt_fast._core.threads import threads_for
from lt_fast._kernels.experts import majority
from lt_fast.experts._beta import shrunk
from lt_fast.experts._labelled import Labelled
from lt_fast.experts._labels import Coded
from lt_fast.experts._referee import Referee

# The advice that a thread turns into bits at a time.
PART_ENTRIES = 2**17
LAYOUTS = {None: 0, "little": 1, "big": 2}


def in_kernel_units(priors: NDArray) -> tuple[Any, Any, bool]:
    """Scaled priors, their logarithms below the largest, and whether they add without error."""
    if (priors == priors[0]).all():
        return 2.0 ** (50 - len(priors).bit_length()), 0.0, True
    scaled = np.ldexp(priors, max(0, 50 - frexp(priors.sum())[1]))
    whole = scaled.sum() < 2**51 and bool((scaled == np.floor(scaled)).all())
    return scaled, np.log(scaled / scaled.max()), whole


class Voting(Labelled):
    def _allocate(self, priors: NDArray) -> tuple[dict[str, NDArray], Any]:
        n, padded = len(priors), -(-len(priors) // 64) * 64
        counts, reals = np.zeros((3, padded), np.int64), aligned(np.zeros, (3, padded), np.float64)
        totals, scratch = np.zeros(2, np.int64), aligned(np.zeros, (32 * padded,))
        reals[0, :n], reals[1, :n], whole = in_kernel_units(priors)
        reals[1, n:] = -inf
        beta, gamma = self.beta, self._settings.get("gamma", 0)
        referee = Referee(priors, counts[0, :n], scratch[:n].view(np.int8), beta, gamma)
        above, below = beta.as_integer_ratio()
        engine = majority.Voter(
            n, counts, reals, totals, scratch, above, below, float(gamma), whole, referee
        )
        engine.refresh()
        state = dict(zip(["shrinks", "losses", "excused"], counts[:, :n], strict=True))
        return state | {"n_rounds": totals[0, ...], "loss": totals[1, ...]}, engine

    def _restored(self) -> None:
        self._engine.refresh()

    def _play_codes(self, coded: Coded, out: NDArray) -> None:
        masses = np.zeros(256 + (0 if coded.labels is None else len(coded.labels)))
        if len(coded.outcomes):
            self._learn(coded.advice, coded.outcomes, None, masses, out)
        else:
            bits = np.zeros((majority.SPARE_ROWS, self._n_words), np.uint64)
            self._engine.winners(coded.advice, bits, self._counters(1)[0], masses, out)

    @property
    def _n_words(self) -> int:
        return -(-self.n_experts_ // 64)

    def _counters(self, n_threads: int) -> NDArray:
        return aligned(np.zeros, (n_threads, 72 * self._n_words + 8), np.int64)

    def _learn(
        self, advice: NDArray, outcomes: NDArray, bitorder: Any, masses: NDArray, out: NDArray
    ) -> None:
        n_words = self._n_words
        part_rounds = 16 * max(1, PART_ENTRIES // (16 * 64 * n_words))
        n_parts = 16 if part_rounds > 16 else 4
        block_rounds = min(n_parts * part_rounds, len(advice))
        bits = np.empty((2, block_rounds + majority.SPARE_ROWS, n_words), np.uint64)
        n_threads = min(threads_for(64 * n_words * len(advice)), n_parts + 1)
        counters = self._counters(n_threads)
        self._engine.run(
            advice, outcomes, LAYOUTS[bitorder], part_rounds, bits, counters, masses, out
        )

    def _weights(self) -> NDArray:
        return shrunk(self._get("priors"), self.beta, self._get("shrinks"))

    @property
    def mistakes_(self) -> int:
        return int(self._state["loss"]) if self._state else 0

    def _bound(self, surprise: NDArray | float, mistakes: NDArray | float, loss: float) -> float:
        """Each mistake takes at least the share `loss` of the weight, and one expert's remains."""
        if self._get("excused").any():
            return inf
        return float(np.min(surprise - mistakes * log(self.beta))) / -log1p(-loss)
