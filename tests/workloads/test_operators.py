"""The hand-written definitions' mathematics and bytes, with torch standing in for nvFuser's operations."""

import sys
from types import SimpleNamespace

import pytest
import torch

from profharness import workloads
from profharness.measure.probes.iobytes import probe_iobytes
from profharness.measure.stages.build import through_executor
from profharness.model.request.spec import CaseSpec
from support.probing import comparer_for

CPU, M, N = torch.device("cpu"), 24, 40
OPS = {
    "cast": torch.Tensor.to,
    "max": torch.amax,
    "broadcast_in_dim": lambda x, shape, dims: x.unsqueeze(1 - dims[0]).expand(shape),
    "var_mean": lambda x, dims, correction: torch.var_mean(x, dims, correction=correction),
    "uniform": lambda low, high, shape, dtype: torch.empty(shape, dtype=dtype).uniform_(low, high),
}
BACKWARD_BYTES = {
    "scale_bias_relu": lambda s: s * (2 * M * N + N) + M * N,
    "softmax": lambda s: 3 * s * M * N,
    "silu_mul": lambda s: 5 * s * M * N,
    "gelu": lambda s: s * (3 * M * N + 2 * N),
    "layernorm": lambda s: 3 * s * (M * N + N) + 8 * M,
    "rmsnorm": lambda s: s * (3 * M * N + 2 * N) + 4 * M,
    "dropout_layernorm": lambda s: s * (5 * M * N + 3 * N) + M * N + 8 * M,
}


class Interpreted:
    """Records a definition as an fx graph."""

    def __init__(self):
        self.graph, self.outputs, self.ops = torch.fx.Graph(), [], self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.graph.output(self.outputs)

    def __getattr__(self, name):
        function = OPS.get(name) or getattr(torch, name)

        def record(*args, **kwargs):
            node = self.graph.call_function(function, args, kwargs)
            if name == "var_mean":
                return [self.graph.call_function(tuple.__getitem__, (node, place)) for place in range(2)]
            return node

        return record

    def from_pytorch(self, tensor):
        return self.graph.placeholder(f"input{len(self.graph.nodes)}")

    def define_scalar(self, value):
        return value

    def add_output(self, value):
        self.outputs.append(value)

    def execute(self, inputs):
        with torch.no_grad():
            outputs = torch.fx.Interpreter(torch.nn.Module(), graph=self.graph).run(*inputs)
            return [output.clone() for output in outputs]


@pytest.fixture(autouse=True)
def interpreted_nvfuser(monkeypatch):
    torch.manual_seed(0)
    dtypes = SimpleNamespace(torch_dtype_to_nvfuser_dtype=lambda dtype: dtype)
    monkeypatch.setitem(sys.modules, "nvfuser_direct", SimpleNamespace(FusionDefinition=Interpreted))
    monkeypatch.setitem(sys.modules, "nvfuser_direct.pytorch_utils", dtypes)


def hand_written(call, pass_name):
    _, runner = through_executor(CaseSpec(source="", workload="", executor="nvfuser", pass_name=pass_name), call, CPU)
    runner.inputs.take_snapshot()
    runner.reset()
    runner.step()
    return runner


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", BACKWARD_BYTES)
def test_derived_bytes_are_the_closed_form(name, dtype):
    runner = hand_written(getattr(workloads, name)(CPU, M, N, dtype), "backward")
    assert probe_iobytes(runner, []).total == BACKWARD_BYTES[name](dtype.itemsize)


@pytest.mark.parametrize("pass_name", ["inference", "train"])
@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in BACKWARD_BYTES), ("softmax", {"axis": 0})])
def test_a_definition_computes_what_eager_does(name, options, pass_name):
    call = getattr(workloads, name)(CPU, M, N, torch.float32, **options)
    entry = comparer_for(hand_written(call.deterministic or call, pass_name)).on_first_values
    assert entry.outcome == "right"
    assert entry.results > (pass_name == "train")


def test_dropout_passes_a_scaled_gradient_through_the_elements_that_it_kept():
    gradients = hand_written(workloads.dropout_layernorm(CPU, 200, 100, torch.float32, p=0.25), "train").gradients()
    of_x, of_y = gradients["x"], gradients["y"]
    assert (of_x == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(of_x, of_y * (of_x != 0) / 0.75)
