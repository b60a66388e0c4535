"""What eager's operators show about a function. It tells which other inputs are safe to try, and worth trying."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from profharness.measure.step.tensors import is_dense, named_tensors

# On a GPU, these assert that their inputs are in range, and a failed assertion ends the process's use of the GPU.
_ASSERTING = ("binary_cross_entropy", "multinomial", "bernoulli", "bernoulli_", "poisson", "_assert_async")
_CASTS = ("to", "long", "int", "type", "type_as")
_CLAMPING = re.compile(r"(clamp|clamp_min|clamp_max|clip|hardtanh|relu6|minimum|maximum|fmin|fmax|threshold)_?")
_AVERAGING = re.compile(r"(^|_)((nan)?mean|(nan)?sum|var|std|norm|loss|cross_entropy|kl_div|avg_pool\dd)($|_)")
_COPYING = ("contiguous", "clone", "to", "copy_")
_AS_FACTOR = ("mul", "__mul__", "__rmul__", "rsub", "__rsub__", "float", "half", "bfloat16", "double", *_CASTS)
_READING = ("item", "tolist", "numpy", "__bool__", "__int__", "__index__", "__setitem__")

Use = Literal["tested", "factor", "counted", "other"]
"""An operator made booleans of a tensor, multiplied floats by it, made integers of it, or did something else."""


@dataclass
class Traits:
    """The fields are plain data, so that a reference in another process can send them."""

    range_matters: bool = False
    """A value out of range would be fatal: an operator asserts, or a float is cast to what may be an index."""
    clamps: bool = False
    longest_average: int = 0
    """About how many elements go into one element of a sum, a mean, a norm or a loss."""
    copied_into: list[list[int]] = field(default_factory=list)
    """The layouts into which the function copies a tensor that has another."""


def layout_of(tensor: Tensor) -> list[int]:
    """Return the strides, with 0 for those that do not matter because their dimension has one element."""
    return [stride if length > 1 else 0 for stride, length in zip(tensor.stride(), tensor.shape, strict=True)]


def storage_address(tensor: Tensor) -> int:
    return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.itemsize


class TraitWatch(TorchFunctionMode):
    """Notes a function's traits, and how it uses the `followed` tensors and their views."""

    def __init__(self, followed: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.traits = Traits()
        self.uses: dict[str, set[Use]] = defaultdict(set)
        self._followed = {storage_address(tensor): name for name, tensor in (followed or {}).items()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name, traits = func(*args, **(kwargs or {})), getattr(func, "__name__", ""), self.traits
        is_cast = name in _CASTS and isinstance(result, Tensor) and args[0].is_floating_point()
        traits.range_matters |= name in _ASSERTING or (is_cast and _is_index(result))
        if torch.compiler.is_compiling():  # the rest would break Dynamo's graph
            return result
        traits.range_matters |= name.startswith("masked_scatter")  # it asserts that its source is long enough
        traits.clamps |= bool(_CLAMPING.fullmatch(name))
        operands = [tensor for _, tensor in named_tensors([args, kwargs], "") if _is_plain(tensor)]
        made = next((tensor for _, tensor in named_tensors(result, "") if _is_plain(tensor)), None)
        if operands and made is not None:
            self._note_shapes(name, operands, made)
        for address in self._followed.keys() & map(storage_address, operands):
            if name in _READING or (made is not None and storage_address(made) != address):
                self.uses[self._followed[address]].add(_use(name, made))
        return result

    def _note_shapes(self, name: str, operands: list[Tensor], made: Tensor) -> None:
        traits, source = self.traits, operands[-1 if name == "copy_" else 0]
        if _AVERAGING.search(name):  # a normalisation keeps its input's shape, so its rows' length is a guess
            length = max(source.numel() // max(made.numel(), 1), int(source.numel() ** 0.5))
            traits.longest_average = max(traits.longest_average, length)
        if name in _COPYING and source.shape == made.shape and layout_of(source) != layout_of(made):
            traits.copied_into.append(layout_of(made))


def _is_plain(tensor: Tensor) -> bool:
    """Under `vmap` and its like, a tensor has no memory."""
    try:
        return type(tensor) in (Tensor, torch.nn.Parameter) and is_dense(tensor) and tensor.data_ptr() != 0
    except RuntimeError:
        return False


def _is_index(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64)


def _use(name: str, made: Tensor | None) -> Use:
    if made is None:
        return "other"
    if made.dtype == torch.bool:
        return "tested"
    if made.is_floating_point() and name in _AS_FACTOR:
        return "factor"
    return "counted" if _is_index(made) else "other"
