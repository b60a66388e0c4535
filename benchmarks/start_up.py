"""How long one trivial case takes, beside a bare script under nsys. It runs on a GPU if there is one.

python benchmarks/start_up.py [ROUNDS]
"""

import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import torch

from profharness.tools.nsys import find_nsys

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORKLOAD = """
import torch
import profharness as ph

@ph.workload(executors="eager")
def add(device):
    x = torch.randn(1024, 1024, device=device)
    return ph.Call(torch.add, x, x.clone())
"""
BARE = f"""
import torch

x = torch.randn(1024, 1024, device={DEVICE!r})
y = x.clone()
if x.is_cuda:
    from triton.testing import do_bench
    print(do_bench(lambda: x + y))
else:
    import timeit
    print(timeit.timeit(lambda: x + y, number=100))
"""


def timed(command, folder):
    """Return the seconds until the command first writes to standard error, and until it ends."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = process.stderr.read(1)
        first_s = time.perf_counter() - start
        said += process.stderr.read()
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}:\n{said.decode()}")
    return first_s, time.perf_counter() - start


def main(folder, rounds):
    (folder / "add.py").write_text(WORKLOAD)
    (folder / "bare.py").write_text(BARE)
    nsys = [find_nsys().path, "profile", "-t", "cuda,nvtx" if DEVICE == "cuda" else "nvtx", "-s", "none"]
    bare = [*nsys, "--cpuctxsw=none", "--export", "sqlite", "-f", "true", "-o", "bare", sys.executable, "bare.py"]
    ours = [sys.executable, "-m", "profharness", "profile", "add.py"]
    print(f"On {DEVICE}, in the median of {rounds} rounds, under nsys:")
    compare(ours, bare, folder, rounds)
    if DEVICE == "cuda" and find_spec("cupti"):
        print("With --tracer cupti, beside the script with no tracer:")
        compare([*ours, "--tracer", "cupti"], [sys.executable, "bare.py"], folder, rounds)


def compare(ours, bare, folder, rounds):
    pairs = [(timed(ours, folder), timed(bare, folder)[1]) for _ in range(rounds + 1)][1:]  # the first fills caches
    print(f"profile shows progress after {median(first_s for (first_s, _), _ in pairs):.2f} s")
    print(f"profile takes {median(our_s for (_, our_s), _ in pairs):.2f} s")
    print(f"the bare script takes {median(bare_s for _, bare_s in pairs):.2f} s")
    print(f"profile takes {median(our_s / bare_s for (_, our_s), bare_s in pairs):.2f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 5)
