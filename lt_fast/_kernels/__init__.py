"""The compiled kernels, from the fastest build that this processor runs.

Each build is a folder beside this file. The chosen one joins the package's search path, so
`from lt_fast._kernels.lmnn import hinges` finds its copy.
"""

import os
from importlib.util import find_spec
from pathlib import Path

_FOLDER = Path(__file__).parent

if find_spec(f"{__name__}.machine") is None:
    raise ImportError(
        f"The kernels in {_FOLDER.parent} are not built for this Python. Build them with "
        f"`python -m pip install -e .` in {_FOLDER.parent.parent}, or leave that folder to use an "
        "installed lt_fast."
    )

from lt_fast._kernels import machine  # noqa: E402

RUNNABLE_BUILDS = [name for name in machine.instruction_sets() if (_FOLDER / name).is_dir()]
BUILD = os.environ.get("LT_FAST_ISA") or RUNNABLE_BUILDS[-1]

if BUILD not in RUNNABLE_BUILDS:
    raise ImportError(
        f"LT_FAST_ISA={BUILD} names no build that can run here. "
        f"Unset it, or choose from: {', '.join(RUNNABLE_BUILDS)}."
    )

__path__.append(str(_FOLDER / BUILD))
