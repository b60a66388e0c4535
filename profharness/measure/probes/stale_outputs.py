"""Whether a step's results follow its inputs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from profharness.measure.probes.reference import Reference
from profharness.measure.probes.trial import Results, all_identical, grossly_different, magnitude, not_close, run_trial
from profharness.measure.step.inputs import Inputs, overwrite, rescale_randomly
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import captured_tensors, identical, is_dense, unbroadcast
from profharness.measure.values import NewValues
from profharness.model.stored.results import Freshness

_MOST_ARGUMENTS = 8  # each takes a step, so with more than these they are changed in as many groups
_FEWEST_ELEMENTS = 8  # fewer can round to the same bits by chance


@dataclass(frozen=True)
class _Experiment:
    runner: PassRunner
    reference: Reference
    rebuild: Callable[[], Inputs] | None

    def stale(self, old: Reference, new: Reference, before: Results, after: Results) -> list[str]:
        """Return the results that did not change from the old values to the new, though they depend on them."""
        unchanged = {name: before[name] for name in before if name in after and identical(before[name], after[name])}
        if not unchanged:
            return []
        usual = old.trial().results
        moved = _moved(unchanged, usual, new.trial().results)
        if moved or not self.rebuild:
            return moved
        return _moved(unchanged, usual, _in_new_build(self.rebuild(), new))


def probe_stale_outputs(
    runner: PassRunner, reference: Reference, values: NewValues, rebuild: Callable[[], Inputs] | None
) -> Freshness:
    """Give the arguments new values one after another, or rescale every input if no argument can get any."""
    experiment, seed = _Experiment(runner, reference, rebuild), values.next_seed()
    # A module's counters and statistics are no answer that could be kept, unless the step has no other result.
    first = replace(
        reference, once=True, written=[name for name in reference.written if name in runner.inputs.arguments]
    )
    if not (before := first.trial_of(runner).results):
        first = replace(reference, once=True)
        before = first.trial_of(runner).results
    if values.arguments:
        new = first.on_values(values.source, seed)
        ignored = _ignored_arguments(experiment, first, new, before, values.arguments)
        if ignored and values.builder and values.can_use_builder:  # what the builder never changes is a constant
            ignored = [name for name in ignored if name in values.builder.arguments]
        after = new.trial_of(runner).results
    else:
        ignored, (new, after) = [], _on_rescaled_inputs(runner, replace(first, gradient_seed=seed))
    stale = experiment.stale(first, new, before, after)
    if not (stale or ignored) and _ignores_incoming_gradients(runner, new, after):
        return Freshness(ignored=["the incoming gradient"])
    if stale or not before or not all_identical(before, after):
        return Freshness(stale=stale, ignored=[] if stale and all_identical(before, after) else ignored)
    if _hands_back_kept_tensor(runner):
        return Freshness(stale=list(before))
    if values.can_use_builder:  # rescaling a sorted list, say, does not change the order of its elements
        values.give_up_perturbing()
        return probe_stale_outputs(runner, reference, values, rebuild)
    values.limitation = values.limitation or "new values do not change the results, so a kept answer would pass too"
    return Freshness()


def kept_by_address(reference: Reference, values: NewValues) -> list[str]:
    """Return eager's results that change when its new values move into new tensors.

    Eager has no other reference, and this finds a part of its work that it keeps for each tensor.
    """
    if reference.written or not values.arguments:
        return []
    new = reference.on_values(values.source, values.next_seed())
    usual = new.trial().results
    with suppress(Exception):  # the function may need the very tensors that it was built with, or memory may be short
        copied = replace(new, runner=reference.runner.on(reference.inputs.in_new_tensors()), load=None).trial().results
        if far := grossly_different(copied, usual):
            return far if all_identical(usual, new.trial().results) else []
    return []


def _ignores_incoming_gradients(runner: PassRunner, reference: Reference, results: Results) -> bool:
    """Gradients are linear in the incoming ones, so unless they are zero they must change with those."""
    incoming = runner.inputs.incoming_gradients.values()
    if not incoming or not all(gradient.ndim for gradient in incoming):  # a loss's incoming gradient is always one
        return False
    again = replace(reference, gradient_seed=reference.gradient_seed + 1).trial_of(runner).results
    gradients = {name: result for name, result in results.items() if name.startswith("gradient of ")}
    if not all(name in again and identical(again[name], gradient) for name, gradient in gradients.items()):
        return False
    return any(gradient.numel() >= _FEWEST_ELEMENTS and magnitude(gradient) > 0 for gradient in gradients.values())


def _on_rescaled_inputs(runner: PassRunner, reference: Reference) -> tuple[Reference, Results]:
    """Run a step on rescaled inputs. A function that needs structure in them gets one factor for all their elements."""

    def load(rescale: Callable[[Iterable[Tensor]], None]) -> None:
        runner.inputs.restore()
        rescale(runner.inputs.perturbable())

    with suppress(RuntimeError, ValueError, AssertionError):  # such as a matrix that is no longer positive definite
        new = replace(reference, load=partial(load, rescale_randomly))
        return new, new.trial_of(runner).results
    new = replace(reference, load=partial(load, _halve))
    return new, new.trial_of(runner).results


def _halve(tensors: Iterable[Tensor]) -> None:
    for tensor in filter(torch.is_floating_point, tensors):
        overwrite(tensor, unbroadcast(tensor).detach() / 2)


def _ignored_arguments(
    experiment: _Experiment, first: Reference, new: Reference, before: Results, arguments: Sequence[str]
) -> list[str]:
    """Change one more argument in each step, so that a cache which is keyed on the others finds its key unchanged."""
    if len(arguments) < 2:
        return []
    size = -(-len(arguments) // _MOST_ARGUMENTS)

    def load(changed: int) -> None:
        assert new.load
        new.load()
        first.inputs.restore(arguments[changed:])

    starts = range(0, len(arguments), size)
    stages = [first, *(replace(first, load=partial(load, start + size)) for start in starts)]
    suspects: list[tuple[int, Results]] = []
    ignored: list[str] = []
    with suppress(RuntimeError, ValueError, AssertionError):  # new values of one may not suit old values of another
        for index in range(len(starts)):
            after = stages[index + 1].trial_of(experiment.runner).results
            if all_identical(before, after):
                suspects.append((index, after))
            before = after
        for index, results in suspects:
            if experiment.stale(stages[index], stages[index + 1], results, results):
                ignored += arguments[starts[index] : starts[index] + size]
    return ignored


def _hands_back_kept_tensor(runner: PassRunner) -> bool:
    """Scribble on the outputs and on what the function has kept. If the next step returns that, it computed nothing."""
    runner.reset()
    with runner.without_optimizer():
        runner.step()
    held = {tensor.untyped_storage().data_ptr() for tensor in runner.inputs.perturbable()}
    outputs = {name: output for name, output in runner.outputs().items() if _can_be_scribbled_on(output)}
    known = {id(tensor) for tensor in runner.inputs.named.values()}
    kept = [
        tensor for _, tensor in captured_tensors(runner.fn) if _can_be_scribbled_on(tensor) and id(tensor) not in known
    ]
    originals = [
        (name, tensor, unbroadcast(output).clone())
        for name, output in outputs.items()
        for tensor in (output, *kept)
        if tensor.untyped_storage().data_ptr() not in held
        and tensor.device == output.device
        and identical(tensor, output)
    ]
    scribbles = {name: (values == 0).to(values.dtype) for name, _, values in originals}
    for name, tensor, _ in originals:
        overwrite(tensor, scribbles[name])
    again = run_trial(runner).results
    for _, tensor, values in originals:
        overwrite(tensor, values)
    return any(identical(again[name], scribble) for name, scribble in scribbles.items())


def _can_be_scribbled_on(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and is_dense(tensor) and tensor.numel() > 0


def _in_new_build(twin: Inputs, new: Reference) -> Results:
    """Return eager's results on the new values from a new build of the workload, which has kept no answer."""
    inputs = new.inputs

    def copy_inputs() -> None:
        assert new.load
        new.load()
        for name in twin.named.keys() & inputs.named.keys():
            if twin.named[name].shape == inputs.named[name].shape:
                overwrite(twin.named[name], unbroadcast(inputs.named[name]))

    runner = PassRunner(twin, twin.call.fn, new.runner.pass_name)
    written = [name for name in new.written if name in twin.named]
    return replace(new, runner=runner, written=written, load=copy_inputs).trial().results


def _moved(results: Results, usual: Results, fresh: Results) -> list[str]:
    """Return the results that differ between two runs of eager by enough to show in the executor's dtype."""

    def moved(name: str, dtype: torch.dtype) -> bool:
        if fresh[name].shape != usual[name].shape:
            return True
        return bool(not_close(fresh[name].to(dtype), usual[name].to(dtype)).any())

    return [name for name, result in results.items() if name in usual and name in fresh and moved(name, result.dtype)]
