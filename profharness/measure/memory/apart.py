"""Running a variant once more in a process of its own, where no tracer is attached and a lost context costs nothing."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal

import torch

from profharness.model.protocol.messages import Confinement
from profharness.model.record import Record
from profharness.model.request.spec import CaseSpec
from profharness.tools.entry_points import EntryPoint
from profharness.tools.processes import preloaded_without_nsys

KERNEL_LINE = "profharness kernel: "
DONE_LINE = "profharness: the step has run"
_MOST_NAMING_S = 120
_AFTER_A_LINE = ("sh", "-c", 'read line && exec "$@"', "sh")
_OF_NSYS = ("NSYS_", "QUADD_", "CUDA_INJECTION", "NVTX_INJECTION", "CUPTI_PROFILE")


class Errand(Record):
    spec: CaseSpec
    device: str
    guards: Literal["zones", "pages"] | None
    """Without guards, the process only runs the step, for a tool that watches it."""
    confinement: Confinement | None = None
    """The process applies it to itself, if it has been started before its worker was confined."""


def prepare_apart(
    errand: Errand, tool: Sequence[str] = (), variables: Mapping[str, str] | None = None, timeout_s: float | None = None
) -> Callable[[], str]:
    """Start a process with the rights that this one has now. Return a function that runs it and gives its output."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OF_NSYS)}
    process = subprocess.Popen(
        [*_AFTER_A_LINE, *tool, *EntryPoint.ONE_STEP.command(), errand.model_dump_json()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment | preloaded_without_nsys() | dict(variables or {}),
        encoding="utf-8",
        errors="replace",
    )

    @cache
    def run() -> str:
        try:
            return process.communicate("\n", timeout_s)[0]
        finally:
            process.kill()

    return run


def kernel_to_blame(spec: CaseSpec, device: torch.device, *, pages: bool) -> str | None:
    errand = Errand(spec=spec, device=str(device), guards="pages" if pages else "zones")
    try:
        printed = prepare_apart(errand, timeout_s=_MOST_NAMING_S)()
    except subprocess.TimeoutExpired:
        return None
    return next((line.removeprefix(KERNEL_LINE) for line in printed.splitlines() if line.startswith(KERNEL_LINE)), None)
