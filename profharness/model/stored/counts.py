"""The arithmetic and the bytes of one eager step, operator by operator."""

from typing import Literal

from pydantic import NonNegativeInt

from profharness.model.record import Stored

Precision = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "fp4"]
OperatorKind = Literal["matmul", "convolution", "attention", "other"]
ALIGNMENT_BYTES = 16
"""The fastest kernels for tensor cores need a matrix's rows to be a multiple of this."""


class OperatorCount(Stored):
    """The calls of one operator, in one module, that each do the same work. The figures are sums over the calls."""

    name: str
    module: str = ""
    """The innermost module that ran it, with `*` for an index, as in `layers.*.mlp`."""
    kind: OperatorKind = "other"
    precision: Precision = "fp32"
    calls: NonNegativeInt = 1
    flops: NonNegativeInt = 0
    size_bytes: NonNegativeInt = 0
    """What it reads and writes."""
    unaligned: list[int] = []
    """For a matmul, those lengths of its rows in memory that are not a multiple of `ALIGNMENT_BYTES`."""
    host_us: float = 0
    """How long the calls took on the host. On a CPU that is the time of their work."""
    has_no_type: Literal[True] | None = None
    """It comes from a trace that recorded its shapes alone, so its precision and its bytes are not known."""


class VariantCounts(Stored):
    """What a variant does in one step, in the terms of `Counts`."""

    operators: list[OperatorCount]
    uncounted: list[str] = []


class Counts(Stored):
    """What eager does in one step. Every executor is credited with the same work."""

    operators: list[OperatorCount]
    order: list[NonNegativeInt] = []
    """An index into `operators` for each call. The trace has a range for each, in this order."""
    uncounted: list[str] = []
    """The operators whose FLOPs are not known. If there are any, the total is a lower bound."""
    unread_bytes: NonNegativeInt = 0
    """Of the inputs that the step visits in part, the bytes that it leaves alone.

    The inputs of a backward pass are the tensors that eager saved.
    """
    unwritten_bytes: NonNegativeInt = 0
    """Of the inputs that the step updates in part, the bytes that it does not write."""
    variant: VariantCounts | None = None
    """On a CPU, what the case's own variant does. It gives `explain` its operators, and is credited to nobody."""

    @property
    def flops(self) -> int:
        return sum(operator.flops for operator in self.operators)

    @property
    def products(self) -> list[OperatorCount]:
        """The matmuls, convolutions and attention, which tensor cores can run."""
        return [operator for operator in self.operators if operator.kind != "other"]
