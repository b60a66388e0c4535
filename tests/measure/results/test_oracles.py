"""The oracles, on real tensors on the CPU."""

import itertools
import random
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

import profharness as ph
from profharness.measure.results.oracles.convolutions import convolution_results, to_tf32
from profharness.model.errors import SetupError
from support.probing import compared, comparer_for, leaf, warmed


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def wrong(call, variant, pass_name="inference"):
    entry = compared(call, variant, pass_name)
    assert entry.those("undecided") == []
    return [str(found.result) for found in entry.those("wrong")]


def test_a_result_that_is_only_rounded_differently_is_right():
    call = ph.Call(lambda a, b: (a * b + a).tanh() - b, *(leaf(64, 512, dtype=torch.bfloat16) for _ in range(2)))
    assert wrong(call, lambda a, b: call.fn(a.float(), b.float()).bfloat16(), "train") == []


def test_one_wrong_row_in_thousands_is_found_in_half_precision():
    call = ph.Call(lambda a: a.sin() * a + a, leaf(65536, 8, dtype=torch.bfloat16))
    assert wrong(call, lambda a: torch.cat([call.fn(a[:-1]), a[-1:] * 0])) == ["output"]


def test_a_kernel_that_skips_a_row_cannot_find_the_answer_in_freed_memory():
    call, litter = ph.Call(torch.neg, torch.randn(64, 64)), []

    def skips_a_row(a):
        litter.append([torch.empty_like(a) for _ in range(8)])  # a workspace takes the blocks that were freed last
        result = torch.empty_like(a)
        torch.neg(a[:-1], out=result[:-1])
        return result

    runner = warmed(call, fn=skips_a_row)
    litter += [call.fn(*call.args) for _ in range(400)][::2]  # as an earlier case leaves the heap
    (difference,) = comparer_for(runner).on_first_values.those("wrong")
    assert (difference.where.differing, difference.where.first_index) == (64, [63, 0])
    assert difference.float64.own.worst == torch.inf


def test_a_wrong_result_of_small_values_is_found():
    assert wrong(ph.Call(lambda a: a * 1e-8, leaf(64)), torch.zeros_like) == ["output"]


def test_a_wrong_gradient_under_a_right_output_is_found():
    def variant(a):
        return a.sin().detach() + (a - a.detach())

    assert wrong(ph.Call(lambda a: a.sin(), leaf(64)), variant, "backward") == ["gradient of a"]


@pytest.mark.parametrize("variant", [lambda a: a.sin().double(), lambda a: a.sin()[1:], lambda a: None])
def test_a_result_of_another_shape_or_dtype_is_wrong(variant):
    assert wrong(ph.Call(torch.sin, leaf(8)), variant) == ["output"]


@pytest.mark.parametrize(("requires_grad", "advice"), [(True, "cut the graph"), (False, "requires_grad=True")])
def test_an_output_without_a_gradient_is_put_down_to_the_inputs_only_if_they_take_none(requires_grad, advice):
    with pytest.raises(SetupError, match=advice):
        warmed(ph.Call(torch.sin, torch.randn(8, requires_grad=requires_grad)), "train", lambda a: a.sin().detach())


def test_a_random_function_is_undecided_rather_than_wrong():
    (difference,) = compared(ph.Call(F.dropout, leaf(64)), lambda a: F.dropout(a.flip(0)).flip(0)).differences
    assert (difference.outcome, difference.obstacle) == ("undecided", "random")


def test_hidden_state_is_undecided():
    calls = itertools.count()
    (difference,) = compared(ph.Call(lambda a: a + next(calls), torch.randn(64))).differences
    assert (difference.outcome, difference.obstacle) == ("undecided", "unrepeatable")


def test_rounding_that_differs_from_run_to_run_is_not_hidden_state():
    shuffle = random.Random(0)

    def zero_in_any_order(a):
        order = shuffle.sample(range(2 * len(a)), 2 * len(a))
        return torch.cat([a, -a])[order].sum(0)

    call = ph.Call(zero_in_any_order, torch.randn(200, 300))
    assert wrong(call, zero_in_any_order) == []
    assert wrong(call, lambda a: zero_in_any_order(a) + a[0] / 100) == ["output"]


@pytest.mark.parametrize("host_has_room", [True, False])
def test_a_float64_run_that_does_not_fit_goes_on_with_the_hosts_memory(host_has_room, monkeypatch):
    attempts = itertools.count()

    def fn(a):
        if a.dtype == torch.float64 and next(attempts) == 0:
            raise torch.OutOfMemoryError
        return a.exp().sin()

    runner = warmed(ph.Call(fn, leaf(64)), "backward", fn=lambda a: a.exp().sin() * 1.01)
    if host_has_room:
        assert len(comparer_for(runner).on_first_values.those("wrong")) == 2
    else:
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=0))
        with pytest.raises(torch.OutOfMemoryError, match="smaller batch"):
            _ = comparer_for(runner).on_first_values
    assert runner.inputs.named["a"].dtype == torch.float32


@pytest.mark.parametrize(("error", "wrong"), [(1e-3, False), (2e-2, True)])
def test_a_float32_loss_is_held_to_the_half_precision_that_went_into_it(error, wrong):
    def loss(x):
        return x.to(torch.promote_types(x.dtype, torch.float32)).square().mean()

    entry = compared(ph.Call(loss, torch.randn(4096).bfloat16()), lambda x: loss(x) * (1 + error))
    assert entry.outcome == ("wrong" if wrong else "right")


@pytest.mark.parametrize(("slope", "wrong"), [(1, False), (1.5, True)])
def test_a_gradient_that_jumps_within_rounding_is_not_wrong_but_a_wrong_slope_is(slope, wrong):
    x = torch.cat([torch.ones(8) + 2**-23, torch.randn(4096)]).requires_grad_()  # eight lie just above the kink

    def another_rounding(x):
        y = (x - (1 + 2**-23)).relu()
        return y + (slope - 1) * (y - y.detach())

    differences = compared(ph.Call(lambda x: (x - 1).relu(), x), another_rounding, "train").differences
    gradient = next(found for found in differences if found.role == "gradient")
    assert gradient.outcome == ("wrong" if wrong else "right")


@pytest.mark.parametrize(("slope", "is_right"), [(1, True), (1.5, False)])
def test_under_autocast_too_eager_may_have_been_lucky_at_a_kink(slope, is_right):
    x = (2 + torch.rand(512, 8)).index_fill_(0, torch.tensor(0), 1 + 2**-8 + 2**-23)  # bfloat16 only just rounds it up

    def kinked(x):
        return ((x @ torch.eye(8, dtype=x.dtype)).to(x.dtype) - (1 + 2**-9)).relu()

    def another_rounding(x):
        y = kinked(x - 2**-22)
        return y + (slope - 1) * (y - y.detach())

    call = ph.Call(kinked, x.requires_grad_(), autocast=torch.bfloat16)
    assert wrong(call, another_rounding, "train") == ([] if is_right else ["gradient of x"])


@pytest.fixture
def tf32_allowed():
    torch.backends.mkldnn.conv.fp32_precision = "tf32"
    yield
    torch.backends.mkldnn.conv.fp32_precision = "none"


def through(dtype, fn):
    """`fn` on operands that have been through `dtype`. In its normal range, float16 has TF32's ten bits."""
    return lambda *operands: fn(*(tensor + (tensor.to(dtype).float() - tensor).detach() for tensor in operands))


def test_tf32_has_the_precision_of_float16_and_the_range_of_float32():
    values = (1 + torch.rand(1000)).mul(torch.randn(1000).sign())
    assert (to_tf32(values) != values.half().float()).sum() <= 1  # a tie may go the other way
    assert torch.equal(to_tf32(values * 2.0**100), to_tf32(values) * 2.0**100)
    assert to_tf32(torch.tensor([torch.nan, -torch.inf, 0])).tolist() == pytest.approx(
        [torch.nan, -torch.inf, 0], nan_ok=True
    )


@pytest.mark.parametrize(
    ("fn", "dtype", "right"),
    [(F.conv2d, torch.float16, True), (F.conv2d, torch.bfloat16, False), (torch.matmul, torch.float16, False)],
)
def test_tf32_is_right_in_a_convolution_and_nowhere_else(tf32_allowed, fn, dtype, right):
    call = ph.Call(fn, leaf(8, 8, 12, 12), leaf(8, 8, *((3, 3) if fn is F.conv2d else (12, 12))))
    assert (wrong(call, through(dtype, fn), "train") == []) == right


def test_tf32_is_wrong_in_a_convolution_where_torch_does_not_allow_it():
    call = ph.Call(F.conv2d, leaf(8, 8, 12, 12), leaf(8, 8, 3, 3))
    assert wrong(call, through(torch.float16, F.conv2d)) == ["output"]


def test_a_convolution_may_round_as_torchs_own_does_in_channels_last():
    def flat(x, weight):
        return F.conv2d(x, weight).view(len(x), -1)  # the view needs the layout that eager gives

    def channels_last(*operands):
        return F.conv2d(*(tensor.contiguous(memory_format=torch.channels_last) for tensor in operands)).flatten(1)

    weight = torch.randn(16, 512, 3, 3)
    weight -= weight.mean((1, 2, 3), keepdim=True)  # the offset below cancels, and leaves its rounding
    call = ph.Call(flat, (torch.randn(2, 512, 7, 7) + 1000).requires_grad_(), weight.requires_grad_())
    assert wrong(call, channels_last, "train") == []
    assert "output" in wrong(call, lambda x, weight: channels_last(x, weight) * 1.01, "train")


def test_the_convolutions_run_leaves_a_users_compiled_function_compiled():
    calls = []
    compiled = torch.compile(lambda x: x.sin(), backend=lambda graph, _: lambda *args: calls.append(1) or graph(*args))
    runner = warmed(ph.Call(compiled, torch.randn(2, 3, 4)))
    basis, earlier = comparer_for(runner).basis, len(calls)
    assert convolution_results(basis.reference, basis.first) == {}
    runner.step()
    assert len(calls) == earlier + 1


def test_a_higher_order_operator_does_not_cost_the_accuracy_check():
    def branching(x):
        return torch.ops.higher_order.cond(torch.tensor(True), lambda x: (x.sin(),), lambda x: (x.cos(),), (x,))[0]

    assert wrong(ph.Call(branching, torch.randn(2, 3, 4)), lambda x: x.cos()) == ["output"]
