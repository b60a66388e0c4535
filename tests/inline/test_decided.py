"""A check that decided nothing does not pass, and a waiver covers only its own finding."""

import gc
import itertools

import pytest
import torch

import profharness as ph
from profharness.measure.results.log import Log
from profharness.model.stored.results import Compared, Difference
from support.checked_run import DISTANCE, OUTPUT
from support.in_process import measured, result_findings


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(32, 32)


def zeros_once_traced(fn):
    return lambda *args: torch.zeros_like(args[0]) if torch.autograd._profiler_enabled() else fn(*args)


def only_float32(x):
    assert x.dtype == torch.float32
    return x.sin()


def test_a_gross_difference_needs_no_float64_run(x):
    call = ph.Call(only_float32, x, variants={"mine": zeros_once_traced(lambda x: x.sin() * 1.0001)})
    case = measured(call, "mine", waive={"accuracy-undecided": "there is no float64"})
    assert (case.verdict, case.checks["wrong-result"], case.checks["wrong-when-timed"]) == (
        "invalid",
        "unknown",
        "found",
    )


def test_steps_that_were_not_decided_are_not_called_checked(x):
    result = ph.versus(only_float32, lambda x: x.sin() * 1.0001, x, waive={"accuracy-undecided": "there is no float64"})
    case = result.candidate
    assert (case.verdict, result.is_right, case.results_checked, case.checked_steps) == (
        "valid",
        None,
        "not checked",
        0,
    )
    assert case.checks["wrong-when-timed"] == "unknown"
    assert "timed steps checked" not in str(result)


@pytest.mark.parametrize("name", ["eager", "as-is"])
def test_a_variant_cannot_take_the_name_of_the_workloads_own_function(x, name):
    with pytest.raises(ph.UsageError, match=f"cannot be named {name}"):
        ph.Call(torch.sin, x, variants={name: torch.cos})


def test_waiving_a_cache_leaves_the_other_checks_on(x):
    packed = {}
    variant = zeros_once_traced(lambda x, w: x @ packed.setdefault(0, w.clone()))
    case = measured(ph.Call(torch.mm, x, x.cos(), variants={"mine": variant}), "mine", waive={"stale-output": "packed"})
    assert (case.verdict, case.checks["wrong-result"], case.checks["wrong-when-timed"]) == ("invalid", "found", "found")


def test_an_input_that_may_be_overwritten_is_no_cache(x):
    def wipes(x):
        total = x.sum(-1)
        x.zero_()
        return total

    call = ph.Call(lambda x: x.sum(-1), x, variants={"mine": wipes})
    case = measured(call, "mine", waive={"input-modified": "it is scratch space"})
    assert (case.verdict, case.results_checked, result_findings(case)) == ("valid", "timed steps", ["input-modified"])


def test_a_product_of_zeros_is_degenerate_though_each_factor_alone_seems_unread():
    assert result_findings(measured(ph.Call(torch.bmm, *torch.zeros(2, 4, 16, 16).unbind()))) == ["degenerate-inputs"]


def test_unusual_values_are_tried_although_eager_casts_to_integers(x):
    def reference(x):
        return x.relu() + x.mul(0).long()

    case = measured(ph.Call(reference, x.abs(), variants={"mine": lambda x: x + 0}), "mine")
    assert "found" in (case.checks["wrong-result"], case.checks["narrow-inputs"])


def test_a_scenario_that_raises_leaves_the_verdict_unknown(x):
    def fussy(given):
        assert given is x
        return given.sin()

    case = measured(ph.Call(torch.sin, x, variants={"mine": fussy}), "mine")
    assert (case.verdict, case.checks["wrong-result"]) == ("unknown", "unknown")


def test_a_step_in_which_eager_varied_does_not_erase_a_wrong_one():
    log = Log(alone=True)
    for outcome, obstacle in (("wrong", None), ("undecided", "unrepeatable")):
        found = Difference.of(OUTPUT, outcome, "tolerance", distance=DISTANCE, obstacle=obstacle)
        log.add(Compared.of("timed steps", 1, [found]))
    assert [entry.outcome for entry in log.entries] == ["wrong", "undecided"]


def test_a_constant_argument_keeps_its_value_beside_one_that_gets_new_values(x):
    seen = set()
    measured(ph.Call(lambda x, five: (seen.add(float(five[0])), x * five)[1], x, torch.full((32,), 5.0)))
    assert seen == {5}


def test_objects_that_the_user_froze_stay_frozen(x):
    steps = itertools.count()
    gc.freeze()
    try:
        frozen = gc.get_freeze_count()
        measured(ph.Step(lambda: next(steps)))
        assert gc.get_freeze_count() > frozen / 2
    finally:
        gc.unfreeze()
