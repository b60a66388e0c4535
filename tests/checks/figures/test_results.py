"""What a case says of its checked results."""

import math

import pytest

import profharness as ph
from profharness.model.stored.results import Compared, Difference
from support.checked_run import DISTANCE, OUTPUT, checked_run, entry


@pytest.fixture
def compiled(recording, tmp_path):
    return lambda **changes: ph.validate(checked_run(recording("rope_bwd"), tmp_path / "run", **changes)).cases[1]


def test_a_case_that_passes_reports_its_checked_steps_and_its_error(compiled):
    case = compiled()
    assert (case.verdict, case.results_checked, case.not_checked_reason) == ("valid", "timed steps", None)
    assert (case.checked_steps, case.max_abs_error, case.relative_error) == (12, 0.5, 0.002)
    assert (case.differentiated, case.warmup_end, case.sampling_end) == (["loss"], "steady", "precise")


def test_the_error_is_the_largest_on_any_values_like_the_workloads(compiled):
    def off_by(error):
        return Difference.of(
            OUTPUT, "right", "closeness", distance=DISTANCE.model_copy(update={"envelope": [(1, error)]})
        )

    entries = [entry("new values", off_by(0.7)), entry("extreme values", off_by(9))]
    assert compiled(entries=entries).max_abs_error == 0.7


def test_a_result_of_another_shape_has_an_infinite_error(compiled):
    case = compiled(entries=[entry("first values", Difference.of(OUTPUT, "wrong", "structure", remark="is missing"))])
    assert case.max_abs_error == case.relative_error == math.inf


RANDOM = Difference.of(OUTPUT, "undecided", "float64", obstacle="random", remark="it is random")


@pytest.mark.parametrize(
    ("changes", "checked", "reason"),
    [
        ({"limitation": "it sets fixed_inputs=True"}, "before timing", "fixed_inputs=True"),
        ({"entries": [entry("timed steps", RANDOM)]}, "before timing", "random"),
        ({"entries": [entry("timed steps", RANDOM), entry("first values", RANDOM)]}, "not checked", "random"),
        ({"entries": [Compared.of("timed steps", 0), Compared.of("first values", 0)]}, "not checked", "no result"),
        ({"entries": [Compared.without_results("timed steps", "oom", "undecided")]}, "before timing", "failed (oom)"),
    ],
)
def test_steps_that_were_not_compared_or_not_decided_do_not_count_as_checked(compiled, changes, checked, reason):
    case = compiled(**changes)
    assert (case.results_checked, case.checked_steps) == (checked, 0)
    assert reason in case.not_checked_reason


def test_format_1_has_no_checked_steps_and_no_errors(judged):
    eager, compiled, _ = judged("rope_bwd").cases
    assert (eager.results_checked, compiled.results_checked) == ("not checked", "before timing")
    assert "no such check" in compiled.not_checked_reason
    assert (compiled.verdict, compiled.max_abs_error) == ("valid", None)


def test_a_step_is_not_checked_in_any_format(judged):
    (step,) = judged("rope_bwd_accumulating").cases
    assert step.results_checked == "not checked"
    assert "Use a Call" in step.not_checked_reason
