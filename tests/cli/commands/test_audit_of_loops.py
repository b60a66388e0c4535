"""`audit` of training scripts that run on the CPU."""

import json
import sys

import pytest

import profharness as ph
from profharness.tools.audited_command import has_a_loop

TRAIN = """
import os, signal, sys, time
import torch

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.randn(64)

model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
began = last = time.time()
try:
    for step, batch in enumerate(torch.utils.data.DataLoader(Slow(), batch_size=8)):
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        now = time.time()
        took, last = now - last, now
        if step == 5:
            model.eval(), time.sleep(0.5), model.train()
        if step == 7:
            with torch.no_grad():
                time.sleep(0.1)
        if step == 12 and sys.argv[1:]:
            exec(sys.argv[1])
        assert "pydantic" not in sys.modules  # the script's Python may lack it
finally:
    open("checkpoint", "w")
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.py").write_text(TRAIN)
    return "main.py"


@pytest.mark.torch
@pytest.mark.slow
def test_a_slow_loader_is_found_and_the_script_is_ended_without_its_handlers(cli, script, tmp_path):
    done = cli("audit", "-o", "run", "--steps", 8, "--format", "json", "--", sys.executable, script, cwd=tmp_path)
    step, own = json.loads(done.stdout)["cases"]
    assert (done.returncode, step["id"], step["samples"], own["verdict"]) == (0, "training step", 6, "valid")
    assert "2 steps with evaluation" in step["summary"]
    assert step["flops"] == pytest.approx(2 * 8 * (2 * 64 * 32 + 3 * 32), abs=10)
    assert not (tmp_path / "checkpoint").exists()
    breakdown = ph.explain("run").cases[0].breakdown
    assert (breakdown.advice[0].id, breakdown.host[0].place.split()[0]) == ("loader", "main.py:10")
    assert {"*", "(optimizer)"} <= {share.name for share in breakdown.by_module}
    assert "data loader" in cli("explain", "run", cwd=tmp_path).stdout


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_script_that_is_interrupted_keeps_its_steps(cli_process, script, tmp_path):
    ctrl_c = "import psutil; psutil.Process().parent().parent().send_signal(signal.SIGINT); time.sleep(60)"
    done = cli_process("audit", "--format", "json", "--", sys.executable, script, ctrl_c, cwd=tmp_path)
    command, step, _ = json.loads(done.stdout)["cases"]
    assert (done.returncode, command["reason"]) == (3, "The command was interrupted.")
    assert (step["verdict"], step["samples"]) == ("valid", 8)


@pytest.mark.torch
@pytest.mark.exhaustive
def test_each_rank_has_its_step(script):
    result = ph.audit(
        [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", script], steps=8
    )
    assert [case.id for case in result.cases[::2]] == ["rank 0: training step", "rank 1: training step"]
    assert result.verdict == "valid"
    assert ph.explain(result, "rank 1: training").cases[0].breakdown.advice[0].id == "loader"


OWN_UPDATES = """
import time, torch

model = torch.nn.Linear(8, 1)
for _ in range(60):
    for _ in range(2):
        model(torch.randn(8, requires_grad=True)).backward()
    time.sleep(0.002)
    for weight in model.parameters():
        weight.data -= 0.01 * weight.grad
    model.zero_grad()
"""
LATER_OPTIMIZER = """
optimizer = torch.optim.SGD(model.parameters())
for _ in range(60):
    time.sleep(0.03)
    optimizer.step()
"""


@pytest.mark.torch
@pytest.mark.slow
def test_a_script_with_no_optimizer_has_steps_that_hold_their_micro_batches(tmp_path):
    step = ph.audit([sys.executable, "-c", OWN_UPDATES], steps=8, output=tmp_path / "run").cases[0]
    assert (step.id, step.verdict, step.samples) == ("training step", "valid", 8)
    assert min(step.samples_us) >= 2000


@pytest.mark.torch
@pytest.mark.slow
@pytest.mark.exhaustive
def test_backward_passes_before_the_first_optimizer_are_start_up(tmp_path):
    script = OWN_UPDATES.replace("60", "9") + LATER_OPTIMIZER
    step = ph.audit([sys.executable, "-c", script], steps=8, output=tmp_path / "run").cases[0]
    assert (step.samples, min(step.samples_us) >= 30_000) == (8, True)


def test_a_script_with_no_step_is_told_so(cli, tmp_path):
    done = cli("audit", "--steps", 5, "--", sys.executable, "-c", "print(1)", cwd=tmp_path)
    assert (done.returncode, "No repeating step was found" in done.stdout) == (3, True)


@pytest.mark.parametrize("flags", [["--steps", "0"], ["--steps", "5", "--trace-all"]])
def test_steps_that_cannot_be_timed_are_refused(cli, tmp_path, flags):
    done = cli("audit", *flags, "--", sys.executable, "-c", "", cwd=tmp_path)
    assert (done.returncode, "--steps" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    ("name", "text", "trains"),
    [
        ("main.py", "loss.backward(); scaler.step(optimizer); elapsed_time = 1", True),
        ("run.py", "SFTTrainer(model).train()", True),
        ("train.py", "from engine import main", True),
        ("main.py", "for epoch in range(9): loss.backward(); optimizer.step(); start.elapsed_time(stop)", True),
        ("main.py", "loss.backward(); optimizer.step(); start.elapsed_time(stop)", False),
        ("main.py", "do_bench(lambda: optimizer.step())", False),
        ("bench_training.py", "optimizer.step()", False),
        ("main.py", "y.backward(); env.step(action)", False),
    ],
)
def test_a_training_script_is_told_from_a_benchmark(tmp_path, name, text, trains):
    (tmp_path / name).write_text(text)
    assert has_a_loop(["python", str(tmp_path / name)]) is trains


@pytest.mark.torch
def test_a_closure_is_not_the_optimizers_time():
    import torch

    from profharness.measure.stack_sampler import _place_of

    def closure():
        return _place_of(sys._getframe())[0]

    assert torch.optim.SGD([torch.ones(1, requires_grad=True)]).step(closure) == "other Python"


@pytest.mark.parametrize("folder", ["/home/rich", "/envs/torch/lib/site-packages", "/projects/logging"])
def test_a_folder_that_is_named_like_a_library_hides_no_line(folder):
    from profharness.measure.stack_sampler import _place_of

    file, names = f"{folder}/loop.py", {"__name__": "loop", "_place_of": _place_of, "sys": sys}
    exec(compile("place = _place_of(sys._getframe())", file, "exec"), names)
    assert names["place"][:3] == ("other Python", file, 1)
