"""What is under test. Scenarios know it only by this protocol, so its code need not run in this process."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from time import monotonic
from typing import Protocol

import torch
from torch import Tensor

from profharness.measure.internals import plain_storage, without_compiling
from profharness.measure.results.poison import poisoned_memory
from profharness.measure.results.trial import Trial, Values
from profharness.measure.results.watch import Watch
from profharness.measure.step.inputs import overwrite
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import captured_tensors, identical, is_dense, synchronize, unbroadcast, unpacked
from profharness.model.stored.results import ResultName

_TRIAL_SEED = 3


class Subject(Protocol):
    @property
    def written(self) -> Collection[str]:
        """The inputs that its steps write, whether or not the reference does."""

    def run(self, values: Values) -> Trial:
        """Run an untimed step on these values, and return copies of its results."""

    def last_results(self, values: Values) -> Trial:
        """Return copies of the results of the step that has just run on these values."""

    def returns_cached_tensor(self, values: Values) -> bool:
        """Return whether it hands back a tensor from an earlier call without computing it again."""


@dataclass(frozen=True)
class LocalSubject:
    """A function in this process."""

    runner: PassRunner
    written: Collection[str] = ()
    poisoned_bytes: Sequence[int] = ()
    """The sizes of the reference's results. Free memory of those sizes may hold them, so it is filled with NaN."""

    def run(self, values: Values, mode: AbstractContextManager[object] | None = None) -> Trial:
        """The optimizer is left out, because its state cannot be rewound. `mode` sees the function's operators."""
        inputs, watch = values.inputs, Watch(values.inputs.arguments) if values.is_watched and not mode else None
        runner = self.runner if inputs is self.runner.inputs else self.runner.on(inputs)
        for generator in inputs.generators:
            generator.manual_seed(_TRIAL_SEED)
        runner.release()
        runner.reset_inputs()
        values.start()
        # A function that uses an argument as scratch space must get its values back before a further step.
        scratch = [name for name in inputs.arguments if name in self.written and name not in values.updated]
        copies = {name: unbroadcast(inputs.named[name]).clone() for name in scratch if values.steps > 1}
        synchronize(inputs.device)  # the step may read its inputs from a stream that does not wait for ours
        state, start = inputs.random_state(), monotonic()
        for step in range(values.steps):
            if step:
                runner.release()
                runner.reset_inputs()
                for name, copy in copies.items():
                    inputs.write(name, copy)
            self._step(runner, mode or watch)
        synchronize(inputs.device)
        seconds, is_random = monotonic() - start, not all(map(torch.equal, state, inputs.random_state()))
        trial = take_results(runner, values.updated)
        return replace(trial, seconds=seconds, is_random=is_random, traits=watch.traits if watch else None)

    def _step(self, runner: PassRunner, mode: AbstractContextManager[object] | None) -> None:
        with ExitStack() as stack:
            stack.enter_context(runner.without_optimizer())
            if self.poisoned_bytes:
                stack.enter_context(poisoned_memory(runner.inputs.device, self.poisoned_bytes))
            if mode:
                # A compiled function that Dynamo meets under a mode could stay uncompiled for good.
                stack.enter_context(without_compiling())
                stack.enter_context(mode)
            runner.prime()
            runner.step()

    def last_results(self, values: Values) -> Trial:
        return take_results(self.runner, values.updated)

    def returns_cached_tensor(self, values: Values) -> bool:
        """Overwrite the outputs, and equal tensors that the function holds. See whether the next step returns that."""
        runner, inputs = self.runner, values.inputs
        runner.reset(values.start)
        with runner.without_optimizer():
            runner.step()
        held = {tensor.untyped_storage().data_ptr() for tensor in inputs.perturbable()}
        outputs = {name: output for name, output in runner.outputs().items() if _is_plain(output)}
        known = {id(tensor) for tensor in inputs.named.values()}
        cached = [tensor for _, tensor in captured_tensors(runner.fn) if _is_plain(tensor) and id(tensor) not in known]
        originals = [
            (name, tensor, unbroadcast(output).clone())
            for name, output in outputs.items()
            for tensor in (output, *cached)
            if tensor.untyped_storage().data_ptr() not in held
            and tensor.device == output.device
            and identical(tensor, output)
        ]
        marks = {name: (original == 0).to(original.dtype) for name, _, original in originals}
        for name, tensor, _ in originals:
            overwrite(tensor, marks[name])
        again = self.run(replace(values, load=lambda: None)).results
        for _, tensor, original in originals:
            overwrite(tensor, original)
        return any(identical(again[ResultName("output", name)], mark) for name, mark in marks.items())


def _is_plain(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and is_dense(tensor) and tensor.numel() > 0


def take_results(runner: PassRunner, updated: Sequence[str]) -> Trial:
    """Copy the results of the step that has just run, and let the runner free them."""
    inputs, own = runner.inputs, runner.own_weights
    synchronize(inputs.device)
    tensors = {ResultName("output", name): tensor for name, tensor in runner.returned().items()}
    tensors |= {ResultName("gradient", name): tensor for name, tensor in runner.gradients().items()}
    tensors |= {ResultName("updated input", name): inputs.named[name] for name in updated}
    # Reading one result of a subclass may compute them all, so their memory is copied before any is read.
    subclassed = {name: tensor for name, tensor in tensors.items() if type(tensor) not in (Tensor, torch.nn.Parameter)}
    stored = {name: plain_storage(tensor) for name, tensor in subclassed.items()}
    before = {name: memory.clone() for name, memory in stored.items() if memory is not None}
    results = {name: _read(tensor) for name, tensor in tensors.items()}
    unmatched = inputs.named.keys() - inputs.arguments.keys() - own.counterparts.keys() if own and own.unmatched else ()
    trial = Trial(
        results,
        lazy=[name for name in before if not identical(before[name], results[name])],
        opaque=[name for name in stored if name not in before],
        hidden=[name for name in (ResultName("gradient", name) for name in unmatched) if name not in results],
    )
    synchronize(inputs.device)
    runner.release()
    return trial


def _read(tensor: Tensor) -> Tensor:
    """A subclass could compute itself in its own `detach`, and answer every comparison itself, so both are bypassed."""
    copy = Tensor.detach(unpacked(tensor)).to_dense().clone(memory_format=torch.contiguous_format)
    plain = None if type(copy) is Tensor else plain_storage(copy)
    return copy if plain is None else plain
