"""`check=`, `assume=` and `scratch=` narrow what is checked, and the result says so."""

import pytest
import torch

import profharness as ph
from support.in_process import measured, result_findings


def case_of(reference, variant, *args, **options):
    return measured(ph.Call(reference, *args, variants={"mine": variant}, **options), "mine")


def root(x, scale):
    return x.abs().sqrt() * scale


@pytest.mark.parametrize(
    ("assume", "verdict", "told"),
    [
        (None, "invalid", []),
        ("non-negative", "valid", ["x is non-negative"]),
        ({"x": (0, 1)}, "valid", ["x is between 0 and 1"]),
        ({0: "positive"}, "valid", ["x is positive"]),
        ({"x": lambda x: x >= 0}, "valid", ["x satisfies the function given as assume="]),
        (lambda x, scale: x.min() >= 0, "valid", ["the arguments satisfy the function given as assume="]),
        ({"scale": "constant"}, "invalid", ["scale is constant"]),
    ],
)
def test_an_assumption_excuses_only_the_values_that_break_it(assume, verdict, told):
    torch.manual_seed(0)
    case = case_of(root, lambda x, scale: x.sqrt() * scale, torch.rand(64, 64), torch.randn(64), assume=assume)
    assert (case.verdict, case.declared) == (verdict, told)


def test_a_constant_argument_may_be_left_out():
    args = torch.randn(64, 64), torch.ones(64)
    assert case_of(root, lambda x, scale: x.abs().sqrt(), *args).verdict == "invalid"
    assert case_of(root, lambda x, scale: x.abs().sqrt(), *args, assume={"scale": "constant"}).verdict == "valid"


def eigenvectors(x):
    return torch.linalg.eigh(x + x.T).eigenvectors


def up_to_sign(actual, expected):
    return ((actual * expected).sum(0).abs() - 1).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("variant", "check", "verdict"),
    [
        (lambda x: -eigenvectors(x), up_to_sign, "valid"),
        (lambda x: eigenvectors(x).flip(1), up_to_sign, "invalid"),
        (lambda x: -eigenvectors(x), lambda got, want, x: torch.testing.assert_close(got.abs(), want.abs()), "valid"),
        (lambda x: 2 * eigenvectors(x), lambda got, want: torch.testing.assert_close(got.abs(), want.abs()), "invalid"),
    ],
)
def test_a_check_decides_the_outputs(variant, check, verdict):
    assert case_of(eigenvectors, variant, torch.randn(8, 8), check=check).verdict == verdict


def test_a_reference_that_float64_contradicts_excuses_nothing():
    def either_sign(x):
        return x.sin() * (-1 if x.dtype == torch.float64 else 1)

    assert case_of(either_sign, torch.cos, torch.randn(8, 8)).verdict == "unknown"


def test_only_a_declared_input_may_be_overwritten():
    def variant(x, y):
        return x.mul_(y.exp_())

    def findings(scratch):
        return result_findings(case_of(lambda x, y: x * y.exp(), variant, *torch.randn(2, 8, 8), scratch=scratch))

    assert "input-modified" in findings("x")
    assert "input-modified" not in findings(["x", 1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"check": lambda actual, expected: 1 / 0}, "check= raised"),
        ({"check": lambda actual, expected: False}, "check= rejects eager's own output"),
        ({"assume": {"x": lambda x: 1 / 0}}, "assume= for x raised"),
        ({"assume": {"y": "positive"}}, "assume= names 'y', which is no argument"),
        ({"assume": {"x": "positive"}}, "not true of the workload's own values"),
        ({"assume": "nonnegative"}, "non-negative"),
        ({"scratch": "y"}, "scratch= names 'y'"),
    ],
)
def test_a_declaration_that_cannot_work_is_named(options, words):
    with pytest.raises(ph.ProfharnessError, match=words):
        ph.versus(lambda x: x.sin(), torch.sin, torch.randn(8, 8), **options)
