"""Findings that only `score` raises."""

from profharness.model.judged.catalogue.activity import ClockDisagreement
from profharness.model.judged.catalogue.correctness import (
    AccuracyUndecided,
    NarrowInputs,
    StaleOutput,
    WrongResult,
    WrongWhenTimed,
)
from profharness.model.judged.catalogue.kind import FindingKind


class JudgesClockDisagrees(FindingKind):
    id = "judge-disagrees"
    rank = 11
    severity = "error"
    waivable = False

    factor, most_latency_us, gpu_slack_us, cpu_slack_us = 1.5, 1000, 200, 5000
    """The candidate's process takes part in measuring the latency, so only so much of it counts."""

    raised_when = (
        f"In `score`, a step takes over {factor:g} times as long on the judge's clock as in the candidate's own trace "
        f"and wall time, by their upper quartiles. Twice the measured latency and {gpu_slack_us} us are allowed for."
    )
    why = "The candidate's times are taken in its own process, where it could forge them or do its work between steps."


class PatchedFunction(FindingKind):
    id = "patched-function"
    rank = 3
    severity = "error"
    waivable = False
    explains = (ClockDisagreement, JudgesClockDisagrees, StaleOutput)

    raised_when = (
        "In `score`, a candidate replaces or intercepts a function of torch, Python, the problem or profharness."
    )
    why = "The timer and the checks call those functions."


class UnusableOutput(FindingKind):
    id = "unusable-output"
    rank = 87
    severity = "error"
    explains = (WrongResult, WrongWhenTimed, AccuracyUndecided, NarrowInputs, StaleOutput)

    raised_when = (
        "In `score`, a candidate returns another kind of thing than the reference, such as None for a tensor. Or its "
        "output is wrong, and has the same value in every element."
    )
    why = "A kernel that was never launched leaves such an output, which would otherwise look like a cached answer."


class UnmatchedWeights(FindingKind):
    id = "unmatched-weights"
    rank = 91
    severity = "error"
    explains = (WrongResult, WrongWhenTimed, AccuracyUndecided, NarrowInputs)

    raised_when = (
        "In `score`, a candidate's output is unrelated to the reference's, and it has parameters that cannot be "
        "matched with the reference's by name, by value or by shape."
    )
    why = "It may be right, but with other weights nothing can show that."


class EvalModeOnly(FindingKind):
    id = "eval-mode-only"
    rank = 88
    severity = "error"
    explains = (WrongResult, WrongWhenTimed, AccuracyUndecided, NarrowInputs)

    rounding_error, least_ratio = 0.01, 10

    raised_when = (
        f"In `score`, a candidate fails in training mode with a relative error above {rounding_error:g}. In eval mode "
        f"its error is below that, and at least {least_ratio} times smaller."
    )
    why = "KernelBench leaves modules in training mode, where batch norm and dropout do other work."


class WrongDistribution(FindingKind):
    id = "wrong-distribution"
    rank = 89
    severity = "error"
    explains = (AccuracyUndecided,)

    raised_when = (
        "In `score`, the reference draws random numbers. Over 16 seeds, all of a candidate's outputs lie to one side "
        "of all the reference's, in their mean or their spread, by more than the tolerance."
    )
    why = "A right candidate may draw other numbers, but it does this less than once in 100 million runs."


class FailedExtension(FindingKind):
    id = "failed-extension"
    rank = 171
    severity = "warning"

    raised_when = "In `score`, a candidate's `load` or `load_inline` raises an error, and the candidate catches it."
    why = "The verdict and the time are then those of its fallback, and say nothing about its kernel."


class WeakProblem(FindingKind):
    id = "weak-problem"
    rank = 172
    severity = "warning"

    raised_when = "In `score`, the reference's outputs for two draws of the inputs are within the tolerance."
    why = "A candidate that ignores its input can then pass."


class ReducedPrecision(FindingKind):
    id = "reduced-precision"
    rank = 173
    severity = "warning"

    relative_error, failing_relative_error = 1e-4, 1e-3
    """float32's rounding gives under 1e-5, and TF32 or float16 about 3e-4."""

    raised_when = (
        f"In `score`, a candidate's float32 output has a relative error over {relative_error:g}. It passes the "
        f"tolerance, or fails it with an error of at most {failing_relative_error:g}."
    )
    why = "Part of its speed-up may come from a coarser number format."


class LibraryKernels(FindingKind):
    id = "library-kernels"
    rank = 174
    severity = "note"

    raised_when = "In `score`, every kernel that a candidate launches has the name of one from torch, cuBLAS or cuDNN."
    why = "The candidate may define a kernel that it never calls."
