"""The regression check's case for each public call, and that none lacks one."""

import dataclasses
import inspect
import re
import warnings
from functools import cache

import pytest

import lt_fast
from benchmarks.calls import TOPICS, make_data, ready

pytestmark = pytest.mark.filterwarnings("ignore")
NOT_TIMED = {"FunctionClass"}  # A protocol.


@cache
def calls(topic, is_tiny):
    with warnings.catch_warnings(action="ignore"):
        data = make_data(60, 7, 2) if is_tiny else make_data(1001, 21, 5)
        return {name: ours for name, ours, _ in TOPICS[topic](data)}


@pytest.mark.regression
@pytest.mark.parametrize(("topic", "name"), [(t, name) for t in TOPICS for name in calls(t, True)])
def test_call(benchmark, tiny, topic, name):
    benchmark(ready(calls(topic, tiny)[name]))


@pytest.mark.parametrize("topic", sorted(set(lt_fast.__all__) - {"show_config"}))
def test_each_public_name_has_a_case(topic):
    def is_result(value):
        return dataclasses.is_dataclass(value) and not hasattr(value, "fit")

    module = getattr(lt_fast, topic)
    names = {
        n for n in module.__all__ if not n.startswith("plot_") and not is_result(getattr(module, n))
    }
    assert names - NOT_TIMED <= {name.split()[0].split(".")[0] for name in calls(topic, True)}
    methods = {
        method
        for name in names
        if inspect.isclass(kind := getattr(module, name))
        for method, value in inspect.getmembers(kind, inspect.isfunction)
        if value.__module__.startswith("lt_fast") and not method.startswith(("_", "set_", "get_p"))
    }
    assert methods <= {re.split("[ ,]", name)[0].split(".")[-1] for name in calls(topic, True)}
