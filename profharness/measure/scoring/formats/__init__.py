"""The adapters, by the name of their format."""

from collections.abc import Sequence
from typing import Any

import torch

from profharness.measure.scoring.formats.gpu_mode import GpuMode
from profharness.measure.scoring.formats.kernelbench import KernelBench
from profharness.measure.scoring.formats.problem import Problem, seed_generators
from profharness.measure.scoring.formats.sol_execbench import SolExecBench
from profharness.measure.step.loading import seeded
from profharness.model.request.scoring import ProblemFormat, Task

_ADAPTERS: dict[ProblemFormat, type[Problem]] = {
    "KernelBench": KernelBench,
    "GPU MODE": GpuMode,
    "SOL-ExecBench": SolExecBench,
}


def open_problem(task: Task, device: torch.device) -> Problem:
    seed_generators(0)  # its file may draw values when it is imported, and every process must get the same
    return _ADAPTERS[task.format](task, device)


def draw(problem: Problem, seed: int) -> Sequence[Any]:
    """Return a problem's arguments for a seed."""
    seed_generators(seed)
    with seeded(seed):
        return problem.inputs(seed)
