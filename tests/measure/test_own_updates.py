"""Which backward passes mark the steps of a script that has no optimizer."""

import gc

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from profharness.measure.audit.loop import own_updates


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    """What the process holds. Other tests' optimizers and compilations do not count."""
    held = []
    monkeypatch.setattr(gc, "get_objects", lambda: held)
    monkeypatch.setattr(own_updates, "dynamo_compilations", lambda: 0)
    return held


def marked_passes(loss_of, *, set_to_none=True):
    model, marked = torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(2)), []
    updates = own_updates.OwnUpdates(lambda _: marked.append(number))
    updates.start()
    try:
        for number in range(12):
            loss_of(model, torch.ones(1, requires_grad=True), number).backward()
            if number % 3 == 2:
                model.zero_grad(set_to_none)
    finally:
        updates.stop()
    return marked


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize(
    "loss_of",
    [
        lambda model, x, _: model[1](model[0](x)),
        lambda model, x, _: model[1](checkpoint(model[0], x, use_reentrant=True)),
        lambda model, x, number: model[1](model[0](x)) if number < 3 else model[0](x),
        lambda model, x, number: model[1](model[0](x)) if number < 3 else model[1](x),
    ],
    ids=["plain", "checkpointed", "the last layer is dropped", "the first layer is dropped"],
)
def test_the_first_micro_batch_marks_a_step(loss_of, set_to_none):
    assert marked_passes(loss_of, set_to_none=set_to_none) == [3, 6, 9]


def test_no_pass_marks_a_step_if_an_optimizer_has_yet_to_step(in_process):
    in_process.append(torch.optim.SGD([torch.ones(1, requires_grad=True)]))
    assert marked_passes(lambda model, x, _: model[0](x)) == []
