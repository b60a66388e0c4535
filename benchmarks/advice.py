"""Steps before and after the advice of `explain`, to hold each predicted gain against the measured one.

profharness profile benchmarks/advice.py -o runs/advice
profharness explain runs/advice 'float32_matmul[taken=False]' 'float32_matmul[taken=True]'
"""

import torch

import profharness as ph


@ph.workload(taken=[False, True], executors="eager", isolated=True)
def float32_matmul(taken, device):
    torch.set_float32_matmul_precision("high" if taken else "highest")
    size = 4096 if device.type == "cuda" else 256
    return ph.Call(torch.mm, *(torch.randn(size, size, device=device) for _ in range(2)))


@ph.workload(taken=[False, True], executors="eager")
def vocabulary(taken, device):
    """GPT-2's last layer, with its own 50257 words or padded to a multiple of 64."""
    tokens = 4096 if device.type == "cuda" else 2
    head = torch.nn.Linear(768, 50304 if taken else 50257, bias=False, dtype=torch.bfloat16, device=device)
    return ph.Call(head, torch.randn(tokens, 768, dtype=torch.bfloat16, device=device))


@ph.workload(taken=[False, True], executors=["eager", "cudagraph"], compare_wall=True)
def normalise_often(taken, device):
    """Only the form without `.item()` can be replayed as a CUDA graph, so the other fails on that executor."""

    def step(x):
        for _ in range(10):
            norm = x.norm()
            x = x / (norm if taken else norm.item())
        return x

    return ph.Call(step, torch.randn(1024, 1024, device=device))


@ph.workload(executors="eager")
def matmul8k(device):
    """There is no advice for this one, which is as near the compute limit as a matmul gets."""
    size = 8192 if device.type == "cuda" else 256
    return ph.Call(torch.mm, *(torch.randn(size, size, dtype=torch.bfloat16, device=device) for _ in range(2)))


@ph.workload(executors="eager")
def chain(device):
    """Twenty tiny kernels, which are bound by their launches."""

    def step(x):
        for _ in range(20):
            x = x * 1.01
        return x

    return ph.Call(step, torch.randn(1024, device=device))
