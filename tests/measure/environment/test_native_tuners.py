import subprocess
import sys

import pytest

from profharness.measure.environment.native_tuners import _may_tune


@pytest.mark.parametrize(
    ("name", "symbols", "may_tune"),
    [
        ("libgemm.so", "libcudart.so cudaEventElapsedTime", True),
        ("libcustom.so", "libcudart.so cudaDeviceSynchronize _ZNSt6chrono3_V212steady_clock3nowEv", True),
        ("extension.so", "libcudart.so clock_gettime", False),
        ("extension.so", "libcudart.so cudaDeviceSynchronize", False),
        ("libarrow.so", "clock_gettime StreamSynchronize", False),
        ("libcudnn_ops.so.9", "libcuda.so.1 cuEventElapsedTime", False),
    ],
)
def test_a_library_may_tune_itself_if_it_can_time_the_gpu(tmp_path, name, symbols, may_tune):
    (tmp_path / name).write_text(symbols)
    assert _may_tune(str(tmp_path / name)) is may_tune


@pytest.mark.exhaustive
def test_torchvision_keeps_no_worker_from_compiling_beside_others():
    """transformers and timm import it."""
    pytest.importorskip("torchvision")
    program = """if True:
        import torch
        from profharness.measure.environment.native_tuners import NativeTuners
        tuners = NativeTuners()
        import torchvision
        print(tuners.may_be_loaded())
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
