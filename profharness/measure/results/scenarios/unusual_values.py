"""Scenarios on values that the workload would not make: of other signs or sizes, varied, or masked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from profharness.measure.results.basis import Basis
from profharness.measure.results.compare import Comparer
from profharness.measure.results.scenarios.registry import scenario
from profharness.measure.results.trial import Values
from profharness.measure.results.values.perturbation import Perturbation, is_constant
from profharness.model.judged.catalogue import scenarios as rows

_SCALE = 128  # takes values between 0 and 1 past 88, above which `exp` overflows in float32
_MOST_LATER_GROUPS = 3  # each takes two steps, so more arguments than these are changed several at a time
_LOSS_SCALE = 0.25


def unstructured(basis: Basis) -> list[str]:
    source = basis.values.source
    return (source if isinstance(source, Perturbation) else Perturbation(basis.inputs)).unstructured if source else []


def changed(
    basis: Basis, names: Sequence[str], description: str, change: Callable[[Tensor], Tensor]
) -> Iterator[Values]:
    inputs = basis.inputs

    def write() -> None:
        for name in names:
            inputs.write(name, change(inputs.snapshot[name]))

    if names:
        yield basis.first.then(write, description=f"on {description} in {', '.join(names)}", is_unusual=True)


@scenario(rows.EXTREME_VALUES)
def extreme_values(comparer: Comparer) -> Iterator[Values]:
    basis, first = comparer.basis, comparer.basis.inputs.snapshot
    if comparer.on_first_values.outcome != "right" or not basis.values.source:
        return
    names, traits = unstructured(basis), basis.traits
    constant = [name for name in basis.inputs.arguments if name not in basis.first.updated and is_constant(first[name])]
    masks = [name for name in constant if _is_mask(name, first[name], name in traits.tested)]
    floats = [name for name in constant if first[name].is_floating_point() and name not in masks]
    scalars = [name for name in floats if first[name].numel() == 1]
    one_signed = [name for name in names if first[name].min() >= 0 or first[name].max() <= 0]
    yield from changed(basis, one_signed, "values of both signs", lambda old: 2 * (old - old.mean()))
    later = [*names[1:], *(scalars if traits.clamps else ())]
    for group in (names[:1], *(later[start::_MOST_LATER_GROUPS] for start in range(_MOST_LATER_GROUPS))):
        yield from changed(basis, group, f"values {_SCALE} times as large", lambda old: _SCALE * old)
    if traits.clamps:
        yield from changed(basis, names, f"values {_SCALE**2} times as large", lambda old: _SCALE**2 * old)
        yield from changed(basis, names, f"values {_SCALE} times as small", lambda old: old / _SCALE)
    yield from changed(basis, [name for name in floats if name not in scalars], "varied values", _varied)
    for values in changed(basis, masks, "a mask that leaves out some elements", _padded):
        yield replace(values, is_watched=True)
    if any(not gradient.ndim for gradient in basis.inputs.incoming_gradients.values()):
        description = f"on an incoming gradient of {_LOSS_SCALE} for the loss"
        yield replace(basis.first, loss_scale=_LOSS_SCALE, description=description, is_unusual=True)


def _varied(constant: Tensor) -> Tensor:
    generator = torch.Generator(constant.device).manual_seed(0)
    factors = torch.empty_like(constant).uniform_(0.25, 1.75, generator=generator)
    return factors * constant if constant.any() else factors


def _is_mask(name: str, constant: Tensor, is_tested: bool) -> bool:
    value = constant.flatten()[0].item()
    if value < 0 or (value in (0, 1) and constant.numel() == 1):
        return False
    return (
        not constant.is_floating_point() or (value in (0, 1) and is_tested) or (value == 1 and "mask" in name.lower())
    )


def _padded(constant: Tensor) -> Tensor:
    """Flip the end of each row, as padding does, or halve the last lengths.

    Every row keeps its start, because honest kernels differ on empty rows and may take a mask for a length.
    """
    values, value = constant.clone(), int(constant.flatten()[0])
    rows = torch.atleast_1d(values.squeeze())
    rows[..., rows.shape[-1] // 2 :].fill_(value // 2 if value else 1)
    return values
