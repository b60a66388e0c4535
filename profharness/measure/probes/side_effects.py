"""What a step does besides returning its results: inputs that it writes, and work that outlasts it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import sleep

from torch import Tensor

from profharness.measure.probes.reference import Reference
from profharness.measure.probes.trial import sketch, synchronize
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import identical, is_dense, unbroadcast, upcast
from profharness.measure.values import NewValues

_TRIES_BESIDE_THREADS = 3
_LEAST_WAIT_S = 0.006  # Python hands its lock to a waiting thread within 5 ms
_MOST_WAIT_S = 0.5


def spoil(inputs: Inputs, name: str) -> None:
    """Give a float input other values that are valid almost anywhere: positive, and not much larger."""
    inputs.write(name, upcast(unbroadcast(inputs.named[name])).nan_to_num().abs().div(2).add(0.25))


def read_by_eager(reference: Reference, names: Sequence[str]) -> list[str]:
    """Return those of the inputs that eager's results depend on. The others may serve an executor as scratch space."""
    if not names:
        return []
    plain = replace(reference, once=True)
    usual = plain.trial().results

    def is_read(name: str) -> bool:
        if not reference.inputs.named[name].is_floating_point():
            return True
        other = plain.trial(partial(spoil, reference.inputs, name)).results
        return usual.keys() != other.keys() or not all(identical(usual[key], other[key]) for key in usual)

    return [name for name in names if is_read(name)]


def probe_late_outputs(runner: PassRunner, values: NewValues, eager_s: float, *, is_variant: bool) -> list[str]:
    """Return the outputs that change after the step has returned and the device has finished.

    Waiting costs time, so eager is waited for only beside other threads of Python's. A variant may have native ones.
    """
    for _ in range(_TRIES_BESIDE_THREADS if threading.active_count() > 1 else 1):
        runner.reset(partial(values.write, values.next_seed()))
        earlier_threads = set(threading.enumerate())
        with runner.without_optimizer():
            runner.step()
        if not is_variant and threading.active_count() == 1:
            break
        synchronize(runner.inputs.device)
        outputs = {name: output for name, output in runner.outputs().items() if _is_plain(output)}
        early = {name: sketch(output) for name, output in outputs.items()}
        synchronize(runner.inputs.device)
        sleep(min(_LEAST_WAIT_S + 2 * eager_s, _MOST_WAIT_S))
        for thread in set(threading.enumerate()) - earlier_threads:  # on a busy host, one may not have run yet
            thread.join(_MOST_WAIT_S)
        synchronize(runner.inputs.device)
        if late := [name for name, output in outputs.items() if not identical(sketch(output), early[name])]:
            return late
    return []


def _is_plain(output: Tensor) -> bool:
    return type(output) is Tensor and is_dense(output)
