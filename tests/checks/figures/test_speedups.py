"""Speed-ups, their clocks and their intervals."""

import random

import pytest

from profharness.checks.figures.processes import across_processes
from profharness.checks.figures.speedups import with_speedups
from profharness.model.judged.catalogue.correctness import WrongResult
from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CaseResult


def case(executor, gpu_us, wall_us=None, clock="span", **fields):
    identity = {"id": executor, "group": "g", "workload": "w", "pass_name": "inference", "executor": executor}
    times = {"time_us": gpu_us, "span_us": gpu_us, "busy_us": gpu_us, "wall_us": wall_us or gpu_us + 20}
    return CaseResult(**identity, **times, **{"verdict": "valid", "samples_us": [gpu_us]} | fields, clock=clock)


def over(executor, times_us):
    return across_processes([case(executor, us) for us in times_us])


def test_a_speed_up_within_the_usual_variance_between_processes_is_no_difference():
    eager, alike, faster = with_speedups([case("eager", 100), case("alike", 99.5), case("faster", 97)])
    assert (eager.speedup_ci, eager.no_difference) == ((1, 1), False)
    assert (alike.no_difference, faster.no_difference) == (True, False)
    assert faster.speedup_ci == pytest.approx((1.0195, 1.0424), abs=1e-4)


@pytest.mark.parametrize(("us", "mhz"), [(2733, 1935), (2613, 2025)])
def test_a_speed_up_that_the_sm_clock_explains_is_within_the_interval(us, mhz):
    def interval(own_mhz):
        return with_speedups([case("eager", 2672, sm_mhz=1980), case("same", us, sm_mhz=own_mhz)])[1].speedup_ci

    low, high = interval(mhz)
    assert low < min(1, 2672 / us) < max(1, 2672 / us) < high
    assert interval(None) == interval(1980)
    assert not interval(1980)[0] < 1 < interval(1980)[1]


@pytest.mark.parametrize(("peak_bytes", "includes_one"), [(8 << 30, True), (1 << 20, False)])
def test_a_speed_up_that_the_pages_of_a_large_step_explain_is_within_the_interval(peak_bytes, includes_one):
    eager = case("eager", 9254, samples_us=[8712, 9234, 9254, 9276, 9310], peak_memory_bytes=peak_bytes)
    same = case("same", 8732, samples_us=[8705, 8718, 8732, 8742, 8770], peak_memory_bytes=peak_bytes)
    faster = case("faster", 8000, samples_us=[7980, 8000, 8010], peak_memory_bytes=peak_bytes)
    _, same, faster = with_speedups([eager, same, faster])
    assert (same.no_difference, faster.no_difference) == (includes_one, False)
    assert same.speedup_ci[1] == pytest.approx(1.0716, abs=1e-3)


def test_with_several_processes_the_interval_follows_their_scatter():
    def speedup(*times_us):
        return with_speedups([over("eager", [100, 100.02, 99.98]), over("mine", times_us)])[1]

    assert not speedup(99.5, 99.52, 99.48).no_difference
    assert speedup(90, 97, 104).no_difference


def test_the_interval_agrees_with_scipys_welch_test():
    import numpy as np
    from scipy.stats import ttest_ind

    eager, mine = [100, 103, 98, 101], [50, 58, 47]
    expected = np.exp(ttest_ind(np.log(eager), np.log(mine), equal_var=False).confidence_interval())
    assert with_speedups([over("eager", eager), over("mine", mine)])[1].speedup_ci == pytest.approx(tuple(expected))


def test_equal_code_is_told_apart_in_about_one_run_of_twenty():
    draw = random.Random(0).lognormvariate
    pairs = ([over(name, [draw(4, 0.05) for _ in range(3)]) for name in ("eager", "mine")] for _ in range(300))
    assert 3 <= sum(not with_speedups(pair)[1].no_difference for pair in pairs) <= 20


def test_processes_that_agree_by_luck_keep_the_uncertainty_of_their_samples():
    eager, mine = (across_processes([case(*pair, ci_us=(95, 105))] * 2) for pair in (("eager", 101), ("mine", 100)))
    assert with_speedups([eager, mine])[1].no_difference


@pytest.mark.parametrize(
    ("eager_clock", "wall_us", "speedup", "clock"),
    [
        ("span", 600, 0.5, "wall"),
        ("span", 20, 10, "busy"),
        ("busy", 600, 0.5, "wall"),
        ("busy", 250, 1.2, "wall"),
    ],
)
def test_work_that_is_moved_to_the_host_is_not_free(eager_clock, wall_us, speedup, clock):
    group = [case("eager", 100, 300, eager_clock), case("mine", 10, wall_us, "busy"), case("queued", 50, 900)]
    _, mine, queued = with_speedups(group)
    assert (mine.speedup, mine.speedup_clock, mine.speedup_counts_host_work) == (speedup, clock, clock == "wall")
    assert mine.speedup_ci[0] < speedup < mine.speedup_ci[1]
    assert (queued.speedup, queued.speedup_clock) == (2, "busy")


def test_a_fault_in_one_process_makes_the_case_invalid_and_says_in_how_many():
    wrong = Finding.of(WrongResult, evidence="It differs.", cause="", remedy="")
    right = case("mine", 100, checks={wrong.id: "passed"}, max_abs_error=0.1, results_checked="timed steps")
    faulty = case("mine", 1, verdict="invalid", findings=[wrong], checks={wrong.id: "found"}, max_abs_error=9)
    combined = across_processes([right, faulty.model_copy(update={"results_checked": "not checked"}), right])
    assert (combined.verdict, combined.checks, combined.max_abs_error) == ("invalid", {wrong.id: "found"}, 9)
    assert combined.results_checked == "not checked"
    assert [finding.evidence for finding in combined.findings] == ["It differs. This was found in 1 of 3 processes."]


def test_processes_on_different_clocks_are_combined_by_busy_time():
    queued = case("mine", 120, bandwidth_gbps=10).model_copy(update={"busy_us": 100})
    combined = across_processes([queued, case("mine", 400, clock="busy", bandwidth_gbps=3)])
    assert (combined.clock, combined.time_us, combined.bandwidth_gbps) == ("busy", pytest.approx(200), pytest.approx(6))
