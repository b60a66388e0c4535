"""The first `make profile` on a fresh machine, beside that of the first release, which installed everything.

    python benchmarks/first_run.py

Each side gets a new clone and empty caches, so each downloads several GB. Run it outside any
environment that has profharness, since `make` would use that one.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "a4811d2"


def first_run(commit: str) -> float:
    """Return the seconds that `make profile` takes at a commit."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, f"{folder}/clone"], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=f"{folder}/clone", check=True)
        empty = {name: tempfile.mkdtemp(dir=folder) for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "TMPDIR")}
        start = time.monotonic()
        subprocess.run(["make", "profile"], cwd=f"{folder}/clone", env=os.environ | empty, check=True)
        return time.monotonic() - start


if __name__ == "__main__":
    now_s, released_s = first_run("HEAD"), first_run(RELEASE)
    print(f"Now: {now_s:.0f} s. At {RELEASE}: {released_s:.0f} s. Ratio: {now_s / released_s:.2f}")
