"""When warm-up is over, and when there are enough samples."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, median
from time import monotonic

from profharness.model.request.spec import FEWEST_SAMPLES, Sampling
from profharness.model.stats import median_interval
from profharness.model.stored.evidence import SamplingEnd, WarmUpEnd

MOST_SAMPLES = 300  # every traced launch costs time again in the export
_RESOLUTION_US = 0.05  # CUDA events tick in steps of 0.032 us
# Every few launches the GPU is 0.9 us late, so the events' median can stay between two modes however long we sample.
# The span holds fewer launches and is well known after 50 samples, so from then on half a microsecond is enough.
_JITTER_US, _JITTER_SAMPLES = 0.5, 50
# A mean this far above the median may come from a few heavy steps. More samples show whether they recur.
_UNEVEN_MEAN, _UNEVEN_SAMPLES = 1.1, 120

_SETUP_STEPS = 3  # CUDA graphs are recorded on a function's second and third calls, with no compiler at work
_MOST_COMPILING_STEPS = 12  # more than Dynamo's recompile limit of 8, so that hitting it is seen
_LEVEL_SHARE = 0.05  # times are level when the medians of two runs of three steps are this close
_MOST_LEVELLING_S, _MOST_LEVELLING_STEPS = 0.25, 50


@dataclass(frozen=True)
class SteadyState:
    steps: int
    end: WarmUpEnd
    compile_s: float
    """What the first steps took beyond the time of a steady one."""
    step_s: float


def step_until_steady(step_us: Callable[[], float], compilations: Callable[[], int]) -> SteadyState:
    """Step until nothing compiles and the times are level, or until it is clear that they never will be."""
    first: list[float] = []
    quiet: list[float] = []
    quiet_since = monotonic()
    while True:
        before = compilations()
        us = step_us()
        has_compiled = compilations() != before
        if len(first) < _SETUP_STEPS or (has_compiled and len(first) < _MOST_COMPILING_STEPS):
            first, quiet, quiet_since = [*first, *quiet, us], [], monotonic()
            continue
        quiet.append(us)
        steady_us = median(quiet[-3:])
        is_level = len(quiet) >= 6 and abs(steady_us - median(quiet[-6:-3])) <= _LEVEL_SHARE * steady_us
        out_of_time = len(quiet) >= 2 and monotonic() - quiet_since > _MOST_LEVELLING_S
        if is_level or out_of_time or len(quiet) >= _MOST_LEVELLING_STEPS:
            # A long step has time for only two or three, which are level if the last two agree.
            is_level = is_level or abs(quiet[-1] - quiet[-2]) <= _LEVEL_SHARE * steady_us
            end: WarmUpEnd = "still compiling" if has_compiled else "steady" if is_level else "not level"
            compile_us = max(0.0, sum(first) - steady_us * len(first))
            return SteadyState(len(first) + len(quiet), end, compile_us / 1e6, steady_us / 1e6)


@dataclass(frozen=True)
class Collected:
    samples: list[float]
    end: SamplingEnd


def collect(
    sample_us: Callable[[], float],
    rule: Sampling,
    is_leaking: Callable[[], bool] = lambda: False,
    paused_s: Callable[[], float] = lambda: 0,
    *,
    seeks_heavy_steps: bool = True,
) -> Collected:
    """Sample until the median's confidence interval is tight, or time runs out. `paused_s` does not count as time."""
    samples: list[float] = []
    start = monotonic() - paused_s()
    while len(samples) < max(MOST_SAMPLES, rule.min_samples):
        samples.append(sample_us())
        spent_s, further = monotonic() - paused_s() - start, len(samples) - rule.min_samples
        is_long = rule.brief_time_s is not None and spent_s > rule.brief_time_s and 2 * len(samples) >= rule.min_samples
        is_due = further % 10 == 0 if further >= 0 else is_long
        if is_due and _is_precise(samples, rule) and not (seeks_heavy_steps and _may_have_heavy_steps(samples)):
            return Collected(samples, "precise")
        if len(samples) >= rule.fewest_samples and spent_s > rule.max_time_s:
            return Collected(samples, "time limit")
        if len(samples) >= FEWEST_SAMPLES and is_leaking():
            return Collected(samples, "memory leak")
    return Collected(samples, "sample limit")


def _may_have_heavy_steps(samples: list[float]) -> bool:
    return len(samples) < _UNEVEN_SAMPLES and fmean(samples) > _UNEVEN_MEAN * median(samples)


def _is_precise(samples: list[float], rule: Sampling) -> bool:
    low, high = median_interval(samples)
    resolution_us = _RESOLUTION_US if len(samples) < _JITTER_SAMPLES else _JITTER_US
    return (high - low) / 2 <= max(rule.precision * median(samples), resolution_us)


def longest_collection_s(rule: Sampling, iteration_s: float) -> float:
    """Return how long `collect` takes if the median never becomes precise."""
    return max(FEWEST_SAMPLES * iteration_s, min(rule.max_time_s, max(MOST_SAMPLES, rule.min_samples) * iteration_s))
