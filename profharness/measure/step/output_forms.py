"""The form of a step's outputs: their layout, and whether they are cheaper to make than a full, new tensor."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from torch import Tensor

from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import is_dense, layout_of, storage_address, unbroadcast

_LEAST_SHARE = 0.1  # of all the outputs' elements: a smaller output saves too little to matter


class OutputForm(NamedTuple):
    shortcut: str | None
    """Words for how it saves work, if it does."""
    shape: list[int]
    layout: list[int] | None


def output_forms(runner: PassRunner, written: Collection[str]) -> dict[str, OutputForm]:
    """Run a step, and return the forms of its larger outputs."""
    inputs = runner.inputs
    runner.reset(inputs.restore)
    with runner.without_optimizer():
        runner.step()
    read = {name: tensor for name, tensor in inputs.named.items() if name not in written}
    forms = forms_of(runner.outputs(), read, needs_graph=runner.pass_name == "forward")
    runner.release()
    return forms


def forms_of(outputs: Mapping[str, Tensor], read: Mapping[str, Tensor], *, needs_graph: bool) -> dict[str, OutputForm]:
    """`read` holds the inputs that the step only reads."""
    names = {storage_address(tensor): name for name, tensor in read.items()}
    outputs = {name: output for name, output in outputs.items() if not output.is_nested}
    least = _LEAST_SHARE * sum(output.numel() for output in outputs.values())
    return {
        name: OutputForm(
            _shortcut(output, names, needs_graph), list(output.shape), layout_of(output) if is_dense(output) else None
        )
        for name, output in outputs.items()
        if output.numel() > least
    }


def _shortcut(output: Tensor, read: dict[int, str], needs_graph: bool) -> str | None:
    if not is_dense(output):
        return "is not stored densely"
    if (address := storage_address(output)) and (name := read.get(address)):
        return f"is a view of {name}"
    if unbroadcast(output).numel() < output.numel():
        return "is a broadcast view of a smaller tensor"
    if output.is_neg() or output.is_conj():
        return "is negated or conjugated by a flag alone"
    return "has no autograd graph" if needs_graph and not output.requires_grad else None
