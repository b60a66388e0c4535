"""Checks that the samples describe one steady state."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean, median

import numpy as np

from profharness.checks.check import TRACE, Check, evidence_field
from profharness.checks.context import Context
from profharness.model.judged.catalogue.stability import Drift, MemoryGrowth, Noisy, UnevenSteps
from profharness.model.judged.finding import Finding
from profharness.model.stats import median_interval, quartiles
from profharness.model.units import duration, plural, size
from profharness.trace.timeline import Window

_LONGEST_PERIOD = 50
_MOST_RANKED = 1000
"""The rank test compares every early sample with every late one, so it takes at most this many of each."""


def _mann_whitney_z(early: Sequence[float], late: Sequence[float]) -> float:
    """Return the Mann-Whitney statistic of two samples of equal size, in standard deviations."""
    count = len(early)
    balance = float(np.sign(np.subtract.outer(late, early)).sum()) / 2
    return balance / math.sqrt(count * count * (2 * count + 1) / 12)


def drift(times_us: Sequence[float], share: float = Drift.share) -> Iterator[Finding]:
    """Yield a finding if the last third of the samples differs from the first by more than scatter explains."""
    third = min(len(times_us) // 3, _MOST_RANKED)
    if third < Drift.fewest_in_a_third:
        return
    early, late = times_us[:third], times_us[-third:]
    first, last = median(early), median(late)
    if (
        first
        and abs(last - first) > max(share * first, Drift.least_us)
        and abs(_mann_whitney_z(early, late)) > Drift.z_score
    ):
        yield Finding.of(
            Drift,
            evidence=f"The first {third} samples have a median of {duration(first)}, and the last {third} of "
            f"{duration(last)} ({last / first - 1:+.1%}).",
            cause="The step's work changes as it goes, as with a growing cache, or the machine is heating up or "
            "had not warmed up. The median depends on how long one samples.",
            remedy="Restore the step's state in reset=.",
            numbers={"first_us": first, "last_us": last},
            bias_percent=100 * (median(times_us) / first - 1),
        )


def noisy(times_us: Sequence[float], share: float = Noisy.share) -> Iterator[Finding]:
    """Yield a finding if the samples scatter too much for their median to be precise."""
    if not times_us:
        return
    middle, (low, high) = median(times_us), median_interval(times_us)
    lower, upper = quartiles(times_us)
    allowed = max(share * middle, Noisy.least_us)
    if (high - low) / 2 > allowed or upper - lower > Noisy.iqr_factor * allowed:
        yield Finding.of(
            Noisy,
            evidence=f"From {len(times_us)} samples the median is between {duration(low)} and {duration(high)}, "
            f"and the middle half runs from {duration(lower)} to {duration(upper)}.",
            cause="The step's time varies too much for its median to settle small differences.",
            remedy="Raise --max-time, and make sure that nothing else is using the machine.",
            numbers={"low_us": low, "high_us": high, "iqr_us": upper - lower},
        )


def _noisy_case(context: Context) -> Iterator[Finding]:
    count = len(context.times_us)
    if context.evidence.timing.sampling_end == "fixed rounds" and 0 < count < Noisy.fewest_rounds:
        yield Finding.of(
            Noisy,
            evidence=f"The time rests on {plural(count, 'round')}.",
            cause="That is too few to show how much the time varies, so its interval may be too narrow.",
            remedy=f"Give pedantic at least {Noisy.fewest_rounds} rounds.",
            numbers={"rounds": count},
        )
    else:
        yield from noisy(context.times_us, Noisy.share if context.gpu else Noisy.run_cpu_share)


def _uneven_steps(times_us: Sequence[float]) -> Iterator[Finding]:
    """Yield a finding if the median is not what a step costs on average."""
    if len(times_us) < UnevenSteps.fewest_samples:
        return
    middle, mean = median(times_us), fmean(times_us)
    without_extreme = fmean(sorted(times_us, key=lambda us: abs(us - middle))[:-1])
    if abs(without_extreme - middle) > max(UnevenSteps.share * without_extreme, UnevenSteps.least_us):
        yield Finding.of(
            UnevenSteps,
            evidence=f"Over {len(times_us)} steps the median is {duration(middle)}, but the mean is {duration(mean)}. "
            f"They take from {duration(min(times_us))} to {duration(max(times_us))}.",
            cause="Some calls do far more work than others, so the median misstates what a call costs.",
            remedy="Make one step cover the whole cycle, or time each kind of step as a workload of its own.",
            numbers={"median_us": middle, "mean_us": mean},
            bias_percent=100 * (middle / mean - 1),
        )


def uneven_gpu_work(windows: Sequence[Window]) -> Iterator[Finding]:
    """The host's page faults can make one copy five times as long as the next, and that is no more work.

    So steps with equally many operations are given the same time for the copies that the host paces.
    """
    paced: dict[int, list[int]] = {}
    for window in windows:
        paced.setdefault(len(window.ops), []).append(window.paced_by_host_ns)
    usual = {operations: median(times) for operations, times in paced.items()}
    return _uneven_steps([(one.busy_ns - one.paced_by_host_ns + usual[len(one.ops)]) / 1e3 for one in windows])


def _recurring(times_us: Sequence[float], call_numbers: Sequence[int]) -> list[float]:
    """Return a CPU's times with the median in place of each, except for slow ones that come with a fixed period."""
    times, numbers, middle = np.array(times_us), np.array(call_numbers), median(times_us)
    is_slow = times > UnevenSteps.run_cpu_factor * middle + UnevenSteps.run_cpu_least_us
    cycles = [(period, number % period) for period in range(2, _LONGEST_PERIOD) for number in numbers[is_slow][:5]]
    for period, phase in cycles:
        due = numbers % period == phase
        if is_slow[due].all() and len(cycles) * is_slow.mean() ** (due.sum() - 1) < UnevenSteps.run_cpu_p:
            return [float(us) for us in np.where(due, times, middle)]
    return [middle] * len(times_us)


def _uneven_steps_of_case(context: Context) -> Iterator[Finding]:
    if context.gpu:
        return uneven_gpu_work(context.usable_windows)
    return _uneven_steps(_recurring(context.times_us, context.evidence.timing.call_numbers))


def memory_growth(context: Context) -> Iterator[Finding]:
    """Yield a finding if allocated memory keeps rising from one reading to the next."""
    points = context.evidence.memory or []
    if len(points) > 2:
        points = points[1:]  # The first reading was taken before any sample.
    rises = [later[1] > earlier[1] for earlier, later in pairwise(points)]
    if rises and sum(rises) > MemoryGrowth.rising_share * len(rises) and points[-1][1] > points[0][1]:
        steps, grown = points[-1][0] - points[0][0], points[-1][1] - points[0][1]
        yield Finding.of(
            MemoryGrowth,
            evidence=f"Allocated memory grew by {size(grown)} over {steps} steps, {size(grown / steps)} a step.",
            cause="Each step keeps something alive, such as its output or a loss with its graph. The allocator "
            "must then ask for more inside the samples, and will run out in the end.",
            remedy="Drop or detach what the step keeps, or clear it in reset=.",
            numbers={"bytes_per_step": grown / steps},
        )


CHECKS = [
    Check(UnevenSteps, _uneven_steps_of_case, (TRACE,)),
    Check(
        Drift, lambda context: drift(context.times_us, Drift.share if context.gpu else Drift.run_cpu_share), (TRACE,)
    ),
    Check(Noisy, _noisy_case, (TRACE,)),
    Check(MemoryGrowth, memory_growth, (evidence_field("memory"),)),
]
