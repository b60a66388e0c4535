"""What an executor is: a way to wrap a function, and a way to prove afterwards that it ran."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from profharness.model.evidence import Proof


@dataclass(frozen=True)
class Wrapped:
    fn: Callable[..., Any]
    proof: Callable[[str], Proof] = lambda pass_name: Proof()
    """Called after the samples, with the name of the pass."""
    compilations: Callable[[], int] = lambda: 0
    """A count that rises whenever the executor compiles. Dynamo is watched without it."""
    uncompiled_calls: Callable[[], int] = lambda: 0
    """A count that rises whenever the function runs as plain Python."""
    begin: Callable[[], object] = lambda: None
    """Called, untimed, before each step's forward pass."""


@dataclass(frozen=True)
class Executor:
    name: str
    wrap: Callable[..., Wrapped]
    """Called as `wrap(fn, device, **options)`."""
    summary: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options that it takes, with their defaults."""
    missing: Callable[[torch.device], str | None] = lambda device: None
    """Why it cannot run here and how to get it, or None."""
