"""What a call of `ph.do_bench` costs beside Triton's, and whether it leaves the host's launches slower. Needs a GPU.

python benchmarks/in_process.py
"""

import time
import warnings
from functools import partial
from statistics import median

import torch
from triton.testing import do_bench

import profharness as ph

ROUNDS = 5


def steps():
    tiny, large = torch.randn(1024, device="cuda"), torch.randn(8192, 4096, device="cuda")
    yield "add of 1024 elements", partial(torch.add, tiny, tiny)
    yield "softmax, 8192 x 4096", partial(torch.softmax, large, -1)
    for size in (2048, 8192):
        matrix = torch.randn(size, size, device="cuda", dtype=torch.bfloat16)
        yield f"matmul {size}", partial(torch.mm, matrix, matrix)


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def launch_us():
    """Return the host's time for a launch. The least of many rounds leaves out whatever else the machine does."""
    x = torch.ones(1, device="cuda")

    def round_us():
        torch.cuda.synchronize()
        return seconds(lambda: [x.neg_() for _ in range(500)]) / 500 * 1e6

    return min(round_us() for _ in range(600))


def main():
    warnings.simplefilter("ignore", ph.MeasurementWarning)  # the large matmul reaches the power limit
    before_us = launch_us()
    first = ph.do_bench(next(steps())[1])
    after_us = launch_us()
    ratios = []
    for name, step in steps():
        pairs = [(seconds(partial(ph.do_bench, step)), seconds(partial(do_bench, step))) for _ in range(ROUNDS)]
        our_s, their_s = map(median, zip(*pairs, strict=True))
        ratios.append(our_s / their_s)
        print(f"{name}: {our_s:.3f} s, and {their_s:.3f} s for Triton's: {ratios[-1]:.2f} times")
    print(f"Traced by {first.tracer}, a call takes {median(ratios):.2f} times as long as Triton's.")
    print(f"A launch costs the host {before_us:.2f} us before the first call, and {after_us:.2f} us after it.")


if __name__ == "__main__":
    main()
