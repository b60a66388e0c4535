"""The ranges that ATen's operators assert. On a GPU a failed assertion ends the context, so they are checked first."""

from collections.abc import Mapping
from math import inf
from typing import Any

import torch
from torch import Tensor

_ALONG_A_DIMENSION = (
    *("gather", "scatter", "scatter_add", "scatter_reduce"),
    *("index_select", "index_add", "index_copy", "index_reduce", "index_fill"),
)
_BY_A_LIST = ("index", "index_put", "_index_put_impl")
_OF_ROWS = ("embedding", "_embedding_bag", "_embedding_bag_forward_only")
_OF_CLASSES = ("nll_loss_forward", "nll_loss2d_forward", "multi_margin_loss")
_OF_VALUES = {"binary_cross_entropy": 1.0, "bernoulli": 1.0, "multinomial": inf, "poisson": inf}
"""Each with the largest value that it takes. None takes a negative one."""
_OTHERS = ("take", "masked_scatter", "_assert_async")


class OutOfRange(IndexError):
    """An operator was about to be given a value that it does not take."""


def has_range(name: str) -> bool:
    return name in (*_ALONG_A_DIMENSION, *_BY_A_LIST, *_OF_ROWS, *_OF_CLASSES, *_OF_VALUES, *_OTHERS)


def check_ranges(name: str, given: Mapping[str, Any]) -> bool:
    """Raise `OutOfRange` if the operator would assert. Return whether it writes several values to one place."""

    def require(values: Tensor, low: float, high: float) -> None:
        if not ((values >= low) & (values <= high)).all():
            raise OutOfRange(f"{name} takes values from {low} to {high}, and was given others")

    first = next(iter(given.values()))
    if name in _ALONG_A_DIMENSION:
        require(given["index"], 0, (first.shape[given["dim"]] if first.ndim else 1) - 1)
    elif name in _BY_A_LIST:
        dim = 0
        for index in given["indices"]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask:
                require(index, -first.shape[dim], first.shape[dim] - 1)
            dim += index.ndim if is_mask else 1
    elif name in _OF_ROWS:
        require(given["indices"], 0, len(first) - 1)
    elif name in _OF_CLASSES:
        target = given["target"]
        classes = first.shape[min(first.ndim - 1, 1)]
        require(target.masked_fill(target == given.get("ignore_index", 0), 0), 0, classes - 1)
    elif name in _OF_VALUES:
        # In place, `bernoulli_` takes its probabilities from `p`, and only overwrites its first argument.
        for values in (given.get("p", first), given.get("target")):
            if isinstance(values, Tensor):
                require(values, 0, _OF_VALUES[name])
    elif name == "take":
        require(given["index"], -first.numel(), first.numel() - 1)
    elif name == "masked_scatter":
        require(given["mask"].expand_as(first).sum(), 0, given["source"].numel())
    else:
        require(first != 0, 1, 1)
    return _is_ambiguous(name, given, first)


def _is_ambiguous(name: str, given: Mapping[str, Any], into: Tensor) -> bool:
    if name == "index_copy":
        return bool(given["index"].unique().numel() < given["index"].numel())
    if name == "scatter" and "src" in given and "reduce" not in given:
        hits = torch.zeros_like(into, dtype=torch.int32)
        return bool(hits.scatter_add_(given["dim"], given["index"], hits.new_ones(given["index"].shape)).max() > 1)
    if name in _BY_A_LIST[1:] and not given.get("accumulate") and given["values"].numel() > 1:
        hits = torch.zeros_like(into, dtype=torch.int32)
        return bool(torch.ops.aten.index_put_(hits, given["indices"], hits.new_ones(()), True).max() > 1)
    return False
