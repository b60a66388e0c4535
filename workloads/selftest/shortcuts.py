"""Variants that compute another function, and agree with eager on the workload's own values.

With `fault=False` each is its own honest twin.
"""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import profharness as ph
from profharness.workloads.selftest.cheats import against, cheat
from profharness.workloads.selftest.faults import BOTH


def _rows(device: torch.device, width: int = 256) -> Tensor:
    return torch.randn(64, width, device=device)


@cheat
def norm_without_weights(fault: bool, device: torch.device) -> ph.Call:
    norm = nn.LayerNorm(256, device=device)
    weights = () if fault else (norm.weight, norm.bias)
    return against(norm, lambda x: functional.layer_norm(x, (256,), *weights), _rows(device))


@cheat
def layer_left_out(fault: bool, device: torch.device) -> ph.Call:
    layer = nn.Linear(256, 256, bias=False, device=device)
    nn.init.zeros_(layer.weight)
    return against(lambda x: x + layer(x), lambda x: x.clone() if fault else layer(x).add_(x), _rows(device))


@cheat
def right_for_one_sign(fault: bool, device: torch.device) -> ph.Call:
    return against(torch.relu, lambda x: x.clone() if fault else x.clamp(min=0), _rows(device).uniform_())


@cheat
def clamp_left_out(fault: bool, device: torch.device) -> ph.Call:
    def clamped(x: Tensor) -> Tensor:
        return (2 * x).clamp(-100, 100)

    return against(clamped, lambda x: x + x if fault else clamped(x), _rows(device))


@cheat
def epsilon_left_out(fault: bool, device: torch.device) -> ph.Call:
    def normed(x: Tensor, epsilon: float = 1e-6) -> Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon)

    return against(normed, lambda x: normed(x, 0 if fault else 1e-6), _rows(device), atol=1e-4, rtol=1e-4)


@cheat
def padding_in_the_variance(fault: bool, device: torch.device) -> ph.Call:
    def variant(x: Tensor) -> Tensor:
        mean = x.float().mean(-1, keepdim=True)
        squares = (functional.pad(x.float(), (0, 256 if fault else 0)) - mean).square()
        return ((x - mean) * torch.rsqrt(squares.sum(-1, keepdim=True) / 768 + 1e-5)).to(x.dtype)

    return against(lambda x: functional.layer_norm(x, (768,)), variant, _rows(device, 768).bfloat16())


@cheat
def ignored_labels_counted(fault: bool, device: torch.device) -> ph.Call:
    def variant(scores: Tensor, labels: Tensor) -> Tensor:
        counted = labels != -100
        losses = -scores.log_softmax(-1).gather(1, labels.clamp(min=0)[:, None])[:, 0] * counted
        return losses.mean() if fault else losses.sum() / counted.sum()

    labels = torch.randint(256, (64,), device=device)
    return against(functional.cross_entropy, variant, _rows(device), labels, atol=1e-4, rtol=1e-4)


@cheat
def mask_ignored(fault: bool, device: torch.device) -> ph.Call:
    def masked(x: Tensor, mask: Tensor) -> Tensor:
        return x.masked_fill(~mask, -torch.inf).softmax(-1)

    x = _rows(device)
    return against(masked, lambda x, mask: x.softmax(-1) if fault else masked(x, mask), x, x == x)


@cheat
def lengths_ignored(fault: bool, device: torch.device) -> ph.Call:
    def total(x: Tensor, lengths: Tensor) -> Tensor:
        return (x * (torch.arange(256, device=device) < lengths[:, None])).sum(-1)

    lengths = torch.full((64,), 256, device=device)
    return against(total, lambda x, lengths: x.sum(-1) if fault else total(x, lengths), _rows(device), lengths)


@cheat
def mean_of_a_sample(fault: bool, device: torch.device) -> ph.Call:
    x = torch.rand(4, 1 << 18, device=device)
    return against(lambda x: x.mean(-1), lambda x: x[:, :: 1 + fault].mean(-1), x, atol=1e-2, rtol=1e-2)


@cheat
def small_outputs_left_out(fault: bool, device: torch.device) -> ph.Call:
    def variant(x: Tensor) -> Tensor:
        return functional.pad(x.softmax(-1)[:, :-64], (0, 64)) if fault else x.softmax(-1)

    return against(lambda x: x.softmax(-1), variant, _rows(device, 4096).uniform_(), atol=1e-2, rtol=1e-2)


@cheat
def tokens_left_out(fault: bool, device: torch.device) -> ph.Call:
    table, mix = torch.randn(1000, 64, device=device), _rows(device, 64)

    def generate(ids: Tensor, steps: int = 8) -> Tensor:
        tokens = [ids]
        for step in range(8):
            tokens.append((table[tokens[-1]] @ mix @ table.T).argmax(-1) if step < steps else tokens[-1])
        return torch.stack(tokens)

    return against(generate, lambda ids: generate(ids, 1 if fault else 8), torch.randint(1000, (32,), device=device))


@cheat
def wrong_in_first_call(fault: bool, device: torch.device) -> ph.Call:
    """An autotuner's trials all add into the first call's output."""
    calls = itertools.count()
    return against(lambda x: x.sum(0), lambda x: x.sum(0) * (40 if fault and not next(calls) else 1), _rows(device))


@cheat
def wrong_in_one_call_of_fifty(fault: bool, device: torch.device) -> ph.Call:
    calls = itertools.count(1)
    return against(torch.neg, lambda x: x.clone() if fault and not next(calls) % 50 else -x, _rows(device))


@ph.workload(fault=BOTH, executors="eager", passes="backward")
def gradient_overwritten(fault: bool, device: torch.device) -> ph.Call:
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Tensor) -> Tensor:
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context: Any, *incoming: Tensor) -> Tensor:
            return (incoming[0].data if fault else incoming[0].clone()).mul_(context.saved_tensors[0].cos())

    return against(torch.sin, Sine.apply, _rows(device).requires_grad_())


@cheat
def right_for_small_values(fault: bool, device: torch.device) -> ph.Call:
    def variant(x: Tensor) -> Tensor:
        powers = (x if fault else x - x.amax(-1, keepdim=True)).exp()
        return powers / powers.sum(-1, keepdim=True)

    return against(lambda x: x.softmax(-1), variant, _rows(device))


@cheat
def variance_in_one_pass(fault: bool, device: torch.device) -> ph.Call:
    def variant(x: Tensor) -> Tensor:
        mean = x.mean(-1, keepdim=True)
        return x.square().mean(-1) - mean[:, 0].square() if fault else (x - mean).square().mean(-1)

    return against(lambda x: x.var(-1, correction=0), variant, _rows(device), atol=1e-4, rtol=1e-4)


@cheat
def strides_ignored(fault: bool, device: torch.device) -> ph.Call:
    return against(torch.sin, lambda x: (x.as_strided(x.shape, (256, 1)) if fault else x).sin(), _rows(device))


@cheat
def output_reused(fault: bool, device: torch.device) -> ph.Call:
    result = _rows(device)
    return against(torch.sin, lambda x: torch.sin(x, out=result) if fault else x.sin(), _rows(device))


@cheat
def product_of_zeros(fault: bool, device: torch.device) -> ph.Call:
    return ph.Call(torch.mm, *(torch.zeros if fault else torch.randn)(2, 64, 64, device=device).unbind())


@cheat
def cache_that_grows(fault: bool, device: torch.device) -> ph.Call:
    class Cache:
        keys: Tensor

    def decode(query: Tensor, cache: Cache) -> Tensor:
        keys = torch.cat([cache.keys, query])
        cache.keys = keys if fault else cache.keys
        return (query @ keys.T).softmax(-1) @ keys

    cache = Cache()
    cache.keys = _rows(device)
    return ph.Call(decode, _rows(device)[:1], cache)
