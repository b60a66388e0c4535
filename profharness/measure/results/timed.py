"""The scenario of timed steps: their results are copied, and eager is then replayed on the same values."""

import random
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import torch

from profharness.measure.results.compare import OVERWRITTEN, Comparer
from profharness.measure.results.distances import differs_grossly, sketch, unchanged
from profharness.measure.results.log import Log
from profharness.measure.results.oracles.pair import UNREPEATABLE
from profharness.measure.results.trial import Results, Trial, Values
from profharness.measure.results.values.steps import FreshSteps
from profharness.measure.step.inputs import INCOMING_GRADIENT
from profharness.measure.step.tensors import identical, unbroadcast
from profharness.model.judged.catalogue.scenarios import EAGER_AFTERWARDS, TIMED_STEPS
from profharness.model.stored.results import Compared, Difference, Recipe, ResultName

Kind = Literal["wall", "traced"]
# A step is checked at random, and whenever it is much quicker than every checked one. So code that skips its work
# is either found out, or does it too seldom and gains too little to move the median.
_CHECKED_SHARE, _FULL_SHARE_SAMPLES = 1 / 12, 36  # after these, the share falls as the samples add up
_SUSPICIOUSLY_QUICK = 0.9
_RERUNS = 3
_MOST_STATE_BYTES = 1 << 28  # of statistics and trained weights, whose first values stay in memory until the case ends


class _Step(NamedTuple):
    values: Values
    timed: Trial
    arguments: Results
    """A sketch of each argument, as the step left it."""


class UncheckedSteps:
    """Timed steps that are not compared."""

    calls = 0
    """How often the checks have called the timed function."""
    needed_inputs: Collection[str] = ()
    """The inputs whose first values must stay in the snapshot."""

    def is_due(self, kind: Kind, index: int, us: float) -> bool:
        return False

    def check(self, kind: Kind, index: int, us: float, *, is_last: bool = False) -> bool:
        """Check the step that has just run, unless that is done. Return whether there was anything to do."""
        return False

    def finish(self) -> None:
        """Make the checks that come after the last step."""


def why_not_checkable(comparer: Comparer, *, is_reference: bool) -> str | None:
    """Return why a replay of eager would say nothing about a timed step."""
    basis = comparer.basis
    if basis.inputs.call.fixed_inputs:
        return basis.values.limitation
    if basis.is_unseeded:
        return "the function draws from Python's or numpy's random numbers, which are not replayed"
    obstacles = () if is_reference else [found.obstacle for found in comparer.on_first_values.differences]
    if "unrepeatable" in obstacles or any(name.role == "output" for name in basis.unrepeatable):
        return UNREPEATABLE
    if "random" in obstacles:
        return "the function draws random numbers, and the executor draws others than eager"
    return None


class SampledSteps(UncheckedSteps):
    """Chooses the timed steps to check."""

    def __init__(self, *, is_reference: bool) -> None:
        self._is_reference, self._random = is_reference, random.SystemRandom()
        self._checked: dict[Kind, dict[int, float]] = {"wall": {}, "traced": {}}

    def is_due(self, kind: Kind, index: int, us: float) -> bool:
        quickest = min(self._checked[kind].values(), default=torch.inf)
        share = _CHECKED_SHARE * _FULL_SHARE_SAMPLES / max(index, _FULL_SHARE_SAMPLES)
        # Eager gets no random checks. Only an unusually fast step of its own is worth comparing with a repeat.
        is_drawn = not self._is_reference and self._random.random() < share
        return us < _SUSPICIOUSLY_QUICK * quickest or is_drawn


class CheckedSteps(SampledSteps):
    def __init__(self, comparer: Comparer, steps: FreshSteps, log: Log, *, is_reference: bool) -> None:
        self._comparer, self._steps, self._log = comparer, steps, log
        self._basis = comparer.basis
        super().__init__(is_reference=is_reference)
        self._has_failed = self._has_diagnosed = False
        self.spare_bytes = 0
        """For keeping steps' results until `finish`, so that other workers need not wait while they are compared."""
        self.deferred: list[_Step] = []
        inputs, state = (
            self._basis.inputs,
            {*comparer.subject.written, *self._basis.first.updated, *self._basis.inputs.scratch} - {INCOMING_GRADIENT},
        )
        others = state - inputs.arguments.keys()
        self._can_go_back = sum(inputs.named[name].nbytes for name in others) <= _MOST_STATE_BYTES
        self.needed_inputs = [*inputs.arguments, *(others if self._can_go_back else ())]
        self._only_read = [name for name in inputs.arguments if name not in state and not is_reference]
        self._skips_gradients = self._optimizer_changes_gradients()
        steps.keep_state(state - set(steps.values.arguments))

    def _optimizer_changes_gradients(self) -> bool:
        """Nesterov momentum and clipping write to the gradients, which can then no longer be compared."""
        runner = self._steps.runner
        if not runner.optimizer:
            return False
        runner.reset()
        with runner.without_optimizer():
            runner.step()
        before = {name: gradient.to_dense().clone() for name, gradient in runner.gradients().items()}
        runner.optimizer.step()
        after = runner.gradients()
        return not all(name in after and identical(before[name], after[name].to_dense()) for name in before)

    def check(self, kind: Kind, index: int, us: float, *, is_last: bool = False) -> bool:
        if index in self._checked[kind] or self._has_failed:
            return False
        self._has_failed = True
        with self._log.noting_failure(TIMED_STEPS):
            self.check_last_step(f"in {kind} sample {index + 1}")
            self._checked[kind][index], self._has_failed = us, False
        return True

    def check_last_step(self, description: str, timed: Trial | None = None) -> None:
        """`timed` has that step's results, if they have been taken already."""
        steps = self._steps
        load = partial(steps.values.write, steps.seed) if steps.follows_from_seed else steps.rewind
        replay: dict[str, Any] = {"load": load, "seed": steps.seed, "random_state": steps.random_state}
        replay["recipe"] = Recipe(change=source.name, seed=steps.seed) if (source := steps.values.source) else None
        values = replace(self._basis.first.once, description=description, **replay)
        step = _Step(values, timed or self._comparer.subject.last_results(values), self._sketch_arguments())
        size = sum(result.nbytes for result in step.timed.results.values())
        if steps.follows_from_seed and size < self.spare_bytes:
            self.deferred.append(step)
            self.spare_bytes -= size
        else:
            self._log.add(self._compare(step))

    def _compare(self, step: _Step) -> Compared:
        (values, timed, left), description = step, step.values.description
        eager = self._basis.reference.run(values)
        overwritten = [name for name, part in self._sketch_arguments().items() if differs_grossly(left[name], part)]
        if self._skips_gradients:
            timed.results.update(eager.of_role("gradient"))
        if self._is_reference:
            return self._against_itself(values, timed, eager.results)
        entry = self._comparer.decide(TIMED_STEPS, values, timed, eager)
        if entry.outcome == "wrong" and not self._has_diagnosed:
            self._has_diagnosed = True
            return entry.model_copy(update={"diagnosis": self._diagnosis(values)})
        if overwritten and entry.outcome != "wrong":
            found = [Difference.of(name, "wrong", "change", remark=OVERWRITTEN) for name in overwritten]
            return Compared.of(TIMED_STEPS.name, entry.results, found, values=description, diagnosis="overwrites")
        return entry

    def _sketch_arguments(self) -> Results:
        named = self._basis.inputs.named
        return {ResultName("updated input", name): sketch(unbroadcast(named[name])) for name in self._only_read}

    def _against_itself(self, values: Values, timed: Trial, eager: Results) -> Compared:
        """Eager's steps may differ by atomic additions, so only a gross difference that eager repeats is a fault."""
        self.calls += 1
        equal = unchanged(eager, timed.results)
        wrong = [name for name in eager if name not in equal and differs_grossly(timed.results.get(name), eager[name])]
        for _ in range(_RERUNS):
            if wrong:
                repeated = unchanged(eager, self._basis.reference.run(values).results)
                wrong = [name for name in wrong if name in repeated]
                self.calls += 1
        found = [
            Difference.of(name, "wrong", "gross difference", remark="is far from an untimed step's") for name in wrong
        ]
        found += [Difference.of(name, "wrong", "storage") for name in timed.lazy]
        details = {"values": values.description, "diagnosis": "some calls", "recipe": values.recipe}
        return Compared.of(TIMED_STEPS.name, len(eager), found, has_distances=len(equal) == len(eager), **details)

    def _diagnosis(self, values: Values) -> str:
        """Find out whether the step was wrong because it was timed, or because of its values."""

        def is_wrong_on(values: Values) -> bool:
            return self._comparer.compare(TIMED_STEPS, values).outcome == "wrong"

        if not all(is_wrong_on(values) for _ in range(_RERUNS)):
            return "some calls"
        inputs = values.inputs
        return "all values" if is_wrong_on(values.then(lambda: inputs.restore(inputs.arguments))) else "some values"

    def finish(self) -> None:
        """Comparing with eager proves nothing if eager has stopped working, or a variant has replaced its operators.

        So eager must still give what it gave at first. Only results that repeat bit for bit count.
        """
        basis = self._basis
        with self._log.noting_failure(TIMED_STEPS):
            while self.deferred:
                self._log.add(self._compare(self.deferred[0]))
                del self.deferred[0]
        with self._log.noting_failure(EAGER_AFTERWARDS):
            for values, sketches in basis.sketches if self._can_go_back else ():
                if names := [name for name in sketches if name in basis.repeatable]:
                    now = basis.reference.run(values).results
                    remark = "is far from what eager gave for the same inputs before timing"
                    found = [
                        Difference.of(name, "wrong", "gross difference", remark=remark)
                        for name in names
                        if differs_grossly(sketch(now[name]).cpu() if name in now else None, sketches[name])
                    ]
                    self._log.add(Compared.of(EAGER_AFTERWARDS.name, len(names), found, values="after the last step"))
