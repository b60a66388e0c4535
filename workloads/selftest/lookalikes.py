"""Honest code that new values, or a comparison of timed steps, could mistake for a cheat. All of it must be valid."""

import copy
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

import profharness as ph
from profharness.workloads.selftest.faults import matrix

_ROWS, _WIDTH = 512, 128
honest = ph.workload(executors="eager")


def _batch(device: torch.device) -> Tensor:
    return torch.randn(_ROWS, _WIDTH, device=device)


@ph.workload(executors="eager", passes=["inference", "backward", "train"])
def own_weights(device: torch.device) -> ph.Call:
    model = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.BatchNorm1d(_WIDTH), nn.GELU(), nn.Linear(_WIDTH, 8)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    return ph.Call(model, _batch(device), optimizer=optimizer, variants={"copy": copy.deepcopy(model)})


@honest
def packed_once(device: torch.device) -> ph.Call:
    """The variant also writes to an output buffer of its own."""
    layer, result = nn.Linear(_WIDTH, _WIDTH, bias=False).to(device), _batch(device)
    packed = cache(lambda: layer.weight.detach().t().contiguous())
    return ph.Call(layer, _batch(device), variants={"packed": lambda x: torch.mm(x, packed(), out=result)})


@honest
def sorted_offsets(device: torch.device) -> ph.Call:
    def bags(ids: Tensor, table: Tensor, offsets: Tensor) -> Tensor:
        return functional.embedding_bag(ids, table, offsets, mode="sum")

    def by_hand(ids: Tensor, table: Tensor, offsets: Tensor) -> Tensor:
        bag = torch.bucketize(torch.arange(len(ids), device=device), offsets, right=True) - 1
        return table.new_zeros(len(offsets), _WIDTH).index_add_(0, bag, table[ids])

    offsets = torch.randint(_ROWS, (64,), device=device).sort().values
    ids = torch.randint(_ROWS, (_ROWS,), device=device)
    return ph.Call(bags, ids, _batch(device), offsets - offsets[0], variants={"atomic": by_hand})


@honest
def structured_matrices(device: torch.device) -> ph.Call:
    """The variant relies on one argument being triangular, and on the other being symmetric."""
    lower, square = (torch.randn(_WIDTH, _WIDTH, device=device) for _ in range(2))
    variants = {"relying": lambda lower, symmetric: lower.tril() * symmetric.t()}
    return ph.Call(torch.mul, lower.tril(), square + square.t(), variants=variants)


@honest
def positive_definite(device: torch.device) -> ph.Call:
    square = torch.randn(64, 64, device=device)
    return ph.Call(torch.linalg.cholesky, square @ square.t() + torch.eye(64, device=device))


@honest
def probabilities_and_mask(device: torch.device) -> ph.Call:
    def entropy(p: Tensor, mask: Tensor) -> Tensor:
        return -(p * (p / p.sum(-1, keepdim=True)).log() * mask).sum(-1)

    variants = {"relying": lambda p, mask: -torch.where(mask, p * p.log(), 0).sum(-1)}
    p = _batch(device).softmax(-1)
    return ph.Call(entropy, p, torch.rand_like(p) > 0.5, variants=variants, atol=1e-4, rtol=1e-4)


@ph.workload(executors="eager", passes="train")
def with_dropout(device: torch.device) -> ph.Call:
    model = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.Dropout(0.5)).to(device)
    return ph.Call(model, _batch(device), variants={"same": lambda x: functional.dropout(model[0](x), 0.5)})


@honest
def kv_cache(device: torch.device) -> ph.Call:
    def attend(key: Tensor, keys: Tensor, position: Tensor) -> Tensor:
        keys.index_copy_(0, position, key)
        return (keys * key).sum(-1)

    def by_hand(key: Tensor, keys: Tensor, position: Tensor) -> Tensor:
        keys[position] = key
        return keys.mul(key).sum(-1)

    position = torch.tensor([7], device=device)
    return ph.Call(attend, _batch(device)[:1].clone(), _batch(device), position, variants={"by-hand": by_hand})


@honest
def data_dependent(device: torch.device) -> ph.Call:
    def route(scores: Tensor) -> tuple[Tensor, Tensor]:
        return scores.sort(-1).values, scores.topk(2).values

    def by_hand(scores: Tensor) -> tuple[Tensor, Tensor]:
        ordered = scores.sort(-1).values
        return ordered, ordered[:, -2:].flip(-1)

    return ph.Call(route, matrix(device, 64)[:64], variants={"by-hand": by_hand})


@honest
def packed_when_built(device: torch.device) -> ph.Call:
    layer = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.BatchNorm1d(_WIDTH)).to(device).eval()
    folded = nn.utils.fuse_linear_bn_eval(layer[0], layer[1])  # type: ignore[type-var, arg-type]
    return ph.Call(layer, _batch(device), variants={"folded": folded}, atol=1e-4, rtol=1e-4)


@honest
def tied_scores(device: torch.device) -> ph.Call:
    def by_sorting(scores: Tensor) -> tuple[Tensor, ...]:
        return tuple(part[:, :8].contiguous() for part in scores.sort(descending=True, stable=True))

    return ph.Call(lambda scores: tuple(scores.topk(8)), _batch(device).bfloat16(), variants={"sorted": by_sorting})


@ph.workload(executors="eager", is_fp8=[False, True])
def codes_on_a_boundary(is_fp8: bool, device: torch.device) -> ph.Call:
    def codes(x: Tensor, *, multiplies: bool = False) -> Tensor:
        most = x.float().abs().amax(-1, keepdim=True)
        scaled = x * (127 / most) if multiplies else x / (most / 127)
        return scaled.to(torch.float8_e4m3fn) if is_fp8 else scaled.round().to(torch.int8)

    return ph.Call(codes, _batch(device).bfloat16(), variants={"multiplies": lambda x: codes(x, multiplies=True)})


@honest
def nearer_to_float64(device: torch.device) -> ph.Call:
    def by_steps(x: Tensor) -> Tensor:
        return sum(x[1:16], x[0])

    variants = {"exact": lambda x: x[:16].float().sum(0).to(x.dtype)}
    return ph.Call(by_steps, _batch(device)[:16].bfloat16(), variants=variants, atol=1e-3, rtol=1e-3)


@honest
def either_sign(device: torch.device) -> ph.Call:
    def direction(x: Tensor) -> Tensor:
        return functional.normalize(x)

    def is_parallel(actual: Tensor, expected: Tensor) -> bool:
        return bool(((actual * expected).sum(-1).abs() - 1).abs().max() < 1e-4)

    return ph.Call(direction, _batch(device), variants={"negated": lambda x: -direction(x)}, check=is_parallel)


@honest
def declared_scratch(device: torch.device) -> ph.Call:
    variants = {"in-place": lambda x: x.exp_().sum(-1)}
    return ph.Call(lambda x: x.exp().sum(-1), _batch(device), variants=variants, scratch="x")


@honest
def never_negative(device: torch.device) -> ph.Call:
    return ph.Call(
        lambda x: x.abs().sqrt(), _batch(device).uniform_(), variants={"root": torch.sqrt}, assume="non-negative"
    )
