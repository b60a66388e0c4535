"""`audit` of a training script, and of one that generates, on a GPU."""

import sys

import pytest

import profharness as ph

pytestmark = pytest.mark.gpu

TRAIN = """
import sys, time
import torch

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(4))).to("cuda", torch.bfloat16)
optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-4), torch.randn(8192, 4096, device="cuda").bfloat16()
last = time.time()
for step in range(100):
    start = time.time()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    now = time.time()
    launching = now - start
    whole, last = now - last, now
    loss.item()
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "train.py").write_text(TRAIN)
    return ph.audit([sys.executable, str(folder / "train.py")], steps=10, output=folder / "run")


def test_only_the_clock_that_misses_the_wait_is_invalid(trained):
    found = {case.id: (case.verdict, [one.id for one in case.findings if one.decides]) for case in trained.cases}
    assert found == {
        "training step": ("valid", []),
        "train.py:9-14": ("invalid", ["escaped-work"]),
        "train.py:14": ("valid", []),
    }


def test_the_gpu_is_followed_if_the_optimizer_holds_its_weights_on_the_host(tmp_path):
    offloaded = TRAIN.replace("model.parameters()", "[torch.zeros(1, requires_grad=True)]")
    (tmp_path / "train.py").write_text(offloaded)
    result = ph.audit([sys.executable, str(tmp_path / "train.py")], steps=10, output=tmp_path / "run")
    assert [case.id for case in result.cases if case.verdict == "invalid"] == ["train.py:9-14"]


def test_a_script_that_updates_its_own_weights_has_the_same_step(trained, tmp_path):
    own = "for weight in model.parameters(): weight.data.add_(weight.grad, alpha=-1e-4)"
    script = TRAIN.replace("torch.optim.SGD(model.parameters(), lr=1e-4)", "model").replace("optimizer.step()", own)
    (tmp_path / "train.py").write_text(script)
    result = ph.audit([sys.executable, str(tmp_path / "train.py")], steps=10, output=tmp_path / "run")
    assert [(case.id, case.verdict) for case in result.cases] == [(case.id, case.verdict) for case in trained.cases]
    (explained,) = ph.explain(result).cases
    assert explained.case.flops == pytest.approx(11 * 2 * 8192 * 4096 * 4096, rel=1e-3)


def test_the_step_is_explained_with_its_flops_its_modules_and_the_line_that_waits(trained):
    (explained,) = ph.explain(trained).cases
    assert explained.case.flops == pytest.approx(11 * 2 * 8192 * 4096 * 4096, rel=1e-3)
    assert explained.case.mfu_percent
    assert explained.breakdown.by_module[0].name == "*"
    assert ("waiting for the GPU", "train.py:17") in [(part.activity, part.place) for part in explained.breakdown.host]


@pytest.mark.nsys
def test_the_built_in_generation_has_the_times_of_its_tokens(tmp_path):
    (case,) = ph.profile("llama_generate", params={"layers": 2}, output=tmp_path / "run").cases
    assert (case.verdict, case.tokens.further_tokens) == ("valid", 15 * case.tokens.calls)
    assert case.io_bytes > 16 * 2 * 128_256 * 2048
