"""The steps of a script that updates its weights without one of torch's optimizers."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from profharness.measure.internals import around_backward, dynamo_compilations, write_count
from profharness.measure.step.tensors import graph_leaves


class OwnUpdates:
    """Calls `on_step` after each backward pass that found a weight's gradient cleared.

    The other passes add to the gradient, so they are micro-batches. A weight is a leaf that two passes in a row have in
    common, which an input is not.
    """

    def __init__(self, on_step: Callable[[Sequence[Tensor]], None]) -> None:
        self._on_step, self._patch, self._is_in_pass = on_step, around_backward(self._watching), False
        self._leaves: list[Tensor] = []
        self._weights: list[Tensor] = []
        self._last_gradient: tuple[int, int] | None = None

    def start(self) -> None:
        self._patch.start()

    def stop(self) -> None:
        self._patch.stop()
        self._leaves, self._weights = [], []

    @contextmanager
    def _watching(self, roots: Sequence[Any]) -> Iterator[None]:
        if self._is_in_pass:  # activation checkpointing runs passes within a pass
            yield
            return
        was_cleared = self._gradient() != self._last_gradient
        if not self._weights:
            earlier, leaves = set(map(id, self._leaves)), graph_leaves(roots)
            self._weights = [leaf for leaf in leaves if id(leaf) in earlier]
            self._leaves = [] if self._weights else leaves
        self._is_in_pass = True
        try:
            yield
        finally:
            self._is_in_pass = False
        while self._weights and self._weights[0].grad is None:  # not every step uses this weight
            del self._weights[0]
        self._last_gradient = self._gradient()
        if was_cleared and self._weights and not self._awaits_optimizer:
            self._on_step(self._weights)

    @cached_property
    def _awaits_optimizer(self) -> bool:
        """A script that has one may clip or move its gradients between micro-batches. A compiled one calls no hook."""
        return not dynamo_compilations() and any(issubclass(type(one), Optimizer) for one in gc.get_objects())

    def _gradient(self) -> tuple[int, int] | None:
        gradient = self._weights[0].grad if self._weights else None
        return None if gradient is None else (id(gradient), write_count(gradient))
