"""The process that runs one step of a variant: between guards, to name a kernel, or for compute-sanitizer to watch."""

import os
import sys

import torch

from profharness.measure.memory.apart import DONE_LINE, KERNEL_LINE, Errand
from profharness.measure.results.subject import LocalSubject
from profharness.measure.results.trial import Values
from profharness.measure.stages.build import through_executor
from profharness.measure.step import loading
from profharness.measure.step.tensors import synchronize
from profharness.model.workload import Call
from profharness.tools.confinement.rights import confine


def main() -> None:
    errand = Errand.model_validate_json(sys.argv[1])
    spec, device = errand.spec, torch.device(errand.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if errand.confinement:
        synchronize(device)  # as in a worker, CUDA starts first
        confine(errand.confinement)
    call = loading.build(spec, device)
    assert isinstance(call, Call)
    _, runner = through_executor(spec, call, device)
    runner.reset_inputs()
    runner.inputs.take_snapshot()
    subject, values = LocalSubject(runner), Values(runner.inputs)
    if not errand.guards:
        subject.run(values)
        print(DONE_LINE)
    elif kernel := subject.kernel_to_blame(values, pages=errand.guards == "pages"):
        print(f"\n{KERNEL_LINE}{kernel}")
        os._exit(0)  # the context may be broken, and freeing its tensors would then abort
