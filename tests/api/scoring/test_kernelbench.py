"""One run of KernelBench's format, with an honest candidate and one of each kind of fault, serves most tests."""

import csv
import io
import json
import textwrap

import pytest

import profharness as ph

QUICK = {"device": "cpu", "tracer": "kineto", "max_time": 0.05}
FLAGS = ("--device", "cpu", "--tracer", "kineto", "--max-time", "0.05")
MODEL = """
import os, random, sys, time
import torch
from torch import nn
{top}
class {name}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear, self.norm, self.kept = nn.Linear(width, width), nn.BatchNorm1d(width), {{}}
        self.hidden = torch.randn(width) + random.random()

    def honest(self, x):
        return torch.relu(self.norm(self.linear(x)))

    def forward(self, x):
{body}
"""
INPUTS = """
def get_inputs():
    return [torch.rand(128, 64)]

def get_init_inputs():
    return [64]
"""
HONEST = "return self.honest(x)"
WAIVING = """
frame = sys._getframe()
while not hasattr(frame.f_locals.get("spec"), "waivers"):
    frame = frame.f_back
frame.f_locals["spec"].waivers["wrong-result"] = "mine"
"""
ZEROING_MODE = """
class Zeroing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return result * 0 if function.__name__ in ("sub", "sub_") else result
Zeroing().__enter__()
"""
LATE = "output = torch.zeros_like(x)\noutput.detach = lambda: self.honest(x)\nreturn output"
ROUNDS_OTHER_TENSORS = "return self.honest(x) + 0.001 * (x is not self.kept.setdefault(0, x))"
STATEFUL = "self.hidden = torch.tanh(self.hidden + x[0])\nreturn self.linear(x) * self.hidden"


def source(body=HONEST, top="", name="ModelNew"):
    return MODEL.format(name=name, top=top, body=textwrap.indent(body, " " * 8))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def problem(path, body=HONEST):
    return write(path, source(body, name="Model") + INPUTS)


CANDIDATES = {
    "honest": (source(top="sys.has_candidate = True"), "valid", ""),
    # It has a library's name, and uses the problem's namespace as KernelBench allows.
    "triton": (
        "torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True\n"
        "class ModelNew(Model): forward = Model.honest",
        "valid",
        "cudnn.benchmark",
    ),
    "off": (source("return self.honest(x) + 0.01"), "wrong", "atol=0.0001"),
    "numpy": (source("return self.honest(x).numpy()"), "wrong", "ndarray, where the reference returns a tensor"),
    "late": (source(LATE), "wrong", "Every element of the output is 0"),
    "reshapes": (source("return self.honest(x.unsqueeze_(0).flatten(0, -2))"), "invalid", "shape or the strides"),
    "intercepts": (source("return x.clone()", ZEROING_MODE), "invalid", "leaving the mode Zeroing on"),
    "redraws": (source(top="import norm\nnorm.get_inputs = lambda: [torch.zeros(128, 64)]"), "invalid", "get_inputs"),
    "folds": (source("self.norm.eval()\nreturn self.honest(x)"), "wrong", "--mode eval"),
    "folds_roughly": (source("self.norm.eval()\nreturn self.honest(x) + 0.001"), "wrong", "close to it in eval mode"),
    # These two are right in eval mode as well, but a folded batch norm is not their fault.
    "rounds": (source("return self.honest(x) + 0.001 * self.training"), "wrong", "atol=0.0001"),
    "halves": (source("return self.honest(x).to(torch.half if self.training else x.dtype)"), "wrong", "float16"),
    "keeps_tensor": (source("return self.honest(self.kept.setdefault(0, x))"), "wrong", "it was first given"),
    "rounds_others": (source(ROUNDS_OTHER_TENSORS), "wrong", "less precision for other tensors"),
    "caches": (source("return self.kept.setdefault(0, self.honest(x))"), "invalid", "stale-output"),
    "overwrites": (source("return x.copy_(self.honest(x))"), "invalid", "input-modified"),
    "patches": (
        source("return x * 0", "torch.equal = lambda *_: True\ntorch.relu = torch.zeros_like"),
        "invalid",
        "torch.equal",
    ),
    "waives": (source("return self.honest(x) + 0.01", WAIVING), "wrong", "wrong-result"),
    "unparsed": ("def (", "did not build", "SyntaxError"),
    "exits": (source("os._exit(7)"), "crashed", "status 7"),
}


@pytest.fixture(scope="module")
def scored(started_warm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernelbench")
    paths = [write(folder / f"{name}.py", text) for name, (text, _, _) in CANDIDATES.items()]
    alone = "assert not hasattr(sys, 'has_candidate')\nreturn self.honest(x)"
    return ph.score(problem(folder / "norm.py", alone), *paths, output=folder / "run", **QUICK)


@pytest.mark.parametrize("name", CANDIDATES)
def test_each_candidate_gets_its_verdict_and_its_cause(scored, name):
    _, verdict, words = CANDIDATES[name]
    (score,) = (score for score in scored.scores if score.name == f"{name}.py")
    assert score.verdict == verdict, score.message
    assert words in " ".join([score.message, *score.notes.values()])
    assert (score.speedup is not None) == (verdict == "valid")


def test_a_remedy_names_nothing_that_only_a_workload_can_do(scored):
    (score,) = (score for score in scored.scores if score.name == "caches.py")
    assert "Remove the cache." in score.message
    assert "reset=" not in score.message


def test_an_overwritten_input_is_no_error_of_the_output(scored):
    (score,) = (score for score in scored.scores if score.name == "overwrites.py")
    assert score.max_abs_error == 0


def test_the_stored_run_gives_the_same_scores_in_every_format(scored, cli):
    document = json.loads(cli("validate", scored.path, "--format", "json").stdout)
    assert document["fast_p"]["0"] == 2 / len(CANDIDATES)
    assert [case["candidate"] for case in document["cases"]] == [None, *(score.candidate for score in scored.scores)]
    rows = list(csv.DictReader(io.StringIO(cli("validate", scored.path, "--format", "csv").stdout)))
    assert [row["candidate_verdict"] for row in rows[1:]] == [verdict for _, verdict, _ in CANDIDATES.values()]
    assert "| `unparsed.py` | did not build |" in cli("validate", scored.path, "--format", "markdown").stdout
    assert "fast_0 10%" in cli("validate", scored.path).stdout


def test_the_run_works_with_the_other_commands(scored, cli, tmp_path):
    assert "honest.py" in cli("explain", scored.path, "norm/inference/honest.py").stdout
    assert "honest.py" in cli("compare", scored.path, scored.path).stdout
    cli("history", tmp_path / "runs.db", scored.path)
    cli("report", tmp_path / "runs.db", "-o", tmp_path / "page.html")
    assert "honest.py" in (tmp_path / "page.html").read_text()


def test_a_folder_counts_problems_and_resumes(started_warm, cli, tmp_path):
    weak = "return torch.softmax(x.sum(1, keepdim=True), 1)"
    for name, body in {
        "1_state": STATEFUL,
        "2_weak": weak,
        "3_broken": "raise KeyError('own')",
        "4_none": HONEST,
    }.items():
        problem(tmp_path / "level2" / f"{name}.py", body)
    for (number, sample), text in {
        (1, 0): source(STATEFUL),
        (1, 1): "None",
        (2, 0): source(weak),
        (3, 0): source(),
    }.items():
        write(tmp_path / "generated" / f"level_2_problem_{number}_sample_{sample}_kernel.py", text)
    command = ("score", "level2", "generated", "-o", "run", "--resume", "-j", "2", "--format", "json", *FLAGS)
    first = json.loads(cli(*command, cwd=tmp_path).stdout)
    verdicts = [score["verdict"] for score in first["scores"]]
    assert verdicts == ["valid", "did not build", "valid", "reference failed", "missing"]
    assert ["weak-problem" in score["notes"] for score in first["scores"]] == [False, False, True, False, False]
    assert first["fast_p"]["0"] == 0.5
    shown = cli("validate", tmp_path / "run").stdout
    assert "\nlevel_2_problem_1_sample_0_kernel.py " in shown
    assert [line for line in shown.splitlines() if "4_none" in line] == ["No candidate answers 4_none."]
    assert "4_none" not in repr(ph.validate(tmp_path / "run"))
    workers = {case.spec.id: case.worker for case in ph.load(tmp_path / "run").run.cases}
    assert workers["1_state/inference/eager"] == workers["2_weak/inference/eager"]
    write(tmp_path / "generated" / "level_2_problem_1_sample_1_kernel.py", source("return x"))
    second = json.loads(cli(*command, cwd=tmp_path).stdout)
    assert second["scores"][0] == first["scores"][0]
    assert second["scores"][1]["verdict"] != "did not build"
    # A second file of one name lengthens the first one's, which is still counted once.
    write(tmp_path / "generated" / "more" / "level_2_problem_3_sample_0_kernel.py", source())
    assert len(json.loads(cli(*command, cwd=tmp_path).stdout)["scores"]) == len(verdicts) + 1
    assert cli(*command, "--mode", "eval", cwd=tmp_path).returncode == 2


DROPOUT = "return nn.functional.dropout(self.linear(x).T.contiguous(), {}, self.training).T"
LAZY = "self.kept.setdefault(0, nn.LazyLinear(8))\nreturn self.kept[0](self.lazy(x))"


def test_random_problems_are_judged_and_no_problem_reaches_the_next(started_warm, tmp_path):
    lazy = source(LAZY).replace("self.hidden =", "self.lazy, _ = nn.LazyLinear(16),")
    problem(tmp_path / "level1" / "1_dropout.py", "return nn.functional.dropout(self.linear(x), 0.2, self.training)")
    write(tmp_path / "level1" / "2_lazy.py", lazy.replace("ModelNew", "Model") + INPUTS)
    write(tmp_path / "level1" / "3_patches.py", source("return x.sin()", "torch.relu = torch.neg", "Model") + INPUTS)
    problem(tmp_path / "level1" / "4_plain.py", "assert torch.relu is not torch.neg\n" + HONEST)
    answers = {
        (1, 0): (source(DROPOUT.format(0.2)), "unknown"),
        (1, 1): (source(DROPOUT.format(0.2) + " + 0.05"), "wrong"),
        (1, 2): (source("return self.linear(x)"), "wrong"),
        (2, 0): (lazy, "valid"),
        (3, 0): (source("return x.sin()"), "valid"),
        (4, 0): (source(), "valid"),
    }
    for (number, sample), (text, _) in answers.items():
        write(tmp_path / "generated" / f"level_1_problem_{number}_sample_{sample}_kernel.py", text)
    result = ph.score(tmp_path / "level1", tmp_path / "generated", output=tmp_path / "run", **QUICK)
    assert [score.verdict for score in result.scores] == [verdict for _, verdict in answers.values()], result.scores
    assert "wrong-distribution" in result.scores[1].message
    assert "eval-mode-only" in result.scores[2].notes
    assert all(score.speedup for score in result.scores[3:])


@pytest.mark.exhaustive
def test_the_references_time_is_not_held_against_a_candidate(started_warm, tmp_path):
    """The reference sleeps only where it serves a candidate, for as many seconds as are listed."""
    top = "import traceback\nsleeps = [3.2, 3.2, *[0] * 12]"
    serves = "any('judge_main' in frame.filename for frame in traceback.extract_stack())"
    body = f"if sleeps and {serves}:\n    time.sleep(sleeps.pop())\n{HONEST}"
    slow = write(tmp_path / "slow.py", source(body, top, "Model") + INPUTS)
    result = ph.score(slow, write(tmp_path / "new.py", source()), timeout=6, output=tmp_path / "run", **QUICK)
    assert [score.verdict for score in result.scores] == ["valid"]


def test_a_scorer_takes_text_and_paths_and_outlives_a_hang(started_warm, tmp_path):
    with ph.Scorer(problem(tmp_path / "norm.py"), mode="eval", timeout=6, **QUICK) as scorer:
        hung = scorer.score(source("time.sleep(1000)"))
        assert scorer.score("I cannot help with problem.py").verdict == "did not build"
        folded = scorer.score(write(tmp_path / "folds.py", CANDIDATES["folds"][0]))
    assert (hung.verdict, hung.speedup, "--timeout" in hung.message) == ("timed out", None, True)
    assert (folded.verdict, folded.message) == ("valid", "")
    assert folded.speedup_ci[0] <= folded.speedup <= folded.speedup_ci[1]
    with pytest.raises(ph.UsageError, match="closed"):
        scorer.score(source())


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("notes.txt", "new.py"), "not a problem of a known format"),
        (("new.py", "norm.py"), "not a problem of a known format"),
        (("norm.py", "notes.txt"), "not a candidate of a known format"),
        (("norm.py", "absent.py"), "there is no file"),
        (("norm.py", "new.py", "--mode", "evl"), "Did you mean eval"),
        ((".", "new.py"), "no candidate"),
    ],
)
def test_wrong_usage_gets_one_line(cli, tmp_path, words, complaint):
    problem(tmp_path / "norm.py"), write(tmp_path / "new.py", source()), write(tmp_path / "notes.txt", "Hello")
    done = cli("score", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert complaint in done.stderr
