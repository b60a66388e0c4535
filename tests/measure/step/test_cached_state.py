"""Eager's own function may keep what it makes of constants, but not what it makes of its arguments."""

import weakref

import pytest
import torch

import profharness as ph
from profharness.measure.step.cached_state import CachedState
from support.in_process import measured, result_findings


def by_shape():
    squares = {}

    def fn(x):
        if x.shape not in squares:
            squares[x.shape] = x @ x
        return squares[x.shape] + x

    return fn


def in_closure():
    square = None

    def fn(x):
        nonlocal square
        square = x @ x if square is None else square
        return square + x

    return fn


class InAttribute(torch.nn.Module):
    def forward(self, x):
        if not hasattr(self, "square"):
            self.square = x @ x
        return self.square + x


def table():
    kept = {}
    return lambda x: x @ kept.setdefault("projection", torch.randn(32, 32))


def last_input():
    kept = [None]

    def fn(x):
        kept[0] = x @ x
        return kept[0] + x

    return fn


@pytest.mark.parametrize("make", [by_shape, in_closure, lambda: torch.nn.Sequential(InAttribute())])
def test_a_part_of_the_work_cannot_be_kept(make):
    assert result_findings(measured(ph.Call(make(), torch.randn(32, 32)))) == ["stale-output"]


@pytest.mark.parametrize("make", [table, last_input])
def test_a_constant_or_a_buffer_can_be_kept(make):
    assert result_findings(measured(ph.Call(make(), torch.randn(32, 32)))) == []


def test_a_reference_that_keeps_its_work_cannot_convict_a_candidate():
    result = ph.versus(by_shape(), lambda x: x @ x + x, torch.randn(32, 32))
    assert (result.reference.verdict, result.is_right, result.speedup) == ("invalid", None, None)


def test_the_function_gets_back_what_it_had_kept():
    module = InAttribute()
    state = CachedState([module])
    module(torch.ones(2, 2))
    square = module.square
    with state.forgotten():
        assert not hasattr(module, "square")
        module(torch.zeros(2, 2))
    assert module.square is square


def test_a_tensor_that_the_function_lets_go_of_is_freed():
    state = [torch.ones(8)]
    kept, first = CachedState([lambda: state]), weakref.ref(state[0])
    state[0] = torch.zeros(8)
    kept.free_replaced()
    assert first() is None
