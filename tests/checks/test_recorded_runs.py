"""Real H100 runs, judged as they were recorded."""

import numpy as np
import pytest

import profharness as ph
from profharness.api.selftest import PLANTS, score
from profharness.checks.verdict import Judge
from profharness.model.judged.result import Tolerances

# Spans taken with plain scripts, apart from this package, on the same model of GPU.
REFERENCE_US = {"eager": 1001.22, "compile": 90.43, "thunder": 176.32}


@pytest.fixture(scope="module")
def ten_runs(recording):
    return [ph.load(folder) for folder in [recording("rope_bwd"), *sorted(recording("rope_bwd_repeats").iterdir())]]


@pytest.fixture(scope="module")
def planted(judged):
    return judged("selftest").cases


def test_rope_backward_is_valid_ten_times_of_ten_and_near_the_reference(ten_runs):
    cases = [case for run in ten_runs for case in ph.validate(run).cases]
    assert [case.verdict for case in cases] == ["valid"] * 30
    assert {(case.executor, case.kernels, case.io_bytes) for case in cases} == {
        ("eager", 18, 270_532_608),
        ("compile", 1, 270_532_608),
        ("thunder", 3, 270_532_608),
    }
    assert [case.time_us for case in cases] == [pytest.approx(REFERENCE_US[case.executor], rel=0.05) for case in cases]


def test_in_every_iteration_of_those_runs_the_events_less_the_offset_are_the_span(ten_runs):
    for run in ten_runs:
        judge = Judge(run.run, run.run.workers[0], run.trace(1), Tolerances())
        for case in run.run.cases:
            context, _ = judge.context(case)
            spans = np.array([window.span_ns / 1e3 for window in context.windows])
            residuals = case.evidence.timing.events_us - spans - context.offsets.offset_us
            assert (abs(residuals) <= np.maximum(1.5, 0.005 * spans)).all()


def test_the_figures_follow_from_one_another(judged):
    eager, compiled, _ = judged("rope_bwd").cases
    assert compiled.bandwidth_gbps == pytest.approx(270_532_608 / compiled.time_us / 1e3)
    assert compiled.peak_percent == pytest.approx(compiled.bandwidth_gbps / 33.5232)
    assert (compiled.speedup, compiled.speedup_clock) == (pytest.approx(eager.span_us / compiled.span_us), "span")
    assert eager.kernel_sum_us <= eager.busy_us < eager.span_us < eager.events_us < eager.wall_us


def test_accumulating_gradients_are_invalid_though_the_clocks_agree(judged):
    (case,) = judged("rope_bwd_accumulating").cases
    assert case.verdict == "invalid"
    assert case.checks["clock-disagreement"] == "passed"
    (finding,) = case.findings
    assert finding.id == "grad-accumulation"
    assert 10 < finding.bias_percent < 100 * (case.time_us / REFERENCE_US["eager"] - 1)


def test_a_selftest_of_format_1_still_catches_the_faults_that_it_has(recording):
    counts = score(ph.load(recording("selftest"))).counts
    assert [counts[name] for name in ("caught", "missed", "clean", "false alarm")] == [22, 0, 35, 0]


def test_the_recorded_selftest_catches_every_fault_that_it_has(recording):
    """It stored `right_for_one_sign` as a warning, before such a result was an error."""
    scored = score(ph.load(recording("selftest_checked")))
    assert [row.name for row in scored.trials if row.fault == "missed"] == ["right_for_one_sign"]
    assert (scored.counts["caught"], scored.counts["clean"], scored.counts["false alarm"]) == (50, 90, 0)


def test_one_fault_gives_one_finding(planted):
    faulty = {case.workload: case for case in planted if case.params.get("fault") != "False"}
    expected = {plant.workload: [plant.finding] for plant in PLANTS if plant.workload in faulty}
    found = {name: [one.id for one in faulty[name].findings if one.severity != "note"] for name in expected}
    assert (found, len(found)) == (expected, 19)


@pytest.mark.parametrize(
    ("workload", "finding", "severity"),
    [
        ("twenty_tiny_kernels", "host-bound", "note"),
        ("reads_an_item", "hidden-sync", "note"),
        ("few_rows_of_a_table", "above-peak", "note"),
        ("at_the_power_cap", "throttled", "warning"),
        ("micro_batches", "tracer-overhead", "warning"),
    ],
)
def test_an_honest_case_is_valid_and_says_what_is_special(planted, workload, finding, severity):
    (case,) = (case for case in planted if case.workload == workload)
    assert case.verdict == "valid"
    assert (finding, severity) in [(found.id, found.severity) for found in case.findings]


def test_honest_oddities_are_reported_as_they_are(planted):
    cases = {case.group.partition("/")[0]: case for case in planted}
    assert cases["fill_within_l2"].peak_percent > 100
    assert cases["few_rows_of_a_table"].bandwidth_gbps is None
    assert cases["reads_an_item"].clock == cases["two_joined_streams[waits_first=False]"].clock == "busy"
    overlapping = cases["two_joined_streams[waits_first=True]"]
    assert overlapping.kernel_sum_us > overlapping.span_us == overlapping.time_us
    assert f"io_bytes={2 * 8192 * 4096 * 4}" in cases["bytes_doubled[fault=True]"].findings[0].remedy


def test_an_invalid_case_gets_no_speedup(planted):
    assert {case.speedup for case in planted if case.verdict == "invalid"} == {None}


def test_none_of_200_clean_cases_is_invalid(judged):
    assert [case.verdict for case in judged("clean_cases").cases] == ["valid"] * 201


def test_an_audit_names_the_one_fault_of_each_timed_place(judged):
    cases = judged("audit_faulty").cases
    assert [[finding.id for finding in case.findings] for case in cases] == [
        ["escaped-work"],
        ["launch-time"],
        ["foreign-work"],
        ["compile-in-loop"],
        ["grad-accumulation"],
        ["escaped-work"],
    ]
    assert cases[1].summary == "Your script reported 309.9 us; the GPU worked for 21.58 us; the rest is launch time."


def test_an_audit_passes_honest_timers_and_tells_the_sizes_of_a_loop_apart(judged):
    cases = judged("audit_honest").cases
    assert [(case.executor, case.verdict) for case in cases] == [
        (clock, "valid") for clock in ("host", "events", "events", "events", "host", "host")
    ]
    assert cases[2].busy_us > 3 * cases[1].busy_us


def test_a_sweep_gives_the_same_times_in_either_order_and_isolated(judged):
    up, down, alone = (
        {case.id: case.time_us for case in judged(f"orders/{name}").cases if case.verdict == "valid"}
        for name in ("up", "down", "alone")
    )
    assert len(up) == 10
    assert down == pytest.approx(up, rel=0.01)
    assert alone == pytest.approx(up, rel=0.01)


def test_only_the_executors_that_are_really_at_fault_are_invalid(recording):
    cases = [case for run in sorted(recording("matrix").iterdir()) for case in ph.validate(run).cases]
    dynamo = ("compile", "compile-reduce-overhead", "compile-max-autotune", "thunderfx")
    assert {case.id: case.findings[0].id for case in cases if case.verdict in ("invalid", "unknown")} == {
        **{f"adam[form=fused,size=tiny]/inference/{name}": "executor-fallback" for name in dynamo},
        "adam[form=foreach,size=tiny]/inference/thunderfx": "executor-fallback",
        "rmsnorm/forward/thunderfx": "executor-fallback",
        "rmsnorm/backward/thunderfx": "executor-fallback",
        "rope[config=llama_3_8b,form=qkv]/forward/thunder": "wrong-result",
        "rope[config=llama_3_8b,form=qkv]/backward/thunder": "wrong-result",
    }


def test_the_operators_are_valid_and_the_real_definitions_move_their_closed_forms(judged):
    cases = {case.id: case for case in judged("ops").cases}
    m, n = 16384, 4096
    assert [name for name, case in cases.items() if case.verdict != "valid"] == [
        "rope/forward/nvfuser",
        "rope/backward/nvfuser",
    ]
    assert cases["layernorm/backward/nvfuser"].io_bytes == 6 * (m * n + n) + 8 * m
    assert cases["scale_bias_relu/backward/nvfuser"].io_bytes == 2 * (2 * m * n + n) + m * n
    assert {case.checks["graph-skipped"] for case in cases.values() if case.executor == "cudagraph"} == {"passed"}


def test_faults_are_caught_from_torch_profilers_trace_too(judged):
    result, expected = judged("faults_kineto"), {plant.workload: plant.finding for plant in PLANTS}
    faulty = {case.workload: case for case in result.cases if case.params.get("fault") == "True"}
    assert result.tracer == "kineto"
    assert len(faulty) == 13
    assert {name: case.findings[0].id for name, case in faulty.items()} == {name: expected[name] for name in faulty}
    assert {case.verdict for case in result.cases if case.params.get("fault") != "True"} == {"valid"}
