"""`atol` and `rtol`: where they come from, and which wins."""

import json

import pytest

import profharness as ph
from profharness.store.merge import merge
from support.checked_run import checked_run


def applied(done):
    case = json.loads(done.stdout)["cases"][1]
    return case["atol"], case["rtol"]


@pytest.mark.parametrize(
    ("call", "flags", "expected"),
    [
        ({}, [], (1, 2)),
        ({"atol": 3}, [], (3, 2)),
        ({"atol": 3, "rtol": 4}, ["--atol", "5"], (5, 4)),
        ({"atol": 3, "rtol": 4}, ["--rtol", "0"], (3, 0)),
    ],
)
def test_a_flag_wins_over_the_call_and_the_call_over_the_project(cli, recording, tmp_path, call, flags, expected):
    run = checked_run(recording("rope_bwd"), tmp_path / "run", tolerance=call)
    (tmp_path / "pyproject.toml").write_text("[tool.profharness]\natol = 1\nrtol = 2.0\n")
    assert applied(cli("validate", run, *flags, "--format", "json", cwd=tmp_path)) == expected


def test_a_run_keeps_the_tolerance_that_it_was_measured_with(cli, started_warm, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.profharness]\nrtol = 2\n")
    command = "profile gelu -e eager --pass inference --device cpu --tracer kineto --max-time 0.05 -o run"
    cli(*command.split(), "--atol", "1", cwd=tmp_path)
    (tmp_path / "pyproject.toml").unlink()
    cli(*command.split(), "--resume", cwd=tmp_path)
    (case,) = ph.load(tmp_path / "run").run.cases
    assert (case.spec.tolerance.atol, case.spec.tolerance.rtol, case.spec.default_tolerance.rtol) == (1, None, 2)


def test_a_history_judges_a_run_with_the_flags(cli, recording, tmp_path):
    cli("history", tmp_path / "runs.db", checked_run(recording("rope_bwd"), tmp_path / "run"), "--atol", "0.6")
    assert applied(cli("report", tmp_path / "runs.db", "--format", "json")) == (0.6, None)


def test_format_1_keeps_its_verdicts_and_says_that_it_takes_no_tolerance(cli, recording, judged):
    run = recording("rope_bwd")
    assert ph.validate(run, atol=0).cases == judged("rope_bwd").cases
    words = "atol and rtol cannot be applied to 2 cases whose errors were not stored"
    assert words in cli("validate", run, "--atol", "0").stdout
    assert words in cli("validate", run, "--atol", "0", "--format", "csv").stderr
    assert any(words in remark for remark in ph.compare(run, run, rtol=0.1).remarks)


def test_a_merged_run_of_both_formats_applies_it_to_the_cases_of_format_2(recording, tmp_path):
    new = checked_run(recording("rope_bwd"), tmp_path / "new")
    stored = json.loads((new / "run.json").read_text())
    stored["cases"] = [case | {"spec": case["spec"] | {"params": {"new": "1"}}} for case in stored["cases"]]
    (new / "run.json").write_text(json.dumps(stored))
    result = ph.validate(merge([recording("rope_bwd"), new], tmp_path / "both"), atol=1)
    assert [(case.checked_steps, case.atol) for case in result.cases] == [(0, None)] * 3 + [(12, 1)] * 3
    assert "cannot be applied to 2 cases" in result.remarks[-1]


@pytest.mark.parametrize("command", ["profile gelu", "validate run", "compare a b", "report run"])
@pytest.mark.parametrize(("name", "value"), [("atol", "-1"), ("rtol", "nan"), ("atol", "inf")])
def test_a_negative_or_not_finite_tolerance_is_a_usage_error(cli, recording, tmp_path, command, name, value):
    for link in ("run", "a", "b"):
        (tmp_path / link).symlink_to(recording("rope_bwd"))
    done = cli(*command.split(), f"--{name}", value, cwd=tmp_path)
    assert done.returncode == 2
    assert f"{name} must be a finite number that is zero or more" in done.stderr


@pytest.mark.parametrize("line", ["atol = -1", "rtol = nan", 'atol = "1e-3"'])
def test_a_wrong_tolerance_in_the_project_names_the_file(cli, recording, tmp_path, line):
    (tmp_path / "pyproject.toml").write_text(f"[tool.profharness]\n{line}\n")
    done = cli("validate", recording("rope_bwd"), cwd=tmp_path)
    assert done.returncode == 2
    assert f"pyproject.toml: {line[:4]}" in done.stderr


def test_a_trace_takes_none(trace_file):
    with pytest.raises(ph.UsageError, match="holds no results"):
        ph.validate(trace_file("awkward_nodes"), atol=1)
