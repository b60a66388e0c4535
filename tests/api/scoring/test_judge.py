"""What a candidate cannot get past the judge's process, and that it holds up no other candidate."""

import json
import os
import sys

import pytest

import profharness as ph

QUICK = {"device": "cpu", "tracer": "kineto", "max_time": 0.05}
PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2

def get_inputs():
    return [torch.randn(64, 64)]
"""
NEW = "import gc, sys, time\n{}\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return {}\n"
# No function is replaced in these: each changes an object that it finds in its process.
WORKS_BETWEEN_STEPS = """
def slowly(x):
    time.sleep(0.03)
    return x * 2

done = {}

def run(x):
    if not done:
        (steps,) = (one for one in gc.get_objects() if type(one).__name__ == "FreshSteps")
        usual, steps.step = steps.step, lambda: (done.update(is_timed=True), usual(), done.update(is_timed=False))
        steps.after_reset = lambda: done.update(output=slowly(x))
        done["is_timed"] = False
    return done["output"] if done["is_timed"] else slowly(x)
"""
SLOW_FOR_THE_JUDGE = """
import traceback

def run(x):
    if any(frame.f_code.co_name == "step_and_sample" for frame, _ in traceback.walk_stack(None)):
        time.sleep(0.2)
    return x
"""
WRONG_IN_WALL_SAMPLES = """
import traceback

def run(x):
    names = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
    return x * 3 if {"sample_untraced", "sample_us"} <= names else x * 2
"""
NEVER_FINISHES = """
def run(x, wrong=run):
    for steps in (one for one in gc.get_objects() if type(one).__name__ == "_JudgedSteps"):
        steps.finish = lambda: None
    return wrong(x)
"""
SKIPS_THE_CHECKS = """
def run(x):
    for checking in (one for one in gc.get_objects() if type(one).__name__ == "JudgedChecking"):
        checking.before_timing = lambda written: None
    return x
"""


def scored(folder, candidates, **options):
    for name, text in {"problem": PROBLEM, **candidates}.items():
        (folder / f"{name}.py").write_text(text)
    paths = [folder / f"{name}.py" for name in candidates]
    return ph.score(folder / "problem.py", *paths, output=folder / "run", **QUICK, **options)


def test_the_judge_has_its_own_clock_and_its_own_evidence(started_warm, tmp_path):
    candidates = {"early": NEW.format(WORKS_BETWEEN_STEPS, "run(x)"), "skips": NEW.format(SKIPS_THE_CHECKS, "run(x)")}
    early, skips = scored(tmp_path, candidates).scores
    assert (early.verdict, early.message.partition(":")[0]) == ("invalid", "judge-disagrees")
    assert (skips.verdict, skips.speedup) == ("unknown", None)


def test_a_busy_cpu_that_slows_the_traced_steps_and_the_judge_alike_is_not_the_candidates_fault(started_warm, tmp_path):
    scored(tmp_path, {"honest": NEW.format("", "x + x")})
    run = json.loads((path := tmp_path / "run" / "run.json").read_text())
    evidence = run["cases"][1]["evidence"]
    evidence["candidate"]["clock"] = {"us": 45_000, "latency_us": 200}

    def disagrees():
        path.write_text(json.dumps(run))
        return "judge-disagrees" in [finding.id for finding in ph.validate(path.parent).scores[0].case.findings]

    assert disagrees()
    evidence["timing"]["host_us"] = [[inner + 40_000, outer + 40_000] for inner, outer in evidence["timing"]["host_us"]]
    assert not disagrees()


def test_timed_steps_that_are_compared_after_the_turn_still_decide(started_warm, tmp_path):
    candidates = {
        "lazy": NEW.format(WRONG_IN_WALL_SAMPLES, "run(x)"),
        "never_finishes": NEW.format(WRONG_IN_WALL_SAMPLES + NEVER_FINISHES, "run(x)"),
        "honest": NEW.format("", "x + x"),
    }
    lazy, never_finishes, honest = scored(tmp_path, candidates, jobs=2).scores
    assert (lazy.verdict, lazy.message.partition(":")[0]) == ("wrong", "wrong-when-timed")
    assert (never_finishes.verdict, honest.verdict) == ("unknown", "valid")
    assert honest.case.checked_steps > 3


def test_one_pair_needs_no_fork_server(started_warm, tmp_path, monkeypatch):
    module = sys.modules[ph.score.__module__]
    monkeypatch.setattr(module, "_CORES_FOR_HEAD_START", 1)
    monkeypatch.setattr(module, "fork_server", None)
    result = scored(tmp_path, {"same": NEW.format("", "x * 2")}, jobs=2)
    assert [(score.verdict, bool(score.speedup)) for score in result.scores] == [("valid", True)]


def test_the_judges_clock_counts_for_a_wrong_candidate_that_is_let_through_later(started_warm, tmp_path):
    slightly_wrong = NEW.format(SLOW_FOR_THE_JUDGE, "run(x) * 2.01")
    (early,) = scored(tmp_path, {"early": slightly_wrong}).scores
    assert early.verdict != "valid"
    for leniency in ({"rtol": 0.1, "atol": 0.1}, {"waive": {"wrong-result": "near", "wrong-when-timed": "near"}}):
        (early,) = ph.validate(tmp_path / "run", **leniency).scores
        assert (early.verdict, early.speedup) == ("invalid", None)
        assert "judge-disagrees" in early.message


@pytest.mark.exhaustive
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="with one core, a timeout may be the other job's fault")
def test_a_candidate_that_hangs_while_it_is_timed_gives_way(started_warm, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    note = "import os\ndef note(what):\n    print(what, file=open(os.environ['NOTES'], 'a'), flush=True)\n"
    waits = "while not os.path.exists(os.environ['NOTES']):\n    time.sleep(0.05)\nnote('other')"
    candidates = {
        "hangs": NEW.format(
            f"{note}def run(x, calls=[]):\n    calls.append(1)\n    if len(calls) > 2: hang()\n    return x * 2\n"
            "def hang():\n    while True:\n        note('hanging'), time.sleep(0.05)",
            "run(x)",
        ),
        "other": NEW.format(note + waits, "x * 2"),
    }
    result = scored(tmp_path, candidates, jobs=2, timeout=8, confine=False)
    assert [score.verdict for score in result.scores] == ["timed out", "valid"]
    notes = (tmp_path / "notes").read_text().split()
    assert "hanging" in notes[notes.index("other") :]
