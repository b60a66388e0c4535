"""Whether a step's outputs are still being written after it has returned."""

import threading
from functools import partial
from time import sleep

from profharness.measure.results.distances import sketch
from profharness.measure.results.values import NewValues
from profharness.measure.step.passes import PassRunner
from profharness.measure.step.tensors import identical, is_plain, synchronize

_TRIES_BESIDE_THREADS = 3
_LEAST_WAIT_S = 0.006  # Python hands its lock to a waiting thread within 5 ms
_MOST_WAIT_S = 0.5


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
        outputs = {name: output for name, output in runner.outputs().items() if is_plain(output)}
        early = {name: sketch(output) for name, output in outputs.items()}
        synchronize(runner.inputs.device)
        sleep(min(_LEAST_WAIT_S + 2 * eager_s, _MOST_WAIT_S))
        for thread in set(threading.enumerate()) - earlier_threads:  # on a busy host, one may not have run yet
            thread.join(_MOST_WAIT_S)
        synchronize(runner.inputs.device)
        if late := [name for name, output in outputs.items() if not identical(sketch(output), early[name])]:
            return late
    return []
