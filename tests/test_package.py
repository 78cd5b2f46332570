"""Importing, choosing a build, and the demo."""

import shutil
from pathlib import Path

import pytest

import lt_fast
from lt_fast import _kernels


def test_import_is_light_and_topics_load_on_use(python):
    python("""
        import sys, lt_fast
        lt_fast.rademacher.estimate(lt_fast.rademacher.Stumps([1, 2, 3]))
        lt_fast.rademacher.exact([[1, 2], [3, 5]])
        lt_fast.experts.WeightedMajority().run([[0, 1]], [1])
        lt_fast.experts.Aggregator().run([[0, 1]], [1])
        assert not {"sklearn", "scipy", "matplotlib"} & set(sys.modules)
        assert lt_fast.lmnn.LMNN and "lmnn" in dir(lt_fast) and not hasattr(lt_fast, "absent")
    """)


@pytest.mark.parametrize("name", _kernels.RUNNABLE_BUILDS)
def test_a_forced_build_is_used_and_leaves_floating_point_alone(python, name):
    shown = python(
        """
        import sys, lt_fast.lmnn
        from lt_fast._kernels.lmnn import hinges
        lt_fast.show_config()
        print(hinges.__file__)
        tiny = sys.float_info.min
        assert tiny / 4 > 0 and tiny / 4 * 4 == tiny
        """,
        LT_FAST_ISA=name,
    ).stdout.splitlines()
    assert shown[1].split()[:2] == ["build:", name]
    assert [line.split(":")[0] for line in shown[2:4]] == ["OpenMP", "threads"]
    assert name in Path(shown[-1]).parts


def test_the_fastest_build_is_the_default(python):
    shown = python("import lt_fast; print(lt_fast._kernels.BUILD)", LT_FAST_ISA="").stdout
    assert shown.strip() == _kernels.RUNNABLE_BUILDS[-1]


def test_a_build_that_cannot_run_is_refused(python):
    error = python("import lt_fast", check=False, LT_FAST_ISA="avx1024").stderr
    assert "LT_FAST_ISA=avx1024" in error
    assert "baseline" in error


def test_an_unbuilt_checkout_names_the_command(python, tmp_path):
    compiled = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(lt_fast.__file__).parent, tmp_path / "lt_fast", ignore=compiled)
    assert "pip install -e ." in python("import lt_fast", check=False).stderr


def test_the_demo_shows_a_gain_and_a_small_gap(python):
    shown = python("import runpy; runpy.run_module('lt_fast', run_name='__main__')").stdout
    wine = next(line for line in shown.splitlines() if line.startswith("wine"))
    before, after, gap = (float(word[:-1]) for word in wine.split() if word.endswith("%"))
    assert after < 5 < before
    assert gap <= 1
    assert "Rademacher: stumps" in shown
    assert "Weighted majority" in shown
    assert "Backpropagation" in shown
    assert "if x17 and not x203 and x500: True" in shown
    assert "keeps [12, 99, 150]" in shown
