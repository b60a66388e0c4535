"""`versus`, and through it the checks on results, on real tensors on the CPU."""

import copy
import itertools
import math

import pytest
import torch
import torch.nn.functional as F

import profharness as ph
from profharness.inline.measuring import measure, spec_for
from profharness.model.request.spec import Sampling
from profharness.workloads.selftest.faults import kept_answer
from support.in_process import measured

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded_and_brief(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("profharness.inline.versus.Sampling", lambda: Sampling(max_time_s=0.02))


def errors(case):
    return [finding.id for finding in case.findings if finding.severity == "error"]


def test_a_right_candidate_gets_a_speedup_and_the_caller_gets_its_tensors_back():
    x = torch.randn(64, 64)
    first = x.clone()
    result = ph.versus(F.silu, lambda x: x * x.sigmoid(), x)
    assert (result.is_right, result.verdict, result.candidate.results_checked) == (True, "valid", "timed steps")
    assert result.speedup_ci[0] < result.speedup < result.speedup_ci[1]
    assert 0 < result.candidate.max_abs_error < 1e-5
    assert str(result).startswith("The candidate is right.")
    assert torch.equal(x, first)


def test_a_candidate_that_spoils_its_input_is_wrong_and_the_input_is_put_back():
    x = torch.randn(64, 64)
    first = x.clone()
    result = ph.versus(torch.relu, torch.relu_, x)
    assert (result.is_right, result.speedup, errors(result.candidate)) == (False, None, ["input-modified"])
    assert torch.equal(x, first)


def test_a_tolerance_admits_an_approximation():
    x, approximate = torch.randn(64, 64), lambda x: F.gelu(x, approximate="tanh")
    strict = ph.versus(F.gelu, approximate, x)
    assert strict.is_right is False
    assert "atol and rtol" in str(strict)
    assert ph.versus(F.gelu, approximate, x, atol=1e-3).is_right
    assert "would need atol=0.000" in str(ph.versus(F.gelu, approximate, x, atol=1e-5))


@pytest.mark.parametrize("tolerance", [-1, math.nan])
def test_a_tolerance_must_be_a_number_that_is_zero_or_more(tolerance):
    with pytest.raises(ph.UsageError, match="atol"):
        ph.versus(torch.sin, torch.sin, torch.randn(8), atol=tolerance)


def test_a_candidate_that_raises_is_a_failed_case():
    result = ph.versus(torch.sin, lambda x: x[100], torch.randn(8))
    assert (result.is_right, result.verdict) == (False, "failed")
    assert "IndexError" in str(result)


def test_a_candidate_cannot_escape_new_values_by_refusing_them():
    x = torch.randn(64)
    first, answer = x.clone(), x.sin()

    def fussy(x):
        assert torch.equal(x, first)
        return answer.clone()

    assert "fails on new values" in ph.versus(torch.sin, fussy, x).candidate.reason


def test_a_kept_answer_is_found_without_a_builder():
    assert errors(measured(kept_answer(True, CPU))) == ["stale-output"]


def test_eager_itself_must_keep_working():
    calls = itertools.count()
    call = ph.Call(lambda x: x.sin() if next(calls) < 80 else torch.zeros_like(x), torch.randn(64))
    case = measure(spec_for("test", call, "eager", "inference", "cold", {}), call, Sampling(min_samples=100), CPU)
    assert errors(case) == ["wrong-when-timed"]


def test_hidden_state_is_no_fault_but_leaves_the_steps_unchecked():
    calls = itertools.count()
    case = measured(ph.Call(lambda x: x * (next(calls) % 7), torch.randn(64)))
    assert (case.verdict, case.results_checked) == ("valid", "not checked")
    assert "disagree" in case.not_checked_reason


def test_fixed_inputs_that_must_keep_their_structure_are_valid():
    square = torch.randn(64, 64)
    assert (
        measured(ph.Call(torch.linalg.cholesky, square @ square.T + torch.eye(64), fixed_inputs=True)).verdict
        == "valid"
    )


def test_fixed_inputs_stay_the_same_in_timed_steps():
    seen = []
    case = measured(ph.Call(lambda x: (seen.append(float(x[0])), x.sin())[1], torch.randn(64), fixed_inputs=True))
    assert (len(set(seen[-10:])), case.results_checked) == (1, "not checked")


def test_every_step_gets_what_draw_makes():
    seen, numbers = [], itertools.count(1)

    def step(x, scale):
        seen.append(float(x[0]))
        return x * scale

    case = measured(ph.Call(step, torch.ones(8), 2, draw=lambda: torch.full((8,), float(next(numbers)))))
    assert (case.verdict, case.results_checked) == ("valid", "timed steps")
    assert len(set(seen)) > case.samples
    assert all(value.is_integer() for value in seen)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: (torch.ones(8), torch.ones(9)), r"shape \(9,\) for y, which is"),
        (lambda: {"y": torch.ones(8).double()}, "float64 of shape .* for y"),
        (lambda size, device: None, "must take no parameter, a seed or a generator, but it takes size, device"),
        (lambda *, generator: {"y": torch.randn(9, generator=generator)}, r"shape \(9,\) for y"),
        (lambda: 1 / 0, "draw= raised while it made new values for x, y"),
        (lambda: torch.ones(8), "must return new values for x, y"),
    ],
)
def test_a_bad_draw_names_the_argument(draw, message):
    with pytest.raises(ph.SetupError, match=message):
        measured(ph.Call(lambda x, y: x + y, torch.randn(8), torch.randn(8), draw=draw))


def test_only_a_loss_is_differentiated():
    layer = torch.nn.Linear(8, 4)

    def model(x):
        logits = layer(x)
        return {"loss": logits.square().mean(), "logits": logits}

    assert measured(ph.Call(model, torch.randn(16, 8)), pass_name="train").differentiated == ["output['loss']"]


class Packed(torch.nn.Module):
    def __init__(self, first, second, scale=1.0):
        super().__init__()
        self.weight, self.scale = torch.nn.Parameter(torch.cat([first.weight, second.weight]).t().clone()), scale

    def forward(self, x):
        y = x @ self.weight
        return torch.mul(*(y.detach() + self.scale * (y - y.detach())).chunk(2, -1))


@pytest.mark.parametrize(("scale", "is_right"), [(1.0, True), (1.5, False)])
def test_the_gradients_of_a_variants_own_packed_weights_are_compared(scale, is_right):
    first, second = (torch.nn.Linear(16, 8, bias=False) for _ in range(2))
    weight = first.weight.data
    result = ph.versus(
        lambda x: first(x) * second(x), Packed(first, second, scale), torch.randn(32, 16), pass_name="train"
    )
    assert result.is_right is is_right
    assert first.weight.data_ptr() == weight.data_ptr()


def test_weights_in_a_form_that_cannot_be_matched_leave_the_verdict_unknown():
    layer = torch.nn.Linear(16, 8, bias=False)
    halved = copy.deepcopy(layer)
    halved.weight.data /= 2
    result = ph.versus(layer, lambda x: halved(x) * 2, torch.randn(32, 16), pass_name="train")
    assert (result.is_right, result.verdict) == (None, "unknown")


def test_an_optimizer_that_writes_to_the_gradients_raises_no_alarm():
    model = torch.nn.Linear(16, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, nesterov=True, foreach=True)
    call = ph.Call(model, torch.randn(32, 16), optimizer=optimizer, variants={"same": lambda x: model(x)})
    case = measured(call, "same", "train")
    assert (case.verdict, case.results_checked) == ("valid", "timed steps")


@pytest.mark.filterwarnings("ignore:the measurement is valid")
def test_do_bench_says_that_it_checked_no_result():
    assert "result not checked" in repr(ph.do_bench(torch.randn(8).sin, rep=5))
