"""A problem's reference as a candidate's worker sees it: a function whose work is done in another process."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from profharness.measure.probes.reference import RemoteFunction
from profharness.measure.probes.traits import Traits
from profharness.measure.probes.trial import Results
from profharness.measure.scoring.channel import Channel, Message, Tensors
from profharness.measure.scoring.outlines import filled, named_arguments
from profharness.measure.scoring.serving import generators
from profharness.measure.step.tensors import unbroadcast
from profharness.model.errors import NotApplicable
from profharness.model.request.scoring import REFERENCE_FAILED, Task
from profharness.model.request.tolerance import ResultTolerance
from profharness.tools import sockets

_DIED = f"{REFERENCE_FAILED}\nIts process died."
AWAITING: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar("awaiting", default=nullcontext)
"""Surrounds each wait for the reference. A worker sets it, so that its supervisor stops the candidate's clock."""


def connect(path: Path, device: torch.device) -> Channel:
    try:
        connection = sockets.connect(path)
        _, (memory_file,), _, _ = socket.recv_fds(connection, 1, 1)
    except (ConnectionError, FileNotFoundError, ValueError):
        raise NotApplicable(_DIED) from None
    return Channel(connection, memory_file, device)


class RemoteReference(RemoteFunction):
    def __init__(self, channel: Channel, task: Task, tolerance: ResultTolerance, device: torch.device) -> None:
        self._channel, self._device = channel, device
        self._subject = {"task": task.model_dump(), "tolerance": tolerance.model_dump()}
        self.facts = self._ask({"action": "open"})[0]
        self.traits, self.layouts = Traits(**self.facts["traits"]), self.facts["layouts"]
        self.scratch = self.facts["scratch"]
        self.restores_state = True
        self.before_call: Callable[[], object] = lambda: None

    def __call__(self, *inputs: Any) -> Any:
        """Act as the reference would here: return its output, and use up its random numbers."""
        self.before_call()
        named, random = named_arguments(inputs), generators(self._device)
        sent = {name: unbroadcast(tensor) for name, tensor in named.items()}
        sent |= {name: generator.get_state() for name, generator in random.items()}
        answer, tensors = self._ask({"action": "run", "restores_state": self.restores_state}, sent)
        for name, generator in random.items():
            generator.set_state(tensors[name])
        return filled(answer["outline"], tensors)

    def complaint(self, results: Results) -> str | None:
        found: str | None = self._ask({"action": "check"}, results)[0]["complaint"]
        return found

    def _ask(self, request: Message, tensors: Tensors | None = None) -> tuple[Message, Tensors]:
        try:
            self._channel.send(request | self._subject, tensors)
            with AWAITING.get()():  # not around the sending, which waits for the candidate's kernels
                answer, returned = self._channel.receive()
        except (EOFError, ConnectionError):
            raise NotApplicable(_DIED) from None
        if answer.get("out_of_memory"):
            raise torch.OutOfMemoryError(f"The reference ran out of memory.\n{answer['error']}")
        if "error" in answer:
            raise NotApplicable(f"{REFERENCE_FAILED}\n{answer['error']}")
        return answer, returned
