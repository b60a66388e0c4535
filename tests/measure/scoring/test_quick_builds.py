import shutil
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

import profharness as ph
from profharness.measure.scoring import quick_builds
from profharness.measure.scoring.build_errors import first_build_error

MANY = Path(__file__).parents[2] / "scripts" / "many_kernels.cu"
PROBLEM = """
import torch
from torch.utils.cpp_extension import load_inline

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2

def get_inputs():
    return [torch.randn(64, 64)]
"""
ANSWER = """
built = load_inline("twice", "torch::Tensor twice(torch::Tensor x) {{ {} }}", functions="twice")
class ModelNew(torch.nn.Module):
    def forward(self, x):
        return built.twice(x)
"""


@pytest.mark.parametrize(
    ("listed", "kept"), [("7.5 8.0;9.0 9.0a 12.0+PTX", "9.0;9.0a"), ("8.0+PTX", "8.0+PTX"), ("Hopper", "Hopper")]
)
def test_only_this_gpus_architecture_is_built(listed, kept):
    assert quick_builds.own_architectures(listed, (9, 0)) == kept


def test_torchs_flags_are_read_from_a_build_that_does_not_run():
    command = quick_builds._torchs_command()
    assert "-DTORCH_API_INCLUDE_EXTENSION_H" in command
    assert any(word.startswith("-std=") for word in command)


@pytest.mark.exhaustive
def test_confined_candidates_share_the_precompiled_headers(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    with ph.Scorer(PROBLEM, device="cpu", tracer="kineto", max_time=0.05) as scorer:
        right, broken = (scorer(ANSWER.format(body)) for body in ("return x + x;", "return x + x"))
        needs_more = scorer(ANSWER.format("using namespace torch; return nn::Identity()(x) * 2;"))
    assert [score.verdict for score in (right, broken, needs_more)] == ["valid", "did not build", "valid"]
    assert "main.cpp:2" in broken.message
    assert [path.name for path in (tmp_path / "profharness").iterdir()] == ["headers"]
    assert len(list(tmp_path.rglob("*.gch/*"))) == 1


@pytest.mark.exhaustive
@pytest.mark.skipif(not (shutil.which("nvcc") and torch.version.cuda), reason="needs nvcc, and a torch for CUDA")
def test_a_cuda_file_is_built_in_parts_and_a_plain_error_is_final(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    (broken := tmp_path / "broken.cu").write_text(MANY.read_text().replace("+= 4;", "+= 4"))
    (misspelt := tmp_path / "misspelt.cu").write_text(MANY.read_text().replace("+= 4;", "+= four_of_them;"))
    quick_builds.precompile_for(MANY.name, tmp_path / "headers")
    with quick_builds.building_quickly(tmp_path / "headers", is_inline=False):
        assert cpp_extension.load("many", str(MANY), build_directory=str(tmp_path)).run
        with pytest.raises(RuntimeError) as raised:
            cpp_extension.load("broken", str(broken), build_directory=str(tmp_path))
        with pytest.raises(RuntimeError, match='"four_of_them" is undefined'):
            cpp_extension.load("misspelt", str(misspelt), build_directory=str(tmp_path))
    assert first_build_error(raised.value).startswith('broken.cu(51): error: expected a ";"')
    assert not list(tmp_path.glob("*.why-slow"))
