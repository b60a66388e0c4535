"""Outputs that have the right values, in a form that is less work to make than eager's."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from torch import Tensor

from profharness.measure.probes.reference import Reference, RemoteFunction
from profharness.measure.probes.traits import TraitWatch, layout_of, storage_address
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import is_dense, unbroadcast

_LEAST_SHARE = 0.1  # of all the outputs' elements: a smaller output saves too little to matter


@dataclass(frozen=True)
class OutputForms:
    """Each of these has a description for the outputs that it applies to."""

    cheaper: dict[str, str]
    other_layouts: dict[str, str]
    """Eager's layout came about by the way, so another saves no copy."""


@dataclass(frozen=True)
class _Output:
    form: str | None
    shape: tuple[int, ...]
    layout: list[int] | None


def probe_output_forms(runner: PassRunner, reference: Reference, written: Collection[str]) -> OutputForms:
    """Return how the runner's outputs differ in form from those that eager writes out in full."""
    with reference.inputs.settings.applied():
        eager = {name: one for name, one in _outputs(reference.runner, written).items() if not one.form}
    if isinstance(remote := reference.runner.fn, RemoteFunction):
        eager = {name: replace(one, layout=remote.layouts.get(name)) for name, one in eager.items()}
    own = {name: one for name, one in _outputs(runner, written).items() if name in eager}
    cheaper, others = {name: one.form for name, one in own.items() if one.form}, {}
    for name, one in own.items():
        if not one.form and one.shape == eager[name].shape and eager[name].layout not in (None, one.layout):
            others[name] = f"has the strides {one.layout}, where eager's has {eager[name].layout}"
    if others:
        reference.watched(watch := TraitWatch())
        for name in [name for name in others if eager[name].layout in watch.traits.copied_into]:
            cheaper[name] = f"is not copied into the layout with the strides {eager[name].layout}"
            del others[name]
    return OutputForms(cheaper, others)


def _outputs(runner: PassRunner, written: Collection[str]) -> dict[str, _Output]:
    inputs = runner.inputs
    runner.reset(inputs.restore)
    with runner.without_optimizer():
        runner.step()
    read = {storage_address(tensor): name for name, tensor in inputs.named.items() if name not in written}
    outputs = {name: output for name, output in runner.outputs().items() if not output.is_nested}
    least = _LEAST_SHARE * sum(output.numel() for output in outputs.values())
    found = {
        name: _Output(
            _form(output, read, runner.pass_name), output.shape, layout_of(output) if is_dense(output) else None
        )
        for name, output in outputs.items()
        if output.numel() > least
    }
    runner.release()
    return found


def _form(output: Tensor, read: dict[int, str], pass_name: str) -> str | None:
    if not is_dense(output):
        return "is not stored densely"
    if (address := storage_address(output)) and (name := read.get(address)):
        return f"is a view of {name}"
    if unbroadcast(output).numel() < output.numel():
        return "is a broadcast view of a smaller tensor"
    if output.is_neg() or output.is_conj():
        return "is negated or conjugated by a flag alone"
    return "has no autograd graph" if pass_name == "forward" and not output.requires_grad else None
