"""The docstrings' examples, the manual's code blocks and the example scripts all run."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import lt_fast

ROOT = Path(__file__).parent.parent
BLOCKS = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}
SCRIPTS = {path.name: path.read_text() for path in sorted(ROOT.glob("examples/*.py"))}
TOPICS = sorted(set(lt_fast.__all__) - {"show_config"})


@pytest.mark.parametrize("topic", TOPICS)
def test_editors_can_read_each_signature(topic):
    # Reading one evaluates its annotations, which fails on a name that only mypy imports.
    module = getattr(lt_fast, topic)
    for member in (getattr(module, name) for name in module.__all__):
        methods = [method for _, method in inspect.getmembers(member, inspect.isfunction)]
        for function in filter(callable, (member, *methods)):
            assert inspect.signature(function)


@pytest.mark.parametrize("topic", TOPICS)
def test_docstrings(topic):
    module, runner = getattr(lt_fast, topic), doctest.DocTestRunner()
    for name in module.__all__:
        for example in doctest.DocTestFinder().find(getattr(module, name), name, globs={}):
            runner.run(example)
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("name", BLOCKS | SCRIPTS)
def test_code_runs_without_warnings(python, name):
    assert python((BLOCKS | SCRIPTS)[name]).stderr == ""
