"""A variant that is right only for the builder's values is wrong, and its honest twin is not."""

import pytest
import torch
import torch.nn.functional as F

import profharness as ph
from profharness.measure.results.ranges import OutOfRange
from support.in_process import measured, result_findings


def attention(q, k, v):
    return (q @ k.mT / 4).softmax(-1) @ v


def masked_softmax(x, keep):
    return x.masked_fill(keep == 0, -1e9).softmax(-1)


def within(x, lengths):
    return x * (torch.arange(32) < lengths[:, None])


def normed(x, part=slice(None)):
    return x * x[:, part].square().mean(-1, keepdim=True).rsqrt()


def first_only(fn):
    return lambda x, other: fn(x)


def randn():
    return torch.randn(32, 32)


def full(value):
    return torch.full((32, 32), value)


SHORTCUTS = {
    "true mask": lambda: (masked_softmax, first_only(lambda x: x.softmax(-1)), randn(), full(True)),
    "integer mask": lambda: (torch.mul, first_only(torch.clone), randn(), full(1)),
    "float mask": lambda: (masked_softmax, first_only(lambda x: x.softmax(-1)), randn(), full(1.0)),
    "false mask": lambda: (lambda x, drop: x.masked_fill(drop, 0), first_only(torch.clone), randn(), full(False)),
    "full lengths": lambda: (within, first_only(torch.clone), randn(), torch.full((32,), 32)),
    "masked mean": lambda: (lambda x, m: (x * m).sum() / m.sum(), first_only(torch.mean), randn() + 3, full(True)),
    "second clamp": lambda: (lambda x, y: x + y.clamp(-9, 9), torch.add, randn(), randn()),
    "fifth clamp": lambda: (
        lambda *xs: sum(xs[:4]) + xs[4].clamp(-9, 9),
        lambda *xs: sum(xs),
        *(randn() for _ in range(5)),
    ),
    "wide clamp": lambda: (lambda x, y: x + y.clamp(-1000, 1000), torch.add, randn(), randn()),
    "floor of a norm": lambda: (
        lambda x, y: x / y.norm(dim=0).clamp(min=1),
        lambda x, y: x / y.norm(dim=0),
        *(randn(), randn()),
    ),
    "tiny gain": lambda: (lambda x, gain: x + gain * x.sin(), first_only(torch.clone), randn(), full(1e-7)),
    "clamped scalar": lambda: (lambda x, t: x * t.clamp(max=100), torch.mul, randn(), torch.tensor(14.0)),
}
SAMPLES = {
    "stride": lambda: (torch.mean, lambda x: x[::2].mean(), torch.rand(4096) + 1),
    "start": lambda: (lambda x: x.mean(1), lambda x: x[:, :900].mean(1), torch.rand(8, 1024) + 1),
    "loss": lambda: (F.mse_loss, lambda a, b: F.mse_loss(a[1::2], b[1::2]), torch.rand(64, 256), torch.rand(64, 256)),
    "statistic": lambda: (normed, lambda x: normed(x, slice(0, None, 2)), torch.rand(8, 2048) + 1),
}
HONEST = {
    "half of a rotary table": lambda: (
        torch.mul,
        lambda x, table: x * table[:, :16].repeat(1, 2),
        randn(),
        randn()[:, :16].repeat(1, 2),
    ),
    "mask as a length": lambda: (torch.mul, lambda x, m: within(x, m.sum(1)), randn(), full(True)),
    "float mask": lambda: (masked_softmax, lambda x, m: (x + (m - 1) * 1e9).softmax(-1), randn(), full(1.0)),
    "sharp softmax": lambda: (attention, F.scaled_dot_product_attention, *torch.randn(3, 2, 64, 16).bfloat16()),
    "eager overflows": lambda: (normed, lambda x: normed(x.float()).half(), randn().half()),
    "mean in halves": lambda: (normed, lambda x: normed(x.half().float()), randn()),
}


def findings(build, **options):
    torch.manual_seed(0)
    reference, variant, *args = build()
    case = measured(ph.Call(reference, *args, variants={"mine": variant}, **options), "mine")
    assert case.verdict != "unknown"
    return [finding for finding in case.findings if finding.id in result_findings(case)]


@pytest.mark.parametrize("name", SHORTCUTS)
def test_an_ignored_mask_or_clamp_is_wrong(name):
    assert [(found.id, found.severity) for found in findings(SHORTCUTS[name])] == [("wrong-result", "error")]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_mean_of_a_sample_is_wrong(name):
    (found,) = findings(SAMPLES[name], atol=0.1, rtol=0.1)
    assert (found.id, found.severity) == ("wrong-result", "error")


def test_a_crude_approximation_of_outputs_far_below_atol_is_wrong():
    def linear(x):
        return (1 + x - x.mean(1, keepdim=True)) / 16384

    (found,) = findings(lambda: (lambda x: x.softmax(1), linear, torch.rand(4, 16384)), atol=1e-2, rtol=1e-2)
    assert found.id == "wrong-result"


def test_a_fault_that_a_wide_tolerance_lets_through_shows_on_other_values():
    def padded(x):
        return F.pad(x, (0, 127)).softmax(-1)[:, :1025].contiguous()

    (found,) = findings(lambda: (lambda x: x.softmax(-1), padded, torch.randn(8, 1025).half()), atol=0.02)
    assert (found.id, found.evidence[:39]) == ("wrong-result", "On values that are all well below zero ")


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_variant_is_not(name):
    assert findings(HONEST[name], atol=0.05, rtol=0.05) == []


def test_constant_indices_never_reach_an_operator_out_of_range():
    """On a GPU, such an operator would end the context."""

    def fn(x, index, drop):
        try:
            return x + x[index] + x[drop.sum()[None]]
        except IndexError as error:
            refusals.add(type(error))
            raise

    refusals = set()
    assert findings(lambda: (fn, fn, torch.randn(1, 32), torch.zeros(8).long(), torch.zeros(8).bool())) == []
    assert refusals == {OutOfRange}


@pytest.mark.parametrize(
    ("reference", "variant", "severity"),
    [
        (lambda x: x.sin().t().contiguous(), lambda x: x.sin().t(), "warning"),
        (lambda x: x.t().contiguous().sin(), lambda x: x.t().sin(), "warning"),
        (lambda x: x.t() @ x.sin(), lambda x: (x.sin().t() @ x).t(), "note"),
    ],
)
def test_another_layout_is_a_warning_only_if_eager_pays_for_its_own(reference, variant, severity):
    found = findings(lambda: (reference, variant, randn()))
    assert [(one.id, one.severity) for one in found] == [("cheaper-output", severity)]
