"""`--sanitize`: one step of a variant under each of compute-sanitizer's tools."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch

from profharness.measure.memory.apart import DONE_LINE, Errand, prepare_apart
from profharness.model.errors import SetupError
from profharness.model.protocol.messages import Confinement
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import SanitizerReport
from profharness.tools.sanitizer import TOOLS, find_sanitizer, first_report

ToolRun = tuple[str, Callable[[], str]]


def tool_runs(spec: CaseSpec, device: torch.device, confinement: Confinement | None = None) -> Iterator[ToolRun]:
    """Yield each tool with a process that is ready to run it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torch_extensions"
    variables = {
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",  # every tensor then has an allocation of its own
        # An extension is built again with its source lines, in a folder of its own. Its code stays the same.
        "NVCC_APPEND_FLAGS": f"{os.environ.get('NVCC_APPEND_FLAGS', '')} -lineinfo",
        "TORCH_EXTENSIONS_DIR": str(Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache) / "with-lines"),
    }
    program, errand = find_sanitizer(), Errand(spec=spec, device=str(device), guards=None, confinement=confinement)
    for tool in TOOLS:
        yield tool, prepare_apart(errand, program.command(tool), variables)


def first_reports(runs: Iterable[ToolRun]) -> list[SanitizerReport]:
    reports, failure = [], None
    for tool, run in runs:
        printed = run()
        if report := first_report(tool, printed):
            reports.append(report)
        elif DONE_LINE not in printed:  # a fault that a later tool names may end the step under this one
            last = "; ".join(line.strip("= ") for line in printed.strip().splitlines()[-3:])
            failure = failure or f"the step did not run under {tool}: {last}"
        if reports and tool == "memcheck":  # it stops the kernel, and the other tools would report that again
            break
    if failure and not reports:
        raise SetupError(failure)
    return reports
