"""CUPTI as the tracer inside this process."""

import runpy
import subprocess
import sys

import pytest
import torch

import profharness as ph
from profharness.workloads.selftest.honest import two_joined_streams

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:the measurement is valid")]

AFTER_TORCH_PROFILER = """
import torch, profharness as ph
x = torch.randn(4096, 4096, device="cuda")
before = ph.do_bench(x.sin)
with torch.profiler.profile() as profile:
    x.sin()
    torch.cuda.synchronize()
after = ph.do_bench(x.sin)
assert any("sin" in event.name and event.device_type.name == "CUDA" for event in profile.events())
assert (before.tracer, before.case.verdict, after.case.verdict) == ("cupti", "valid", "valid"), after.case
assert abs(after / before - 1) < 0.02, (before, after)
"""
AUTOTUNED = """
import torch, triton, triton.language as tl, profharness as ph

@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 2048)], key=["n"], do_bench=ph.do_bench)
@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n) * 2, at < n)

x = torch.randn(1 << 24, device="cuda")
y = torch.empty_like(x)
double[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x))
"""


@pytest.fixture(autouse=True)
def _cupti():
    pytest.importorskip("cupti")


def test_do_bench_prints_nothing_and_runs_every_check(capfd):
    x = torch.randn(4096, 4096, device="cuda")
    ms = ph.do_bench(x.sin)
    assert (ms.tracer, ms.case.verdict, ms.case.kernels) == ("cupti", "valid", 1)
    assert [ms.case.checks[name] for name in ("compile-in-loop", "failed-launch")] == ["passed"] * 2
    assert capfd.readouterr() == ("", "")


def test_a_join_of_two_streams_is_seen(gpu_benchmark):
    assert gpu_benchmark(two_joined_streams(True, torch.device("cuda", 0))).checks["escaped-work"] == "passed"


def test_tritons_autotuner_picks_the_quicker_block(tmp_path):
    (tmp_path / "tuned.py").write_text(AUTOTUNED)
    names = runpy.run_path(str(tmp_path / "tuned.py"))
    assert names["double"].best_config.kwargs == {"BLOCK": 2048}
    assert torch.equal(names["y"], names["x"] * 2)


@pytest.mark.slow
def test_torch_profiler_works_before_and_after():
    subprocess.run([sys.executable, "-c", AFTER_TORCH_PROFILER], check=True)
