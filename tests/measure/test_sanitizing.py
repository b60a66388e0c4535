"""Which of compute-sanitizer's tools decides, if the step ends early under some."""

from pathlib import Path

import pytest
import torch

from profharness.measure.memory import sanitizing
from profharness.measure.memory.apart import DONE_LINE
from profharness.model.errors import SetupError
from profharness.model.request.spec import CaseSpec
from profharness.tools.sanitizer import Sanitizer

ENDED = "========= Target application returned an error"
BARRIER = "========= Barrier error detected. Invalid arguments.\n=========     at negate+0x250 in negate.cu:11"


def reports(monkeypatch, usual, under_synccheck):
    monkeypatch.setattr(sanitizing, "find_sanitizer", lambda: Sanitizer(Path("sanitizer"), "1"))
    monkeypatch.setattr(
        sanitizing, "run_apart", lambda errand, command, _: under_synccheck if "--tool=synccheck" in command else usual
    )
    spec = CaseSpec(source="", workload="negation", executor="by-hand", pass_name="inference")
    return [report.tool for report in sanitizing.sanitize(spec, torch.device("cpu"))]


def test_a_later_tool_may_name_the_fault_that_ended_the_step(monkeypatch):
    assert reports(monkeypatch, ENDED, BARRIER) == ["synccheck"]


def test_only_a_step_that_ran_under_every_tool_is_clean(monkeypatch):
    assert reports(monkeypatch, DONE_LINE, DONE_LINE) == []
    with pytest.raises(SetupError, match="did not run under synccheck"):
        reports(monkeypatch, DONE_LINE, ENDED)
