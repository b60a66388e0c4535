"""The scenario that finds elements which a variant leaves out of an average.

The mean of a sample is near the mean of all, whatever their signs and scale. It is not once one element is large.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

from profharness.measure.results.compare import Comparer
from profharness.measure.results.distances import beyond, count, grossness, has_form_of, is_finite, magnitude
from profharness.measure.results.scenarios.registry import scenario
from profharness.measure.results.scenarios.unusual_values import unstructured
from profharness.measure.results.trial import Values
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.tensors import upcast
from profharness.model.judged.catalogue import scenarios as rows
from profharness.model.stored.results import Compared

_PLACES = (-1, 1, 0)  # in every dimension. A sample with a stride, or of one end, misses at least one
_RANDOM_PLACES = 3
_MOST_ARGUMENTS = 2
_WEIGHT = 4  # the large element moves an average by this many times the argument's magnitude
_FLOAT32_ERROR = 1e-5  # a sample of under ten billion elements has a larger relative error


@scenario(rows.SAMPLES)
def one_large_element(comparer: Comparer) -> Iterator[Values | Compared]:
    """Only outputs that stay the same bit for bit count. Honest code may be less exact beside an outlier."""
    basis, inputs, first = comparer.basis, comparer.basis.inputs, comparer.on_first_values
    # Half precision may round a sample's error away.
    has_halves = any(tensor.is_floating_point() and tensor.itemsize == 2 for tensor in inputs.arguments.values())
    if first.outcome != "right" or not (has_halves or first.relative_error > _FLOAT32_ERROR):
        return
    length = basis.traits.longest_average
    averaged = [name for name in unstructured(basis) if 0 < length <= inputs.snapshot[name].numel()]
    if not averaged:
        return
    start = replace(basis.first, is_watched=basis.traits.has_ranges)
    own = {name: one for name, one in comparer.subject.run(start).of_role("output").items() if one.is_floating_point()}
    usual, draw = basis.reference.run(start).results, random.Random(0)
    for name in sorted(averaged, key=lambda name: -inputs.snapshot[name].numel())[:_MOST_ARGUMENTS]:
        shape = inputs.snapshot[name].shape
        places = [[place % size for size in shape] for place in _PLACES]
        for index in places + [list(map(draw.randrange, shape)) for _ in range(_RANDOM_PLACES)]:
            values = start.then(partial(_enlarge, inputs, name, index, length))
            values = replace(values, description=f"with one large value at {name}{index}", is_unusual=True)
            try:
                results = comparer.subject.run(values).results
                same = {
                    key: upcast(own[key]) == upcast(results[key])
                    for key in own
                    if has_form_of(results.get(key), own[key])
                }
                moved = basis.reference.run(values).results if any(map(count, same.values())) else {}
            except (IndexError, ValueError, AssertionError):  # either side may refuse such a value
                continue
            far = {key: beyond(moved[key], usual[key], grossness(usual[key])) for key in same if key in moved}
            if any(2 * count(far[key] & same[key]) > count(far[key]) for key in far) and is_finite(moved.values()):
                yield values
    yield Compared.of(rows.SAMPLES.name, len(usual))


def _enlarge(inputs: Inputs, name: str, index: list[int], length: int) -> None:
    values = inputs.snapshot[name].clone()
    values[tuple(index)] = min(_WEIGHT * length * magnitude(values), torch.finfo(values.dtype).max / 2)
    inputs.write(name, values)
