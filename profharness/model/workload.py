"""What a user writes: a function that builds inputs and says what to call."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, overload

from profharness.model.errors import UsageError, unknown_name
from profharness.model.request.spec import AS_IS, PASSES, REFERENCE
from profharness.model.request.tolerance import ResultTolerance

Builder = Callable[..., Any]
_TINY = sys.float_info.min
ASSUMED_RANGES = {
    "non-negative": (0.0, math.inf),
    "positive": (_TINY, math.inf),
    "non-positive": (-math.inf, 0.0),
    "negative": (-math.inf, -_TINY),
}
CONSTANT = "constant"
Assumption = str | tuple[float, float] | Callable[..., Any]
"""One of the words above, the lowest and the highest value, or a function that says whether values are possible."""


@dataclass(frozen=True)
class Fusion:
    """Hand-written nvFuser definitions, as a variant of a `Call`. Each is given a `FusionDefinition` first.

    forward(fd, *inputs) returns a list of outputs, and a list of tensors to save for backward.
    backward(fd, *incoming_gradients, *saved) returns a gradient, or None, for each input.
    """

    forward: Callable[..., tuple[Sequence[Any], Sequence[Any]]]
    backward: Callable[..., Sequence[Any]] | None = None


@dataclass(frozen=True, init=False)
class Call:
    """`fn(*args, **kwargs)`, for the harness to put through an executor and a pass.

    io_bytes: the bytes that the step must move, or a mapping from pass to bytes.
    flops: the floating-point operations that the step must do, or a mapping from pass to that number.
    items: items per step, such as tokens.
    autocast: the dtype to run the forward pass under.
    optimizer: stepped in the `train` pass.
    reset: called, untimed, before every step.
    variants: hand-written versions of `fn` by name, which run as further executors.
    deterministic: for an `fn` that draws random numbers, a Call without them to check accuracy on.
    draw: returns new values for the arguments, in their order or by name. It is called, untimed, for every step.
    fixed_inputs: time every step on the same values, and do not check the timed steps' results.
    atol, rtol: a result is right if each element is within `atol + rtol * abs(eager)` of eager's.
    check: decides the outputs in place of a tolerance, as `check(actual, expected)`. It may take the arguments too.
    assume: what always holds of the arguments, such as "non-negative", or a mapping from their names to that.
    scratch: the names of the inputs that a variant may overwrite.
    """

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    io_bytes: int | Mapping[str, int] | None
    flops: float | Mapping[str, float] | None
    items: int | None
    autocast: Any
    optimizer: Any
    reset: Callable[[], object] | None
    variants: Mapping[str, Callable[..., Any] | Fusion]
    deterministic: "Call | None"
    draw: Callable[..., Any] | None
    fixed_inputs: bool
    atol: float | None
    rtol: float | None
    check: Callable[..., Any] | None
    assume: Assumption | Mapping[str | int, Assumption] | None
    scratch: tuple[str | int, ...]

    def __init__(
        self,
        fn: Callable[..., Any],
        /,
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        io_bytes: int | Mapping[str, int] | None = None,
        flops: float | Mapping[str, float] | None = None,
        items: int | None = None,
        autocast: Any = None,
        optimizer: Any = None,
        reset: Callable[[], object] | None = None,
        variants: Mapping[str, Callable[..., Any] | Fusion] | None = None,
        deterministic: "Call | None" = None,
        draw: Callable[..., Any] | None = None,
        fixed_inputs: bool = False,
        atol: float | None = None,
        rtol: float | None = None,
        check: Callable[..., Any] | None = None,
        assume: Assumption | Mapping[str | int, Assumption] | None = None,
        scratch: str | int | Sequence[str | int] = (),
        **strays: Any,
    ) -> None:
        if strays:
            name = next(iter(strays))
            raise TypeError(f"Call has no option {name!r}. To pass it to the function: kwargs={{{name!r}: ...}}")
        _check_step(fn, items, io_bytes, flops)
        if draw is not None and not callable(draw):
            raise UsageError(f"draw must be a function that returns new arguments, not a {type(draw).__name__}")
        if draw is not None and fixed_inputs:
            raise UsageError("draw= gives every step new values, so it does not go with fixed_inputs=True")
        if reserved := {REFERENCE, AS_IS}.intersection(variants or ()):
            raise UsageError(f"a variant cannot be named {min(reserved)}, which stands for the workload's own function")
        if check is not None and not callable(check):
            raise UsageError(
                f"check must be a function of the actual and the expected outputs, not a {type(check).__name__}"
            )
        for assumption in assume.values() if isinstance(assume, Mapping) else () if assume is None else [assume]:
            check_assumption(assumption)
        tolerance = ResultTolerance.checked(atol, rtol)
        vars(self).update(
            fn=fn,
            args=args,
            kwargs=dict(kwargs or {}),
            io_bytes=io_bytes,
            flops=flops,
            items=items,
            autocast=autocast,
            optimizer=optimizer,
            reset=reset,
            variants=dict(variants or {}),
            deterministic=deterministic,
            draw=draw,
            fixed_inputs=bool(fixed_inputs),
            atol=tolerance.atol,
            rtol=tolerance.rtol,
            check=check,
            assume=assume,
            scratch=(scratch,) if isinstance(scratch, str | int) else tuple(scratch),
        )


def check_assumption(assumption: object) -> None:
    if isinstance(assumption, str):
        if assumption not in (*ASSUMED_RANGES, CONSTANT):
            raise unknown_name("assumption", assumption, [*ASSUMED_RANGES, CONSTANT])
        return
    is_pair = isinstance(assumption, tuple | list) and [isinstance(end, Real) for end in assumption] == [True, True]
    if not (callable(assumption) or (is_pair and assumption[0] <= assumption[1])):  # type: ignore[index]
        raise UsageError(
            f"assume takes a word such as 'non-negative', a pair (low, high) or a function, not {assumption!r}"
        )


@dataclass(frozen=True)
class Step:
    """A callable that is timed exactly as it is: no executor, no pass, no clearing of gradients."""

    fn: Callable[[], Any]
    reset: Callable[[], object] | None = field(default=None, kw_only=True)
    io_bytes: int | None = field(default=None, kw_only=True)
    items: int | None = field(default=None, kw_only=True)
    flops: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        _check_step(self.fn, self.items, self.io_bytes, self.flops)


def _check_step(fn: object, items: object, io_bytes: object, flops: object) -> None:
    if not callable(fn):
        raise TypeError(f"the first argument must be the function to time, not a {type(fn).__name__}")
    figures = [("items", items)]
    for name, declared in (("io_bytes", io_bytes), ("flops", flops)):
        figures += [(name, value) for value in (declared.values() if isinstance(declared, Mapping) else [declared])]
    for name in flops if isinstance(flops, Mapping) else ():
        if name not in PASSES:
            raise unknown_name("pass in flops", str(name), PASSES)
    for name, value in figures:
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < float("inf")):
            raise ValueError(f"{name} must be a positive number, not {value!r}")


@dataclass(frozen=True)
class Workload:
    """A builder, the values to sweep, and the defaults for what the command line leaves open."""

    build: Builder
    grid: Mapping[str, Sequence[Any]]
    executors: Sequence[str] = ()
    passes: Sequence[str] = ()
    l2: str | None = None
    isolated: bool = False
    compare_wall: bool = False
    waive: Mapping[str, str] = field(default_factory=dict)
    cold_caches: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.build(*args, **kwargs)


_OPTIONS = ("executors", "passes", "l2", "isolated", "compare_wall", "cold_caches", "waive")


@overload
def workload(build: Builder, /) -> Workload: ...
@overload
def workload(**keywords: Any) -> Callable[[Builder], Workload]: ...
def workload(build: Builder | None = None, /, **keywords: Any) -> Workload | Callable[[Builder], Workload]:
    """Mark a function that returns a `Call` or a `Step` as a workload.

    A keyword that names a parameter of the function gives the values to sweep. The others are
    options: `executors`, `passes`, `l2`, `isolated`, `compare_wall`, `cold_caches` and `waive`.
    """

    def decorate(builder: Builder) -> Workload:
        parameters = inspect.signature(builder).parameters
        grid: dict[str, Sequence[Any]] = {}
        options: dict[str, Any] = {}
        for name, value in keywords.items():
            if name == "device":
                raise UsageError("the harness supplies `device`: choose it with --device")
            if name in parameters:
                grid[name] = list(value) if isinstance(value, list | tuple | range) else [value]
                if not grid[name]:
                    raise UsageError(f"parameter {name!r} of {builder.__name__} has no values")
            elif name in ("executors", "passes") and isinstance(value, str):
                options[name] = [value]
            elif name in _OPTIONS:
                options[name] = value
            else:
                raise unknown_name(f"parameter or option of {builder.__name__}", name, [*parameters, *_OPTIONS])
        return Workload(builder, grid, **options)

    return decorate if build is None else decorate(build)
