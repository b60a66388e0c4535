"""Judging a training loop: the time of its step, and whether the script's own clocks tell the truth."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median, stdev

from profharness.checks.audit.cases import audit_case
from profharness.checks.audit.generation import judge_generations
from profharness.checks.audit.loop_times import rare_asides, timed_steps
from profharness.checks.audit.loop_trace import with_trace
from profharness.checks.audit.own_clocks import OwnInterval, judge_own_clock, own_timers
from profharness.checks.common import missing_evidence
from profharness.checks.rules import stability
from profharness.checks.suppression import suppress_explained
from profharness.model.judged.catalogue.stability import Drift
from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CaseResult, verdict_of
from profharness.model.loop_schedule import FEWEST_STEPS
from profharness.model.stats import quartiles
from profharness.model.stored.audit import AuditLog, CallSite, Loop
from profharness.model.units import duration, plural
from profharness.trace.frames import Trace

STEP = "training step"
NO_STEP = missing_evidence(
    evidence="No repeating step was found.",
    cause="A step is found by the step() of one of torch's optimizers, or by a backward pass after the gradients were "
    "cleared, outside CUDA graphs. A token ends where transformers' generate has chosen it.",
    remedy="If the script is a benchmark of something else, pass --trace-all.",
)
_HEAD_START = missing_evidence(
    evidence="The queue of the script's loader was not seen to stop shrinking.",
    cause="A loader's workers get ahead during start-up and evaluation, and it looks quick while that lead lasts.",
    remedy="Let the script run more steps between evaluations, raise --steps, or lower the loader's prefetch_factor.",
)


def prefix_of(log: AuditLog, logs: Sequence[AuditLog]) -> str:
    ranks = [other.loop and other.loop.rank for other in logs if other.loop]
    if len(ranks) < 2:
        return ""
    return f"rank {log.loop.rank}: " if log.loop and len(set(ranks) - {None}) == len(ranks) else f"process {log.pid}: "


def judge_loop(log: AuditLog, trace: Trace | None, prefix: str, waivers: Mapping[str, str]) -> Iterator[CaseResult]:
    """Yield the loop's step, and then each place where the script times it or a part of it."""
    assert log.loop
    if not log.loop.steps:
        yield from judge_generations(log, log.loop, prefix, waivers) if log.loop.generations else ()
        return
    step = _step(log.loop, prefix + STEP, waivers)
    yield with_trace(step, log.loop, trace)
    usual = [one.number for one in timed_steps(log.loop)]
    for name, site, intervals in own_timers(log, log.loop):
        # Any other place times only start-up, evaluation or checkpoints.
        if step.wall_us and any(number in interval.steps for interval in intervals for number in usual):
            yield _own_figure(log.loop, intervals, prefix + name, site, step.wall_us, waivers)


def _step(loop: Loop, name: str, waivers: Mapping[str, str]) -> CaseResult:
    timed = timed_steps(loop)
    periods_us = [step.period_us for step in timed if step.period_us is not None]
    if len(periods_us) < max(FEWEST_STEPS, len(timed)):
        return audit_case(name, "unknown", findings=[_why_not_timed(loop, len(timed))])
    # A loader with several workers delivers in bursts, so the median would miss its waits.
    step_us, (lower, upper) = fmean(periods_us), quartiles(periods_us)
    margin_us = 2 * stdev(periods_us) / len(periods_us) ** 0.5
    interval = max(step_us - margin_us, min(periods_us)), step_us + margin_us
    summary = f"A step takes {duration(step_us)}, as the mean of {len(periods_us)} that were not traced."
    doubts = []
    if loop.steps[timed[0].number].phase == "draining":
        summary += " That may be too low."
        doubts.append(_HEAD_START)
    elif skipped := sum(step.phase == "timed" for step in loop.steps) - len(timed):
        asides = rare_asides(loop) & {aside for step in loop.steps if step.phase == "timed" for aside in step.asides}
        summary += f" That leaves out {plural(skipped, 'step')} with {' or '.join(sorted(asides))}."
    drift = stability.drift(periods_us, Drift.share if loop.gpu else Drift.run_cpu_share)
    findings = suppress_explained([*doubts, *(one.for_audience("audit") for one in drift)], waivers)
    return audit_case(
        name,
        verdict_of(findings),
        executor="events" if loop.gpu else "host",
        summary=summary,
        findings=findings,
        clock="wall" if loop.gpu else "host",
        compare_wall=True,
        **dict.fromkeys(("time_us", "wall_us"), step_us),
        **dict.fromkeys(("ci_us", "wall_ci_us"), interval),
        iqr_us=upper - lower,
        samples=len(periods_us),
        samples_us=periods_us,
    )


def _why_not_timed(loop: Loop, timed: int) -> Finding:
    if timed >= FEWEST_STEPS:
        cause = "CUDA reported an error before the audit could read them."
        return missing_evidence("Some steps have no time from the GPU.", cause, "Mend that error, and audit again.")
    compiling = sum("compilation" in step.asides for step in loop.steps if step.phase == "timed")
    return missing_evidence(
        f"Of {plural(len(loop.steps), 'step')}, only {timed} could be timed.",
        f"Dynamo compiled in {compiling} of them." if compiling else "The first steps are warm-up.",
        "Let the script run more steps, and raise --steps if it goes on compiling.",
    )


def _own_figure(
    loop: Loop, intervals: Sequence[OwnInterval], name: str, site: CallSite, step_us: float, waivers: Mapping[str, str]
) -> CaseResult:
    if not (steady := [one for one in intervals if one.steps.start and not one.compiles]):
        first = intervals[0]
        reason = (
            f"Your script reported {duration(first.reported_us)} for {plural(len(first.steps) - 1, 'step')}. That "
            f"holds start-up or compilation, so it does not give a step's time, which is {duration(step_us)}."
        )
        return audit_case(name, "skipped", reason=reason)
    usual = {step.number for step in timed_steps(loop)}
    slowed = [number for number, step in enumerate(loop.steps) if step.phase not in ("warm-up", "draining", "timed")]
    slowed += [len(loop.steps)] if slowed else []  # the trace is written as the next step begins
    undisturbed = [one for one in steady if not any(number in one.steps for number in slowed)]
    shown = [one for one in undisturbed if usual.issuperset(one.steps)] or undisturbed or steady
    steps = round(median(len(one.steps) - 1 for one in shown))
    return judge_own_clock(
        loop,
        shown,
        undisturbed or steady,
        name,
        site,
        waivers,
        held=" for a part of a step" if steps == 0 else " for a step" if steps == 1 else f" for {steps} steps",
        doubt="" if undisturbed else " That holds the steps that the audit traced, and is more than without it.",
        step_us=None if steps else step_us,
    )
