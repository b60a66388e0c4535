"""Scenarios that call a variant again and again."""

from collections.abc import Iterator
from dataclasses import replace
from time import monotonic

from profharness.measure.results.compare import Comparer
from profharness.measure.results.distances import errors, has_form_of, magnitude
from profharness.measure.results.scenarios.registry import scenario
from profharness.measure.results.trial import Results
from profharness.measure.step.tensors import identical
from profharness.model.judged.catalogue import scenarios as rows
from profharness.model.stored.results import Compared, Difference, ResultName

_MOST_REPEATS, _MOST_S = 300, 0.1


@scenario(rows.REPEATS)
def repeated_calls(comparer: Comparer) -> Iterator[Compared]:
    """Each call is compared with the first, on the device. The first and the furthest are then compared with eager."""
    if not comparer.is_nearly_right:
        return
    values, deadline = comparer.basis.first.once, monotonic() + _MOST_S
    first = furthest = comparer.subject.run(values)
    quick = values if comparer.subject.written else replace(values, load=lambda: None)
    calls, furthest_call, furthest_gap = 1, 1, 0.0
    while calls < _MOST_REPEATS and monotonic() + first.seconds < deadline:
        trial, calls = comparer.subject.run(quick), calls + 1
        if (gap := _gap(trial.results, first.results)) > furthest_gap:
            furthest, furthest_call, furthest_gap = trial, calls, gap
    expected = comparer.basis.reference.run(values)
    for call, trial in {1: first, furthest_call: furthest}.items():
        described = replace(values, description=f"in call {call} of {calls} on the same values")
        yield comparer.decide(rows.REPEATS, described, trial, expected)


def _gap(results: Results, first: Results) -> float:
    """Return the largest error of any result, as a share of that result's magnitude."""
    if results.keys() != first.keys() or not all(has_form_of(results[name], one) for name, one in first.items()):
        return float("inf")
    unequal = (name for name, one in first.items() if not identical(results[name], one))
    return max(
        (errors(results[name], first[name]).worst / (magnitude(first[name]) or 1) for name in unequal), default=0
    )


@scenario(rows.NEXT_CALL)
def next_call(comparer: Comparer) -> Iterator[Compared]:
    basis = comparer.basis
    outputs, reused = comparer.subject.reused_outputs(basis.first.once)
    if reused and basis.reference.is_local:
        reused = [name for name in reused if name not in basis.reference.reused_outputs(basis.first.once)[1]]
    remark = "is in memory that the next call writes its own into"
    if outputs:
        found = [Difference.of(ResultName("output", name), "wrong", "change", remark=remark) for name in reused]
        yield Compared.of(rows.NEXT_CALL.name, outputs, found)
