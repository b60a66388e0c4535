"""The scenario that changes a step's inputs, to see whether its results follow."""

import pytest
import torch

import profharness as ph
from profharness.measure.results.scenarios.caches import changed_inputs
from profharness.measure.step.inputs import Inputs
from support.in_process import measured
from support.probing import CPU, comparer_for, leaf, warmed


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stale(build, pass_name="inference", fn=None):
    entries = changed_inputs(comparer_for(warmed(build(), pass_name, fn), lambda: Inputs(build(), CPU)))
    return [str(found.result) for entry in entries for found in entry.those("wrong")]


def test_an_answer_kept_beyond_one_build_is_stale():
    kept = {}
    assert stale(lambda: ph.Call(lambda a: kept.setdefault(a.shape, a.sin()), torch.randn(9))) == ["output"]


def test_one_kept_answer_among_fresh_ones_is_stale():
    def build():
        kept = {}
        return ph.Call(lambda a: (a.cos(), kept.setdefault(0, a.sin()).clone()), torch.randn(9))

    assert stale(build) == ["output[1]"]


@pytest.mark.parametrize("fn", [torch.zeros_like, torch.sign, torch.rand_like, lambda a: a.fill_(1), lambda a: a > 99])
def test_a_result_that_does_not_depend_on_the_values_is_not_stale(fn):
    assert stale(lambda: ph.Call(fn, torch.randn(9))) == []


def test_the_gradient_of_a_linear_function_is_not_stale():
    assert stale(lambda: ph.Call(lambda a: a * 2, leaf(9)), "backward") == []


def test_a_result_too_coarse_to_show_a_change_of_its_inputs_is_not_stale():
    def build():
        torch.manual_seed(0)
        return ph.Call(lambda x: 10 + x.square().mean() / 100, torch.randn(100))

    assert stale(build, fn=lambda x: build().fn(x).bfloat16()) == []


def test_an_update_that_eager_does_not_store_is_not_put_down_to_a_cache():
    def step(weight, gradient, momentum):
        momentum.mul_(0.9).add_(gradient)
        if weight.dtype != torch.bfloat16:
            weight.sub_(momentum)

    case = measured(ph.Call(step, *torch.randn(3, 64).bfloat16().unbind()))
    (finding,) = (finding for finding in case.findings if finding.decides)
    assert "input weight is left unchanged" in finding.evidence
    assert "cache" not in finding.cause


def test_an_update_that_is_too_small_to_show_is_no_fault():
    def step(weight, gradient, momentum):
        weight.sub_(momentum.mul_(0.9).add_(gradient), alpha=1e-9)

    assert measured(ph.Call(step, *torch.randn(3, 64).bfloat16().unbind())).verdict == "valid"
