"""The untimed probes, on real tensors on the CPU."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import profharness as ph
from profharness.measure.probes.footprint import footprint, views
from profharness.measure.probes.gradients import probe_gradients
from profharness.measure.probes.iobytes import probe_iobytes
from profharness.measure.step.passes import StepRunner
from profharness.workloads import rope
from support.probing import CPU, leaf, warmed


def io_bytes(call, pass_name="inference"):
    runner = warmed(call, pass_name)
    return probe_iobytes(runner, runner.inputs.changed()).total


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("pass_name", ["inference", "forward", "backward"])
def test_rope_moves_its_closed_form_in_either_direction(pass_name):
    q, k, table = 1 * 28 * 16 * 128, 1 * 4 * 16 * 128, 16 * 128
    assert io_bytes(rope(CPU, "qwen2_7b", tokens=16), pass_name) == 2 * (2 * q + 2 * k + 2 * table)


@pytest.mark.parametrize(
    ("make", "elements"),
    [
        (lambda x: ph.Call(torch.add, x, x), 200),
        (lambda x: ph.Call(torch.add, x, torch.randn(10).expand(10, 10)), 210),
        (lambda x: ph.Call(torch.add, x[:, :5], x[:, 3:8]), 130),
        (lambda x: ph.Call(torch.t, x), 100),
        (lambda x: ph.Call(lambda a: a.mul_(2), x), 200),
        (lambda x: ph.Call(lambda a: a.fill_(2), x), 100),
        (lambda x: ph.Call(lambda a, out: torch.sin(a, out=out), x, torch.empty(10, 10)), 200),
        (lambda x: ph.Call(torch.nn.Linear(10, 3), x), 100 + 33 + 30),
        (lambda x: ph.Call(lambda: x * 2), 200),
    ],
    ids=["same twice", "broadcast", "overlap", "view", "in place", "fill", "out", "module", "closure"],
)
def test_each_byte_that_crosses_the_boundary_counts_once(make, elements):
    assert io_bytes(make(torch.randn(10, 10))) == 4 * elements


def test_a_backward_pass_counts_what_was_saved_and_not_the_inputs():
    assert io_bytes(ph.Call(torch.exp, leaf(100)), "backward") == 4 * 300
    assert io_bytes(ph.Call(torch.neg, leaf(100)), "backward") == 4 * 200


@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3, *[st.integers(1, 4)] * 2), min_size=1, max_size=3))
def test_a_footprint_is_the_count_of_distinct_elements(layouts):
    storage = torch.arange(100, dtype=torch.int16)
    tensors = [storage.as_strided((rows, columns), (a, b), offset) for offset, a, b, rows, columns in layouts]
    distinct = {value for tensor in tensors for value in tensor.flatten().tolist()}
    assert footprint(views(tensors, CPU)) == 2 * len(distinct)


def gradients(step, reset=None):
    runner = StepRunner(ph.Step(step, reset=reset))
    runner.step()
    found = probe_gradients(runner)
    return found.accumulating, found.zeroed


def test_gradients_accumulate_only_when_they_survive_from_one_step_to_the_next():
    x = leaf(8)

    def backward():
        x.sin().sum().backward()

    def clear():
        x.grad = None

    steps = itertools.count()
    assert gradients(backward) == (1, 0)
    assert gradients(lambda: (next(steps) % 4 or clear(), backward())) == (1, 0)
    assert gradients(backward, clear) == (0, 0)
    assert gradients(lambda: (clear(), backward(), backward())) == (0, 0)
    assert gradients(backward, lambda: x.grad.data.zero_()) == (0, 1)
    assert gradients(lambda: torch.autograd.grad(x.sin().sum(), x)) == (0, 0)


def test_a_call_clears_the_gradients_of_leaves_that_it_cannot_see():
    hidden = type("Holder", (), {"weight": leaf(8)})()
    runner = warmed(ph.Call(lambda a: a * hidden.weight, torch.randn(8)), "train")
    assert probe_gradients(runner).accumulating == 0


def test_an_input_that_is_no_leaf_gets_a_gradient_of_its_own():
    runner = warmed(ph.Call(lambda a: a.sin(), leaf(8).exp().bfloat16()), "backward")
    runner.reset()
    runner.step()
    assert list(runner.gradients()) == ["a"]


def test_a_closure_with_an_unset_variable_and_a_container_that_holds_itself_is_read():
    held = {"weight": torch.randn(100)}
    held["itself"] = held

    def fn():
        return held["weight"] * 2 if held else unset

    assert io_bytes(ph.Call(fn)) == 4 * 200
    unset = None
