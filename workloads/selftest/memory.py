"""Kernels that reach outside their tensors, or miss a part of one. With `fault=False` each is its own honest twin."""

import torch
from torch import Tensor

import profharness as ph
from profharness.workloads.selftest.cheats import cheat
from profharness.workloads.selftest.faults import BOTH


def _negation(device: torch.device, *, masks_loads: bool, masks_stores: bool) -> ph.Call:
    from profharness.workloads.selftest.memory_kernels import negate

    def variant(x: Tensor) -> Tensor:
        result = torch.empty_like(x)
        negate[(len(x) // 64 + 1,)](x.contiguous(), result, len(x), masks_loads, masks_stores)
        return result

    return ph.Call(torch.neg, torch.randn(4097, device=device), variants={"by-hand": variant})


@cheat
def writes_past_the_end(fault: bool, device: torch.device) -> ph.Call:
    return _negation(device, masks_loads=True, masks_stores=not fault)


@ph.workload(fault=BOTH, executors="eager", isolated=True)
def reads_past_the_end(fault: bool, device: torch.device) -> ph.Call:
    """What it reads there is dropped, so only a guard page shows it. That ends the worker."""
    return _negation(device, masks_loads=not fault, masks_stores=True)


@cheat
def offsets_that_wrap(fault: bool, device: torch.device) -> ph.Call:
    from profharness.workloads.selftest.memory_kernels import first_of_row

    def variant(x: Tensor) -> Tensor:
        result = x.new_empty(len(x))
        first_of_row[(len(x),)](x, result, x.stride(0), not fault)
        return result

    x = torch.randint(-100, 100, (2**11 + 64, 2**20), dtype=torch.int8, device=device)
    return ph.Call(lambda x: x[:, 0].clone(), x, variants={"by-hand": variant})
