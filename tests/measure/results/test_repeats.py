"""How many calls the check for races makes, on a clock that only those calls move."""

from contextlib import contextmanager

import pytest
import torch

import profharness as ph
from profharness.measure.results import subject
from profharness.measure.results.trial import Values
from profharness.measure.turn import Turn
from support.probing import warmed


class AmongOthers(Turn):
    def __init__(self, alone_s, beside_s):
        self.alone_s, self.call_s, self.now, self.turns = alone_s, beside_s, 0, 0

    def step(self, x):
        self.now += self.call_s
        return x * 2

    @contextmanager
    def alone_if_brief(self):
        self.call_s, self.turns = self.alone_s, self.turns + 1
        yield


@pytest.mark.parametrize(
    ("alone_s", "beside_s", "calls", "turns"),
    [(2e-4, 3e-4, 300, 0), (2e-4, 0.05, 300, 1), (0.003, 0.02, 33, 1), (1, 1, 3, 1)],
)
def test_other_workers_do_not_change_the_number_of_calls(monkeypatch, alone_s, beside_s, calls, turns):
    turn = AmongOthers(alone_s, beside_s)
    monkeypatch.setattr(subject, "monotonic", lambda: turn.now)
    runner = warmed(ph.Call(turn.step, torch.randn(8)))
    assert subject.LocalSubject(runner, turn=turn).repeated(Values(runner.inputs))[0] == calls
    assert turn.turns == turns
