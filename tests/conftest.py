import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import HealthCheck, settings

from lt_fast import _kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def kernel_modules():
    for topic in (Path(_kernels.__file__).parent / _kernels.BUILD).iterdir():
        for module in pkgutil.iter_modules([str(topic)]):
            yield f"{topic.name}.{module.name}"


@pytest.fixture(params=_kernels.RUNNABLE_BUILDS)
def build(request, monkeypatch):
    """Runs the test once for each build that this machine can run, by swapping the kernels."""
    modules = {name: import_module(f"lt_fast._kernels.{name}") for name in sorted(kernel_modules())}
    for name, in_use in modules.items():
        wanted = import_module(f"lt_fast._kernels.{request.param}.{name}")
        assert request.param in Path(wanted.__file__).parts
        for attribute, value in vars(wanted).items():
            if callable(value) and not attribute.startswith("_"):
                monkeypatch.setattr(in_use, attribute, value)
    return request.param


@pytest.fixture
def python(tmp_path):
    """Runs code in a fresh interpreter, outside the checkout."""

    def run(code, check=True, **environment):
        inherited = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
        result = subprocess.run(
            [sys.executable, "-c", dedent(code)],
            capture_output=True,
            text=True,
            timeout=120,
            cwd=tmp_path,
            env=inherited | environment,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    return run
