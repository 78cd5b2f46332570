"""Time every public call and its peer, at several sizes: python -m benchmarks.survey [TOPIC ...]

Each cell has our milliseconds, and the peer's time over ours. The last two columns give the growth
of our time and our peak memory over ten times the rows. A peer that would take long is left out.
"""

import argparse
import tracemalloc
import warnings
from collections import defaultdict
from time import perf_counter, sleep

import numpy as np

from benchmarks.calls import TOPICS, make_data, ready

SHAPES = {
    "tiny": (60, 7, 2),
    "usual": (3001, 37, 7),
    "ten times": (30_010, 37, 7),
    "float32 frame, 1,000 classes": (6001, 19, 1000, np.float32, True),
}
# Calls are repeated for this long. A peer goes on to the larger shapes if it was quicker than this.
SECONDS, QUICK_PEER = 0.03, 0.3


def seconds_for(call):
    times = []
    while sum(times[1:]) < SECONDS and sum(times) < 10 * SECONDS:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def survey(topic, ratios):
    cells, times, peaks, slow_peers = defaultdict(list), {}, {}, set()
    for _, _, peer in TOPICS[topic](make_data(*SHAPES["tiny"])):
        if peer:
            ready(peer)()  # Numba compiles at the first call.
    for shape, arguments in SHAPES.items():
        for name, ours, peer in TOPICS[topic](make_data(*arguments)):
            times[name, shape], ratio = seconds_for(ours := ready(ours)), ""
            if shape in ("usual", "ten times") and times[name, shape] < 1:
                peaks[name, shape] = peak_bytes(ours)
            if peer and name not in slow_peers:
                peer_seconds = seconds_for(ready(peer))
                sleep(0.15)  # The peer's idle BLAS threads would spin against the next call's.
                ratios[name][shape] = peer_seconds / times[name, shape]
                ratio = f"{ratios[name][shape]:.1f}x"
                slow_peers |= {name} if peer_seconds > QUICK_PEER else set()
            cells[name].append(f"{times[name, shape] * 1e3:10.3f} {ratio:>7}")
    for name, row in cells.items():
        growths = (
            of.get((name, "ten times"), np.nan) / (of.get((name, "usual")) or 1)
            for of in (times, peaks)
        )
        print(f"{name[:40]:<40}", *row, *(f"{growth:6.1f}" for growth in growths), flush=True)


def draw(ratios, path):
    from matplotlib.figure import Figure

    ax = Figure(figsize=(8, 1 + len(ratios) / 5.5), layout="constrained").subplots()
    for shape, marker in zip(SHAPES, ".osx", strict=True):
        points = [by_shape.get(shape, np.nan) for by_shape in ratios.values()]
        ax.plot(points, list(ratios), marker, label=shape, fillstyle="none")
    ax.axvline(1, color="gray")
    ax.set(xscale="log", xlabel="the peer's time over ours", ylim=(len(ratios), -1))
    ax.grid(alpha=0.3)
    ax.figure.legend(loc="outside upper right", ncols=4)
    ax.figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=list(TOPICS))
    parser.add_argument("--chart", help="a file for a picture of the ratios")
    options, ratios = parser.parse_args(), defaultdict(dict)
    warnings.simplefilter("ignore")
    print("call", *SHAPES, "time", "memory", sep=" | ")
    for topic in options.topics:
        survey(topic, ratios)
    if options.chart:
        draw(ratios, options.chart)
