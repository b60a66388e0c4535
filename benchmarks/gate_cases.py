"""The workloads of gate.py. With PLANTED=1 in the environment, each does 5% more work under the same name."""

import os

import torch
import torch.nn.functional as F

import profharness as ph

TWENTIETHS = 21 if os.environ.get("PLANTED") else 20


def matrix(rows, columns, device):
    shape = rows * TWENTIETHS // 20, columns
    return torch.randn(shape, dtype=torch.bfloat16, device=device, requires_grad=True)


@ph.workload(rows=[5120, 20480], executors=["eager", "compile"])
def silu_mul(rows, device):
    return ph.Call(lambda x, y: F.silu(x) * y, matrix(rows, 8192, device), matrix(rows, 8192, device))


@ph.workload(passes=["forward", "backward"], executors=["eager"])
def softmax(device):
    return ph.Call(lambda x: F.softmax(x, 1), matrix(20480, 4096, device))


@ph.workload(executors=["eager"])
def matmuls(device):
    def chain(x, weight):
        for _ in range(TWENTIETHS):
            x = x @ weight
        return x

    x, weight = (torch.randn(2048, 2048, dtype=torch.bfloat16, device=device) / 45 for _ in range(2))
    return ph.Call(chain, x, weight)


@ph.workload(executors=["eager"])
def ungated(device):
    return ph.Call(lambda x: (x * x).sum().item(), matrix(20480, 8192, device))
