"""The regression check's verdict, on made-up times."""

from itertools import chain, repeat

from benchmarks.compare import compare


def verdict(**new_times):
    streams = {case: chain(times, repeat(times[-1])) for case, times in new_times.items()}

    def run(side, selection):
        if side == "old":
            return {case: 1.0 for case in selection if case != "added"}
        return {case: next(streams[case]) for case in selection}

    return compare(run, list(new_times), threshold=1.2)[2]


def test_a_lasting_slowdown_is_named():
    assert verdict(steady=[1.05], slow=[1.5], faster=[0.5]) == ["slow"]


def test_a_spell_of_noise_is_not():
    assert verdict(noisy=[1.6, 1.9, 1.4, 1.02, 1.5]) == []


def test_a_machine_that_slows_down_for_both_is_not():
    times = chain([1.4, 1.0], repeat(1.4))
    assert compare(lambda side, selection: {"case": next(times)}, ["case"], 1.2)[2] == []


def test_a_case_that_the_revision_lacks_is_not():
    assert verdict(added=[9.0]) == []
