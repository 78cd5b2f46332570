"""Compare the working tree's speed with a git revision's. Exits with 1 on a slowdown.

Both run today's regression cases in turn. Noise only ever adds time, so each run counts by its
fastest call. A shared machine's speed drifts, so a run is compared only with the one beside it. A
case is slower if each of those ratios is above the threshold. Suspects get further runs.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from lt_fast._kernels import BUILD

ROOT = Path(__file__).resolve().parent.parent
FIRST_RUNS, MOST_RUNS = 2, 6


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


def measure(stage, installed, selection, must_pass):
    """Each case's fastest call, in seconds. A revision may lack what a new case needs."""
    report = stage / "report.json"
    command = [sys.executable, "-m", "pytest", "-q", "-m", "regression", *selection]
    command += [
        "--continue-on-collection-errors",
        "--benchmark-max-time=0.05",
        "--benchmark-min-rounds=3",
    ]
    result = subprocess.run(
        [*command, f"--benchmark-json={report}"],
        cwd=stage,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    if result.returncode and must_pass:
        sys.exit(f"{result.stdout}{result.stderr}\nThe working tree's benchmarks failed.")
    results = json.loads(report.read_text() or "{}")
    if not results:
        return {}
    if not Path(results["machine_info"]["lt_fast"]).is_relative_to(installed):
        sys.exit(f"Measured {results['machine_info']['lt_fast']}, not the build in {installed}.")
    return {case["fullname"]: case["stats"]["min"] for case in results["benchmarks"]}


def slower_cases(old, new, threshold):
    def is_slower(case):
        return all(b > threshold * a for a, b in zip(old[case], new[case], strict=True))

    return [case for case in new if old[case] and is_slower(case)]


def compare(run, selection, threshold):
    """`run(side, selection)` gives times by case. Returns all times, and the slower cases."""
    times = {"old": defaultdict(list), "new": defaultdict(list)}
    for turn in range(MOST_RUNS):
        for side in ("old", "new") if turn % 2 else ("new", "old"):
            for case, seconds in run(side, selection).items():
                times[side][case].append(seconds)
        slower = slower_cases(times["old"], times["new"], threshold)
        if turn + 1 >= FIRST_RUNS:
            if not slower:
                break
            selection = slower
    return times["old"], times["new"], slower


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

        def run(side, selection):
            print(f"Running the {side} build", flush=True)
            return measure(work / "stage", work / side, selection, must_pass=side == "new")

        old, new, slower = compare(run, ["benchmarks", "-k", options.k], options.threshold)

    if not any(old.values()):
        sys.exit(f"No case ran on {options.revision}, so there is nothing to compare.")
    for case, seconds in new.items():
        ratio = f"{min(seconds) / min(old[case]):.2f}x" if old[case] else "new"
        print(f"{min(seconds) * 1e3:10.3f} ms {ratio:>7}  {case}")
    for case in slower:
        print(f"SLOWER than {options.revision}: {case}")
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
