"""How one case is measured, from start to end. The worker and the in-process timers both use this."""

from collections.abc import Callable
from dataclasses import dataclass

from profharness.measure.stages.build import BuiltCase, WorkerContext, build_case
from profharness.measure.stages.checking import Checking
from profharness.measure.stages.counting import count
from profharness.measure.stages.evidence import evidence_of
from profharness.measure.stages.probing import probe, verify
from profharness.measure.stages.sampling import sample_traced, sample_untraced
from profharness.measure.stages.warm_up import warm_up
from profharness.measure.timing.layout import FreshLayout
from profharness.measure.timing.stopping import longest_collection_s
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import Case
from profharness.model.workload import Call, Step

_SLOW_STEP_S = 0.03  # the dozen steps of its probes then take far longer than a change of turns


@dataclass(frozen=True)
class PreparedCase:
    built: BuiltCase
    finish: Callable[[], Case]
    """Runs the remaining stages. Call it within `calibrated_capture`."""
    tracing_s: float
    """About how long that takes, at most."""


def measure_case(
    spec: CaseSpec, workload: Call | Step, context: WorkerContext, *, allocated_by_others: int, alone: bool
) -> PreparedCase:
    case = build_case(spec, workload, context)
    return measure_built(case, Checking(case, alone=alone), allocated_by_others, alone=alone)


def measure_built(case: BuiltCase, checking: Checking, allocated_by_others: int, *, alone: bool) -> PreparedCase:
    """Run the stages that need the tracer off, and return a function that runs the rest.

    The caller opens the capture between the two, so that many cases can share one.
    """
    spec, context = case.spec, case.context
    with case.stage("reference"):
        checking.before_first_call()
    with case.stage("warm-up"), checking.judging_illegal_access(), case.watch.watching():
        warmed = warm_up(case, checking, allocated_by_others)
    if case.subject in ("executor", "variant") or warmed.step_s > _SLOW_STEP_S:
        context.turn.share()  # its probes take long, and are not timed
    with case.stage("probes"), checking.judging_illegal_access():
        probing = probe(case, checking, alone=alone)
    context.turn.take()
    layout = FreshLayout(case.steps, case.timer, warmed.peak_memory_bytes)
    with case.stage("wall samples"), checking.judging_illegal_access(), case.watch.watching():
        untraced = sample_untraced(case, checking.timed, layout)

    def finish() -> Case:
        with case.stage("traced samples"), checking.judging_illegal_access(), case.watch.watching():
            traced = sample_traced(case, checking.timed, layout, untraced.blocker_timeout_s)
        verify(probing)
        with case.stage("counting"):
            counted = count(case)
        evidence = evidence_of(case, warmed, probing, untraced, traced, counted)
        return Case(spec=spec, status="measured", evidence=evidence)

    iteration_s = case.seconds["wall samples"] / len(untraced.wall_us)
    return PreparedCase(case, finish, longest_collection_s(context.sampling, iteration_s))
