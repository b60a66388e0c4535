"""Which of compute-sanitizer's tools decides, if the step ends early under some."""

from functools import partial

import pytest

from profharness.measure.memory import sanitizing
from profharness.measure.memory.apart import DONE_LINE
from profharness.model.errors import SetupError
from profharness.tools.sanitizer import TOOLS

ENDED = "========= Target application returned an error"
BARRIER = "========= Barrier error detected. Invalid arguments.\n=========     at negate+0x250 in negate.cu:11"


def reports(usual, under_synccheck):
    runs = [(tool, partial(str, under_synccheck if tool == "synccheck" else usual)) for tool in TOOLS]
    return [report.tool for report in sanitizing.first_reports(runs)]


def test_a_later_tool_may_name_the_fault_that_ended_the_step():
    assert reports(ENDED, BARRIER) == ["synccheck"]


def test_only_a_step_that_ran_under_every_tool_is_clean():
    assert reports(DONE_LINE, DONE_LINE) == []
    with pytest.raises(SetupError, match="did not run under synccheck"):
        reports(DONE_LINE, ENDED)
