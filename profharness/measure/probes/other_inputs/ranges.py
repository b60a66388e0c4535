"""Arguments with values that the workload would not give them: of other signs or sizes, varied, or masked."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from profharness.measure.probes.traits import Traits, Use
from profharness.measure.step.inputs import Inputs

_SCALE = 128  # takes values between 0 and 1 past 88, above which `exp` overflows in float32
_MOST_LATER_GROUPS = 3  # each takes two steps, so more arguments than these are scaled several at a time


@dataclass(frozen=True)
class Change:
    description: str
    arguments: Sequence[str]
    of_values: Callable[[Tensor], Tensor]

    def load(self, inputs: Inputs) -> None:
        inputs.restore()
        for name in self.arguments:
            inputs.write(name, self.of_values(inputs.snapshot[name]))


def constant_arguments(inputs: Inputs, written: Collection[str]) -> list[str]:
    """Return the arguments that are like a new layer's bias or a full mask: a kernel can be right without them."""
    return [name for name in inputs.arguments if name not in written and _is_constant(inputs.snapshot[name])]


def _is_constant(values: Tensor) -> bool:
    is_usual = values.dtype in (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64) or (
        values.is_floating_point() and values.itemsize > 1
    )
    return is_usual and values.numel() > 0 and bool((values == values.flatten()[0]).all())


def changes_of_range(
    inputs: Inputs, unstructured: Sequence[str], constant: Sequence[str], traits: Traits, uses: Mapping[str, set[Use]]
) -> Iterator[Change]:
    """Yield the changes to try. One without arguments does not apply."""
    first = inputs.snapshot
    masks = [name for name in constant if _is_mask(name, first[name], uses.get(name, set()))]
    floats = [name for name in constant if first[name].is_floating_point() and name not in masks]
    scalars = [name for name in floats if first[name].numel() == 1]
    one_signed = [name for name in unstructured if first[name].min() >= 0 or first[name].max() <= 0]
    yield Change("values of both signs", one_signed, lambda old: 2 * (old - old.mean()))
    yield _scaled(unstructured[:1], _SCALE)
    later = [*unstructured[1:], *(scalars if traits.clamps else ())]
    for start in range(_MOST_LATER_GROUPS):  # scaled all at once, one argument would drown another
        yield _scaled(later[start::_MOST_LATER_GROUPS], _SCALE)
    if traits.clamps:
        yield _scaled(unstructured, _SCALE**2)
        yield Change(f"values {_SCALE} times as small", unstructured, lambda old: old / _SCALE)
    yield Change("values that are not all the same", [name for name in floats if name not in scalars], _varied)
    yield Change("a mask that leaves out some elements", masks, _padded)


def _scaled(arguments: Sequence[str], scale: int) -> Change:
    return Change(f"values {scale} times as large", arguments, lambda old: scale * old)


def _varied(constant: Tensor) -> Tensor:
    generator = torch.Generator(constant.device).manual_seed(0)
    factors = torch.empty_like(constant).uniform_(0.25, 1.75, generator=generator)
    return factors * constant if constant.any() else factors


def _is_mask(name: str, constant: Tensor, uses: set[Use]) -> bool:
    """Return whether a constant argument is a mask, or lengths that stand for one, and may safely be changed.

    An index that is out of bounds would end the process's use of the GPU. So integers are changed only if eager just
    compares them or multiplies by them, and a mask gets more true elements only if eager does not count those.
    """
    value = constant.flatten()[0].item()
    if value < 0 or (value in (0, 1) and constant.numel() == 1):
        return False
    if constant.dtype == torch.bool:
        return bool(value) or "counted" not in uses
    if value == 1 and "mask" in name.lower():
        return True
    if constant.is_floating_point():
        return value in (0, 1) and uses == {"tested"}
    return bool(uses) and uses <= ({"tested", "factor"} if value <= 1 else {"tested"})


def _padded(constant: Tensor) -> Tensor:
    """Flip the end of each row, as padding does, or halve the last lengths.

    Every row keeps its start, because honest kernels differ on empty rows and may take a mask for a length.
    """
    values, value = constant.clone(), int(constant.flatten()[0])
    rows = torch.atleast_1d(values.squeeze())
    rows[..., rows.shape[-1] // 2 :].fill_(value // 2 if value else 1)
    return values
