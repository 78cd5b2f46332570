import os

import pytest
from threadpoolctl import threadpool_info

import lt_fast


def pytest_addoption(parser):
    parser.addoption(
        "--tiny", action="store_true", help="shrink all data, to check that the benchmarks run"
    )


@pytest.fixture
def tiny(request):
    return request.config.getoption("--tiny")


@pytest.fixture
def timed(benchmark, tiny):
    """Times a call, within a group whose rows the report shows as ratios to the fastest."""

    def run(group, function, rounds):
        benchmark.group = group
        return benchmark.pedantic(function, rounds=1 if tiny else rounds)

    return run


@pytest.fixture
def note(request):
    """Adds figures other than times to the end of the report."""

    def add(**figures):
        request.node.user_properties.extend(figures.items())

    return add


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for report in terminalreporter.getreports("passed"):
        if report.user_properties:
            figures = ", ".join(f"{name} {value:.6g}" for name, value in report.user_properties)
            terminalreporter.line(f"{report.head_line}: {figures}")
    lt_fast.show_config()
    pools = (f"{pool['internal_api']} {pool['num_threads']}" for pool in threadpool_info())
    terminalreporter.line(f"pools:   {', '.join(pools)}")
    if core := os.environ.get("OPENBLAS_CORETYPE"):
        terminalreporter.line(f"OPENBLAS_CORETYPE={core} restricts BLAS, and so the peers")
