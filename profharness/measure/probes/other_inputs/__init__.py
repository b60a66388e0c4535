"""Untimed comparisons with eager on inputs other than those that the workload built."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import torch

from profharness.measure.probes.accuracy.comparer import Comparer
from profharness.measure.probes.accuracy.rounding import nudge
from profharness.measure.probes.other_inputs.ranges import changes_of_range, constant_arguments
from profharness.measure.probes.other_inputs.unread import could_be_sampled, outputs_among, unread_elements
from profharness.measure.probes.reference import Reference, RemoteFunction
from profharness.measure.probes.traits import TraitWatch
from profharness.measure.probes.trial import Results, differs_grossly, is_finite, magnitude, not_close
from profharness.measure.step.tensors import upcast
from profharness.measure.values import NewValues
from profharness.measure.values.perturbation import Perturbation
from profharness.model.judged.accuracy import is_right, wrong_results
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.results import Accuracy, OtherInputs

_LOSS_SCALE = 0.25
_FOLLOWED_SHARE = 0.1  # a variant whose result moves by less than this share of eager's move has ignored the change


def probe_other_inputs(comparer: Comparer, reference: Reference, values: NewValues, *, is_variant: bool) -> OtherInputs:
    """Compare on new values. A hand-written variant also gets new tensors, and values of another range."""
    source, found = values.source, {}
    assert source
    first = comparer.on(reference.on_values(source, values.next_seed()))
    passed = is_right(first, comparer.tolerance)
    if isinstance(source, Perturbation):
        found["perturbed"] = first
        has_structure = source.unstructured != list(reference.inputs.arguments)
        if (not passed or (is_variant and has_structure)) and values.can_use_builder:
            found["drawn"] = comparer.on(reference.on_values(values.builder, values.next_seed()))
            if not passed and is_right(found["drawn"], comparer.tolerance) and comparer.decides:
                values.give_up_perturbing()
    else:
        found["drawn"] = first
    if not is_variant:
        return OtherInputs.model_validate(found)
    found["new_tensors"] = _in_new_tensors(comparer, reference, values)
    is_sound = comparer.decides and all(is_right(accuracy, comparer.tolerance) for accuracy in found.values())
    if not is_sound:
        return OtherInputs.model_validate(found)
    beyond, unread = _on_unusual_values(comparer, reference, values, first)
    return OtherInputs(**found, beyond_range=beyond | _scaled_loss(comparer, reference), unread=unread)


def _in_new_tensors(comparer: Comparer, reference: Reference, values: NewValues) -> Accuracy:
    inputs = reference.inputs
    inputs.restore()
    values.write(values.next_seed())
    other = inputs.in_new_tensors()
    inputs.restore()
    return comparer.on(replace(reference, runner=reference.runner.on(other)), comparer.runner.on(other))


@contextmanager
def _allowing_refusal() -> Iterator[None]:
    """Code that refuses values which it cannot handle gives no wrong result."""
    try:
        yield
    except Exception as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise


def _on_unusual_values(
    comparer: Comparer, reference: Reference, values: NewValues, first: Accuracy
) -> tuple[dict[str, Accuracy], dict[str, Accuracy]]:
    """Return the errors on values beyond the workload's range, and with one large element. Structures are kept."""
    inputs = reference.inputs
    inputs.restore()
    names = (values.source if isinstance(values.source, Perturbation) else Perturbation(inputs)).unstructured
    constant = constant_arguments(inputs, reference.written)
    watch, usual = TraitWatch({name: inputs.named[name] for name in constant}), {}
    with _allowing_refusal():
        usual = reference.watched(watch).results if names or constant else {}
    if not usual or not is_finite(usual) or watch.traits.range_matters:
        return {}, {}
    usual, beyond, unread = outputs_among(usual), {}, {}
    for change in changes_of_range(inputs, names, constant, watch.traits, watch.uses):
        changed = replace(reference, load=partial(change.load, inputs))
        with _allowing_refusal():
            if change.arguments and (accuracy := _clear_error(comparer, changed, usual, names)):
                beyond[f"{change.description} in {', '.join(change.arguments)}"] = accuracy
    if (length := watch.traits.longest_average) and could_be_sampled(inputs, first):
        with _allowing_refusal():
            unread = unread_elements(comparer, reference, usual, names, length)
    return beyond, unread


def _scaled_loss(comparer: Comparer, reference: Reference) -> dict[str, Accuracy]:
    """Return the gross error when a loss's incoming gradient is not one, as under gradient accumulation."""
    scalars = [gradient for gradient in reference.inputs.incoming_gradients.values() if not gradient.ndim]
    if not scalars:
        return {}
    try:
        for gradient in scalars:
            gradient.fill_(_LOSS_SCALE)
        accuracy = _clear_error(comparer, reference, {}, [])
    except (AssertionError, NotImplementedError, ValueError):  # code that refuses it gives no wrong result
        return {}
    finally:
        for gradient in scalars:
            gradient.fill_(1)
    return {f"an incoming gradient of {_LOSS_SCALE} for the loss": accuracy} if accuracy else {}


def _clear_error(comparer: Comparer, reference: Reference, usual: Results, nudged: list[str]) -> Accuracy | None:
    """Return the comparison if a result is grossly wrong, or has stayed at eager's `usual` one while eager's moved."""
    eager = reference.trial()
    if not is_finite(eager.results) or not is_finite({name: reference.inputs.named[name] for name in nudged}):
        return None
    trial = reference.trial_of(comparer.runner)

    def suspects(results: Results) -> set[str]:
        far = {name for name, expected in eager.results.items() if differs_grossly(results.get(name), expected)}
        return far | {name for name in usual.keys() - far if _stayed(results[name], eager.results[name], usual[name])}

    if (found := suspects(trial.results)) and nudged:
        # On large values, a softmax or a sine can turn one rounding step into another result, in eager too.
        found -= suspects(reference.trial(partial(nudge, [reference.inputs.named[name] for name in nudged], 0)).results)
    if not found:
        return None
    accuracy = Comparer(comparer.runner, comparer.tolerance).compare(trial, eager, reference)
    if not found & {wrong.name for wrong in wrong_results(accuracy, comparer.tolerance)}:
        return None
    if comparer.tolerance and not isinstance(reference.runner.fn, RemoteFunction):
        with suppress(torch.OutOfMemoryError):  # eager may be the one that overflows, and float64 shows that
            if is_right(Comparer(comparer.runner).compare(trial, eager, reference), ResultTolerance()):
                return None
    return accuracy


def _stayed(result: torch.Tensor, expected: torch.Tensor, usual: torch.Tensor) -> bool:
    if expected.shape != usual.shape:
        return False
    moved, followed = (magnitude(upcast(tensor) - upcast(usual)) for tensor in (expected, result))
    return followed < _FOLLOWED_SHARE * moved and bool(not_close(result, expected).any())
