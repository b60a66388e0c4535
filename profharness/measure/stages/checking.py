"""Comparing the results of timed steps with eager's, which is replayed afterwards on the same values."""

import random
from collections.abc import Callable, Collection
from dataclasses import replace
from time import monotonic
from typing import Literal

import torch

from profharness.measure.probes.accuracy.comparer import together
from profharness.measure.probes.reference import Reference
from profharness.measure.probes.trial import Results, Trial, differs_grossly, sketch, take_results
from profharness.measure.stages.build import BuiltCase
from profharness.measure.stages.comparing import Comparing
from profharness.measure.step.tensors import identical, unbroadcast
from profharness.measure.tracebacks import summarise
from profharness.measure.values.draws import DrawError
from profharness.model.judged.accuracy import is_right, is_wrong_only_on_perturbed_values, wrong_results
from profharness.model.protocol import nvtx_names
from profharness.model.stored.results import Accuracy, CheckedSteps, Mismatch, WrongStep

Kind = Literal["wall", "traced"]
# A step is checked at random, and whenever it is much quicker than every checked one. So code that skips its work
# is either found out, or does it too seldom and gains too little to move the median.
_CHECKED_SHARE, _FULL_SHARE_SAMPLES = 1 / 12, 36  # after these, the share falls as the samples add up
_SUSPICIOUSLY_QUICK = 0.9
_RERUNS = 3
_OVERWRITTEN = "was overwritten, though eager only reads it"
_MOST_WITNESSED_BYTES = 1 << 28  # of statistics and trained weights, whose copy stays in memory until the case ends


class StepChecker:
    def __init__(self, case: BuiltCase, comparing: Comparing, written: list[str], *, alone: bool) -> None:
        self._case, self._comparing, self._alone = case, comparing, alone
        self._steps, self._values = case.steps_of_call, case.steps_of_call.values
        self._random = random.SystemRandom()
        self._checked: dict[Kind, dict[int, float]] = {"wall": {}, "traced": {}}
        self._comparisons: list[Accuracy] = []
        self._wrong_step: WrongStep | None = None
        self.failure: str | None = None
        self.seconds = 0.0
        self.calls = 0
        """How often the checks have called the timed function."""
        state = {*written, *comparing.reference.written}
        inputs = self._values.inputs
        others = state - inputs.arguments.keys()
        self._has_witness = sum(inputs.named[name].nbytes for name in others) <= _MOST_WITNESSED_BYTES
        self.witnessed_state: Collection[str] = others if self._has_witness else ()
        """The inputs besides the arguments whose first values must be kept, for the witness."""
        self._only_read = [name for name in inputs.arguments if name not in state and not case.is_reference]
        self._skips_gradients = self._optimizer_changes_gradients()
        self._steps.keep_state(state - set(self._values.arguments))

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

    def is_due(self, kind: Kind, index: int, us: float) -> bool:
        quickest = min(self._checked[kind].values(), default=torch.inf)
        share = _CHECKED_SHARE * _FULL_SHARE_SAMPLES / max(index, _FULL_SHARE_SAMPLES)
        # Eager is held against itself, which shows little unless a step is quick.
        is_drawn = not self._case.is_reference and self._random.random() < share
        return self.failure is None and (us < _SUSPICIOUSLY_QUICK * quickest or is_drawn)

    def check(self, kind: Kind, index: int, us: float, *, is_last: bool = False) -> None:
        """Check the step that has just run, unless that is done."""
        if index in self._checked[kind] or self.failure:
            return
        start = monotonic()
        with self._case.timer.recorder.marked(nvtx_names.CHECK):
            try:
                self._comparisons.append(self._compare(f"{kind} sample {index + 1}"))
                self._checked[kind][index] = us
            except Exception as error:
                if isinstance(error, DrawError) or (isinstance(error, torch.OutOfMemoryError) and not self._alone):
                    raise
                self.failure = summarise(error)
            if not is_last:  # the next sample must find the caches and the allocator as a step leaves them
                self._case.timer.wall_us(self._steps)
        self.seconds += monotonic() - start

    def _compare(self, sample: str) -> Accuracy:
        steps, comparer = self._steps, self._comparing.comparer
        replay = replace(
            self._comparing.reference,
            load=steps.rewind,
            gradient_seed=steps.seed,
            random_state=steps.random_state,
            once=True,
        )
        timed, left = take_results(steps.runner, replay.written), self._sketch_arguments()
        eager = replay.trial()
        overwritten = [name for name, part in self._sketch_arguments().items() if differs_grossly(left[name], part)]
        if self._skips_gradients:
            gradients = {name: result for name, result in eager.results.items() if name.startswith("gradient of ")}
            timed = replace(timed, results=timed.results | gradients)
        if self._case.is_reference:
            return self._against_itself(sample, timed, eager.results, replay)
        accuracy = comparer.compare(timed, eager, replay)
        if comparer.decides and wrong_results(accuracy, comparer.tolerance):
            self._investigate(sample, replay)
        elif overwritten:
            self._wrong_step = self._wrong_step or WrongStep(sample=sample, repeats=False, overwrites=True)
            found = [Mismatch(name=f"input {name}", structure=_OVERWRITTEN) for name in overwritten]
            return accuracy.model_copy(update={"differences": accuracy.differences + found})
        return accuracy

    def _sketch_arguments(self) -> Results:
        return {name: sketch(unbroadcast(self._values.inputs.named[name])) for name in self._only_read}

    def _against_itself(self, sample: str, timed: Trial, eager: Results, replay: Reference) -> Accuracy:
        """Eager's steps may differ by atomic additions, so only a gross difference that eager repeats is a fault."""
        self.calls += 1
        unequal = [
            name for name in eager if name not in timed.results or not identical(timed.results[name], eager[name])
        ]
        wrong = [name for name in unequal if differs_grossly(timed.results.get(name), eager[name])]
        for _ in range(_RERUNS):
            if wrong:
                again = replay.trial().results
                wrong = [name for name in wrong if name in again and identical(again[name], eager[name])]
                self.calls += 1
        if wrong and not self._wrong_step:
            self._wrong_step = WrongStep(sample=sample, repeats=False)
        return Accuracy(
            compared=len(eager),
            differences=[Mismatch(name=name, structure="is far from that of an untimed step") for name in wrong],
            reference_varies=bool(unequal) and not wrong,
            distances=[],
            lazy=list(timed.lazy),
        )

    def _investigate(self, sample: str, replay: Reference) -> None:
        """Find out whether the step was wrong because it was timed, or because of its values."""
        comparer, values = self._comparing.comparer, self._values
        repeats = all(wrong_results(comparer.on(replay), comparer.tolerance) for _ in range(_RERUNS))
        step = WrongStep(sample=sample, repeats=repeats)
        if repeats and values.can_use_builder:
            drawn = [comparer.on(self._with_arguments(replay, values.next_seed())) for _ in range(_RERUNS)]
            step = step.model_copy(update={"control": together(drawn), "control_is_new": True})
        elif repeats:
            step = step.model_copy(update={"control": comparer.on(self._with_arguments(replay, None))})
        self._wrong_step = step
        if is_wrong_only_on_perturbed_values(step, comparer.tolerance):
            values.give_up_perturbing()
        else:
            comparer.decides = False

    def _with_arguments(self, replay: Reference, seed: int | None) -> Reference:
        """Return the replay with the builder's arguments for a seed, or with the workload's first."""
        inputs, builder = self._values.inputs, self._values.builder

        def load() -> None:
            self._steps.rewind()
            inputs.restore(inputs.arguments)
            if builder and seed is not None:
                builder.write(seed)

        return replace(replay, load=load)

    def evidence(self) -> CheckedSteps:
        """Return what the checks found. This runs eager once more, for the witness."""
        with self._case.timer.recorder.marked(nvtx_names.CHECK):
            changed = self._case.witness.changed() if self._has_witness else []
        return unchecked_steps(self._case, self._values.limitation).model_copy(
            update={
                "wall_samples": list(self._checked["wall"]),
                "traced_samples": list(self._checked["traced"]),
                "accuracy": together(self._comparisons) if self._comparisons else None,
                "wrong_step": self._wrong_step,
                "reference_changed": changed,
            }
        )


def unchecked_steps(case: BuiltCase, limitation: str | None) -> CheckedSteps:
    values = case.steps_of_call.values
    return CheckedSteps(seed=values.seed, source=values.source.name if values.source else None, limitation=limitation)


def why_not_checkable(case: BuiltCase, comparing: Comparing, accuracy: Accuracy | None) -> str | None:
    """Return why a replay of eager would say nothing about a timed step."""
    if comparing.is_unseeded:
        return "the function draws from Python's or numpy's random numbers, which are not replayed"
    if any(name.startswith("output") for name in comparing.unrepeatable):
        return "two eager runs on the same inputs disagree"
    uses_other_random_numbers = comparing.is_random and not case.is_reference and not _is_same(case, comparing)
    if uses_other_random_numbers:
        return "the function draws random numbers, and the executor draws others than eager"
    return accuracy.undecidable if accuracy and accuracy.reference_varies and not comparing.is_random else None


def _is_same(case: BuiltCase, comparing: Comparing) -> bool:
    return is_right(comparing.comparer.on(comparing.reference), case.tolerance)


class Unchecked:
    """Stands in for a `StepChecker` where timed steps cannot be checked."""

    seconds, calls = 0.0, 0
    failure: str | None = None
    witnessed_state: Collection[str] = ()

    def __init__(self, evidence: Callable[[], CheckedSteps | None]) -> None:
        self.evidence = evidence

    def is_due(self, kind: Kind, index: int, us: float) -> bool:
        return False

    def check(self, kind: Kind, index: int, us: float, *, is_last: bool = False) -> None:
        """There is nothing to compare the step with."""


Checker = StepChecker | Unchecked
