"""Whether an extension runs alike when torch has built it, and when `score` has. It needs a GPU.

    python benchmarks/builds.py ANSWERS/*.py --keep BUILDS
    python benchmarks/built_kernels.py CHECKOUT BUILDS ANSWERS/*.py

CHECKOUT is a clone of ScalingIntelligence/KernelBench. Each answer is named as there, and calls `load_inline` once. The
two builds take turns on the same inputs, in one process. Make them with the Python and torch that run this.
"""

import re
import runpy
import sys
import warnings
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch

import profharness as ph

WAYS, ROUNDS = ("torch", "quick"), 3


def model_with(answer, folder, arguments):
    (library,) = folder.glob("*.so")
    name = f"{folder.parent.name}.{folder.name}.{library.stem}"  # pybind11 would load one name only once
    spec = spec_from_file_location(name, library)
    spec.loader.exec_module(extension := module_from_spec(spec))
    with patch("torch.utils.cpp_extension.load_inline", return_value=extension):
        torch.manual_seed(0)
        return runpy.run_path(str(answer))["ModelNew"](*arguments).cuda()


def compare(checkout, builds, answer):
    level, number = re.findall(r"\d+", answer.name)[:2]
    problem = runpy.run_path(str(next(checkout.glob(f"KernelBench/level{level}/{number}_*.py"))))
    with torch.device("cuda"):
        inputs = problem["get_inputs"]()
        models = [model_with(answer, builds / answer.stem / way, problem["get_init_inputs"]()) for way in WAYS]
    steps = [partial(model, *inputs) for model in models]
    own, quick = (step() for step in steps)
    error = ((quick - own).abs_().max() / own.abs().max().clamp(min=1e-30)).item()
    del own, quick
    rounds = [[ph.do_bench(step, rep=30).case.kernel_sum_us for step in steps] for _ in range(ROUNDS)]
    own_us, quick_us = map(median, zip(*rounds, strict=True))
    print(f"| {level}/{number} | {own_us:.1f} | {quick_us:.1f} | {quick_us / own_us:.4f} | {error:.1g} |", flush=True)


if __name__ == "__main__":
    checkout, builds, *answers = map(Path, sys.argv[1:])
    print("| problem | torch's kernels, us | score's, us | ratio | outputs apart by |\n|---|---|---|---|---|")
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ph.MeasurementWarning)
        for answer in answers:
            compare(checkout, builds, answer)
