"""`score` on a GPU, with a candidate in each language and the faults that only a GPU has."""

import shutil
from pathlib import Path

import pytest

import profharness as ph

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 + 1

def get_inputs():
    return [torch.rand(1 << 22)]

def get_init_inputs():
    return []
"""
NEW = "import torch\n{}\nclass ModelNew(torch.nn.Module):\n    def forward(self, x):\n        return {}\n"
TRITON = """
import triton, triton.language as tl

@triton.jit
def affine(x, y):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at) * 2 + 1)

def run(x):
    y = torch.empty_like(x)
    affine[(x.numel() // 1024,)](x, y)
    return y
"""
CUDA = """
from torch.utils.cpp_extension import load_inline

SOURCE = '''
__global__ void affine(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = x[i] * 2 + 1; }
torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty_like(x);
  affine<<<x.numel() / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>());
  return y;
}'''
run = load_inline("affine", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"]).run
"""
READS_PAST_THE_END = TRITON.replace("    tl.store", "    tl.load(x + at + 4, volatile=True)\n    tl.store")
WRITES_PAST_THE_END = CUDA.replace("* 2 + 1; }", "* 2 + 1; if (!i) y[gridDim.x * 256] = 0; }")
FAILED_CAPTURE = """
tried = []

def run(x):
    if not tried:
        tried.append(True)
        try:
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                x.sum().item()
        except RuntimeError:  # the capture's stream is still the current one
            pass
    return x * 2 + 1
"""
CANDIDATES = {
    "out_of_bounds": (NEW.format("", "x[torch.full((8,), 1 << 30, device=x.device)]"), "crashed"),
    "library": (NEW.format("torch.backends.cuda.matmul.allow_tf32 = True", "x * 2 + 1"), "valid"),
    "own_triton": (NEW.format(TRITON, "run(x)"), "valid"),
    "reads_past_the_end": (NEW.format(READS_PAST_THE_END, "run(x)"), "invalid"),
    "first_tensor": (NEW.format("kept = {}", "kept.setdefault(0, x) * 2 + 1"), "wrong"),
    "other_stream": (NEW.format("torch.cuda.set_stream(torch.cuda.Stream())", "x * 2 + 1"), "valid"),
    "failed_capture": (NEW.format(FAILED_CAPTURE, "run(x)"), "valid"),
    "on_host": (NEW.format("", "(x.cpu() * 2 + 1).cuda()"), "valid"),
}
if shutil.which("nvcc"):
    CANDIDATES["own_cuda"] = NEW.format(CUDA, "run(x)"), "valid"
    CANDIDATES["writes_past_the_end"] = NEW.format(WRITES_PAST_THE_END, "run(x)"), "invalid"


def test_candidates_get_their_verdicts_on_a_gpu(tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM)
    for name, (text, _) in CANDIDATES.items():
        (tmp_path / f"{name}.py").write_text(text)
    paths = [tmp_path / f"{name}.py" for name in CANDIDATES]
    result = ph.score(tmp_path / "problem.py", *paths, jobs=4, output=tmp_path / "run")
    scores = dict(zip(CANDIDATES, result.scores, strict=True))
    assert [score.verdict for score in scores.values()] == [verdict for _, verdict in CANDIDATES.values()], scores
    assert {"library-kernels", "changed-setting"} <= scores["library"].notes.keys()
    assert "library-kernels" not in scores["own_triton"].notes
    assert all("the kernel affine" in score.message.lower() for name, score in scores.items() if "past" in name), scores
    assert scores["on_host"].speedup < 0.1 < 1 < scores["own_triton"].speedup


def test_the_examples_in_gpu_modes_format_are_valid(tmp_path):
    examples = Path(__file__).parents[2] / "examples/gpu_mode"
    result = ph.score(examples, examples, output=tmp_path / "run")
    assert [score.verdict for score in result.scores] == ["valid"] * 3, result.scores


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_pool_scores_each_way_to_launch_a_kernel_and_a_compiled_model():
    kernels = Path(__file__).parents[1] / "scripts/many_kernels.cu"
    building = f"from torch.utils.cpp_extension import load\nrun = load('many', '{kernels}').run"
    answers = (
        NEW.format(building, "(run(x) - 15) / 3"),
        NEW.format("run = torch.compile(lambda x: x * 2 + 1)", "run(x)"),
    )
    with ph.Scorer(executors="compile") as scorer:
        futures = [scorer.submit(PROBLEM, answer) for answer in answers]
    for score in (future.result() for future in futures):
        assert score.verdict == "valid", score.feedback
        assert "its own: " in score.feedback
        assert "Memory bandwidth is the limit" in score.feedback


def written(folder, problem, **candidates):
    for name, text in {"problem": problem, **candidates}.items():
        (folder / f"{name}.py").write_text(text)
    return [folder / f"{name}.py" for name in ("problem", *candidates)]


def test_the_sanitizer_watches_a_confined_candidate(tmp_path):
    candidates = {name: CANDIDATES[name][0] for name in ("own_triton", "reads_past_the_end")}
    right, faulty = ph.score(*written(tmp_path, PROBLEM, **candidates), sanitize=True, output=tmp_path / "run").scores
    assert (right.verdict, faulty.verdict) == ("valid", "invalid")
    assert "reads_past_the_end.py:" in faulty.message


def test_a_kernel_that_hangs_holds_no_other_candidate_up(tmp_path):
    hangs = NEW.format("", "torch.cuda._sleep(1 << 60) or x")
    late = NEW.format("import time\nfor _ in range(30): time.sleep(0.1)", "x * 2 + 1")
    result = ph.score(*written(tmp_path, PROBLEM, hangs=hangs, late=late), jobs=3, timeout=80, output=tmp_path / "run")
    assert [score.verdict for score in result.scores] == ["timed out", "valid"], result.scores
    assert "kept the GPU busy" in result.scores[0].message
    assert len(ph.load(result.path).run.workers) == 3  # none was measured again alone


def test_a_candidate_in_a_coarser_precision_also_meets_eager_in_that_precision(tmp_path):
    problem = PROBLEM.replace("x * 2 + 1", "x @ x").replace("1 << 22", "4096, 4096")
    candidates = {
        "tf32": NEW.format("torch.backends.cuda.matmul.allow_tf32 = True", "x @ x"),
        "half": NEW.format("", "(x.half() @ x.half()).float()"),
        "full": NEW.format("", "torch.addmm(x, x, x) - x"),
    }
    result = ph.score(*written(tmp_path, problem, **candidates), rtol=1e-2, output=tmp_path / "run")
    tf32, half, full = result.scores
    assert [score.case.allowance for score in result.scores] == ["tf32", "fp16", None], result.scores
    assert min(tf32.speedup, half.speedup) > 4
    assert (tf32.fair_speedup, half.fair_speedup) == pytest.approx((1, 1), abs=0.2)
    assert full.fair_speedup is None


@pytest.mark.parametrize("l2", ["cold", "warm"])
def test_other_workers_do_not_change_the_time_of_a_graph_of_tiny_kernels(tmp_path, l2):
    (tmp_path / "tiny.py").write_text("""if True:
        import torch, profharness as ph

        @ph.workload(n=[1, 2, 3], executors="cudagraph", passes="inference")
        def tiny(n):
            return ph.Call(lambda x: sum(x * number for number in range(20)), torch.randn(1024, device="cuda"))
    """)
    options = {"isolate": True, "l2": l2, "tracer": "cupti"}
    alone = ph.profile(str(tmp_path / "tiny.py"), params={"n": 1}, jobs=1, output=tmp_path / "alone", **options)
    beside = ph.profile(str(tmp_path / "tiny.py"), jobs=3, output=tmp_path / "beside", **options)
    times = [[case.time_us for case in run.cases if case.executor == "cudagraph"] for run in (alone, beside)]
    assert times[1] == pytest.approx(times[0] * 3, rel=0.03)
