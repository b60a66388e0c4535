"""Findings that say that the samples do not describe one steady state."""

from profharness.model.judged.catalogue.kind import IN_SETUP, FindingKind, TraceRow
from profharness.model.judged.catalogue.overhead import TracerOverhead

_IDLE = "and make sure that nothing else is using the machine."


class Noisy(FindingKind):
    id = "noisy"
    rank = 210
    severity = "warning"
    explains = (TracerOverhead,)
    remedies = {
        "suite": f"Raise the benchmark's max_time or pedantic's rounds, {_IDLE}",
        "audit": f"Let the script take more samples, {_IDLE}",
        "do_bench": f"Raise rep, {_IDLE}",
        "in process": f"Measure again, {_IDLE}",
    }

    share = 0.02
    """The half-width of the median's interval. It is four times what sampling aims for."""
    run_cpu_share = 0.1
    """Times on a CPU scatter more than times on a GPU."""
    least_us = 0.25
    iqr_factor = 10
    audit_fewest_samples = 10
    """A run takes as many samples as it needs. A script or a trace may have too few to show their spread."""
    trace_fewest_samples = 10
    fewest_rounds = 5
    """A suite's `pedantic` fixes the number of samples."""

    raised_when = (
        f"The median's 95% interval is wider than +-max({share:.0%}, {least_us:g} us), or the IQR is over "
        f"{iqr_factor} times that. On a CPU the share is {run_cpu_share:.0%}. An audit needs "
        f"{audit_fewest_samples} intervals. It is also raised if a suite's `pedantic` has under {fewest_rounds} "
        "rounds, or if the figure that an audited timer returns is far from the median of its intervals."
    )
    why = "It is four times what sampling aims for."
    in_traces = (TraceRow(f"As for a run, from {trace_fewest_samples} instances on.", "warning"),)


class Drift(FindingKind):
    id = "drift"
    rank = 200
    severity = "warning"
    explains = (Noisy, TracerOverhead)

    share = 0.03
    run_cpu_share = 0.25
    """Times on a CPU wander more than times on a GPU."""
    least_us = 0.25
    z_score = 3.3
    """The rank test's statistic at a two-sided p of 0.001."""
    fewest_in_a_third = 5

    raised_when = (
        f"The medians of the first and last thirds differ by over max({share:.0%}, {least_us:g} us), at p < 0.001. "
        f"On a CPU the share is {run_cpu_share:.0%}."
    )
    why = "The rank test keeps scatter from passing for a trend."
    in_traces = (TraceRow(f"As for a run, which takes {3 * fewest_in_a_third} instances.", "warning"),)
    remedies = {
        "suite": f"Warm the function up for longer, or restore its state {IN_SETUP}.",
        "audit": "Warm up for longer. If the work grows, as with each token, compare only runs of equal length.",
    }


UNSTEADY = (Noisy, Drift, TracerOverhead)
"""The findings that follow from anything that disturbs the samples."""


class UnstableKernels(FindingKind):
    id = "unstable-kernels"
    rank = 190
    severity = "warning"
    explains = UNSTEADY

    raised_when = "The iterations do not all run the same operations."
    why = "The median describes only the usual step."
    in_traces = (TraceRow("As for a run.", "warning"),)


class UnevenSteps(FindingKind):
    id = "uneven-steps"
    rank = 145
    severity = "error"
    explains = (UnstableKernels, *UNSTEADY)

    share = 0.1
    least_us = 0.5
    fewest_samples = 10
    run_cpu_factor = 3.0
    """A CPU's steps are often slow by chance. So only those count that take this many times the median, and recur."""
    run_cpu_least_us = 200.0
    run_cpu_p = 1e-4

    raised_when = (
        f"The mean busy time is over max({share:.0%}, {least_us:g} us) from the median, even without the most extreme "
        f"of at least {fewest_samples} samples. On a CPU, only steps count that take over {run_cpu_factor:g} times the "
        f"median plus {run_cpu_least_us:g} us, and that recur with a fixed period."
    )
    why = "A program pays the mean. One stray sample can come from the machine, and so can a slow pageable copy."


class MemoryGrowth(FindingKind):
    id = "memory-growth"
    rank = 220
    severity = "warning"

    rising_share = 0.5

    raised_when = f"Allocated memory, after garbage collection, rises at over {rising_share:.0%} of the readings."
    why = "A cache that fills once raises only one reading."
    remedies = {"suite": f"Drop or detach what the function keeps, or clear it {IN_SETUP}."}
