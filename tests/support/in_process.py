"""Cases that are measured briefly, on the CPU and in the test's own process."""

import torch

from profharness.inline.measuring import measure, spec_for
from profharness.model.judged.catalogue import CATALOGUE, correctness
from profharness.model.request.spec import Sampling


def measured(call, executor="eager", pass_name="inference", waive=None):
    spec = spec_for("test", call, executor, pass_name, "cold", waive or {})
    return measure(spec, call, Sampling(max_time_s=0.02), torch.device("cpu"))


def result_findings(case):
    """Return the ids of the findings about what the case computes, without those about its times."""
    return [finding.id for finding in case.findings if CATALOGUE[finding.id].__module__ == correctness.__name__]
