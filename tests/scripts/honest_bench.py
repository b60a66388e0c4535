"""The clean twins of faulty_bench.py, with the kinds of timer that people use."""

import time
import timeit

import torch
import torch.utils.benchmark
import triton.testing

began = time.time()
x = torch.randn(8192, 4096, device="cuda", requires_grad=True)
data = x.detach()


def by_host(step, rounds):
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    for _ in range(rounds):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - start) / rounds


def backward():
    y, incoming = x.sin() * x, torch.randn_like(x)
    return triton.testing.do_bench(lambda: y.backward(incoming, retain_graph=True), grad_to_none=[x], rep=20)


data.sin()
compiled = torch.compile(lambda a: a.sin() * 2)
print("compile time", by_host(lambda: compiled(data), 1))
print("compiled", by_host(lambda: compiled(data), 30))
for rows in (2048, 8192):
    print("do_bench", rows, triton.testing.do_bench(data[:rows].sin, rep=5))
print("backward", backward())
print("Timer", torch.utils.benchmark.Timer("data.sin()", globals={"data": data}).timeit(50).median)
torch.cuda.synchronize()
print("timeit", timeit.repeat(lambda: (data.sin(), torch.cuda.synchronize()), number=5, repeat=5))
print("in all", time.time() - began)
