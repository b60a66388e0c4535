"""A wall time and a traced time that are far apart are named, and the slower one decides nothing."""

import itertools
import json
import shutil

import pytest

import profharness as ph
from profharness.analysis.trends import trends
from profharness.checks.figures.processes import across_processes
from profharness.checks.figures.speedups import with_speedups
from profharness.checks.verdict import Judge
from profharness.model.judged.finding import Finding
from profharness.model.judged.result import CaseResult, Result, Tolerances
from profharness.model.stored.run import Machine

ID = "disturbed-clock"
RUNS = itertools.count()


def finding_ids(case):
    return [finding.id for finding in case.findings]


@pytest.fixture
def with_wall(recording, tmp_path):
    """Judge a copy of a GPU recording in which the second case's wall samples are multiplied by a factor."""

    def judge(name, factor, **options):
        run = shutil.copytree(recording(name), tmp_path / str(next(RUNS)))
        stored = json.loads((run / "run.json").read_text())
        timing = stored["cases"][1]["evidence"]["timing"]
        timing["wall_us"] = [factor * us for us in timing["wall_us"]]
        (run / "run.json").write_text(json.dumps(stored))
        return ph.validate(run, **options)

    return judge


@pytest.mark.parametrize(
    "name",
    ["advice", "clean_cases", "conditions", "faults_cupti", "faults_kineto", "nanogpt", "ops", "selftest_checked"],
)
def test_no_recorded_case_is_disturbed(judged, name):
    assert {case.checks[ID] for case in judged(name).cases if case.time_us} == {"passed"}


def test_a_host_bound_step_is_not_disturbed(with_wall):
    case = with_wall("rope_bwd", 2).cases[1]
    assert case.wall_us > 5 * case.time_us
    assert finding_ids(case) == ["host-bound"]


def test_a_slow_wall_time_is_named_and_leaves_the_speed_up_by_gpu_time(with_wall, judged):
    case = with_wall("rope_bwd", 100).cases[1]
    assert (case.verdict, finding_ids(case)) == ("valid", [ID])
    assert case.speedup == judged("rope_bwd").cases[1].speedup


def test_a_gpu_time_far_above_the_wall_time_is_named(with_wall):
    (finding,) = (found for found in with_wall("nanogpt", 0.01).cases[1].findings if found.id == ID)
    assert finding.numbers["traced_us"] > 50 * finding.numbers["wall_us"]


def test_a_model_gets_no_figure_from_a_slow_wall_time(with_wall, judged):
    usual, slow = judged("nanogpt").cases[1], with_wall("nanogpt", 100).cases[1]
    assert None not in (usual.speedup, usual.items_per_s, usual.mfu_percent)
    assert (slow.speedup, slow.items_per_s, slow.mfu_percent) == (None, None, None)


def test_a_waiver_brings_the_speed_up_back(with_wall, judged):
    case = with_wall("nanogpt", 100, waive={ID: "it is that slow"}).cases[1]
    assert case.speedup == pytest.approx(judged("nanogpt").cases[1].speedup / 100)


@pytest.fixture(scope="module")
def on_cpu(profile, write_workloads, tmp_path_factory):
    """Judge a CPU's step of `calls` tiny operators, with its stored times replaced."""
    folder = tmp_path_factory.mktemp("cpu")
    body = """
        @ph.workload(calls=[1, 1000])
        def tiny(calls):
            x = torch.ones(1)
            return ph.Step(lambda: [x.neg_() for _ in range(calls)], items=1)
    """
    stored = ph.load(profile(str(write_workloads(folder / "tiny.py", body)), output=folder / "run").path)
    judge = Judge(stored.run, stored.run.workers[0], stored.trace(1), Tolerances())

    def judged(calls, wall_us, traced_us):
        (case,) = (case for case in stored.run.cases if case.spec.params["calls"] == str(calls))
        timing = case.evidence.timing
        times = {"wall_us": [wall_us] * 5, "host_us": [(traced_us, traced_us)] * len(timing.host_us)}
        return judge.judge(case.with_evidence(timing=timing.model_copy(update=times)), {})

    return judged


@pytest.mark.torch
@pytest.mark.parametrize(
    ("calls", "wall_us", "traced_us", "outcome", "has_items"),
    [
        pytest.param(1, 143_000, 1290, "found", False, id="slow wall time"),
        pytest.param(1, 1290, 143_000, "found", True, id="slow traced time"),
        pytest.param(1, 3000, 1000, "passed", True, id="three times apart"),
        pytest.param(1, 50, 2, "passed", True, id="short step"),
        pytest.param(1000, 250, 2500, "passed", True, id="cost of tracing many operators"),
        pytest.param(1, 250, 2500, "found", True, id="same times with one operator"),
    ],
)
def test_on_a_cpu_either_clock_can_be_disturbed(on_cpu, calls, wall_us, traced_us, outcome, has_items):
    case = on_cpu(calls, wall_us, traced_us)
    assert (case.checks[ID], case.items_per_s is not None) == (outcome, has_items)


def case(executor, time_us, wall_us, clock="host", *, disturbed=False, **fields):
    numbers = {"wall_us": wall_us, "traced_us": time_us}
    finding = Finding(id=ID, severity="warning", evidence="", cause="", remedy="", numbers=numbers)
    identity = {"id": executor, "group": "g", "workload": "w", "pass_name": "inference", "executor": executor}
    times = {"time_us": time_us, "span_us": time_us, "busy_us": time_us, "wall_us": wall_us, "samples_us": [time_us]}
    findings = [finding] if disturbed else []
    return CaseResult(**identity, **times, **fields, clock=clock, verdict="valid", findings=findings)


def speedups(*cases):
    return [case.speedup for case in with_speedups(list(cases))]


def test_only_the_slower_clock_loses_its_speed_up():
    eager = case("eager", 200, 200)
    assert speedups(eager, case("mine", 100, 9000, disturbed=True)) == [1, 2]
    assert speedups(eager, case("mine", 9000, 100, disturbed=True)) == [1, None]
    assert speedups(eager, case("mine", 9000, 100, disturbed=True, compare_wall=True)) == [1, 2]


def test_a_disturbed_eager_gives_no_case_a_speed_up():
    assert speedups(case("eager", 9000, 200, disturbed=True), case("mine", 100, 100)) == [None, None]


def test_a_step_that_may_work_on_the_host_needs_its_wall_time():
    eager = case("eager", 100, 9000, "busy", disturbed=True)
    assert speedups(eager, case("waits", 10, 600, "busy"), case("queued", 50, 70, "span")) == [1, None, 2]


def test_each_clock_can_be_disturbed_in_another_process():
    eager, slow_wall = case("eager", 200, 200), case("mine", 100, 9000, disturbed=True)
    assert speedups(eager, across_processes([slow_wall, case("mine", 100, 100)])) == [1, pytest.approx(2)]
    assert speedups(eager, across_processes([slow_wall, case("mine", 9000, 100, disturbed=True)])) == [1, None]


def run(time_us, wall_us, **fields):
    cases, machine = [case("eager", time_us, wall_us, "span", **fields)], Machine(device="cuda", cpu="any")
    return Result(path="run", run_id=str(next(RUNS)), machine=machine, tolerances=Tolerances(), cases=cases)


@pytest.mark.parametrize(("clock", "times_us"), [("wall", (1000, 90_000)), ("gpu", (90_000, 1000))])
def test_compare_concludes_nothing_from_a_disturbed_clock(clock, times_us):
    sides = run(1000, 1000), run(*times_us, disturbed=True)
    for before, after in (sides, sides[::-1]):
        comparison = ph.compare(before, after, max_regression="3%", clock=clock)
        assert (comparison.verdict, comparison.exit_code, comparison.cases[0].ratio) == ("inconclusive", 3, None)
        assert ID in comparison.cases[0].reason


def test_compare_still_decides_by_the_other_clock():
    (compared,) = ph.compare(run(1000, 1000), run(1000, 90_000, disturbed=True), max_regression="3%").cases
    assert (compared.gate, compared.wall) == ("pass", None)


def test_compare_leaves_a_disturbed_run_out_if_its_side_has_others():
    after = [run(1000, 90_000, disturbed=True), run(1000, 1500)]
    (compared,) = ph.compare(run(1000, 1000), after, max_regression="3%", clock="wall").cases
    assert (compared.gate, compared.ratio) == ("regression", pytest.approx(1.5))


def test_a_disturbed_run_neither_gets_a_mark_nor_hides_a_later_one():
    (trend,) = trends([run(1000, 1000), run(90_000, 1000, disturbed=True), run(1500, 1500)])
    assert [point.mark for point in trend.points] == [None, None, "regression"]
