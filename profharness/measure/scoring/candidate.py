"""A candidate in its worker: its builds, and the steps that the judge asks of them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from profharness.measure.memory.apart import kernel_to_blame
from profharness.measure.memory.shared import opened
from profharness.measure.results.distances import sketch
from profharness.measure.results.subject import LocalSubject
from profharness.measure.results.trial import Trial, Values
from profharness.measure.scoring.channel import Peer
from profharness.measure.scoring.formats import open_problem
from profharness.measure.scoring.formats.problem import Function, Problem
from profharness.measure.scoring.module_state import ModuleState
from profharness.measure.scoring.remote import packed
from profharness.measure.scoring.unusable_outputs import kind_of
from profharness.measure.scoring.weights import describe_weights, tensors_of
from profharness.measure.step.cached_state import CachedState
from profharness.measure.step.inputs import Inputs, overwrite, silent_view
from profharness.measure.step.own_weights import copies_by_name
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import has_floats, identical, is_plain, unpacked
from profharness.measure.turn import Turn
from profharness.model.errors import ReshapedInput
from profharness.model.request.scoring import Task
from profharness.model.request.spec import CaseSpec
from profharness.model.workload import Call


class Build:
    """One instance of the candidate."""

    def __init__(self, problem: Problem, function: Function) -> None:
        self._problem, self.function = problem, problem.placed(function)
        self._state = ModuleState(None)
        self.cached_state = CachedState([function])
        self.counterparts: dict[str, Tensor] = {}
        """Its tensors that have the name and the shape of one of the reference's weights."""
        self._other_weights: dict[str, Tensor] = {}
        self._first_weights: dict[str, Tensor] = {}

    def take_weights(self, sent: Mapping[str, Any], same: Sequence[str], state: Sequence[str]) -> list[list[str]]:
        """Return the names of the weights that it needed, and of the reference's state that it has too."""
        tensors, loaded = tensors_of(self.function), []
        for name, (own, values) in sent.items():
            if not identical(tensors[own].detach(), values.to(tensors[own])):  # it may differ only in its precision
                overwrite(tensors[own], values)
                loaded.append(name)
        self.counterparts, self._state = {name: tensors[name] for name in same}, ModuleState(self.function, state)
        return [loaded, self._state.names]

    def use_weights(self, weights: Mapping[str, Tensor]) -> None:
        self._write(self._first_weights)
        self._other_weights = {name: values for name, values in weights.items() if name in self.counterparts}
        self._first_weights = {name: self.counterparts[name].detach().clone() for name in self._other_weights}

    def _write(self, weights: Mapping[str, Tensor]) -> None:
        for name, values in weights.items():
            overwrite(self.counterparts[name], values)

    def reset(self) -> None:
        self._state.restore()
        self._write(self._other_weights)
        self._problem.reset()


class SharedInputs(Inputs):
    """The judge holds the first values, so it restores the inputs and says which of them have changed."""

    def __init__(self, call: Call, device: torch.device, judge: Peer) -> None:
        super().__init__(call, device)
        self._judge = judge

    def changed(self, names: Any = None) -> list[str]:
        return list(self._judge.call("changed", None if names is None else list(names)))

    def restore(self, names: Any = None) -> None:
        self._judge.call("restore", None if names is None else list(names))


class Candidate:
    def __init__(
        self, spec: CaseSpec, problem: Problem, build: Build, arguments: Sequence[Any], judge: Peer, turn: Turn
    ) -> None:
        self._spec, self._device, self._judge, self._turn = spec, problem.device, judge, turn
        self._builds, self._running = [build], build
        call = Call(self, *arguments, variants={spec.executor: build.function}, reset=self._reset)
        self.inputs = SharedInputs(call, problem.device, judge)
        self.runner = PassRunner(self.inputs, build.function, spec.pass_name)
        self._layouts = [(tensor, tensor.shape, tensor.stride()) for tensor in self.inputs.named.values()]
        self._own: list[Tensor] = []
        self._forgetting = ExitStack()

    def __call__(self, *inputs: Any) -> None:
        raise NotImplementedError("only the judge has the reference")

    def _reset(self) -> None:
        if any((tensor.shape, tensor.stride()) != (shape, strides) for tensor, shape, strides in self._layouts):
            raise ReshapedInput(
                "The candidate changed the shape or the strides of an argument, in place.\n"
                "Make a view of it, with no method such as unsqueeze_ or resize_."
            )
        self._running.reset()

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """Return all that the judge may call."""
        on_values: dict[str, Callable[..., Any]] = {
            "run": lambda subject, values: packed(subject.run(values)),
            "last_results": lambda subject, values: packed(subject.last_results(values)),
            "returns_cached_tensor": LocalSubject.returns_cached_tensor,
            "reused_outputs": LocalSubject.reused_outputs,
            "repeated": _repeated,
            "run_guarded": _run_guarded,
            "kind_of_output": _kind_of_output,
        }
        own = (self.build_again, self.own_values, self.copies_of, self.step, self.step_and_sample, self.sample)
        return {
            **{name: self._on_values(action) for name, action in on_values.items()},
            **{method.__name__: method for method in own},
            "describe_weights": lambda build: describe_weights(self._builds[build].function),
            "take_weights": lambda build, *weights: self._builds[build].take_weights(*weights),
            "use_weights": lambda build, weights: self._builds[build].use_weights(weights),
            "write_own": self.write_own,
            "forget": lambda build: self._forgetting.enter_context(self._builds[build].cached_state.forgotten()),
            "remember": self._forgetting.close,
            "reset": self.runner.reset,
            "kernel_to_blame": lambda: kernel_to_blame(self._spec, self._device, pages=False),
        }

    def _on_values(self, action: Callable[..., Any]) -> Callable[..., Any]:
        def handler(
            places: dict[str, list[Any]] | None, fields: dict[str, Any], chosen: list[Any], *arguments: Any
        ) -> Any:
            build, written, poisoned_bytes = chosen
            inputs = self._in_tensors_at(places) if places else self.inputs
            values = Values(inputs, load=lambda: self._judge.call("load"), **fields)
            self._running = self._builds[build]
            runner = PassRunner(self.inputs, self._running.function, self._spec.pass_name) if build else self.runner
            try:
                return action(LocalSubject(runner, written, poisoned_bytes, turn=self._turn), values, *arguments)
            finally:
                self._running = self._builds[0]

        return handler

    def _in_tensors_at(self, places: Mapping[str, list[Any]]) -> Inputs:
        names = iter(self.inputs.arguments)
        return self.inputs.in_new_tensors(
            lambda old: opened(places[name], old.dtype) if (name := next(names)) in places else old
        )

    def build_again(self, task: dict[str, Any]) -> int:
        """Only the first build and the newest are kept, since the weights may be large."""
        assert self._spec.scoring and self._spec.scoring.candidate
        del self._builds[1:]
        problem = open_problem(Task(**task), self._device)
        self._builds.append(Build(problem, problem.candidate(Path(self._spec.scoring.candidate))))
        return 1

    def own_values(self, build: int) -> list[Any]:
        own = self._builds[build]
        runner = PassRunner(self.inputs, own.function, self._spec.pass_name)
        found = LocalSubject(runner).own_values([*self.inputs.named.values(), *own.counterparts.values()])
        floats = [one for one in found if isinstance(one, float)]
        return [floats, [self._lent(one) for one in found if isinstance(one, Tensor)]]

    def copies_of(self, build: int, weights: Mapping[str, Tensor]) -> dict[str, Any]:
        return {name: self._lent(one) for name, one in copies_by_name(weights, self._builds[build].function).items()}

    def write_own(self, number: int, values: Tensor) -> None:
        silent_view(self._own[number]).copy_(values)

    def _lent(self, tensor: Tensor) -> tuple[int, Tensor]:
        """The checks change only plain floats, so an integer stands in for any other tensor."""
        self._own.append(tensor)
        has_values = is_plain(tensor) and has_floats(tensor)
        return len(self._own) - 1, silent_view(tensor) if has_values else torch.zeros(1, dtype=torch.int8)

    def step(self) -> None:
        self.runner.reset()
        self.runner.step()

    def step_and_sample(self, seed: int, start: int) -> dict[str, Tensor]:
        return self.sample(seed, start, self.runner.step)

    def sample(self, seed: int, start: int, step: Callable[[], None] = lambda: None) -> dict[str, Tensor]:
        """Return some elements of each output. Without a step, they are those of the last one."""
        self.inputs.seed_generators(seed)
        step()
        return {name: sketch(unpacked(one).to_dense(), start) for name, one in self.runner.returned().items()}


def _repeated(subject: LocalSubject, values: Values) -> list[Any]:
    calls, trials = subject.repeated(values)
    return [calls, [(call, packed(trial)) for call, trial in trials.items()]]


def _run_guarded(subject: LocalSubject, values: Values, pattern: int, pages: bool) -> list[Any]:
    """The guards move the inputs out of the judge's reach, so they get their values first."""
    values.start()
    trial, damage = subject.run_guarded(replace(values, load=lambda: None), pattern, pages=pages)
    return [packed(Trial({}) if pages else trial), damage]


def _kind_of_output(subject: LocalSubject, values: Values) -> str:
    subject.runner.reset(values.start)
    subject.runner.step()
    kind = kind_of(subject.runner.result)
    subject.runner.release()
    return kind
