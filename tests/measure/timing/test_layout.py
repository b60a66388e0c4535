"""The untimed steps that wait for the driver to clear freed memory."""

from types import SimpleNamespace

import pytest

from profharness.measure.timing import layout


@pytest.mark.parametrize(("step_s", "steps"), [(2, 1), (0.25, 4), (1e-5, 18)])
def test_the_wait_ends_with_a_step_and_a_brief_step_does_not_fill_it(monkeypatch, step_s, steps):
    spent = []
    monkeypatch.setattr(layout, "monotonic", lambda: sum(seconds for _, seconds in spent))
    monkeypatch.setattr(layout, "sleep", lambda seconds: spent.append(("sleep", seconds)))
    timer = SimpleNamespace(wall_us=lambda _: spent.append(("step", step_s)), cleared_at=1)
    layout.FreshLayout(None, timer, None).renew()
    kinds = [kind for kind, _ in spent]
    assert (kinds.count("step"), kinds[-1]) == (steps, "step")
    assert layout.monotonic() >= 1
