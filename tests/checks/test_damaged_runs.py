"""A real run with one thing changed or taken away."""

import json
import math
import os
import shutil
import sqlite3

import pytest

import profharness as ph
from profharness.checks.rules.stability import drift, noisy
from profharness.checks.suppression import suppress_explained
from profharness.model.judged.finding import FINDING_IDS, Finding
from profharness.model.judged.result import verdict_of

TRITON_KERNELS = """
    select rowid from CUPTI_ACTIVITY_KIND_KERNEL
    where shortName in (select id from StringIds where value like 'triton%')
"""


@pytest.fixture
def run(recording, tmp_path):
    return shutil.copytree(recording("rope_bwd"), tmp_path / "run")


def edit_evidence(run, change):
    stored = json.loads((run / "run.json").read_text())
    change(stored["cases"][1]["evidence"])
    (run / "run.json").write_text(json.dumps(stored))


def edit_trace(run, script):
    db = sqlite3.connect(run / "worker-1.sqlite")
    db.executescript(script)
    db.close()


def judged(run, **options):
    """The compiled case."""
    case = ph.validate(run, **options).cases[1]
    return case.verdict, [finding.id for finding in case.findings if finding.severity != "note"]


def shift_events(by_us, every=1):
    def change(evidence):
        times = evidence["timing"]["events_us"]
        times[::every] = [us + by_us for us in times[::every]]

    return change


@pytest.mark.parametrize(
    ("by_us", "every", "verdict"),
    [(1, 1, "valid"), (2, 1, "invalid"), (-2, 1, "invalid"), (50, 15, "valid"), (50, 5, "invalid")],
)
def test_the_clocks_must_agree_in_the_median_and_in_nine_iterations_of_ten(run, by_us, every, verdict):
    edit_evidence(run, shift_events(by_us, every))
    assert judged(run) == (verdict, ["clock-disagreement"] * (verdict == "invalid"))


def test_a_tolerance_can_be_set_as_a_time_or_a_share(run):
    edit_evidence(run, shift_events(2))
    assert judged(run, tolerance_us=3)[0] == judged(run, tolerance_percent=3)[0] == "valid"


def test_a_long_gap_before_the_first_kernel_is_not_excused_as_a_handover(run):
    edit_trace(run, f"update CUPTI_ACTIVITY_KIND_KERNEL set start = start + 30000 where rowid in ({TRITON_KERNELS})")
    assert judged(run) == ("invalid", ["clock-disagreement"])


@pytest.mark.parametrize(
    ("script", "finding"),
    [
        (
            f"delete from CUPTI_ACTIVITY_KIND_KERNEL where rowid = (select max(rowid) from ({TRITON_KERNELS}))",
            "missing-activity",
        ),
        (f"delete from CUPTI_ACTIVITY_KIND_KERNEL where rowid in ({TRITON_KERNELS})", "missing-activity"),
        (
            f"update CUPTI_ACTIVITY_KIND_KERNEL set correlationId = 0 where rowid in ({TRITON_KERNELS})",
            "missing-activity",
        ),
        ("drop table CUPTI_ACTIVITY_KIND_RUNTIME", "missing-activity"),
        ("drop table CUPTI_ACTIVITY_KIND_KERNEL; drop table CUPTI_ACTIVITY_KIND_MEMSET", "missing-activity"),
        ("drop table NVTX_EVENTS", "missing-evidence"),
        ("update StringIds set value = 'x' where value like 'calibration%'", "missing-evidence"),
        ("update StringIds set value = replace(value, '(run ', '(run 0')", "missing-evidence"),
    ],
)
def test_a_gap_in_the_trace_gives_unknown(run, script, finding):
    edit_trace(run, script)
    assert judged(run) == ("unknown", [finding])


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [
        ("begin launch end", "valid"),
        ("begin launch failed_end", "valid"),
        ("begin end launch", "unknown"),
        ("begin failed_end launch", "unknown"),
        ("begin launch", "unknown"),
        ("begin launch begin end", "unknown"),
    ],
)
def test_a_launch_needs_no_kernel_only_while_a_graph_is_captured(run, calls, verdict):
    names_and_codes = {
        "begin": ("cudaStreamBeginCapture", 0),
        "launch": ("cudaLaunchKernel", 0),
        "end": ("cudaStreamEndCapture", 0),
        "failed_end": ("cudaStreamEndCapture", 901),
    }
    for number, (name, code) in enumerate(map(names_and_codes.get, calls.split()), 1):
        script = f"""
            insert into StringIds (id, value) values (-{number}, '{name}_v1');
            insert into CUPTI_ACTIVITY_KIND_RUNTIME (start, end, eventClass, globalTid, correlationId, nameId,
                returnValue)
            select start + {number}, start + {number}, 0, globalTid, correlationId + {number}0000000, -{number}, {code}
            from CUPTI_ACTIVITY_KIND_RUNTIME where correlationId in (
                select correlationId from CUPTI_ACTIVITY_KIND_KERNEL where rowid in ({TRITON_KERNELS}))
        """
        edit_trace(run, script)
    assert judged(run)[0] == verdict


@pytest.mark.parametrize("value", [math.nan, math.inf, -1.0])
@pytest.mark.parametrize(("clock", "every"), [("events_us", 1), ("events_us", 1000), ("wall_us", 1)])
def test_times_that_no_clock_could_give_are_unknown(run, clock, every, value):
    def change(evidence):
        times = evidence["timing"][clock]
        times[::every] = [value] * len(times[::every])

    edit_evidence(run, change)
    assert judged(run) == ("unknown", ["missing-evidence"])


@pytest.mark.parametrize(("start", "words"), [('{"traceEvents": [', "not a profharness run"), (None, "at most")])
def test_a_huge_file_is_refused_unread(run, start, words):
    if start:
        (run / "run.json").write_text(start)
    os.truncate(run / "run.json", 100 * 10**9)  # it is sparse, so it takes no room
    with pytest.raises(ph.UsageError, match=words):
        ph.validate(run)
    (run / "run.json").unlink()


def test_a_missing_trace_gives_unknown(run):
    (run / "worker-1.sqlite").unlink()
    assert judged(run) == ("unknown", ["missing-evidence"])


def test_evidence_that_was_tried_and_is_missing_gives_unknown(run):
    edit_evidence(run, lambda evidence: evidence.pop("accuracy"))
    assert judged(run) == ("unknown", ["missing-evidence"])


def test_evidence_that_was_never_tried_is_not_checked(run):
    edit_evidence(run, lambda evidence: (evidence.pop("accuracy"), evidence["tried"].remove("accuracy")))
    case = ph.validate(run).cases[1]
    assert case.verdict == "valid"
    assert case.checks["wrong-result"] == "not checked"


def test_a_result_of_another_dtype_is_not_put_down_to_rounding(run):
    loss = {
        "name": "output",
        "structure": "is torch.bfloat16 () on cuda:0, where eager's is torch.float32 () on cuda:0",
    }
    loss |= {"dtype": "", "elements": 0, "differing": 0, "first_index": [], "rounding": 0}
    edit_evidence(run, lambda evidence: evidence["accuracy"].update(differences=[loss]))
    (finding,) = [finding for finding in ph.validate(run).cases[1].findings if finding.severity == "error"]
    assert (finding.id, finding.evidence) == ("wrong-result", f"The output {loss['structure']}.")
    assert "rounding" not in finding.cause
    assert "autocast" in finding.remedy


def test_a_waived_error_is_still_shown_with_its_reason(recording):
    (case,) = ph.validate(recording("rope_bwd_accumulating"), waive={"grad-accumulation": "as in training"}).cases
    assert case.verdict == "valid"
    assert case.findings[0].waived == "as in training"


def test_joins_are_still_judged_when_the_tracer_does_not_place_event_records(recording, tmp_path):
    run = shutil.copytree(recording("selftest"), tmp_path / "run")
    edit_trace(run, "drop table CUPTI_ACTIVITY_KIND_CUDA_EVENT")
    assert [case.verdict for case in ph.validate(run).cases if case.workload == "side_stream"] == ["invalid", "valid"]


@pytest.mark.parametrize("severity", ["error", "warning", "note"])
def test_no_finding_that_is_waived_or_minor_hides_an_error(severity):
    def finding(name, level):
        return Finding(id=name, severity=level, evidence="", cause="", remedy="")

    pairs = [(cause, effect) for cause in FINDING_IDS for effect in FINDING_IDS if cause != effect]
    verdicts = {
        verdict_of(
            suppress_explained(
                [finding(cause, severity), finding(effect, "error")], {cause: "why"} if severity == "error" else {}
            )
        )
        for cause, effect in pairs
    }
    assert verdicts == {"invalid"}


def test_scatter_is_noise_and_a_trend_is_drift():
    scattered, rising = [100.0, 120.0, 80.0] * 20, [100.0 + place / 4 for place in range(60)]
    assert [len(list(check(scattered))) for check in (noisy, drift)] == [1, 0]
    assert [finding.id for finding in drift(rising)] == ["drift"]
