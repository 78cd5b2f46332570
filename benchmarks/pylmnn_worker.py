"""Runs in pylmnn's own environment. Fits it once for each line on standard input.

The argument is a folder with data.npz, to which the result goes when the input ends.
"""

import sys
from pathlib import Path

import numpy as np
from pylmnn import LargeMarginNearestNeighbor
from pylmnn.lmnn import _select_target_neighbors

folder = Path(sys.argv[1])
X, y = np.load(folder / "data.npz").values()
print("ready", flush=True)
for _ in sys.stdin:
    model = LargeMarginNearestNeighbor(random_state=0).fit(X, y)
    print("done", flush=True)
np.savez(folder / "result.npz", L=model.components_, targets=_select_target_neighbors(X, y, 3))
