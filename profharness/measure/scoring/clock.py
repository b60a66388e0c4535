"""The judge's own clock. A candidate's times are all taken in its own process, where it could tamper with them."""

import secrets
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from profharness.measure.results.distances import all_identical, sketch
from profharness.measure.results.timed import CheckedSteps
from profharness.measure.results.trial import Values
from profharness.measure.scoring.remote import RemoteSubject
from profharness.measure.step.tensors import synchronize
from profharness.model.judged.tolerances import outlasts_claim
from profharness.model.stored.evidence import JudgesClock
from profharness.model.stored.results import ResultName

_MOST_ROUNDS = 9


def time_candidate(
    subject: RemoteSubject, values: Values, hand_over: Callable[[], int], timed: CheckedSteps, claimed_us: float
) -> JudgesClock | None:
    """Time steps from handing over new inputs to seeing a sample of their outputs, and return one of them.

    The host's pauses can only lengthen a step, so that is the first to agree with the claim, or else the quickest. The
    sample must be part of the step's outputs, which are then checked as any timed step's are.
    """
    peer, device, quickest = subject.link.peer, values.inputs.device, None

    def sampled(request: str, start: int) -> tuple[float, Any]:
        seed = hand_over()
        synchronize(device)
        start_ns, sample = perf_counter_ns(), peer.call_between_steps(request, seed, start)
        synchronize(device)
        return (perf_counter_ns() - start_ns) / 1e3, sample

    for number in range(1, _MOST_ROUNDS + 1):
        peer.call_between_steps("step")  # the next then finds its memory in the allocator's cache
        latency_us = sampled("sample", secrets.randbits(31))[0]
        peer.call_between_steps("reset")
        us, sample = sampled("step_and_sample", start := secrets.randbits(31))
        trial = subject.last_results(values)
        parts = {name: sketch(one, start) for name, one in trial.of_role("output").items()}
        is_its_own = all_identical(parts, {ResultName("output", name): one for name, one in sample.items()})
        timed.check_last_step(f"in step {number} on the judge's clock", trial)
        if is_its_own:
            clock = JudgesClock(us=us, latency_us=latency_us)
            if not outlasts_claim(clock, claimed_us, on_gpu=device.type == "cuda"):
                return clock
            quickest = min(quickest or clock, clock, key=lambda one: one.us)
        del trial
    return quickest
