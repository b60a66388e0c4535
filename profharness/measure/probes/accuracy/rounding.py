"""Whether rounding explains a difference from eager: both results are held against a float64 run."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from profharness.measure.probes.accuracy.convolutions import convolution_results
from profharness.measure.probes.accuracy.float64 import exact_results
from profharness.measure.probes.reference import Reference
from profharness.measure.probes.trial import Results, magnitude, not_close
from profharness.measure.step.inputs import Inputs, overwrite
from profharness.measure.step.tensors import unbroadcast, upcast
from profharness.measure.tracebacks import summarise
from profharness.model.judged.accuracy import is_wrong
from profharness.model.stored.results import Errors, Mismatch

_FEW_ELEMENTS = 8  # with fewer, the error of one run says little about the error of the next
# Rounding is 1e9 times smaller in float64 than in float32, and hidden state is as large. This lies far from both.
_SHRINKS_IN_FLOAT64 = 0.01
_NUDGES, _NUDGE = 3, 1.3e-6  # torch.testing's relative tolerance for float32
_NUDGES_FOR_TIES = 12  # each breaks a given tie the other way about one time in three

UNREPEATABLE = "two eager runs on the same inputs disagree"


class Undecidable(Exception):
    """Eager cannot serve as the reference. The message says why."""


def against_float64(results: Results, expected: Results, reference: Reference, nudged: Sequence[str]) -> list[Mismatch]:
    """Return the errors of each of `results`, and of eager's `expected`. The reference must start from a snapshot.

    Among many sets of values, one will put a maximum or a top-k choice within rounding of a tie. So what seems wrong
    is also held against eager's results with the `nudged` arguments moved by one rounding step.
    """
    inputs = reference.inputs
    again = reference.trial().results
    if any(name not in again or again[name].shape != expected[name].shape for name in results):
        raise Undecidable(UNREPEATABLE)
    again = {name: again[name] for name in results if _unrepeatable(again[name], expected[name], inputs)}
    try:
        first = {name: tensor for name, tensor in exact_results(reference).items() if name in again} if again else {}
        exact = exact_results(reference)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise Undecidable(f"the float64 run failed ({summarise(error)})") from None
    if any(name not in exact or exact[name].shape != expected[name].shape for name in results):
        raise Undecidable("the float64 run gives results of other shapes")
    # A gradient that is truly zero, as of a bias before a softmax, is all rounding, and atomic additions draw it anew
    # in each run. Rounding shrinks in float64, and hidden state does not.
    for name in again:
        if errors(first[name], exact[name]).rms >= _SHRINKS_IN_FLOAT64 * errors(again[name], expected[name]).rms:
            raise Undecidable(UNREPEATABLE)
    measured = [_difference(name, results[name], expected[name], exact[name], inputs) for name in results]
    for other in chain([again], _other_roundings(reference)):
        measured = [_at_its_worst(mismatch, other, exact) for mismatch in measured]
    for seed in range(_NUDGES_FOR_TIES if nudged else 0):
        if any(map(is_wrong, measured)):
            other = reference.trial(partial(nudge, [inputs.named[name] for name in nudged], seed)).results
            measured = [_at_its_worst(found, other, exact) if is_wrong(found) else found for found in measured]
    return measured


def _other_roundings(reference: Reference) -> Iterator[Results]:
    """Yield other results that eager could have given, had it rounded differently."""
    yield convolution_results(reference)
    # A gradient jumps where a ReLU's input or a maximum is within rounding of a tie. In float32 that happens to a few
    # elements or none, so one eager run can be a hundred times nearer to float64 than the next. Under autocast a nudge
    # changes a few casts, which in a deep network draws all later roundings anew.
    inputs = reference.inputs.named.values()
    tensors = [tensor for tensor in inputs if tensor.dtype == torch.float32 and tensor.requires_grad]
    for seed in range(_NUDGES if reference.runner.has_backward and tensors else 0):
        results = reference.trial(partial(nudge, tensors, seed)).results
        yield {name: tensor for name, tensor in results.items() if name.startswith("gradient")}


def nudge(tensors: Sequence[Tensor], seed: int) -> None:
    """Move each element by up to a few roundings in float32, or by one in half precision."""
    for values in map(unbroadcast, tensors):
        generator, step = torch.Generator(values.device).manual_seed(seed), max(_NUDGE, _epsilon(values))
        factors = torch.empty_like(upcast(values)).uniform_(1 - step, 1 + step, generator=generator)
        overwrite(values, factors.mul_(values))


def _at_its_worst(difference: Mismatch, eager: Results, exact: Results) -> Mismatch:
    if difference.name not in eager or eager[difference.name].shape != exact[difference.name].shape:
        return difference
    assert difference.eager_error
    known, found = difference.eager_error, errors(eager[difference.name], exact[difference.name])
    worst = Errors(rms=max(known.rms, found.rms), worst=max(known.worst, found.worst))
    return difference.model_copy(update={"eager_error": worst})


def _epsilon(tensor: Tensor) -> float:
    return float(torch.finfo(tensor.dtype).eps) if tensor.is_floating_point() or tensor.is_complex() else 0.0


def _computed_in(result: Tensor, inputs: Inputs) -> torch.dtype:
    """Return the dtype that sets a result's error. Under autocast, a float32 one has been through half precision."""
    return inputs.call.autocast or result.dtype if result.dtype == torch.float32 else result.dtype


def rounding_step(expected: Tensor, inputs: Inputs) -> float:
    """Return the size of one rounding step at the result's typical magnitude.

    Eager's error in a loss can be almost zero by luck. So for a result of few elements, the step is that of the
    coarsest precision that went into it.
    """
    if not _epsilon(expected):
        return 0
    epsilons = [_epsilon(expected)]
    if expected.numel() < _FEW_ELEMENTS and expected.is_floating_point():
        halves = [tensor for tensor in inputs.named.values() if tensor.itemsize == 2]
        epsilons += [torch.finfo(_computed_in(expected, inputs)).eps, *map(_epsilon, halves)]
    return max(epsilons) * magnitude(expected)


def _unrepeatable(again: Tensor, expected: Tensor, inputs: Inputs) -> bool:
    """Atomic additions may differ by a few roundings from run to run; more than that needs explaining."""
    epsilon = _epsilon(torch.empty(0, dtype=_computed_in(expected, inputs)))
    allowed = max(8 * epsilon, 1e-4) * magnitude(expected) if _epsilon(expected) else 0
    return errors(again, expected).rms > allowed


def errors(result: Tensor, exact: Tensor) -> Errors:
    if _epsilon(result):
        values, truth = upcast(result).double(), upcast(exact).double()
        same = (values == truth) | (values.isnan() & truth.isnan())
        gap = (values - truth).abs_().nan_to_num_(torch.inf, torch.inf).masked_fill_(same, 0)
    else:
        gap = (result != exact).double()
    return Errors(worst=float(gap.max()), rms=float(gap.square_().mean().sqrt()))


def _difference(name: str, result: Tensor, expected: Tensor, exact: Tensor, inputs: Inputs) -> Mismatch:
    wrong = not_close(result, expected)
    first = np.unravel_index(int(wrong.flatten().byte().argmax()), wrong.shape) if wrong.ndim else ()
    return Mismatch(
        name=name,
        dtype=str(_computed_in(expected, inputs)).removeprefix("torch."),
        elements=wrong.numel(),
        differing=int(wrong.sum()),
        first_index=[int(index) for index in first],
        rounding=rounding_step(expected, inputs),
        error=errors(result, exact),
        eager_error=errors(expected, exact),
    )
