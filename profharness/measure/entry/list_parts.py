"""Answers `doctor`, in a process that has torch."""

import torch

from profharness.measure import executors
from profharness.measure.entry.answering import answer_question
from profharness.measure.environment.machine import choose_device, describe_machine, lacks_bfloat16
from profharness.model.errors import SetupError
from profharness.model.protocol.inventory import Part, Parts
from profharness.model.record import Record
from profharness.tools.cupti import bindings_version
from profharness.tools.driver import installed_driver


def _gpu() -> tuple[torch.device, Part]:
    """Return the device that `profile` would use, and the row for the GPU."""
    try:
        device = choose_device("cuda")
    except SetupError as error:
        return torch.device("cpu"), Part(name="GPU", ready=False, misfit=bool(installed_driver()), detail=str(error))
    gpu = describe_machine(device).gpu
    assert gpu
    detail = f"{gpu.name}, driver {gpu.driver or 'unknown'}"
    if lacks_bfloat16(device):
        detail += ". It has no bfloat16, so the built-in workloads use float16"
    return device, Part(name="GPU", ready=True, detail=detail)


def _cupti(cuda: str | None) -> Part:
    try:
        return Part(name="cupti", ready=True, detail=f"cupti-python {bindings_version(cuda)}, the quickest tracer")
    except SetupError as error:
        return Part(name="cupti", ready=False, detail=str(error))


def torch_parts(_: Record) -> Parts:
    """Return the rows for torch, the GPU and each executor."""
    device, gpu = _gpu()
    versions = describe_machine(device).versions
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    parts = [Part(name="torch", ready=True, detail=listed, essential=True), gpu, _cupti(versions.get("cuda"))]
    for executor in executors.registry().values():
        missing = executor.missing(device)
        parts.append(Part(name=executor.name, ready=missing is None, detail=missing or executor.summary))
    return Parts(parts=parts)


def main() -> None:
    answer_question(Record, torch_parts)
