"""Eager's results with its float32 convolutions done the other way that torch may do them.

Inductor asks for channels-last, whose kernels are others: on a CPU they round several times worse. torch also lets
cuDNN use TF32 by default, and cuDNN decides anew for each shape and layout. So eager can be exact in a convolution
where an executor is not.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from profharness.measure.internals import TorchDispatchMode, tree_leaves
from profharness.measure.results.reference import Reference
from profharness.measure.results.trial import Results, Values

_DROPPED_BITS = 13  # of float32's 23
_OPERANDS = {torch.ops.aten.convolution.default: 2, torch.ops.aten.convolution_backward.default: 3}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def to_tf32(tensor: Tensor) -> Tensor:
    """Round to nearest, with ties away from zero, as the GPU's conversion does."""
    bits = (tensor.view(torch.int32) + (1 << _DROPPED_BITS - 1)) & -(1 << _DROPPED_BITS)
    return torch.where(tensor.isfinite(), bits.view(torch.float32), tensor)


class _OtherWay(TorchDispatchMode):
    def __init__(self, tf32: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tf32, self.used = tf32, False

    def _operand(self, tensor: Tensor) -> Tensor:
        layout = _CHANNELS_LAST.get(tensor.ndim, torch.contiguous_format)
        return (to_tf32(tensor) if self.tf32 else tensor).contiguous(memory_format=layout)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        usual = func(*args, **(kwargs or {}))
        if not (count := _OPERANDS.get(func)) or args[0].dtype != torch.float32:
            return usual
        self.used = True
        other = func(*map(self._operand, args[:count]), *args[count:], **(kwargs or {}))
        # The values go into the usual results, because a later view may depend on their strides.
        for into, values in zip(tree_leaves(usual), tree_leaves(other), strict=True):
            if into is not None and values is not None:
                into.copy_(values)
        return usual


def _tf32_allowed(device: torch.device) -> bool:
    backend: Any = torch.backends.cudnn if device.type == "cuda" else torch.backends.mkldnn
    setting = getattr(backend, "conv", None)  # from torch 2.9 on
    return bool(setting.fp32_precision == "tf32" if setting else device.type == "cuda" and backend.allow_tf32)


def convolution_results(reference: Reference, values: Values) -> Results:
    """Return the results with channels-last convolutions, in TF32 if torch allows it. Without any, return none."""
    inputs = values.inputs
    filters = any(tensor.dtype == torch.float32 and tensor.ndim >= 3 for tensor in inputs.named.values())
    if inputs.call.autocast or not filters:
        return {}
    mode = _OtherWay(_tf32_allowed(inputs.device))
    # Higher-order operators, such as flex_attention, refuse the mode: such a step is compared with plain float32.
    with suppress(NotImplementedError):
        results = reference.run(values, mode).results
        return results if mode.used else {}
    return {}
