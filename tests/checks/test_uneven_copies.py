"""Copies from pageable memory take as long as the host needs, which is no measure of a step's work."""

from dataclasses import fields

import pandas as pd
import pytest

from profharness.checks.rules.stability import uneven_gpu_work
from profharness.trace.frames import ROLES
from profharness.trace.timeline import Window, as_rows


def step(*copies_ms, is_pageable=True):
    ends = pd.Series(copies_ms).cumsum() * 10**6
    ops = pd.DataFrame({"start": ends.shift(fill_value=0), "end": ends, "correlation": ends.index})
    calls = ops.assign(role=ROLES.index("transfer"), end=ops["end" if is_pageable else "start"])
    known = {"ops": as_rows(ops), "calls": as_rows(calls), "busy_ns": ends.max()}
    return Window(**{field.name: known.get(field.name) for field in fields(Window)})


@pytest.mark.parametrize(
    ("usual", "heavy", "is_uneven"),
    [
        (step(2, 2), step(7, 6), False),
        (step(2), step(2, 11), True),
        (step(2, 2, is_pageable=False), step(7, 6, is_pageable=False), True),
    ],
)
def test_a_further_copy_is_more_work_and_a_slow_host_is_not(usual, heavy, is_uneven):
    assert bool(list(uneven_gpu_work([usual, usual, heavy] * 10))) is is_uneven
