"""How another process's idle context changes the gaps between tiny kernels. It needs a GPU, and uses only torch.

python benchmarks/graph_gaps.py
"""

import subprocess
import sys
import time
from statistics import median

import torch

KERNELS = 42
IDLE = "import torch; torch.zeros(1, device='cuda').item(); print(flush=True); input()"


def time_us(step, filler):
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(30):
        filler.sum()
        torch.cuda._sleep(2_000_000)  # about a millisecond, in which the host queues the step
        start.record()
        step()
        stop.record()
        torch.cuda.synchronize()
        times.append(start.elapsed_time(stop) * 1e3)
    return median(times)


def main():
    x, filler, graph = torch.ones(1024, device="cuda"), torch.ones(50 << 20, device="cuda"), torch.cuda.CUDAGraph()

    def chain():
        for _ in range(KERNELS):
            x.neg_()

    def report(state):
        print(f"{state}: {time_us(graph.replay, filler):.1f} us as a graph, {time_us(chain, filler):.1f} us without")

    chain()
    with torch.cuda.graph(graph):
        chain()
    report("alone")
    with subprocess.Popen([sys.executable, "-c", IDLE], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        report("beside an idle context")
        other.communicate(b"\n")
    time.sleep(1)  # the driver takes a moment to remove it
    report("alone again")


if __name__ == "__main__":
    main()
