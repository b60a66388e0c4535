"""Every name that the user docs of the release show still exists."""

import inspect
import json
import sqlite3
import sys
from contextlib import closing
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from unittest import mock

import pytest
import typer

import profharness as ph
from profharness.cli import app
from profharness.cli.config_table import KEYS
from profharness.inline.pytest_plugin import pytest_addoption
from profharness.model.judged.finding import FINDING_IDS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DOCUMENTED = tomllib.loads((Path(__file__).parent / "c4fa4b1" / "documented.toml").read_text())
NEED_TORCH = ("MeasurementWarning", "do_bench", "versus")


def with_marks(names):
    return [pytest.param(name, marks=[pytest.mark.torch] if name in NEED_TORCH else []) for name in names]


def missing(documented, present):
    return [name for name in documented.split() if name not in present]


@pytest.mark.parametrize("name", with_marks(DOCUMENTED["exports"].split()))
def test_a_name_is_exported(name):
    assert hasattr(ph, name)


@pytest.mark.parametrize("name", with_marks(DOCUMENTED["calls"]))
def test_a_callable_takes_its_arguments(name):
    if hasattr(record := attrgetter(name)(ph), "model_rebuild"):  # pydantic makes a signature on first use
        record.model_rebuild()
    call, signature = DOCUMENTED["calls"][name], inspect.signature(attrgetter(name)(ph))
    assert missing(call["keywords"], signature.parameters) == []
    for count in call["positional"]:
        signature.bind(*range(count))  # raises if the call no longer fits


def test_a_workload_takes_its_options():
    options = dict.fromkeys(DOCUMENTED["workload_options"].split(), ())
    assert ph.workload(rows=[1, 2], **options)(lambda rows: None).grid == {"rows": [1, 2]}


def test_results_have_their_attributes(judged, recording):
    result = judged("rope_bwd")
    objects = {
        "result": result,
        "comparison": ph.compare(result, result),
        "recording": ph.load(recording("rope_bwd")),
        "score": ph.Score(problem="problem", name="candidate.py", verdict="valid"),
    }
    for name, thing in objects.items():
        assert missing(DOCUMENTED["attributes"][name], dir(thing)) == []


@pytest.mark.torch
def test_results_from_the_users_own_process_have_their_attributes():
    import torch

    x = torch.randn(32, 32)
    assert missing(DOCUMENTED["attributes"]["versus"], dir(ph.versus(torch.sin, torch.sin, x))) == []
    assert missing(DOCUMENTED["attributes"]["do_bench"], dir(ph.do_bench(x.sin, rep=10))) == []


@pytest.mark.parametrize("name", DOCUMENTED["commands"])
def test_a_command_takes_its_flags(name):
    command = typer.main.get_command(app).commands[name]
    assert missing(DOCUMENTED["commands"][name], [flag for option in command.params for flag in option.opts]) == []


@pytest.mark.parametrize("name", DOCUMENTED["formats"].split())
def test_a_format_is_written(cli, recording, name):
    done = cli("report", recording("rope_bwd"), "--format", name)
    assert done.returncode == 0
    assert "rope" in done.stdout


def test_pytest_takes_its_flags():
    parser = mock.Mock()
    pytest_addoption(parser)
    flags = [call.args[0] for call in parser.getgroup().addoption.call_args_list]
    assert missing(DOCUMENTED["pytest_flags"], flags) == []


def test_pyproject_takes_its_keys():
    assert missing(DOCUMENTED["pyproject_keys"], KEYS) == []


def test_every_finding_exists_and_can_be_waived_as_before(recording):
    assert missing(DOCUMENTED["findings"], FINDING_IDS) == []
    waivable = missing(DOCUMENTED["findings"], DOCUMENTED["unwaivable_findings"].split())
    assert ph.validate(recording("rope_bwd_accumulating"), waive=dict.fromkeys(waivable, "meant")).verdict == "valid"


@pytest.mark.parametrize("kind", ["workloads", "executors"])
def test_what_is_built_in_keeps_its_names_and_settings(kind):
    """This reads what `list` shows without torch, which another test compares with the code."""
    built_in = json.loads((files("profharness.api") / "built_in.json").read_text())
    settings = {entry["name"]: entry.get("settings", {}) for entry in built_in[kind]}
    for name, documented in DOCUMENTED[kind].items():
        assert missing(documented, settings[name]) == []
    assert missing(DOCUMENTED["suites"], built_in["suites"]) == []


def test_a_new_history_has_its_columns(cli, recording, tmp_path):
    cli("history", tmp_path / "runs.db", recording("rope_bwd"))
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        for table, documented in DOCUMENTED["history"].items():
            columns = [column[0] for column in db.execute(f"select * from {table}").description]
            assert missing(documented, columns) == []
