"""A run knows its code, so results of old and new code are never mixed."""

import json
import subprocess
import sys

import pytest

import profharness as ph
from profharness.model.redaction import redacted_command, without_environment
from profharness.store import folder
from profharness.tools import processes

QUICK = {"device": "cpu", "tracer": "kineto", "max_time": 0.05}
WORKLOAD = """
import torch, profharness as ph
from sizes_of_the_test import ROWS

@ph.workload(executors="eager")
def sine():
    return ph.Call(torch.sin, torch.randn(ROWS, 64))
"""
MODEL = """
import torch
{top}
class {name}(torch.nn.Module):
    def forward(self, x):
        return x * FACTOR

def get_inputs():
    return [torch.randn(64, 64)]

def get_init_inputs():
    return []
"""
pytestmark = pytest.mark.usefixtures("started_warm")


def git(folder, *words):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


def test_an_edited_import_is_measured_again_and_the_commit_is_shown(tmp_path, cli):
    bench, sizes = tmp_path / "bench.py", tmp_path / "sizes_of_the_test.py"
    bench.write_text(WORKLOAD)
    sizes.write_text("ROWS = 64")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(tmp_path, *words)
    commit = git(tmp_path, "rev-parse", "HEAD")
    before = ph.profile(bench, output=tmp_path / "before", label="small", **QUICK)
    assert (before.code.commit, before.code.is_dirty) == (commit, False)
    first = ph.profile(bench, output=tmp_path / "run", **QUICK)
    assert ph.profile(bench, output=first.path, resume=True, **QUICK).cases == first.cases
    sizes.write_text("ROWS = 640")
    again = ph.profile(bench, output=first.path, resume=True, **QUICK)
    assert (again.cases[0].io_bytes, again.code.is_dirty) == (10 * first.cases[0].io_bytes, True)
    assert "sizes_of_the_test.py was edited" in again.remarks[0]
    printed = " ".join(cli("compare", before.path, again.path).stdout.split())
    assert f"of {commit[:7]} small" in printed
    assert f"of {commit[:7]}-dirty" in printed
    assert "10 times the IOBytes" in printed
    assert commit[:7] in cli("history", tmp_path / "runs.db", before.path).stdout


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{name}.py" for name in ("problem", "old", "new", "factor_of_the_test")]
    tops = "FACTOR = 2", "from factor_of_the_test import FACTOR", "FACTOR = 3"
    for path, top, name in zip(paths, tops, ("Model", "ModelNew", "ModelNew"), strict=False):
        path.write_text(MODEL.format(top=top, name=name))
    paths[-1].write_text("FACTOR = 2")
    return paths


def test_an_edited_problem_takes_its_old_candidates_verdicts_with_it(files, tmp_path):
    problem, old, new, _ = files
    assert ph.score(problem, old, output=tmp_path / "run", **QUICK).scores[0].verdict == "valid"
    problem.write_text(problem.read_text().replace("FACTOR = 2", "FACTOR = 3.0"))
    scores = ph.score(problem, new, output=tmp_path / "run", resume=True, **QUICK).scores
    assert {score.name: score.verdict for score in scores} == {"old.py": "wrong", "new.py": "valid"}


def test_a_candidate_whose_import_was_edited_is_scored_again_and_the_history_follows(files, tmp_path, cli):
    problem, old, _, factor = files
    ph.score(problem, old, output=tmp_path / "run", **QUICK)
    cli("history", tmp_path / "runs.db", tmp_path / "run")
    factor.write_text("FACTOR = 30")
    assert ph.score(problem, old, output=tmp_path / "run", resume=True, **QUICK).scores[0].verdict == "wrong"
    printed = cli("history", tmp_path / "runs.db", tmp_path / "run").stdout
    assert "1 updated" in printed
    assert "1 invalid" in printed


def test_a_scorer_refuses_an_edited_problem(files):
    problem, old, *_ = files
    with ph.Scorer(problem, **QUICK) as scorer:
        problem.write_text(problem.read_text() + "\nFACTOR = 3")
        with pytest.raises(ph.UsageError, match="has been edited"):
            scorer(old)


def test_only_one_command_measures_into_a_folder(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with folder.locked(tmp_path), pytest.raises(ph.UsageError, match="another command is measuring"):
        ph.profile("rope", output=tmp_path, resume=True)


def test_a_relative_python_path_holds_in_a_worker(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/sizes_of_the_test.py").write_text("ROWS = 64")
    (tmp_path / "bench.py").write_text(WORKLOAD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "library")
    command = [sys.executable, "-m", "profharness", "profile", "bench.py", "--tracer", "kineto"]
    printed = subprocess.check_output([*command, "--device", "cpu", "--max-time", "0.05", "--format", "json"])
    assert json.loads(printed)["verdict"] == "valid"


def test_only_an_abandoned_scratch_folder_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(processes.tempfile, "tempdir", str(tmp_path))
    for name in ("profharness-killed", "profharness-my-runs"):
        (tmp_path / name).mkdir()
    (tmp_path / "profharness-killed/.profharness-scratch").touch()
    with processes.scratch_folder() as in_use:
        processes._remove_abandoned.__wrapped__(tmp_path)
        assert set(tmp_path.iterdir()) == {in_use, tmp_path / "profharness-my-runs"}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("python a.py --hf-token=abc --api_key abc", "python a.py --hf-token=*** --api_key ***"),
        ("env HF_TOKEN=abc AWS_SECRET_ACCESS_KEY=abc python", "env HF_TOKEN=*** AWS_SECRET_ACCESS_KEY=*** python"),
        ("--data https://me:abc@example.com/x", "--data https://***@example.com/x"),
        ("-p tokens=64 --tokenizer gpt2 --max-tokens=9", "-p tokens=64 --tokenizer gpt2 --max-tokens=9"),
    ],
)
def test_secrets_are_removed_from_a_command(typed, stored):
    assert redacted_command(typed.split()) == stored.split()
    assert redacted_command(["sh", "-c", typed]) == ["sh", "-c", stored]


def test_the_environment_is_removed_from_a_message(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    message = "assert 'hf_0123456789' == ''\n +  where get = environ({'HOME': '/home', 'KEY': 'abc'}).get"
    assert without_environment(message) == "assert '***' == ''\n +  where get = environ(***)"
