"""The advice on an H100's run of `benchmarks/advice.py`, against the gain from taking it."""

import pytest

import profharness as ph


@pytest.mark.parametrize(
    ("workload", "advice", "executor", "clock"),
    [
        ("float32_matmul", "tf32", "eager", "time_us"),
        ("vocabulary", "align", "eager", "time_us"),
        ("normalise_often", "synchronise", "cudagraph", "wall_us"),
    ],
)
def test_the_predicted_gain_appears(recording, judged, workload, advice, executor, clock):
    times = {case.id: getattr(case, clock) for case in judged("advice").cases}
    before, after = f"{workload}[taken=False]/inference/eager", f"{workload}[taken=True]/inference/{executor}"
    first = ph.explain(recording("advice"), before).cases[0].breakdown.advice[0]
    assert first.id == advice
    assert first.gain_us == pytest.approx(times[before] - times[after], rel=0.1)


def test_kernels_that_overlap_already_are_not_promised_a_gain_from_fusing(recording):
    (case,) = ph.explain(recording("faults_cupti"), "two_joined_streams[waits_first=True]").cases
    assert "fuse" not in [advice.id for advice in case.breakdown.advice]


def test_a_large_matmul_is_bound_by_compute_and_a_chain_of_tiny_kernels_by_launches(judged):
    cases = {case.workload: case for case in judged("advice").cases}
    assert (cases["matmul8k"].bound, round(cases["matmul8k"].limit_percent)) == ("compute", 80)
    assert cases["chain"].bound == "launch"
