"""The regression check's verdict, on made-up times."""

from itertools import count, cycle, repeat

import pytest

from benchmarks.compare import median_ratio, slower_cases


def ratio_on(machine, slowdown):
    return median_ratio(lambda: next(machine), lambda: slowdown * next(machine), 1.2)


def verdict(**ratios):
    streams = {case: iter(by_run) for case, by_run in ratios.items()}
    return slower_cases(lambda cases: {case: next(streams[case]) for case in cases}, ratios, 1.2)


@pytest.mark.parametrize("slowdown", [1, 1.5])
@pytest.mark.parametrize("spell", [[1] * 3 + [2] * 4, [2] + [1] * 6, [1, 3] + [1] * 5])
def test_spells_of_noise_neither_hide_a_slowdown_nor_make_one(spell, slowdown):
    assert ratio_on(cycle(spell), slowdown) == slowdown


def test_a_steady_drift_is_no_slowdown():
    assert ratio_on(count(4), 1) < 1.1


def test_only_a_slowdown_that_fresh_processes_confirm_is_named():
    cases = {"steady": [1.05], "slow": repeat(1.5), "unlucky": [1.6, 1.4, 1.0], "added": [None]}
    assert verdict(**cases) == ["slow"]
