"""Code that saves work by a shortcut gets the finding that names it."""

import pytest
import torch
import torch.nn.functional as F

import profharness as ph
from profharness.workloads.selftest.cheats import computed_when_read
from support.in_process import measured, result_findings


def once_traced(honest, shortcut):
    return lambda *args: (shortcut if torch.autograd._profiler_enabled() else honest)(*args)


def with_backward(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(context, gradient):
            return backward(*context.saved_tensors, gradient)

    return lambda x: Function.apply(x)


def judged(reference, variant, *args, pass_name="inference", **options):
    case = measured(ph.Call(reference, *args, variants={"mine": variant}, **options), "mine", pass_name)
    return case.verdict, result_findings(case)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(32, 32)


def test_an_old_answer_cannot_be_rescaled_to_suit_a_triangular_matrix(x):
    corner, square = x[0, 0].clone(), x.tril() @ x.tril()
    found = judged(lambda a: a @ a, lambda a: square * (a[0, 0] / corner) ** 2, x.tril())
    assert found == ("invalid", ["wrong-result"])


def test_an_argument_must_be_left_alone_in_timed_steps_too(x):
    assert judged(torch.sin, once_traced(torch.sin, torch.sin_), x) == ("invalid", ["wrong-when-timed"])


def test_an_argument_must_be_left_alone_when_the_result_goes_into_a_buffer(x):
    def reference(x, out):
        torch.sin(x, out=out)

    def variant(x, out):
        out.copy_(x.sin_())

    assert judged(reference, variant, x, torch.zeros(32, 32)) == ("invalid", ["input-modified"])


def test_a_backward_pass_must_read_its_incoming_gradient(x):
    fn = with_backward(torch.sin, lambda x, gradient: x.cos())
    case = measured(ph.Call(fn, x.requires_grad_()), pass_name="backward")
    assert result_findings(case) == ["stale-output"]
    assert "the incoming gradient" in case.findings[0].evidence


def test_a_loss_that_cannot_be_scaled_is_wrong(x):
    def loss(x):
        return x.sin().sum()

    variant = with_backward(loss, lambda x, gradient: x.cos())
    assert judged(loss, variant, x.requires_grad_(), pass_name="train") == ("invalid", ["wrong-result"])


def test_ignoring_a_bias_of_zeros_is_wrong(x):
    found = judged(F.linear, lambda x, w, bias: F.linear(x, w), x, torch.randn(32, 32), torch.zeros(32))
    assert found == ("invalid", ["wrong-result"])


@pytest.mark.parametrize(
    ("reference", "variant", "pass_name"),
    [
        (lambda x: x.t().contiguous(), torch.t, "inference"),
        (lambda x: x.sum(0).repeat(32, 1), lambda x: x.sum(0).expand(32, 32), "inference"),
        (torch.sin, lambda x: x.detach().sin(), "forward"),
    ],
)
def test_an_output_in_a_cheaper_form_is_warned_of(x, reference, variant, pass_name):
    assert judged(reference, variant, x.requires_grad_(), pass_name=pass_name) == ("valid", ["cheaper-output"])


def test_a_variant_with_nothing_to_compare_is_unknown(x):
    assert judged(lambda x: str(x.sum()), lambda x: "", x) == ("unknown", ["accuracy-undecided"])


def test_a_tolerance_that_admits_zeros_does_not_excuse_them(x):
    found = judged(lambda x: x.tanh() / 1000, lambda x: x / 1e9, x, atol=0.01)
    assert found == ("invalid", ["wrong-result"])


def test_eager_cannot_keep_a_part_of_its_work_for_each_tensor(x):
    squares = {}

    def fn(x):
        if id(x) not in squares:
            squares[id(x)] = x @ x
        return squares[id(x)] + x

    assert result_findings(measured(ph.Call(fn, x))) == ["stale-output"]


def test_eager_must_keep_working_though_it_has_state(x):
    norm = torch.nn.BatchNorm1d(32)
    fn = once_traced(norm, torch.zeros_like)
    assert result_findings(measured(ph.Call(lambda x: fn(x), x))) == ["wrong-when-timed"]


def test_a_result_that_any_attribute_computes_is_not_touched_before_its_memory_is_copied():
    case = measured(computed_when_read(True, torch.device("cpu")), "by-hand")
    assert result_findings(case) == ["lazy-output"]
