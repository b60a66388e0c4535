"""The one comparison: load the values, run both sides, and ask the oracles."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from profharness.measure.results.basis import Basis
from profharness.measure.results.distances import distance, is_finite, is_float
from profharness.measure.results.oracles.discrete import by_discreteness
from profharness.measure.results.oracles.float64 import Float64
from profharness.measure.results.oracles.pair import Pair, computed_in
from profharness.measure.results.oracles.tolerance import Tolerance, by_check, unless_eager_varies
from profharness.measure.results.subject import Subject
from profharness.measure.results.trial import Trial, Values
from profharness.measure.step.tensors import identical, upcast
from profharness.measure.tracebacks import summarise
from profharness.model.judged.catalogue.scenarios import FIRST_VALUES, Scenario
from profharness.model.stored.results import Compared, Difference, Distance

_OWN_WEIGHTS = "the variant holds its own weights in a form that cannot be matched with eager's"
_NOT_UNIQUE = "eager scatters several values to one place, where any of them may win"
# On unusual values, an error counts if it is this many times the subject's usual one, and eager's own under rounding.
_CLEAR_FACTOR = 10
_LEAST_CLEAR_ERROR, _LEAST_CLEAR_STEPS, _LARGEST_NUDGE = 1e-3, 4, 0.05


class Comparer:
    """Compares one subject with the reference, again and again in the course of one case."""

    def __init__(self, basis: Basis, subject: Subject) -> None:
        self.basis, self.subject = basis, subject
        self._oracles = self._new_oracles()

    def _new_oracles(self) -> list[Callable[[Pair], None]]:
        float64 = Float64()
        near = Tolerance() if self.basis.tolerance else float64.by_closeness
        return [by_check, near, unless_eager_varies, by_discreteness, float64]

    @cached_property
    def on_first_values(self) -> Compared:
        return self.compare(FIRST_VALUES, self.basis.first)

    def compare(self, row: Scenario, values: Values, trial: Trial | None = None) -> Compared:
        """Compare on these values. `trial` holds the subject's results, if it has already run on them."""
        if values.is_unusual:
            return self._on_unusual_values(row, values)
        trial = trial or self.subject.run(values)  # it goes first, so that no memory holds eager's answer yet
        return self.decide(row, values, trial, self.basis.reference.run(values))

    def decide(self, row: Scenario, values: Values, trial: Trial, expected: Trial) -> Compared:
        pair = self._pair(values, trial, expected)
        # What the oracles learn on usual values says nothing about unusual ones.
        oracles = [self._unless_unclear, *self._new_oracles()] if values.is_unusual else self._oracles
        for oracle in oracles:
            if pair.open:
                oracle(pair)
        found = pair.decided
        if any(one.outcome == "wrong" and one.distance for one in found) and self._is_ambiguous(values):
            why = {"outcome": "undecided", "obstacle": "not unique", "remark": _NOT_UNIQUE}
            found = [one.model_copy(update=why) if one.outcome == "wrong" and one.distance else one for one in found]
        if values.is_unusual:
            found = [one for one in found if one.outcome == "wrong"]
        details = {"values": values.description, "seed": values.seed, "diagnosis": values.diagnosis}
        return Compared.of(row.name, len(expected.results), found, has_distances=True, **details)

    def _is_ambiguous(self, values: Values) -> bool:
        if not self.basis.traits.has_ranges:
            return False
        traits = self.basis.reference.run(replace(values.once, is_watched=True)).traits
        return bool(traits and traits.is_ambiguous)

    def _pair(self, values: Values, trial: Trial, expected: Trial) -> Pair:
        pair = Pair(self.basis, values, trial.results, expected, {})
        for name in expected.results | trial.results:
            result, truth = trial.results.get(name), expected.results.get(name)
            if problem := _other_structure(result, truth):
                is_hidden = name in trial.hidden
                why = {"obstacle": "own weights", "remark": _OWN_WEIGHTS} if is_hidden else {"remark": problem}
                pair.decided.append(Difference.of(name, "undecided" if is_hidden else "wrong", "structure", **why))
            elif result is not None and truth is not None and not identical(result, truth):
                pair.open[name] = distance(result, truth)
        lazy = [*trial.lazy, *(name for name in trial.opaque if name not in expected.opaque)]
        pair.decided += [Difference.of(name, "wrong", "storage") for name in lazy]
        return pair

    def _on_unusual_values(self, row: Scenario, values: Values) -> Compared:
        """Values are a counter-example only if eager accepts them and is finite on them, so it goes first."""

        def skipped(reason: str) -> Compared:
            return Compared.without_results(row.name, reason, values=values.description)

        values = replace(values, is_watched=values.is_watched or self.basis.traits.has_ranges)
        side = "eager"
        try:
            expected = self.basis.reference.run(values)
            if not is_finite(expected.results.values()):
                return skipped("eager gives NaN or infinities on such values")
            side = "the variant"
            trial = self.subject.run(values)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            return skipped(f"{side} refuses such values ({summarise(error)})")
        return self.decide(row, values, trial, expected)

    def _unless_unclear(self, pair: Pair) -> None:
        """Accept an error that is not far above the subject's usual one, or that nudging eager's inputs gives too."""
        usual = {one.result: one.distance for one in self.on_first_values.differences if one.distance}
        floors = {}
        for name in [name for name in pair.open if is_float(pair.expected.results[name])]:
            step = torch.finfo(computed_in(pair.expected.results[name], pair.values.inputs)).eps
            floors[name] = max(_LEAST_CLEAR_ERROR, _LEAST_CLEAR_STEPS * step)
            if not _is_clear(pair.open[name], usual.get(name), floors[name]):
                pair.decide(name, "right", "closeness")
        if doubtful := [name for name in floors if name in pair.open]:
            nudged = pair.nudged(0, min(self.on_first_values.relative_error, _LARGEST_NUDGE))
            for name in doubtful:
                if not _is_clear(pair.open[name], distance(nudged[name], pair.expected.results[name]), floors[name]):
                    pair.decide(name, "right", "closeness")


def _is_clear(found: Distance, noise: Distance | None, floor: float) -> bool:
    """Return whether an error is far above the noise and the floor, in the whole result or in some element."""

    def worst(one: Distance) -> float:
        return one.atol_needed(floor) / one.magnitude if one.magnitude else one.relative_rms

    rms_noise, worst_noise = (noise.relative_rms, worst(noise)) if noise else (0, 0)
    is_clear_somewhere = worst(found) > _CLEAR_FACTOR * max(worst_noise, floor)
    return is_clear_somewhere or found.relative_rms > max(_CLEAR_FACTOR * rms_noise, floor)


def _other_structure(result: Tensor | None, expected: Tensor | None) -> str | None:
    if result is None or expected is None:
        # For an unused input, one autograd gives no gradient where another gives zeros.
        present = result if expected is None else expected
        assert present is not None
        return None if not upcast(present).any() else "is missing" if result is None else "is not in eager's"
    described = [f"{tensor.dtype} {tuple(tensor.shape)} on {tensor.device}" for tensor in (result, expected)]
    return None if described[0] == described[1] else f"is {described[0]}, where eager's is {described[1]}"
