"""How long a workload takes on all its executors with -j, beside its slowest executor alone.

python benchmarks/jobs.py [WORKLOAD [JOBS]] [--keep FOLDER]

The workload should have cold caches, as the built-in models do. Otherwise the second run finds its code compiled.
"""

import argparse
import tempfile
import time
from pathlib import Path

import profharness as ph


def timed(workload, **options):
    start = time.perf_counter()
    return ph.profile(workload, **options), time.perf_counter() - start


def main(folder, workload, jobs):
    together, together_s = timed(workload, jobs=jobs, output=folder / "together")
    for case in together.cases:
        print(f"{case.id}: {case.verdict}, compiled in {case.compile_s or 0:.0f} s")
    print(f"With -j {jobs}, {len(together.cases)} cases take {together_s:.0f} s.", flush=True)
    slowest = max(together.cases, key=lambda case: case.compile_s or 0)
    alone, alone_s = timed(workload, jobs=1, executors=slowest.executor, output=folder / "alone")
    print(f"That is {together_s / alone_s:.2f} times as long as {slowest.executor} alone ({alone_s:.0f} s).")
    (same,) = (case for case in alone.cases if case.id == slowest.id)
    print(f"Its step takes {slowest.time_us:.1f} us with -j, and {same.time_us:.1f} us alone.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="llama")
    parser.add_argument("jobs", nargs="?", type=int, default=6)
    parser.add_argument("--keep", type=Path, help="a new folder for the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), options.workload, options.jobs)
