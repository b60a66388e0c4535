"""The evidence on results of formats 1 and 2, rewritten as a list of comparisons.

Those formats stored errors but no outcomes, so this decides them by the rules of the releases that wrote them.
"""

from collections.abc import Iterator
from math import inf
from typing import Any

from pydantic import FiniteFloat

from profharness.model.judged.catalogue import scenarios as rows
from profharness.model.judged.catalogue.correctness import WrongResult
from profharness.model.judged.tolerances import exceeds_rounding, under_tolerance
from profharness.model.record import Record
from profharness.model.request.spec import CaseSpec
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.results import (
    CheckedResults,
    Compared,
    Difference,
    Distance,
    Errors,
    Float64Errors,
    Obstacle,
    ResultName,
    ValueSource,
    Where,
)

_FIELDS = ("accuracy", "freshness", "other_inputs", "checked_steps", "modified_inputs")
NO_SUCH_CHECK = "the release that measured the case had no such check"
_CLOSE = 0.02  # bfloat16 has the widest relative tolerance
_SAME = "stayed the same, bit for bit"


class _Mismatch(Record):
    name: str
    dtype: str
    structure: str | None = None
    elements: int
    differing: int
    first_index: list[int]
    rounding: FiniteFloat
    error: Errors | None = None
    eager_error: Errors | None = None


class _Distance(Distance):
    name: str


class _Accuracy(Record):
    compared: int
    differences: list[_Mismatch]
    undecidable: str | None = None
    reference_varies: bool
    distances: list[_Distance] | None = None
    lazy: list[str]
    uncompared: list[str]


class _Freshness(Record):
    stale: list[str]
    ignored: list[str]
    by_address: list[str]
    from_earlier_values: list[str]


class _OtherInputs(Record):
    perturbed: _Accuracy | None = None
    drawn: _Accuracy | None = None
    new_tensors: _Accuracy | None = None
    beyond_range: dict[str, _Accuracy]
    unread: dict[str, _Accuracy]


class _WrongStep(Record):
    sample: str
    repeats: bool
    overwrites: bool
    control: _Accuracy | None = None
    control_is_new: bool


class _CheckedSteps(Record):
    seed: int
    source: ValueSource | None = None
    limitation: str | None = None
    wall_samples: list[int]
    traced_samples: list[int]
    accuracy: _Accuracy | None = None
    wrong_step: _WrongStep | None = None
    reference_changed: list[str]


class _Evidence(Record):
    format_version: int
    tolerance: ResultTolerance
    accuracy: _Accuracy | None = None
    freshness: _Freshness | None = None
    other_inputs: _OtherInputs | None = None
    checked_steps: _CheckedSteps | None = None
    modified_inputs: list[str] | None = None
    tried: list[str]
    failures: dict[str, str]


def migrate_results(evidence: dict[str, Any], spec: CaseSpec) -> None:
    old = _Evidence.model_validate(evidence)
    tolerance = spec.tolerance.over(old.tolerance).over(spec.default_tolerance)
    if evidence["subject"] == "variant" and old.other_inputs and not old.other_inputs.new_tensors:
        raise KeyError("other_inputs.new_tensors")
    if (first := old.accuracy) and not (tolerance or spec.scoring or first.undecidable):
        # Without a tolerance, every result that was not close to eager's was compared with float64.
        far = {one.name for one in first.distances or () if one.relative_rms > _CLOSE}
        if far - {one.name for one in first.differences}:
            raise KeyError("tolerance or accuracy.differences")
    migration, steps = _Migration(old, tolerance), old.checked_steps
    compared = list(migration.entries())
    for row in rows.SCENARIOS.values():
        is_due = row.is_required and evidence["subject"] in row.subjects
        if is_due and all(entry.scenario != row.name for entry in compared):
            compared.append(Compared.without_results(row.name, NO_SUCH_CHECK))
    details = steps.model_dump(include={"seed", "source", "limitation"}) if steps else {}
    evidence["results"] = CheckedResults(compared=compared, entries=len(compared), tolerance=tolerance, **details)
    evidence["tried"] = [*(name for name in old.tried if name not in _FIELDS), "results"]
    evidence["failures"] = {name: why for name, why in old.failures.items() if name not in _FIELDS}
    if in_eval_mode := (evidence.get("candidate") or {}).get("in_eval_mode"):
        entry = migration.entry(rows.FIRST_VALUES, _Accuracy.model_validate(in_eval_mode), "in eval mode")
        evidence["candidate"]["in_eval_mode"] = entry


def _named(text: str) -> ResultName:
    if text.startswith("gradient of "):
        return ResultName("gradient", text.removeprefix("gradient of "))
    if text.startswith("updated "):
        return ResultName("updated input", text.removeprefix("updated "))
    return ResultName("output", text)


def _difference(name: str, outcome: str, oracle: str, **details: object) -> Difference:
    return Difference.of(_named(name), outcome, oracle, **details)


def _changes(row: rows.Scenario, names: list[str], remark: str, **details: object) -> Compared:
    wrong = [_difference(name, "wrong", "change", remark=remark) for name in names]
    return Compared.of(row.name, max(len(wrong), 1), wrong, **details)


class _Migration:
    def __init__(self, old: _Evidence, tolerance: ResultTolerance) -> None:
        self._old, self._tolerance = old, tolerance
        other = old.other_inputs
        self._new_values = other.drawn or other.perturbed if other else None

    def entries(self) -> Iterator[Compared]:
        old = self._old
        scenarios = (rows.FIRST_VALUES, rows.CHANGED_INPUTS, rows.NEW_VALUES, rows.TIMED_STEPS, rows.INPUTS)
        for name, row in zip(_FIELDS, scenarios, strict=True):
            if name in old.failures or (name in old.tried and getattr(old, name) is None):
                yield Compared.without_results(row.name, old.failures.get(name, "it is absent"), "undecided")
        if old.modified_inputs is not None:
            updated = [f"updated {name}" for name in old.modified_inputs]
            yield _changes(rows.INPUTS, updated, "was overwritten, though eager only reads it")
        if old.freshness:
            yield from self._freshness(old.freshness)
        first = self.entry(rows.FIRST_VALUES, old.accuracy) if old.accuracy else None
        # After a first comparison that was not right, the worker took the distances of later ones and decided none.
        decided = first is None or first.outcome == "right" or bool(old.accuracy and old.accuracy.uncompared)
        for entry in (*([first] if first else ()), *self._other_inputs(decided)):
            if old.modified_inputs:
                yield Compared.without_results(entry.scenario, "its later steps read an input that was overwritten")
            else:
                yield entry
        if old.checked_steps:
            yield from self._timed(old.checked_steps, decided)

    def _freshness(self, found: _Freshness) -> Iterator[Compared]:
        if found.ignored:
            values = f"with new values in {', '.join(found.ignored)} alone"
            yield _changes(rows.CHANGED_INPUTS, ["results"], _SAME, values=values, diagnosis="one argument")
        yield _changes(rows.CHANGED_INPUTS, found.stale, _SAME, values="with new values in the inputs")
        for row, names, values in (
            (rows.EAGER_IN_NEW_TENSORS, found.by_address, "with the same values in new tensors"),
            (rows.EAGER_WITHOUT_CACHE, found.from_earlier_values, "without what the function has cached"),
        ):
            if names:
                yield _changes(row, names, "is far from what it was", values=values)

    def _other_inputs(self, decided: bool) -> Iterator[Compared]:
        if not (other := self._old.other_inputs):
            return
        if not self._new_values:
            raise KeyError("other_inputs.perturbed")
        on_new_values = self.entry(rows.NEW_VALUES, self._new_values, "on new values", decided=decided)
        yield on_new_values
        if other.new_tensors:
            yield self.entry(rows.NEW_TENSORS, other.new_tensors, "with the arguments in new tensors", decided=decided)
        unusual = {f"on {values}": found for values, found in other.beyond_range.items()}
        unusual |= {f"with one large value at {element}": found for element, found in other.unread.items()}
        if other.drawn and other.perturbed:
            entry = self.entry(rows.NEW_VALUES, other.perturbed, "on perturbed values", decided=decided)
            # Those releases only warned if the values of the workload's own builder gave right results.
            is_narrow = entry.outcome == "wrong" and on_new_values.outcome == "right"
            yield entry.model_copy(update={"scenario": rows.EXTREME_VALUES.name}) if is_narrow else entry
        for values, found in unusual.items():
            if (entry := self.entry(rows.EXTREME_VALUES, found, values)).outcome == "wrong":
                yield entry

    def _timed(self, steps: _CheckedSteps, decided: bool) -> Iterator[Compared]:
        count, step = len(steps.wall_samples) + len(steps.traced_samples), steps.wrong_step
        if steps.reference_changed:
            remark = "is far from what eager gave for the same inputs before timing"
            yield _changes(rows.EAGER_AFTERWARDS, steps.reference_changed, remark, values="after the last step")
        if not steps.accuracy:
            if count or step or not (steps.limitation or "checked_steps" in self._old.failures):
                raise KeyError("checked_steps.accuracy")
            yield Compared.without_results(rows.TIMED_STEPS.name, steps.limitation or "the check failed")
            return
        entry = self.entry(rows.TIMED_STEPS, steps.accuracy, f"in {step.sample if step else 'a timed step'}", decided)
        if step and entry.outcome in ("right", "skipped"):
            raise ValueError("a timed step is named as wrong, but none of its results is")
        diagnosis = "overwrites" if step and step.overwrites else "some calls" if step and not step.repeats else None
        if (
            step
            and step.control
            and step.control_is_new
            and self.entry(rows.TIMED_STEPS, step.control).outcome == "right"
        ):
            # It was wrong only on values that the workload would not make, and the later steps had the workload's.
            yield entry.model_copy(update={"scenario": rows.EXTREME_VALUES.name, "values": "on perturbed values"})
            entry = self.entry(rows.TIMED_STEPS, step.control)
        yield entry.model_copy(update={"count": max(count, 1), "diagnosis": diagnosis})

    def entry(self, row: rows.Scenario, old: _Accuracy, values: str = "", decided: bool = True) -> Compared:
        if old.distances is None and self._old.format_version > 1:
            raise KeyError("distances")
        if not old.compared and old.distances:
            raise ValueError("a comparison has errors, but no results")
        distances = {one.name: Distance(**one.model_dump(exclude={"name"})) for one in old.distances or ()}
        mismatches = {one.name: one for one in old.differences}
        found = [self._of_mismatch(one, distances.get(name)) for name, one in mismatches.items()]
        found += [
            self._of_distance(name, distance, old, decided)
            for name, distance in distances.items()
            if name not in mismatches
        ]
        found += [_difference(name, "wrong", "storage") for name in old.lazy]
        why = {"obstacle": "own weights" if old.uncompared else _obstacle(old), "remark": old.undecidable}
        unnamed = ["results"] if old.undecidable and not distances else []
        found += [_difference(name, "undecided", "structure", **why) for name in old.uncompared or unnamed]
        overwritten = {ResultName("updated input", name) for name in self._old.modified_inputs or ()}
        kept = [one for one in found if one.result not in overwritten]
        # Eager's own timed steps have no distances if they differ, as they may by atomic additions.
        has_distances = old.distances is not None and bool(old.undecidable or not old.reference_varies)
        entry = Compared.of(row.name, old.compared, kept, values=values, has_distances=has_distances)
        return under_tolerance(entry, self._tolerance)

    def _of_mismatch(self, old: _Mismatch, distance: Distance | None) -> Difference:
        if not (old.error and old.eager_error):
            is_own_check = (old.structure or "").startswith("fails the problem's check")
            return _difference(
                old.name, "wrong", "problem's check" if is_own_check else "structure", remark=old.structure
            )
        errors = Float64Errors(own=old.error, reference=old.eager_error)
        is_full = old.dtype in ("float32", "float64", "complex64", "complex128")
        outcome = "wrong" if exceeds_rounding(errors, old.rounding, is_full_precision=is_full) else "right"
        where = Where(elements=old.elements, differing=old.differing, first_index=old.first_index)
        return _difference(old.name, outcome, "float64", distance=distance, float64=errors, where=where)

    def _of_distance(self, name: str, distance: Distance, old: _Accuracy, decided: bool) -> Difference:
        """Return the difference for a result that has no errors against float64."""
        if old.undecidable and (old.reference_varies or not old.uncompared):
            why = {"obstacle": _obstacle(old), "remark": old.undecidable}
            return _difference(name, "undecided", "float64", distance=distance, **why)
        if self._tolerance:
            # One such error could come from a result that was near zero by chance, so those releases asked for two.
            is_far = (
                _named(name).role == "output" and _is_far(name, self._old.accuracy) and _is_far(name, self._new_values)
            )
            return _difference(name, "right", "tolerance" if is_far else "relative error", distance=distance)
        if decided:
            return _difference(name, "right", "closeness", distance=distance)
        first = self._old.accuracy
        if first and not first.reference_varies and _is_far(name, old) and not _is_far(name, first):
            return _difference(name, "wrong", "gross difference", distance=distance)
        why = {"obstacle": "no float64", "remark": "the release that measured the case did not decide them"}
        return _difference(name, "undecided", "float64", distance=distance, **why)


def _obstacle(old: _Accuracy) -> Obstacle:
    return "unrepeatable" if old.reference_varies else "no float64"


def _is_far(name: str, old: _Accuracy | None) -> bool:
    distances = old.distances if old else None
    return any(one.name == name and WrongResult.relative_error < one.relative_rms < inf for one in distances or ())
