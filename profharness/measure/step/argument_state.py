"""State in the arguments that grows from step to step, such as a KV cache or its length. It is put back before each."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from profharness.measure.internals import write_count
from profharness.measure.step.cached_state import CachedState

_MOST_COUNTERS = 1024  # elements: a tensor of positions or lengths has no more


class ArgumentState:
    """What changes only once, such as a plan that is made in the first call, is left as it is."""

    def __init__(self, arguments: Iterable[Any]) -> None:
        self._arguments = list(arguments)
        self._first = self._latest = CachedState(self._arguments, data_only=True)
        self._has_changed = self._grows = False
        counters = [leaf for leaf in self._first.leaves if isinstance(leaf, Tensor) and _is_counter(leaf)]
        self._counters = [(tensor, tensor.clone(), write_count(tensor)) for tensor in counters]

    @property
    def is_unsettled(self) -> bool:
        """Whether a step has changed something, and only the next can show whether that goes on."""
        return not (self._grows or self._has_changed) and self._latest.has_changed()

    def restore(self) -> None:
        """Undo every change, even one that is made only once."""
        self._grows = True
        self.put_back()

    def put_back(self) -> None:
        for tensor, first, count in self._counters:
            if write_count(tensor) != count:
                tensor.data.copy_(first)
        if not self._grows and self._latest.has_changed():
            self._grows, self._has_changed = self._has_changed, True
            self._latest = self._first if self._grows else CachedState(self._arguments, data_only=True)
        if self._grows:
            self._first.restore()


def _is_counter(value: Tensor) -> bool:
    is_integers = type(value) is Tensor and value.dtype in (torch.int32, torch.int64) and value.layout == torch.strided
    return is_integers and value.numel() <= _MOST_COUNTERS and 0 not in value.stride() and not value.is_inference()
