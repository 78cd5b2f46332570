"""Compare the working tree's speed with a git revision's. Exits with 1 on a slowdown.

A shared machine's speed drifts within seconds, so the two builds take turns within each of today's
regression cases, and the median ratio of neighbouring turns counts. A process can be unlucky in its
memory's layout for life, so a case is slower only if fresh processes confirm it.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.turns import Worker
from lt_fast._kernels import BUILD

ROOT = Path(__file__).resolve().parent.parent
FEWEST_TURNS, MOST_TURNS, MOST_RUNS = 3, 11, 3


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT)


def export_revision(revision, folder):
    archive = folder.with_suffix(".zip")
    archive.write_bytes(git("archive", "--format=zip", revision))
    shutil.unpack_archive(archive, folder)


def export_working_tree(folder):
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").decode()
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


def install(tree, build):
    """Put the compiled kernels into the tree. They are kept for the next check of those sources."""
    digest = hashlib.sha256(f"{sys.version} {build}".encode())
    for path in [tree / "setup.py", *sorted((tree / "src_pyx").rglob("*.*"))]:
        digest.update(path.name.encode() + path.read_bytes())
    if not (kept := ROOT / "build" / "compare" / digest.hexdigest()[:16]).exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", kept]
        subprocess.run([*pip, tree], check=True, env=os.environ | {"LT_FAST_BUILDS": build})
    kernels, sources = Path("lt_fast", "_kernels"), shutil.ignore_patterns("*.py", "__pycache__")
    shutil.copytree(kept / kernels, tree / kernels, ignore=sources, dirs_exist_ok=True)


def median_ratio(time_old, time_new, threshold):
    """The new time over the old. A case that comes near the threshold gets further turns."""
    ratios = []
    for turn in range(1, MOST_TURNS + 1):
        order = (time_old, time_new) if turn % 2 else (time_new, time_old)
        seconds = {timer: timer() for timer in order}
        ratios.append(seconds[time_new] / seconds[time_old])
        if turn >= FEWEST_TURNS and median(ratios) < threshold**0.5:
            break
    return median(ratios)


def measure(work, selection, threshold):
    """Each case's ratio, or None where the revision lacks what the case needs."""
    ratios = {}
    with (
        closing(Worker(work / "stage", work / "old", selection)) as old,
        closing(Worker(work / "stage", work / "new", selection)) as new,
    ):
        while case := new.case:
            ratios[case] = None
            if old.case == case:
                ratios[case] = median_ratio(old.time, new.time, threshold)
                old.advance()
            print(f"{ratios[case]:6.2f}x" if ratios[case] else "    new", case, flush=True)
            new.advance()
        if new.process.returncode:
            sys.exit(f"{new.log.read_text()}\nThe working tree's benchmarks failed.")
    if not any(ratios.values()):
        sys.exit("No case ran on the revision, so there is nothing to compare.")
    return ratios


def slower_cases(run, selection, threshold):
    """`run(selection)` gives ratios by case, from fresh processes."""
    for _ in range(MOST_RUNS):
        selection = [case for case, ratio in run(selection).items() if ratio and ratio > threshold]
        if not selection:
            break
    return selection


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default="HEAD")
    parser.add_argument("-k", default="", help="only the cases that match, as for pytest")
    parser.add_argument("--threshold", type=float, default=1.2, help="default: %(default)s")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary).resolve()
        export_revision(options.revision, work / "old")
        export_working_tree(work / "new")
        # The cases run from a folder that holds no lt_fast of its own.
        shutil.copytree(work / "new/benchmarks", work / "stage/benchmarks")
        shutil.copy(ROOT / "pyproject.toml", work / "stage")
        for side, name in ("old", options.revision), ("new", "the working tree"):
            print(f"Building {name}", flush=True)
            install(work / side, BUILD)

        def run(selection):
            print(f"The working tree's time over {options.revision}'s", flush=True)
            return measure(work, selection, options.threshold)

        slower = slower_cases(run, ["benchmarks", "-k", options.k], options.threshold)

    for case in slower:
        print(f"SLOWER than {options.revision}: {case}")
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
