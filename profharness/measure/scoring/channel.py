"""The connection between a candidate's worker and the reference's process.

A message is a line of JSON. Its tensors cross as raw bytes in shared memory, so neither side unpickles anything.
"""

import json
import mmap
import os
import socket
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

Message = dict[str, Any]
Tensors = dict[str, Tensor]
_ALIGNMENT = 64


class Channel:
    """The two sides speak in turn, so one block of memory serves both directions."""

    def __init__(self, connection: socket.socket, memory_file: int, device: torch.device) -> None:
        self._lines, self._memory_file, self._device = connection.makefile("rwb"), memory_file, device
        self._memory = torch.empty(0, dtype=torch.uint8, device="cpu")

    def _part(self, start: int, size: int) -> Tensor:
        if start + size > len(self._memory):
            if start + size > os.fstat(self._memory_file).st_size:
                os.ftruncate(self._memory_file, 2 * (start + size))  # pages that are never written take no memory
            self._memory = torch.frombuffer(mmap.mmap(self._memory_file, 0), dtype=torch.uint8)
        return self._memory[start : start + size]

    def send(self, message: Message, tensors: Mapping[str, Tensor] | None = None) -> None:
        layout, start = {}, 0
        for name, tensor in (tensors or {}).items():
            values = tensor.detach().resolve_conj().resolve_neg()
            if values.numel():
                self._part(start, values.nbytes).view(values.dtype).view(values.shape).copy_(values)
            layout[name] = start, str(values.dtype).removeprefix("torch."), values.shape, values.is_cpu
            start += -(-values.nbytes // _ALIGNMENT) * _ALIGNMENT
        self._lines.write(json.dumps([message, layout]).encode() + b"\n")
        self._lines.flush()

    def receive(self) -> tuple[Message, Tensors]:
        """Return the next message and copies of its tensors. Raise `EOFError` if the other side has gone."""
        if not (line := self._lines.readline()):
            raise EOFError
        message, layout = json.loads(line)
        tensors = {}
        for name, (start, dtype, shape, is_cpu) in layout.items():
            tensor = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu" if is_cpu else self._device)
            if tensor.numel():
                tensor.copy_(self._part(start, tensor.nbytes).view(tensor.dtype).view(shape))
            tensors[name] = tensor
        return message, tensors
