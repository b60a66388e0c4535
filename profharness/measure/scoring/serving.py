"""The loop of the process that judges candidates, one after another."""

import gc
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from profharness.measure.environment import allocator
from profharness.measure.environment.process_state import ProcessState
from profharness.measure.results.distances import distance, sketch
from profharness.measure.scoring.channel import Peer
from profharness.measure.scoring.judge import Judge, Models, opened_model
from profharness.measure.scoring.problem_watch import ProblemWatch
from profharness.measure.step.tensors import identical, synchronize
from profharness.measure.turn import release_spare_memory
from profharness.model.protocol.messages import JUDGEMENT_FILE, Judgement
from profharness.model.request.spec import CaseSpec
from profharness.tools.sockets import listen

_MOST_IDLE_BYTES = 1 << 29  # of a reference that stays built. No other case's reservation allows for them


class _WorkerGone(BaseException):
    """No check may take this for an error of its own."""


def _judge(connection: socket.socket, models: Models, device: torch.device) -> Judgement:
    """Answer a worker until it goes. Only its first call comes before the candidate runs, so only that names code."""
    peer, judges = Peer(connection, device, _WorkerGone), list[Judge]()

    def begin(fields: dict[str, Any], alone: bool) -> Any:
        peer.handlers, spec = {}, CaseSpec(**fields)
        judges.append(Judge(spec, *opened_model(models, spec, peer, device, alone=alone), peer, alone=alone))
        peer.handlers = judges[0].handlers()
        return judges[0].places

    peer.handlers = {"begin": begin}
    with connection, suppress(_WorkerGone):
        peer.result()
    return judges[0].judgement() if judges else Judgement()


def _load_kernels(device: torch.device) -> None:
    """CUDA loads each kernel when it is first used. A worker takes longer to start, so there is time for that now."""
    values = torch.rand(256, 256, device=device)
    centred = (values - values.mean()).masked_fill_(values == 0, 0)
    identical(sketch(values), sketch(centred))
    distance(values, centred)
    synchronize(device)


def serve(path: Path, device_name: str) -> None:
    """Listen at that path, and run the references on that device."""
    device, listener, models = torch.device(device_name), listen(path), Models()
    if device.type == "cuda":
        torch.cuda.set_device(device)
        _load_kernels(device)
    process, problems = ProcessState(device), ProblemWatch()
    while True:
        judgement = _judge(listener.accept()[0], models, device)
        gc.collect()
        if device.type == "cuda" and allocator.allocated_bytes(device) > _MOST_IDLE_BYTES:
            models.clear()
            gc.collect()
        release_spare_memory()
        state = {"is_sound": False}  # cuDNN remembers an algorithm that it chose while memory was short
        with suppress(RuntimeError):  # the context is broken
            is_changed = not process.is_unchanged() or problems.has_seen_change()
            state = {"is_sound": not allocator.refusals(device), "is_changed": is_changed}
        (draft := path.with_name("draft")).write_text(judgement.model_copy(update=state).model_dump_json(), "utf-8")
        draft.rename(path.with_name(JUDGEMENT_FILE))
