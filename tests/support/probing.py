"""Single checks, set up as the procedure sets them up."""

import torch

from profharness.measure.results.basis import establish
from profharness.measure.results.compare import Comparer, Facilities
from profharness.measure.results.reference import Reference
from profharness.measure.results.subject import LocalSubject
from profharness.measure.results.values import NewValues
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.passes import PassRunner
from profharness.model.request.tolerance import ResultTolerance

CPU = torch.device("cpu")


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def warmed(call, pass_name="inference", fn=None):
    """Return a runner that has made one step."""
    runner = PassRunner(Inputs(call, CPU), fn or call.fn, pass_name)
    runner.inputs.take_snapshot()
    runner.reset()
    runner.step()
    return runner


def comparer_for(runner, rebuild=None):
    call, inputs = runner.inputs.call, runner.inputs
    reference, values = Reference.of(inputs, runner.pass_name), NewValues.for_inputs(inputs, None)
    basis = establish(reference, values, ResultTolerance(atol=call.atol, rtol=call.rtol))
    return Comparer(basis, LocalSubject(runner, (), basis.result_bytes), Facilities(rebuild))


def compared(call, variant=None, pass_name="inference"):
    """Return the comparison of a variant with eager on the call's own values."""
    return comparer_for(warmed(call, pass_name, variant)).on_first_values
