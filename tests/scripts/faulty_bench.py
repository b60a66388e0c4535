"""A benchmark as people write them, with one fault in each function."""

import time

import torch
import triton.testing

x = torch.randn(8192, 4096, device="cuda", requires_grad=True)
data, small = x.detach(), torch.randn(1024, device="cuda")


def by_events(step, rounds=30):
    times = []
    for _ in range(rounds):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        step()
        stop.record()
        torch.cuda.synchronize()
        times.append(start.elapsed_time(stop))
    return sorted(times)[rounds // 2]


def no_synchronise():
    times = []
    for _ in range(30):
        torch.cuda.synchronize()
        start = time.perf_counter()
        data.sin()
        times.append(time.perf_counter() - start)
    return min(times)


def chain():
    y = small
    for _ in range(20):
        y = y * 1.01


def flush_inside():
    cache = torch.empty(256_000_000, dtype=torch.int8, device="cuda")
    return triton.testing.do_bench(lambda: (cache.zero_(), data.sin()), rep=10)


def compiles_in_the_first_round():
    compiled = torch.compile(lambda a: a.sin() * 2)
    torch.cuda.synchronize()
    start = time.time()
    for _ in range(30):
        compiled(data)
    torch.cuda.synchronize()
    return (time.time() - start) / 30


def accumulating():
    y, incoming = x.sin() * x, torch.randn_like(x)
    return triton.testing.do_bench(lambda: y.backward(incoming, retain_graph=True), rep=20)


def unjoined():
    with torch.cuda.stream(side):
        data.sin()


side = torch.cuda.Stream()
data.sin(), chain(), unjoined()
print("no synchronise", no_synchronise())
print("chain", by_events(chain))
print("flush inside", flush_inside())
print("compiles", compiles_in_the_first_round())
print("accumulating", accumulating())
print("side stream", by_events(unjoined))
