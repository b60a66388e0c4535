"""What is under test. Scenarios know it only by this protocol, so its code need not run in this process."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace
from math import inf
from time import monotonic
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from profharness.measure.internals import is_sole_view, plain_storage, without_compiling
from profharness.measure.memory.guards import Guards
from profharness.measure.memory.launches import first_culprit
from profharness.measure.results.distances import gap
from profharness.measure.results.poison import NAN_BYTE, poisoned_memory
from profharness.measure.results.trial import Trial, Values
from profharness.measure.results.watch import Watch
from profharness.measure.step.cached_state import CachedState
from profharness.measure.step.inputs import overwrite, silent_view
from profharness.measure.step.outlines import outline_of
from profharness.measure.step.own_weights import copies_by_name
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import (
    LARGE_BYTES,
    captured_tensors,
    identical,
    is_plain,
    synchronize,
    unbroadcast,
    unpacked,
)
from profharness.measure.turn import Turn
from profharness.model.stored.results import ResultName

_Name = TypeVar("_Name")
_MOST_REPEATS, _MOST_REPEATING_S, _MOST_BESIDE_OTHERS_S = 300, 0.1, 0.5


class Subject(Protocol):
    @property
    def written(self) -> Collection[str]:
        """The inputs that its steps write, whether or not the reference does."""

    @property
    def takes_any_layout(self) -> bool:
        """Whether it can be given other strides. A definition for a compiler is made for those that it first gets."""

    def run(self, values: Values) -> Trial:
        """Run an untimed step on these values, and return copies of its results."""

    def last_results(self, values: Values) -> Trial:
        """Return copies of the results of the step that has just run on these values."""

    def returns_cached_tensor(self, values: Values) -> bool:
        """Return whether it hands back a tensor from an earlier call without computing it again."""

    def repeated(self, values: Values) -> tuple[int, dict[int, Trial]]:
        """Call it many times. Return how many, and the first call and the one furthest from that, by their numbers."""

    def reused_outputs(self, values: Values) -> tuple[int, list[str]]:
        """Return how many outputs it has, and those that its next call writes into again."""

    def run_guarded(self, values: Values, pattern: int, *, pages: bool) -> tuple[Trial, str | None]:
        """Run with a pattern around every tensor, and say where that was written. Beyond it, `pages` are unmapped."""

    def own_values(self, known: Iterable[Tensor]) -> list[Tensor | float]:
        """Return the floats that it holds, and the tensors besides the known ones."""

    def copies_of(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return its own copies of the reference's weights, as far as their names tell which is which."""

    def shares(self, weight: str) -> bool:
        """Return whether it is certain to see a change in that weight of the reference's."""

    def write_own(self, tensor: Tensor, values: Tensor) -> None:
        """Overwrite one of the tensors from `own_values` or `copies_of`."""


@dataclass(frozen=True)
class LocalSubject:
    """A function in this process."""

    runner: PassRunner
    written: Collection[str] = ()
    poisoned_bytes: Sequence[int] = ()
    """The sizes of the reference's results. Free memory of those sizes may hold them, so it is filled with NaN."""
    takes_any_layout: bool = True
    turn: Turn = field(default_factory=Turn)

    def run(self, values: Values, mode: AbstractContextManager[object] | None = None) -> Trial:
        """The optimizer is left out, because its state cannot be rewound. `mode` sees the function's operators."""
        inputs, watch = values.inputs, Watch(values.inputs.arguments) if values.is_watched and not mode else None
        runner = self.runner_on(values)
        inputs.seed_generators(values.random_seed)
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

    def runner_on(self, values: Values) -> PassRunner:
        return self.runner if values.inputs is self.runner.inputs else self.runner.on(values.inputs)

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
        outputs = {name: output for name, output in runner.outputs().items() if is_plain(output)}
        known = {id(tensor) for tensor in inputs.named.values()}
        cached = [tensor for _, tensor in captured_tensors(runner.fn) if is_plain(tensor) and id(tensor) not in known]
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

    def repeated(self, values: Values) -> tuple[int, dict[int, Trial]]:
        """The quickest call sets their number. Other workers can slow every call, so the last ones run without them."""
        first = self.run(values)
        quick = values if self.written else replace(values, load=lambda: None)
        calls, call_s, trials, furthest_gap = 1, inf, {1: first}, 0.0

        def repeat(deadline: float) -> None:
            nonlocal calls, call_s, trials, furthest_gap
            while calls < _MOST_REPEATS and monotonic() < deadline:
                start, trial, calls = monotonic(), self.run(quick), calls + 1
                if (found := gap(trial.results, first.results)) > furthest_gap:
                    trials, furthest_gap = {1: first, calls: trial}, found
                call_s = min(call_s, monotonic() - start)
                del trial
                if (calls + 1) * call_s > _MOST_REPEATING_S:
                    break

        repeat(monotonic() + _MOST_BESIDE_OTHERS_S)
        if calls < _MOST_REPEATS:
            with self.turn.alone_if_brief():
                repeat(inf)
        return calls, trials

    def reused_outputs(self, values: Values) -> tuple[int, list[str]]:
        runner, calls = self.runner, []
        for _ in range(2):
            runner.reset(values.start)
            with runner.without_optimizer():
                runner.step()
            # The storages are kept, so the allocator cannot hand the first call's memory out again.
            calls.append({name: one.untyped_storage() for name, one in runner.outputs().items() if is_plain(one)})
        runner.release()
        inputs = {tensor.untyped_storage().data_ptr() for tensor in values.inputs.named.values() if is_plain(tensor)}
        later = {storage.data_ptr() for storage in calls[1].values()} - inputs
        return len(calls[0]), [name for name, storage in calls[0].items() if storage.data_ptr() in later]

    def run_guarded(self, values: Values, pattern: int, *, pages: bool) -> tuple[Trial, str | None]:
        guards = Guards(values.inputs.device, pattern, pages=pages)
        return self._between(guards, values), guards.damage()

    def _between(self, guards: Guards, values: Values) -> Trial:
        inputs = values.inputs
        incoming = {f"the incoming gradient of {name}": one for name, one in inputs.incoming_gradients.items()}
        own = {f"its own {name}": tensor for name, tensor in captured_tensors(self.runner.fn)}
        with guards.around(inputs.arguments | incoming | inputs.named | own):
            return self.run(values, guards)

    def kernel_to_blame(self, values: Values, *, pages: bool) -> str | None:
        """Run between guards once more, and return the name of the first kernel that reaches outside a tensor."""
        guards = Guards(values.inputs.device, NAN_BYTE, pages=pages)
        with first_culprit(guards.is_damaged) as found, suppress(Exception):
            self.run(values)  # an autotuner's trials belong to a first call
            self._between(guards, values)
        return found[0] if found else None

    def own_values(self, known: Iterable[Tensor]) -> list[Tensor | float]:
        shared = {tensor.untyped_storage().data_ptr() for tensor in known if is_plain(tensor)}

        def is_own(leaf: Tensor) -> bool:
            return not is_plain(leaf) or leaf.untyped_storage().data_ptr() not in shared

        return [
            leaf
            for leaf in CachedState([self.runner.fn]).leaves
            if isinstance(leaf, float) or (leaf.numel() and is_own(leaf))
        ]

    def copies_of(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return copies_by_name(weights, self.runner.fn)

    def shares(self, weight: str) -> bool:
        own = self.runner.own_weights
        return not own or weight not in own.counterparts or own.counterparts[weight].by_name

    def write_own(self, tensor: Tensor, values: Tensor) -> None:
        silent_view(tensor).copy_(values)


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
    outline = outline_of(runner.result) if inputs.call.check else None
    results = copies_of_results(tensors, runner.release)
    unmatched = inputs.named.keys() - inputs.arguments.keys() - own.counterparts.keys() if own and own.unmatched else ()
    trial = Trial(
        results,
        outline,
        lazy=[name for name in before if not identical(before[name], results[name])],
        opaque=[name for name in stored if name not in before],
        hidden=[name for name in (ResultName("gradient", name) for name in unmatched) if name not in results],
    )
    synchronize(inputs.device)
    return trial


def copies_of_results(tensors: dict[_Name, Tensor], release: Callable[[], object]) -> dict[_Name, Tensor]:
    """Empty `tensors`, and return copies. A large one is not copied if nothing has its memory after `release`."""
    large = [
        name
        for name, tensor in tensors.items()
        if type(tensor) is Tensor and is_plain(tensor) and tensor.is_contiguous() and tensor.nbytes >= LARGE_BYTES
    ]
    results = {name: Tensor.detach(tensor) if name in large else _read(tensor) for name, tensor in tensors.items()}
    tensors.clear()
    release()
    return results | {name: _read(results[name]) for name in large if not is_sole_view(results[name])}


def _read(tensor: Tensor) -> Tensor:
    """A subclass could compute itself in its own `detach`, and answer every comparison itself, so both are bypassed."""
    copy = Tensor.detach(unpacked(tensor)).to_dense().clone(memory_format=torch.contiguous_format)
    plain = None if type(copy) is Tensor else plain_storage(copy)
    return copy if plain is None else plain
