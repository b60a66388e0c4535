"""Every report says what a case's figures rest on."""

import csv
import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

import profharness as ph
from profharness.cli.output import show_result
from profharness.reports.exports import export_comparison, export_results, schema_of
from profharness.reports.terminal.pytest_table import rounds_table
from profharness.store.history import read_runs
from support.checked_run import checked_run

REASON = "the workload sets fixed_inputs=True"
SENTENCES = [f"were not checked: {REASON}", "Warm-up gave up before the times were level", "Differentiated: loss"]


@pytest.fixture(scope="module")
def result(recording, tmp_path_factory):
    """Compile has fixed inputs and gave up its warm-up. Thunder was checked."""
    timing = {"warmup_end": "not level", "sampling_end": "time limit"}
    folder = tmp_path_factory.mktemp("checked") / "run"
    return ph.validate(checked_run(recording("rope_bwd"), folder, limitation=REASON, timing=timing), atol=0.75)


@pytest.fixture
def table_of(capsys, monkeypatch):
    def printed(result):
        monkeypatch.setenv("COLUMNS", "100")
        show_result(result, "table", verbose=False)
        return capsys.readouterr().out

    return printed


def rows_of(text, executor):
    return [" ".join(line.split()) for line in text.splitlines() if line.startswith(f"{executor} ")]


def test_the_table_shows_checks_errors_and_intervals_without_verbose(result, table_of):
    text = table_of(result)
    low, high = result.cases[2].speedup_ci
    assert rows_of(text, "thunder")[1] == f"thunder {low:.2f} to {high:.2f} 12 0.5 0.002 0.75 precise"
    assert rows_of(text, "compile")[1].endswith("not checked 0.5 0.002 0.75 time limit")
    assert [sentence for sentence in SENTENCES if sentence not in text] == []


def test_no_difference_fits_in_100_columns_and_a_speed_up_by_wall_time_is_explained(result, table_of):
    eager, compiled, thunder = result.cases
    compiled = compiled.model_copy(update={"speedup": 1.01, "speedup_ci": (0.99, 1.03)})
    changed = result.model_copy(
        update={"cases": [eager, compiled, thunder.model_copy(update={"speedup_clock": "wall"})]}
    )
    text = table_of(changed)
    assert rows_of(text, "compile")[0].endswith("no difference")
    assert rows_of(text, "eager")[0].endswith("1.00x")
    assert "cold L2, speed-up by span time\n" in text
    assert "thunder: The speed-up is by wall time" in text
    assert "| no difference | 0.990 to 1.030 |" in export_results([changed], "markdown")


def test_markdown_junit_explain_and_the_fixtures_table_have_the_same_sentences(result, cli):
    explained = cli("explain", result.path, "rope", "-e", "compile", "--kernels").stdout
    texts = [export_results([result], form).replace("\\", "") for form in ("markdown", "junit")]
    for text in (*texts, explained, rounds_table(result.cases, width=300)):
        assert [sentence for sentence in [*SENTENCES, "time limit", "not checked"] if sentence not in text] == []


def test_the_exports_for_programs_have_the_same_fields(result):
    expected = {
        "results_checked": "before timing",
        "not_checked_reason": REASON,
        "max_abs_error": "0.5",
        "relative_error": "0.002",
        "atol": "0.75",
        "warmup_end": "not level",
        "sampling_end": "time limit",
    }
    document = json.loads(export_results([result], "json"))
    jsonschema.validate(document, json.loads(schema_of("result")))
    in_csv = list(csv.DictReader(io.StringIO(export_results([result], "csv"))))[1]
    junit = ElementTree.fromstring(export_results([result], "junit")).findall("*/testcase")[1]
    for row in (
        document["cases"][1],
        in_csv,
        {entry.get("name"): entry.get("value") for entry in junit.iter("property")},
        json.loads(export_results([result], "pytest-benchmark"))["benchmarks"][1]["extra_info"],
        result.to_dataframe().iloc[1],
    ):
        assert {name: str(row[name]) for name in expected} == expected
        assert "loss" in row["differentiated"]
    assert tuple(document["cases"][1]["speedup_ci"]) == result.cases[1].speedup_ci
    assert (float(in_csv["speedup_ci_low"]), float(in_csv["speedup_ci_high"])) == result.cases[1].speedup_ci


def test_a_comparison_says_which_side_was_not_checked(result, judged):
    comparison = ph.compare(judged("rope_bwd"), result)
    assert [case.results_checked for case in comparison.cases] == ["timed steps", "before timing", "timed steps"]
    assert "not checked in 3 of the cases of A and 1 of the cases of B" in export_comparison(comparison, "markdown")


def test_a_released_history_says_of_its_cases_what_their_run_says(tmp_path):
    release = Path(__file__).parents[1] / "released" / "a4811d2"
    (stored,) = read_runs(Path(shutil.copy(release / "history.sqlite", tmp_path)))
    kept, judged = (
        [(case.results_checked, case.not_checked_reason) for case in run.cases]
        for run in (stored, ph.validate(release / "run"))
    )
    assert kept == judged
    assert kept[0][0] == "not checked"
