"""Over 200 honest cases, none of which may be called invalid. They need a GPU.

profharness profile benchmarks/clean_cases.py
"""

import ctypes

import torch
import torch.nn.functional as F
from torch import nn

import profharness as ph

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def eager(**sweep):
    return ph.workload(**{"executors": "eager", **sweep})


def random(device, *shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, dtype=dtype, device=device, requires_grad=grad)


def chained(x, length):
    for _ in range(length):
        x = x * 1.0001
    return x


@eager(power=range(8, 29, 2), dtype=DTYPES)
def scale(power, dtype, device):
    return ph.Call(lambda x: x * 2, random(device, 2**power, dtype=dtype))


@eager(length=[2, 5, 20, 100, 400, 900, 1100, 2000], power=[10, 22])
def chain(length, power, device):
    return ph.Call(chained, random(device, 2**power), length)


@eager(size=[64, 256, 512, 1024, 2048, 4096, 8192], dtype=[torch.float32, torch.bfloat16])
def matmul(size, dtype, device):
    return ph.Call(torch.matmul, random(device, size, size, dtype=dtype), random(device, size, size, dtype=dtype))


@eager(op=[torch.sum, torch.cumsum, torch.sort, torch.argmax, torch.logsumexp], dim=[0, 1])
def along(op, dim, device):
    return ph.Call(op, random(device, 2048, 2048), dim)


@eager(op=[F.softmax, F.normalize], rows=[16, 8192], passes=["inference", "forward", "backward", "train"])
def normalise(op, rows, device):
    return ph.Call(op, random(device, rows, 4096, dtype=torch.bfloat16, grad=True), kwargs={"dim": 1})


def forked(inputs, streams, wait_first, work_here):
    here, results = torch.cuda.current_stream(), []
    for stream, x in zip(streams, inputs, strict=False):
        if wait_first:
            stream.wait_stream(here)
        with torch.cuda.stream(stream):
            results.append(chained(x, 3))
    if work_here:
        results.append(chained(inputs[-1], 3))
    for stream in streams:
        here.wait_stream(stream)
    return results


@eager(count=[1, 3, 7], power=[12, 24], wait_first=[True, False], work_here=[True, False])
def streams(count, power, wait_first, work_here, device):
    inputs = [random(device, 2**power) for _ in range(count + 1)]
    return ph.Call(forked, inputs, [torch.cuda.Stream() for _ in range(count)], wait_first, work_here)


@eager(length=[1, 20, 500], power=[10, 24], branches=[0, 2])
def graph(length, power, branches, device):
    inputs = [random(device, 2**power) for _ in range(branches + 1)]
    side, recorded = [torch.cuda.Stream() for _ in range(branches)], torch.cuda.CUDAGraph()

    def work():
        return chained(inputs[0], length), forked(inputs, side, True, False)

    work()
    with torch.cuda.graph(recorded):
        results = work()
    return ph.Step(lambda: (recorded.replay(), inputs, results))


@eager(rows=[1, 64, 4096, 65536], width=[64, 2048])
def gather(rows, width, device):
    return ph.Call(F.embedding, torch.randint(100_000, (rows,), device=device), random(device, 100_000, width))


@eager(megabytes=[1, 25, 40, 50, 64, 512], in_place=[True, False])
def fill(megabytes, in_place, device):
    x = random(device, megabytes * 2**18)
    return ph.Call(lambda x: x.fill_(1), x) if in_place else ph.Call(torch.ones, x.shape, kwargs={"device": device})


@eager(power=[4, 12, 20, 26], route=["device", "upload", "download", "pageable"])
def copy(power, route, device):
    x = random(device, 2**power)
    host = x.cpu() if route == "pageable" else x.cpu().pin_memory()
    target, source = {"device": (x.clone(), x), "download": (host, x)}.get(route, (x, host))
    return ph.Step(lambda: target.copy_(source, non_blocking=route != "pageable"))


@eager(power=[4, 12, 20, 28])
def memset(power, device):
    x, cuda = torch.empty(2**power, dtype=torch.uint8, device=device), ctypes.CDLL("libcuda.so.1")
    return ph.Step(lambda: cuda.cuMemsetD8Async(ctypes.c_uint64(x.data_ptr()), 0, ctypes.c_size_t(x.nbytes), None))


@eager(power=[8, 20, 26], where=["first", "middle", "last", "mask"])
def item(power, where, device):
    steps = {
        "first": lambda x: x * x[0].item(),
        "middle": lambda x: x / x.abs().max().item(),
        "last": lambda x: (x * x).sum().item(),
        "mask": lambda x: x[x > 0],
    }
    return ph.Call(steps[where], random(device, 2**power))


@eager(width=[64, 4096], layers=[2, 8], amp=[False, True], passes="train")
def mlp(width, layers, amp, device):
    blocks = (nn.Sequential(nn.Linear(width, width, device=device), nn.GELU()) for _ in range(layers))
    model = nn.Sequential(*blocks)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    return ph.Call(model, random(device, 256, width), optimizer=optimizer, autocast=torch.bfloat16 if amp else None)


@eager(channels=[16, 256], passes=["inference", "train"])
def convolution(channels, device):
    model = nn.Sequential(nn.Conv2d(channels, channels, 3), nn.BatchNorm2d(channels), nn.Dropout(), nn.ReLU())
    return ph.Call(model.to(device), random(device, 32, channels, 56, 56))


@eager(tokens=[128, 4096], passes=["inference", "backward"])
def attention(tokens, device):
    q, k, v = (random(device, 2, 16, tokens, 128, dtype=torch.bfloat16, grad=True) for _ in range(3))
    return ph.Call(F.scaled_dot_product_attention, q, k, v, kwargs={"is_causal": True})


@ph.workload(rows=[16, 8192], passes=["inference", "backward"], executors=["compile", "compile-reduce-overhead"])
def compiled(rows, device):
    inputs = (random(device, rows, 4096, dtype=torch.bfloat16, grad=True) for _ in range(2))
    return ph.Call(lambda a, b: F.silu(a) * b, *inputs)
