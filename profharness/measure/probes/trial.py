"""One repeatable, untimed step, and copies of what it produced."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from profharness.measure.internals import plain_storage
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import identical, unpacked, upcast
from profharness.model.stored.results import updated_name

# The relative tolerances are torch.testing's. Its absolute one is scaled by the tensor's size here,
# or every small-valued result, such as a wide softmax, would pass.
_RELATIVE = {torch.float16: 1e-3, torch.bfloat16: 1.6e-2, torch.float64: 1e-7}
_RELATIVE_OTHERWISE = 1.3e-6
_ABSOLUTE = 1e-5
_UPDATES = 3  # state that is updated wrongly, or a step count that is compiled in, shows only in later steps
_GROSS_ERROR, _GROSS_SHARE = 0.25, 0.02  # of a result's magnitude, in this share of its elements: no rounding does that
_SKETCHED_ELEMENTS = 4096

Results = dict[str, Tensor]
"""A step's outputs, its gradients, and the inputs that it updated."""


@dataclass(frozen=True)
class Trial:
    results: Results
    random: bool = False
    """The step drew random numbers."""
    lazy: tuple[str, ...] = ()
    """Results of a tensor subclass that gave other values when they were read than their memory held."""
    opaque: tuple[str, ...] = ()
    """Results of a tensor subclass that has no memory of its own."""


def run_trial(
    runner: PassRunner, written: Sequence[str] = (), adjust: Callable[[], object] = lambda: None, *, once: bool = False
) -> Trial:
    """Run a seeded step and copy its results. The optimizer is left out, because its state cannot be rewound."""
    inputs, states = runner.inputs, []

    def begin() -> None:
        adjust()
        synchronize(inputs.device)  # the step may read its inputs from a stream that does not wait for ours
        states.append(inputs.random_state())

    for generator in inputs.generators:
        generator.manual_seed(3)
    with runner.without_optimizer():
        runner.reset(begin)
        runner.step()
        for _ in range(_UPDATES - 1 if written and not once else 0):
            runner.reset()
            runner.step()
    is_random = not all(map(torch.equal, states[0], inputs.random_state()))
    return replace(take_results(runner, written), random=is_random)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def take_results(runner: PassRunner, written: Sequence[str]) -> Trial:
    """Copy the results of the step that has just run, and let the runner free them."""
    synchronize(runner.inputs.device)
    updated = {updated_name(name): runner.inputs.named[name] for name in written}
    tensors = runner.returned() | runner.gradients() | updated
    # Reading one result of a subclass may compute them all, so their memory is copied before any is read.
    subclassed = {name: tensor for name, tensor in tensors.items() if type(tensor) not in (Tensor, torch.nn.Parameter)}
    stored = {name: plain_storage(tensor) for name, tensor in subclassed.items()}
    before = {name: memory.clone() for name, memory in stored.items() if memory is not None}
    results = {name: _read(tensor) for name, tensor in tensors.items()}
    lazy = [name for name in before if not identical(before[name], results[name])]
    synchronize(runner.inputs.device)
    runner.release()
    return Trial(results, lazy=tuple(lazy), opaque=tuple(name for name in stored if name not in before))


def _read(tensor: Tensor) -> Tensor:
    copy = Tensor.detach(unpacked(tensor)).to_dense().clone()  # a `detach` of its own could compute it now
    plain = None if type(copy) is Tensor else plain_storage(copy)  # a subclass could answer every comparison itself
    return copy if plain is None else plain


def sketch(tensor: Tensor) -> Tensor:
    """Return a copy of a few thousand elements from all over a tensor."""
    flat = tensor.detach().flatten()
    return flat[:: flat.numel() // _SKETCHED_ELEMENTS | 1].clone()  # an odd step visits every column


def magnitude(tensor: Tensor) -> float:
    """Return the root mean square of the finite elements."""
    values = upcast(tensor).nan_to_num(0, 0, 0) if tensor.is_floating_point() or tensor.is_complex() else tensor.float()
    return float(torch.linalg.vector_norm(values, dtype=torch.float64)) / math.sqrt(max(values.numel(), 1))


def not_close(result: Tensor, reference: Tensor) -> Tensor:
    if not (reference.is_floating_point() or reference.is_complex()):
        return result != reference
    relative = _RELATIVE.get(reference.dtype, _RELATIVE_OTHERWISE)
    absolute = _ABSOLUTE * magnitude(reference)
    return ~torch.isclose(upcast(result), upcast(reference), relative, absolute, equal_nan=True)


def differs_grossly(result: Tensor | None, reference: Tensor) -> bool:
    """Return whether a result is so far from the reference that no float64 run is needed to call it another result."""
    if result is None or (result.shape, result.dtype) != (reference.shape, reference.dtype):
        return True
    if identical(result, reference):
        return False
    far = far_from(result, reference)
    return float(far.count_nonzero()) > _GROSS_SHARE * far.numel()


def far_from(result: Tensor, reference: Tensor) -> Tensor:
    """Return which elements differ by a good part of the reference's magnitude."""
    if not (reference.is_floating_point() or reference.is_complex()):
        return result != reference
    return ~torch.isclose(upcast(result), upcast(reference), 0, _GROSS_ERROR * magnitude(reference), equal_nan=True)


def grossly_different(results: Results, expected: Results) -> list[str]:
    """Return the names that both have, and in which they differ grossly."""
    return [name for name in expected if name in results and differs_grossly(results[name], expected[name])]


def all_identical(before: Results, after: Results) -> bool:
    return before.keys() == after.keys() and all(identical(before[name], after[name]) for name in before)


def is_finite(results: Results) -> bool:
    return all(bool(upcast(tensor).isfinite().all()) for tensor in results.values() if tensor.is_floating_point())
