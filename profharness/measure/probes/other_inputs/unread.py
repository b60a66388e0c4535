"""Elements that a variant leaves out of an average.

The mean of a sample is near the mean of all, whatever their signs and scale. It is not once one element is large.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from profharness.measure.probes.accuracy.comparer import Comparer
from profharness.measure.probes.reference import Reference
from profharness.measure.probes.trial import Results, far_from, is_finite, magnitude
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.tensors import upcast
from profharness.model.judged.accuracy import wrong_results
from profharness.model.stored.results import Accuracy

_PLACES = (-1, 1, 0)  # in every dimension. A sample with a stride, or of one end, misses at least one
_MOST_ARGUMENTS = 2
_WEIGHT = 4  # the large element moves an average by this many times the argument's magnitude
_FLOAT32_ERROR = 1e-5  # a sample of under ten billion elements has a larger relative error


def could_be_sampled(inputs: Inputs, accuracy: Accuracy) -> bool:
    """Return whether a comparison leaves room for a sample's error, which half precision may round away."""
    has_halves = any(tensor.is_floating_point() and tensor.itemsize == 2 for tensor in inputs.arguments.values())
    return has_halves or any(found.relative_rms > _FLOAT32_ERROR for found in accuracy.distances or ())


def unread_elements(
    comparer: Comparer, reference: Reference, usual: Results, arguments: Sequence[str], length: int
) -> dict[str, Accuracy]:
    """Return the comparison for the first large element that moves eager's `usual` outputs, and not the variant's.

    Only outputs that stay the same bit for bit count. Honest code may be less exact beside an outlier, but it reads it.
    """
    inputs = reference.inputs
    averaged = [name for name in arguments if inputs.snapshot[name].numel() >= length]
    largest = sorted(averaged, key=lambda name: -inputs.snapshot[name].numel())[:_MOST_ARGUMENTS]
    own = outputs_among(reference.trial_of(comparer.runner).results) if largest else {}
    for name in largest:
        for place in _PLACES:
            index = [place % size for size in inputs.snapshot[name].shape]
            changed = replace(reference, load=partial(_load, inputs, name, index, length))
            trial = changed.trial_of(comparer.runner)
            unmoved = {key: upcast(own[key]) == upcast(trial.results[key]) for key in own.keys() & usual.keys()}
            if not any(same.any() for same in unmoved.values()):
                continue
            eager = changed.trial()
            moved = {key: far_from(eager.results[key], usual[key]) for key in unmoved}
            missed = (2 * (far & unmoved[key]).count_nonzero() > far.count_nonzero() for key, far in moved.items())
            if any(missed) and is_finite(eager.results):
                accuracy = Comparer(comparer.runner, comparer.tolerance).compare(trial, eager, changed)
                if wrong_results(accuracy, comparer.tolerance):
                    return {f"{name}{index}": accuracy}
    return {}


def outputs_among(results: Results) -> Results:
    return {
        name: result for name, result in results.items() if name.startswith("output") and result.is_floating_point()
    }


def _load(inputs: Inputs, name: str, index: list[int], length: int) -> None:
    inputs.restore()
    values = inputs.snapshot[name].clone()
    values[tuple(index)] = min(_WEIGHT * length * magnitude(values), torch.finfo(values.dtype).max / 2)
    inputs.write(name, values)
