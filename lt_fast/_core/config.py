"""The report of what is in use."""

import platform

import lt_fast
from lt_fast import _kernels
from lt_fast._kernels import machine


def show_config() -> None:
    """Print the instruction-set build in use, whether it has OpenMP, and its thread count."""
    from lt_fast._core.threads import available_threads

    print(
        f"lt_fast {lt_fast.__version__}, Python {platform.python_version()}, {platform.machine()}"
    )
    print(f"build:   {_kernels.BUILD} (can run: {', '.join(_kernels.RUNNABLE_BUILDS)})")
    print(f"OpenMP:  {'yes' if machine.has_openmp() else 'no, so the kernels are serial'}")
    print(f"threads: {available_threads()}")
