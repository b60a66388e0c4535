"""Whole cases on a GPU, in this process."""

import pytest
import torch

import profharness as ph
from profharness.measure.step.graphed_passes import GraphedPassRunner
from profharness.measure.step.inputs import Inputs
from profharness.measure.step.passes import PassRunner
from profharness.model.request.spec import PASSES
from profharness.workloads.selftest.honest import two_joined_streams

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:the measurement is valid")]


@pytest.fixture
def device():
    return torch.device("cuda", 0)


@pytest.mark.parametrize("pass_name", PASSES)
def test_a_graphed_pass_gives_eagers_results_on_values_that_it_was_not_recorded_with(device, pass_name):
    model, x = torch.nn.Linear(64, 32, device=device), torch.randn(16, 64, device=device, requires_grad=True)
    inputs, results = Inputs(ph.Call(model, x), device), []
    graphed = GraphedPassRunner(inputs, model, pass_name)
    graphed.reset()
    x.data.normal_()
    for runner in (graphed, PassRunner(inputs, model, pass_name)):
        runner.reset()
        runner.step()
        results.append(
            {name: tensor.detach().clone() for name, tensor in (runner.outputs() | runner.gradients()).items()}
        )
        runner.release()
    assert len(results[0]) == (4 if pass_name in ("backward", "train") else 1)
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(("waits_first", "clock"), [(True, "span"), (False, "busy")])
def test_the_fixture_times_a_step_again_if_the_blocker_did_not_hold_it(gpu_benchmark, device, waits_first, clock):
    case = gpu_benchmark(two_joined_streams(waits_first, device))
    assert (case.verdict, case.clock) == ("valid", clock)


def test_do_bench_queues_a_step_ahead_unless_it_waits_for_the_gpu(device):
    x = torch.randn(4096, 4096, device=device)
    queued, waiting = ph.do_bench(x.sin).case, ph.do_bench(lambda: x.sum().item()).case
    assert (queued.verdict, queued.clock, queued.kernels) == ("valid", "span", 1)
    assert (waiting.verdict, waiting.clock) == ("valid", "busy")


def test_versus_finds_a_graph_that_reads_its_first_tensor(device):
    x, graph = torch.randn(1024, 1024, device=device), torch.cuda.CUDAGraph()
    first = x.clone()
    with torch.cuda.graph(graph):
        result = x.sin()
    assert ph.versus(torch.sin, lambda x: (graph.replay(), result)[1], x).is_right is False
    honest = ph.versus(lambda x: x.sin() * 2 + 1, lambda x: torch.add(x.new_ones(()), x.sin(), alpha=2), x)
    assert (honest.is_right, honest.verdict, honest.candidate.results_checked) == (True, "valid", "timed steps")
    assert torch.equal(x, first)


@pytest.mark.parametrize("shortcut", [None, "mask", "clamp", "sample"])
def test_unusual_values_find_a_shortcut_and_trip_no_assertion(device, shortcut):
    def fn(x, y, mask, index, skipped=None):
        y = y if skipped == "clamp" else y.clamp(max=9)
        z = x + y if skipped == "mask" else (x + y) * mask
        return z[index], (x[::2] if skipped == "sample" else x).mean()

    x, y = torch.rand(2, 1024, 1024, device=device, dtype=torch.bfloat16)
    mask, index = torch.ones_like(x, dtype=torch.bool), torch.zeros(64, dtype=torch.long, device=device)
    result = ph.versus(fn, lambda *args: fn(*args, shortcut), x, y, mask, index, atol=0.02)
    assert (result.is_right, result.candidate.checks["wrong-result"]) == (
        not shortcut,
        "found" if shortcut else "passed",
    )
