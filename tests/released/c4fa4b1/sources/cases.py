"""Workloads that between them leave every shape of evidence about results. README.md says how they were run."""

import itertools
import random
import threading
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import profharness as ph

Function = Callable[..., Any]
on_eager = ph.workload(executors=["eager"])


def normal(*shape: int, **options: Any) -> Tensor:
    return torch.randn(shape or (32, 32), **options)


def once_traced(before: Function, after: Function) -> Function:
    def function(*args: Tensor) -> Any:
        if torch.autograd._profiler_enabled():  # type: ignore[attr-defined]
            return after(*args)
        return before(*args)

    return function


def changes_after(calls: int, before: Function, after: Function) -> Function:
    count = itertools.count()

    def function(*args: Tensor) -> Any:
        if next(count) < calls:
            return before(*args)
        return after(*args)

    return function


def cached(function: Function, key: Function = Tensor.size) -> Function:
    answers: dict[object, Tensor] = {}

    def with_cache(x: Tensor) -> Tensor:
        if key(x) not in answers:
            answers[key(x)] = function(x)
        return answers[key(x)].clone()

    return with_cache


def float32_sine(x: Tensor) -> Tensor:
    if x.dtype != torch.float32:
        raise TypeError("only float32 is supported")
    return x.sin()


@on_eager
def by_float64() -> ph.Call:
    def reference(x: Tensor) -> Tensor:
        return x * x.sigmoid() + x

    variants = {
        "identical": reference,
        "rounds_less": lambda x: reference(x.float()).bfloat16(),
        "wrong": lambda x: reference(x) * 1.1,
        "nan": lambda x: reference(x).log(),
        "wrong_dtype": lambda x: reference(x).float(),
        "wrong_shape": lambda x: reference(x)[1:],
    }
    return ph.Call(reference, normal(dtype=torch.bfloat16), variants=variants)


@on_eager
def by_atol() -> ph.Call:
    variants = {"right": lambda x: x.sin() + 0.001, "wrong": lambda x: x.sin() + 0.1}
    return ph.Call(torch.sin, normal(), variants=variants, atol=0.01)


@on_eager
def wide_atol() -> ph.Call:
    return ph.Call(lambda x: x.tanh() / 1000, normal(), variants={"near_zero": lambda x: x / 1e9}, atol=0.01)


@on_eager
def keeps() -> ph.Call:
    first: dict[str, Tensor] = {}
    square = cached(torch.square)
    variants = {
        "answer": cached(lambda x: x.square() + x),
        "part": lambda x: square(x) + x,
        "first_tensor": lambda x: first.setdefault("x", x).square() + first["x"],
    }
    return ph.Call(lambda x: x.square() + x, normal(), variants=variants)


@on_eager
def two_arguments() -> ph.Call:
    sine = cached(torch.sin)
    return ph.Call(lambda x, y: x * y.sin(), normal(), normal(), variants={"ignores_one": lambda x, y: x * sine(y)})


@on_eager
def eager_caches_by_address() -> ph.Call:
    square = cached(torch.square, key=id)
    return ph.Call(lambda x: square(x) + x, normal())


@on_eager
def eager_caches_by_shape() -> ph.Call:
    square = cached(torch.square)
    return ph.Call(lambda x: square(x) + x, normal())


@on_eager
def eager_stops() -> ph.Call:
    return ph.Call(once_traced(torch.sin, torch.zeros_like), normal())


def sine_when_repeated() -> Function:
    last = [0.0]

    def function(x: Tensor) -> Tensor:
        is_repeated = last[0] == x[0, 0].item()
        last[0] = x[0, 0].item()
        return x.sin() if is_repeated else x.cos()

    return function


@on_eager
def eager_wrong_when_timed() -> ph.Call:
    return ph.Call(once_traced(torch.sin, sine_when_repeated()), normal())


@on_eager
def eager_random_once_traced() -> ph.Call:
    reference = once_traced(torch.sin, lambda x: x.sin() + torch.rand_like(x))
    return ph.Call(reference, normal(), variants={"never_random": lambda x: x.sin()})


@on_eager
def timed() -> ph.Call:
    variants = {
        "wrong_once_traced": once_traced(torch.sin, torch.cos),
        "right_when_repeated": once_traced(torch.sin, sine_when_repeated()),
        "overwrites_once_traced": once_traced(torch.sin, torch.sin_),
        "overwrites": torch.sin_,
    }
    return ph.Call(torch.sin, normal(), variants=variants)


class Deferred(Tensor):
    source: Tensor | None = None

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for tensor in args:
            if isinstance(tensor, Deferred) and (source := tensor.source) is not None:
                tensor.source = None
                tensor.copy_(source.sin())
        return super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]


@on_eager
def lazy() -> ph.Call:
    threads: list[threading.Thread] = []

    def when_read(x: Tensor) -> Tensor:
        result = torch.zeros_like(x).as_subclass(Deferred)
        result.source = x
        return result

    def in_a_thread(x: Tensor) -> Tensor:
        result = torch.zeros_like(x)

        def finish() -> None:
            time.sleep(0.003)
            torch.sin(x, out=result)

        threads.append(threading.Thread(target=finish))
        threads[-1].start()
        return result

    def wait() -> None:
        while threads:
            threads.pop().join()

    return ph.Call(torch.sin, normal(), variants={"when_read": when_read, "in_a_thread": in_a_thread}, reset=wait)


@on_eager
def relu() -> ph.Call:
    return ph.Call(torch.relu, torch.rand(32, 32), variants={"left_out": torch.clone})


@on_eager
def mean() -> ph.Call:
    variants = {"sampled": lambda x: x[::2].mean()}
    return ph.Call(torch.mean, torch.rand(4096) + 1, variants=variants, atol=0.1, rtol=0.1)


@on_eager
def on_the_unit_circle() -> ph.Call:
    """Perturbed values lose the link between the two arguments, so only the builder's values suit the variants."""

    def reference(sine: Tensor, cosine: Tensor) -> Tensor:
        return sine * cosine / sine.hypot(cosine)

    angle = normal()
    variants = {"relies_on_it": torch.mul, "relies_on_it_once_traced": once_traced(reference, torch.mul)}
    return ph.Call(reference, angle.sin(), angle.cos(), variants=variants)


@on_eager
def with_draw() -> ph.Call:
    variants = {"right": lambda x: x.sin(), "wrong_once_traced": once_traced(torch.sin, torch.cos)}
    return ph.Call(torch.sin, normal(), variants=variants, draw=lambda: (normal(),))


@on_eager
def setting() -> ph.Call:
    def leaves_it_changed(x: Tensor) -> Tensor:
        torch.backends.cudnn.benchmark = True
        return x.sin()

    return ph.Call(torch.sin, normal(), variants={"leaves_it_changed": leaves_it_changed})


@on_eager
def transposed() -> ph.Call:
    return ph.Call(lambda x: x.t().contiguous(), normal(), variants={"view": torch.t})


@on_eager
def other_strides() -> ph.Call:
    return ph.Call(lambda x: x.t() @ x.sin(), normal(), variants={"turned": lambda x: (x.sin().t() @ x).t()})


@on_eager
def no_result() -> ph.Call:
    return ph.Call(lambda x: str(x.sum()), normal(), variants={"nothing": lambda x: ""})


def dropout(p: float) -> ph.Call:
    variants = {"other_numbers": lambda x: torch.dropout(x.t().contiguous(), p, True).t().contiguous()}
    return ph.Call(lambda x: torch.dropout(x, p, True), normal(), variants=variants)


@on_eager
def random_numbers() -> ph.Call:
    return dropout(0.5)


@on_eager
def random_with_deterministic() -> ph.Call:
    call = dropout(0.5)
    return ph.Call(call.fn, *call.args, variants=call.variants, deterministic=dropout(0))


@on_eager
def python_random() -> ph.Call:
    return ph.Call(lambda x: x * random.random(), normal(), variants={"same": lambda x: x * random.random()})


@on_eager
def hidden_state() -> ph.Call:
    calls = itertools.count(1)
    return ph.Call(lambda x: x * (next(calls) % 7), normal(), variants={"stateless": torch.clone})


@on_eager
def no_float64() -> ph.Call:
    variants = {"near": lambda x: x.sin() * 1.0001, "far": torch.cos}
    return ph.Call(float32_sine, normal(), variants=variants)


@on_eager
def probe_fails() -> ph.Call:
    x = normal()

    def only_the_first_tensor(given: Tensor) -> Tensor:
        if given is not x:
            raise ValueError("this is another tensor")
        return given.sin()

    return ph.Call(torch.sin, x, variants={"refuses": only_the_first_tensor})


@on_eager
def fixed() -> ph.Call:
    return ph.Call(torch.sin, normal(), variants={"right": lambda x: x.sin(), "wrong": torch.cos}, fixed_inputs=True)


@ph.workload
def step() -> ph.Step:
    return ph.Step(normal().sin)


@on_eager
def updates_its_input() -> ph.Call:
    variants = {"right": lambda total, x: total.add_(x), "wrong": lambda total, x: total.sub_(x)}
    return ph.Call(Tensor.add_, normal(), normal(), variants=variants)


def sine_with_backward(backward: Function) -> Function:
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Tensor) -> Tensor:
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context: Any, incoming: Tensor) -> Any:
            return backward(context.saved_tensors[0], incoming)

    return lambda x: Sine.apply(x)  # type: ignore[no-untyped-call]


@ph.workload(executors=["eager"], passes=["train"])
def training() -> ph.Call:
    layer = torch.nn.Linear(32, 32, bias=False)
    halved = torch.nn.Parameter(layer.weight.detach() / 2)
    wrong = sine_with_backward(lambda x, incoming: incoming * x.sin())
    variants = {
        "right": lambda x: sine_with_backward(lambda x, incoming: incoming * x.cos())(layer(x)),
        "wrong_gradient": lambda x: wrong(layer(x)),
        "own_weight": lambda x: (x @ (2 * halved).t()).sin(),
    }
    return ph.Call(lambda x: layer(x).sin(), normal(requires_grad=True), variants=variants)


@ph.workload(executors=["eager"], passes=["backward"])
def ignores_the_incoming_gradient() -> ph.Call:
    return ph.Call(sine_with_backward(lambda x, incoming: x.cos()), normal(requires_grad=True))


@on_eager
def fails() -> ph.Call:
    return ph.Call(torch.mm, normal(2, 3), normal(2, 3))


# Commit c4fa4b1 gives the wrong verdict, or misses a finding, in each of the workloads below.


@ph.workload(executors=["eager"], waive={"accuracy-undecided": "the reference takes only float32"})
def undecided_waived() -> ph.Call:
    """The variant is called valid, although its timed steps return zeros."""
    stops = changes_after(30, lambda x: x.sin() * 1.0001, torch.zeros_like)
    return ph.Call(float32_sine, normal(), variants={"stops": stops})


@ph.workload(executors=["eager"], waive={"stale-output": "the second argument is a constant"})
def stale_waived() -> ph.Call:
    """The variant is called valid, although its timed steps return zeros."""
    sine = cached(torch.sin)
    stops = once_traced(lambda x, y: x * sine(y), lambda x, y: torch.zeros_like(x))
    return ph.Call(lambda x, y: x * y.sin(), normal(), normal(), variants={"stops": stops})


@on_eager
def variant_named_eager() -> ph.Call:
    """The variant computes another function, and is called valid because of its name."""
    return ph.Call(torch.sin, normal(), variants={"eager": torch.cos})


@on_eager
def all_zeros() -> ph.Call:
    """Both factors are zero, and the case does not get `degenerate-inputs`."""
    return ph.Call(torch.mm, torch.zeros(32, 32), torch.zeros(32, 32))


@ph.workload(executors=["eager"], waive={"input-modified": "the input is scratch space"})
def scratch_waived() -> ph.Call:
    """The variant is right and its fault is waived, but it is called invalid for a cache that it does not have."""

    def clears(x: Tensor) -> Tensor:
        sums = x.sum(-1)
        x.zero_()
        return sums

    return ph.Call(lambda x: x.sum(-1), normal(), variants={"clears": clears})
