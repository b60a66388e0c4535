"""`--processes`: who measures what, and what the other commands make of such a run."""

import shutil

import pytest

import profharness as ph
from profharness.api.explain import explain
from profharness.api.report import add_runs
from profharness.run.lanes import Lost
from profharness.run.supervisor import WorkerOutcome
from profharness.store.history import read_runs
from profharness.store.merge import merge
from support.fake_lane import FakeLane

GELU = {"executors": "eager,compile", "passes": "inference"}
EAGER, COMPILE = "gelu/inference/eager", "gelu/inference/compile"


def slower_in_each_worker(spec, worker):
    return (200 if spec.executor == "eager" else 100) + worker


class FailingLane(FakeLane):
    """Its second worker crashes on the first case."""

    def work(self, job, folder, number, listener, interrupts):
        if number == 2:
            return WorkerOutcome(crashed_case=job.cases[0].id, problem="The worker crashed.")
        return super().work(job, folder, number, listener, interrupts)


class VanishingLane(FakeLane):
    def work(self, job, folder, number, listener, interrupts):
        if number == 3:
            raise Lost("its node is gone", None, for_good=True)
        return super().work(job, folder, number, listener, interrupts)


def test_each_case_is_measured_by_n_workers_and_has_one_row(profile_on):
    lane = FakeLane("a", step_us=slower_in_each_worker)
    result = profile_on([lane], "gelu", processes=3, **GELU)
    assert lane.measured == [EAGER, COMPILE] * 3
    _, compiled = result.cases
    assert [process.time_us for process in compiled.by_process] == [101, 102, 103]
    assert (compiled.processes, compiled.samples) == (3, 90)
    assert compiled.time_us == pytest.approx((101 * 102 * 103) ** (1 / 3))
    assert compiled.speedup_ci == pytest.approx((1.9406, 2.0211), abs=1e-4)  # Welch's t is 3.21
    assert ph.validate(result.path) == result
    assert explain(result.path, [COMPILE], []).cases[0].case.time_us == compiled.time_us
    assert set(ph.load(result.path).to_dataframe()["worker"]) == {1, 2, 3}


def test_isolated_cases_take_turns(profile_on):
    lane = FakeLane("a")
    profile_on([lane], "gelu", processes=2, isolate=True, **GELU)
    assert lane.measured == [EAGER, COMPILE] * 2


def test_every_process_of_a_group_runs_on_one_device(profile_on):
    one, other = lanes = [FakeLane("a"), FakeLane("b")]
    profile_on(lanes, "gelu", "softmax", processes=3, **GELU)
    assert len(one.measured + other.measured) == 12
    assert not set(one.measured) & set(other.measured)


@pytest.mark.parametrize(
    ("lane", "verdict", "reason"),
    [(FailingLane, "failed", "In process 2: The worker crashed."), (VanishingLane, "unknown", "In process 3: not")],
)
def test_a_case_that_lacks_a_process_is_not_valid_until_it_is_resumed(profile_on, lane, verdict, reason):
    eager = profile_on([lane("a")], "gelu", processes=3, **GELU).cases[0]
    assert eager.verdict == verdict
    assert eager.reason.startswith(reason)
    again = FakeLane("a")
    result = profile_on([again], "gelu", resume=True, **GELU)
    assert [(case.verdict, case.processes) for case in result.cases] == [("valid", 3)] * 2
    assert again.measured.count(EAGER) == 3 - eager.processes


def test_resuming_with_fewer_processes_measures_nothing_more(profile_on):
    profile_on([VanishingLane("a")], "gelu", processes=3, **GELU)
    lane = FakeLane("a")
    result = profile_on([lane], "gelu", processes=2, resume=True, **GELU)
    assert (lane.measured, result.verdict, result.cases[0].processes) == ([], "valid", 2)


def test_resuming_adds_processes_to_a_finished_run_and_its_history_follows(profile_on, tmp_path):
    history, run = tmp_path / "runs.db", tmp_path / "run"
    profile_on([FakeLane("a")], "gelu", **GELU)
    early = shutil.copytree(run, tmp_path / "early")
    assert list(add_runs(history, [run], {})) == ["added"]
    result = profile_on([FakeLane("a")], "gelu", processes=2, resume=True, **GELU)
    assert list(add_runs(history, [run, early], {})) == ["updated", "unchanged"]
    assert read_runs(history)[0].cases == result.cases
    assert result.cases[0].processes == 2


def test_merge_keeps_every_process_and_compare_counts_each(profile_on, tmp_path):
    gelu = profile_on([FakeLane("a", step_us=slower_in_each_worker)], "gelu", processes=3, **GELU)
    (tmp_path / "run").rename(tmp_path / "gelu")
    profile_on([FakeLane("a")], "softmax", **GELU)
    (tmp_path / "run").rename(tmp_path / "softmax")
    merge([tmp_path / "softmax", tmp_path / "gelu"], tmp_path / "both")
    assert ph.validate(tmp_path / "both").cases[2:] == gelu.cases

    single = profile_on([FakeLane("a", step_us=slower_in_each_worker)], "gelu", **GELU)
    other = single.model_copy(
        update={"run_id": "other", "cases": [case.model_copy(update={"samples_us": []}) for case in single.cases]}
    )
    (low, high), (lower, higher) = (ph.compare(side, single).cases[-1].ci for side in (tmp_path / "both", other))
    assert high / low < higher / lower


@pytest.mark.parametrize("processes", [0, -1, 1.5, True, "3", 101])
def test_a_wrong_count_is_a_usage_error(processes):
    with pytest.raises(ph.UsageError, match="--processes takes a whole number from 1 to 100"):
        ph.profile("gelu", processes=processes)


def test_real_workers_repeat_variants_and_steps(profile, tmp_path, write_workloads):
    body = """
        @ph.workload(executors="eager")
        def call():
            return ph.Call(torch.sin, torch.randn(64), variants={"other": torch.sin})

        @ph.workload(executors="eager")
        def step():
            return ph.Step(lambda: torch.randn(64).sin())
    """
    result = profile(write_workloads(tmp_path / "mine.py", body), processes=2, output=tmp_path / "run")
    assert [(case.executor, case.processes) for case in result.cases] == [("eager", 2), ("other", 2), ("as-is", 2)]


def test_later_processes_take_the_groups_in_other_orders(profile_on):
    lane = FakeLane("a")
    result = profile_on([lane], "gelu", processes=3, params={"rows": list(range(1, 13))}, **GELU)
    planned = [case.id for case in result.cases]
    first, *later = (lane.measured[start : start + 24] for start in (0, 24, 48))
    assert first == planned
    assert len({tuple(order) for order in (first, *later)}) == 3
    for order in later:
        assert sorted(zip(order[::2], order[1::2], strict=True)) == sorted(zip(first[::2], first[1::2], strict=True))
