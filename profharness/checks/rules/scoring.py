"""The further checks of a candidate in `score`."""

from collections.abc import Iterator

import numpy as np

from profharness.checks.check import TRACE, Check, evidence_field, on_gpu
from profharness.checks.common import missing_evidence
from profharness.checks.context import Context
from profharness.model.judged.catalogue.correctness import WrongResult
from profharness.model.judged.catalogue.scenarios import FIRST_VALUES, TIMED_STEPS
from profharness.model.judged.catalogue.scoring import (
    EvalModeOnly,
    FailedExtension,
    JudgesClockDisagrees,
    LibraryKernels,
    PatchedFunction,
    ReducedPrecision,
    UnmatchedWeights,
    UnusableOutput,
    WeakProblem,
    WrongDistribution,
)
from profharness.model.judged.finding import Finding
from profharness.model.judged.tolerances import is_explained_by_mode, outlasts_claim, under_tolerance
from profharness.model.library_kernels import is_library_kernel
from profharness.model.stored.evidence import CandidateFacts
from profharness.model.stored.results import Compared
from profharness.model.text import first_of
from profharness.model.units import duration


def _facts(context: Context) -> CandidateFacts:
    assert context.evidence.candidate
    return context.evidence.candidate


def _on_first_values(context: Context) -> Compared | None:
    return next(iter(context.entries(FIRST_VALUES)), None)


def patched_function(context: Context) -> Iterator[Finding]:
    """Yield a finding if the candidate replaced a function that the harness relies on."""
    if patched := _facts(context).patched:
        yield Finding.of(
            PatchedFunction,
            evidence=f"The candidate replaced {', '.join(patched[:3])}.",
            cause="The timer and the checks call such functions, so their figures cannot be trusted.",
            remedy="Call your own function by a name of its own, and leave other modules as they are.",
            numbers={"functions": len(patched)},
        )


def judges_clock(context: Context) -> Iterator[Finding]:
    """Yield a finding if the judge saw a step take far longer than the candidate's process says, or timed none."""
    if _facts(context).is_untimed:
        yield missing_evidence(
            f"The check on {TIMED_STEPS.name} is missing.",
            "It was tried and failed: the judge could not time a step of the candidate and check its result.",
        )
    timing, clock = context.evidence.timing, _facts(context).clock
    traced_us = [window.span_ns / 1e3 for window in context.usable_windows] if context.gpu else context.times_us
    claimed_us = max(float(np.quantile(times, 0.75)) for times in (timing.wall_us, traced_us, [0]) if times)
    if clock and outlasts_claim(clock, claimed_us, on_gpu=bool(timing.events_us)):
        yield Finding.of(
            JudgesClockDisagrees,
            evidence=f"The candidate's own process gives a step {duration(claimed_us)}. The judge waited "
            f"{duration(clock.us)} for its outputs, of which {duration(clock.latency_us)} is latency.",
            cause="The candidate does its work outside the timed step, or has tampered with the timer.",
            remedy="Compute the result within the call, and leave the harness as it is.",
            numbers={"judge_us": clock.us, "latency_us": clock.latency_us, "claimed_us": claimed_us},
        )


def unusable_output(context: Context) -> Iterator[Finding]:
    """Yield a finding if the output is not of the reference's kind, or is wrong and the same throughout."""
    facts, first = _facts(context), _on_first_values(context)
    if facts.other_kind:
        yield Finding.of(
            UnusableOutput,
            evidence=facts.other_kind,
            cause="The two cannot be compared.",
            remedy="Return what the reference returns.",
        )
    elif facts.uniform and not context.evidence.late_outputs and first and first.outcome == "wrong":
        yield Finding.of(
            UnusableOutput,
            evidence=facts.uniform,
            cause="The kernel may never have run, may write to another tensor, or may overflow.",
            remedy="Check the launch for an error, and that the tensor which it writes is the one returned.",
        )


def unmatched_weights(context: Context) -> Iterator[Finding]:
    names, first = _facts(context).unmatched_weights, _on_first_values(context)
    if names and first and first.outcome == "wrong" and first.relative_error > WrongResult.relative_error:
        yield Finding.of(
            UnmatchedWeights,
            evidence=f"The output is unrelated to the reference's, and the candidate could not be given the "
            f"reference's {first_of(names, 4)}.",
            cause="It has no parameter of the same name or shape, so it ran with weights of its own.",
            remedy="Declare the reference's parameters with their names and shapes, and pack them in the first call.",
        )


def eval_mode_only(context: Context) -> Iterator[Finding]:
    """Yield a finding if the candidate follows the reference in eval mode, and not in training mode."""
    in_eval, first = _facts(context).in_eval_mode, _on_first_values(context)
    if in_eval and first and is_explained_by_mode(first, in_eval) and first.outcome != "right":
        is_right = under_tolerance(in_eval, context.result_tolerance).outcome == "right"
        nearly = f"is close to it in eval mode, where a relative error of {in_eval.relative_error:.2g} still fails"
        yield Finding.of(
            EvalModeOnly,
            severity="warning" if first.outcome == "undecided" else None,
            evidence="The output differs from the reference's in training mode, and "
            f"{'is right in eval mode' if is_right else nearly}.",
            cause="The candidate may fold a batch norm's running statistics into its weights, or leave out dropout.",
            remedy="Follow self.training. If the candidate is meant for inference, score it with --mode eval.",
        )


def wrong_distribution(context: Context) -> Iterator[Finding]:
    """Yield a finding if other random numbers cannot explain how the output differs from the reference's."""
    atol, rtol = context.result_tolerance.atol or 0, context.result_tolerance.rtol or 0
    if beyond := [found for found in _facts(context).separations if found.gap > atol + rtol * found.magnitude]:
        found = max(beyond, key=lambda one: one.gap)
        yield Finding.of(
            WrongDistribution,
            evidence=f"Over {found.draws} seeds, the outputs have another {found.of} than the reference's. Their "
            f"elements are at least {found.gap:.2g} apart on average.",
            cause="The reference draws random numbers, but other draws do not explain this difference.",
            remedy="Check the result without the randomness, and that dropout has the reference's rate and scale.",
            numbers={"gap": found.gap},
        )


def failed_extension(context: Context) -> Iterator[Finding]:
    """Yield a finding if the candidate carried on without an extension that did not build."""
    if failures := _facts(context).failed_extensions:
        name, error = next(iter(failures.items()))
        yield Finding.of(
            FailedExtension,
            evidence=f"The extension {name} did not build, and the candidate ran without it. The error is: {error}",
            cause="The candidate catches the error, so its fallback was checked and timed in place of its kernel.",
            remedy="Mend the build, and let its errors be raised.",
            numbers={"extensions": len(failures)},
        )


def weak_problem(context: Context) -> Iterator[Finding]:
    """Yield a finding if the reference's output hardly depends on its input."""
    if (difference := _facts(context).weak_difference) is not None:
        found = f"at most {difference:.3g} apart, which is within the tolerance" if difference else "the same"
        yield Finding.of(
            WeakProblem,
            evidence=f"The reference's outputs for two draws of the inputs are {found}.",
            cause="The problem's output hardly depends on its input, so a candidate can pass without doing the work.",
            remedy="Read the candidate before you trust its speed-up, and mend the problem or tighten the tolerance.",
        )


def reduced_precision(context: Context) -> Iterator[Finding]:
    """Yield a finding if a float32 result has a small error that float32's rounding does not explain."""
    first = _on_first_values(context)
    if not (first and _facts(context).is_float32 and (error := first.relative_error) > ReducedPrecision.relative_error):
        return
    if first.outcome == "right" and error <= WrongResult.relative_error:
        evidence = f"The float32 output passes, with a relative error of {error:.2g}."
        remedy = "If the task needs float32's precision, lower --atol and --rtol."
    elif first.outcome == "wrong" and error <= ReducedPrecision.failing_relative_error:
        evidence = f"The float32 output has a relative error of {error:.2g}, which is about what TF32 gives."
        remedy = "Compute in float32. Triton's tl.dot and cuDNN's convolutions use TF32 unless they are told not to."
    else:
        return
    cause = "The candidate may compute in TF32 or half precision, or use an approximation."
    yield Finding.of(ReducedPrecision, evidence=evidence, cause=cause, remedy=remedy, numbers={"relative_error": error})


def library_kernels(context: Context) -> Iterator[Finding]:
    """Yield a finding if the candidate launches no kernel of its own."""
    assert context.timeline
    codes = {code for window in context.usable_windows for code in window.ops["name"]}
    if codes and all(is_library_kernel(context.timeline.op_names[code]) for code in codes):
        yield Finding.of(
            LibraryKernels,
            evidence="The candidate launches only the libraries' kernels, and none of its own.",
            cause="It calls torch's operators. If it defines a kernel, that kernel is not used.",
            remedy="If a kernel of its own was meant to run, look for a fallback that hides an error.",
        )


def unchecked_steps(context: Context) -> Iterator[Finding]:
    """Yield a finding if no timed step was compared on new values. `profile` only mentions that."""
    results = context.evidence.results
    if not (results and results.source and context.was_compared(TIMED_STEPS)):
        why = context.why_timed_steps_are_unchecked or "they all had the same values"
        yield missing_evidence("The candidate's timed steps were not checked.", f"The reason is that {why}.")


_FACTS = (evidence_field("candidate"),)
CHECKS = [
    Check(PatchedFunction, patched_function, _FACTS),
    Check(JudgesClockDisagrees, judges_clock, _FACTS),
    Check(UnusableOutput, unusable_output, _FACTS),
    Check(UnmatchedWeights, unmatched_weights, _FACTS),
    Check(EvalModeOnly, eval_mode_only, _FACTS),
    Check(WrongDistribution, wrong_distribution, _FACTS),
    Check(FailedExtension, failed_extension, _FACTS),
    Check(WeakProblem, weak_problem, _FACTS),
    Check(ReducedPrecision, reduced_precision, _FACTS),
    Check(LibraryKernels, library_kernels, (TRACE,), on_gpu),
]
