"""Times the regression cases on request, so that two builds can take turns within each case.

`Worker` starts pytest with this module as a plugin, whose `benchmark` stands in for the usual one.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from time import perf_counter

import pytest

import lt_fast

TURN_SECONDS = 0.01


@cache
def controller():
    return Connection(int(os.environ["LT_FAST_TURNS"]))


def fastest_of_a_turn(call):
    times = []
    while sum(times) < TURN_SECONDS:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


@pytest.fixture
def benchmark(request):
    def run(*arguments, **options):
        assert Path(lt_fast.__file__).is_relative_to(os.environ["PYTHONPATH"])
        call = partial(*arguments, **options)
        result = call()
        controller().send(request.node.nodeid)
        while controller().recv() == "time":
            controller().send(fastest_of_a_turn(call))
        return result

    return run


class Worker:
    """A pytest process on one build, which waits at `case`. That is None after the last.

    It is suspended while it waits, or its idle threads would spin against the other build's.
    """

    def __init__(self, stage, installed, selection):
        self.line, theirs = Pipe()
        self.log = installed / "pytest.log"
        command = [sys.executable, "-m", "pytest", "-q", "-m", "regression", "-o", "addopts="]
        command += ["-p", "no:benchmark", "-p", __name__, "--continue-on-collection-errors"]
        settings = {"PYTHONPATH": str(installed), "LT_FAST_TURNS": str(theirs.fileno())}
        with theirs, self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *selection],
                cwd=stage,
                env=os.environ | settings,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        self.case = self._answer()

    def _answer(self):
        with suppress(EOFError):
            answer = self.line.recv()
            self.process.send_signal(signal.SIGSTOP)
            return answer
        self.process.wait()

    def _ask(self, request):
        self.line.send(request)
        self.process.send_signal(signal.SIGCONT)
        return self._answer()

    def time(self):
        """The fastest call of one turn, in seconds."""
        seconds = self._ask("time")
        if not isinstance(seconds, float):
            sys.exit(f"{self.log.read_text()}\n{self.case} failed when it was called again.")
        return seconds

    def advance(self):
        self.case = self._ask("advance")

    def close(self):
        self.process.kill()
        self.process.wait()
