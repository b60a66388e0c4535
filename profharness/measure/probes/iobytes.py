"""IOBytes: the bytes that cross a step's boundary under this executor."""

from collections.abc import Sequence

import torch
from torch import Tensor

from profharness.measure.probes.footprint import View, footprint, views
from profharness.measure.routines import CallRoutine
from profharness.measure.tensors import named_tensors
from profharness.model.evidence import IOBytes


def probe_iobytes(routine: CallRoutine, written: Sequence[str]) -> IOBytes:
    inputs, device = routine.inputs, routine.inputs.device
    saved: list[Tensor] = []

    def keep(tensor: Tensor) -> Tensor:
        # Holding every saved tensor stops a later one from reusing its address and passing for it.
        kept = tensor.detach()
        if routine.pass_name in ("forward", "backward"):
            saved.append(kept)
        return kept

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        routine.reset()
        routine.step()
    roles = {
        "inputs": list(inputs.named.values()),
        "outputs": list(routine.outputs().values()),
        "saved": saved,
        "incoming gradients": list(inputs.cotangents.values()) if routine.has_backward else [],
        "gradients": list(routine.gradients().values()),
    }
    updated = [inputs.named[name] for name in written]
    if routine.pass_name == "backward":
        del roles["inputs"], roles["outputs"]
        updated = []
    if routine.optimizer:
        state = [tensor for _, tensor in named_tensors(list(routine.optimizer.state.values()), "")]
        roles["optimizer state"] = state
        updated += [*state, *routine.optimizer.state]
    parts: dict[str, int] = {}
    counted: set[View] = set()
    for role, tensors in roles.items():
        counted |= views(tensors, device)
        parts[role] = footprint(counted) - sum(parts.values())
    parts["updated in place"] = overwritten = footprint(views(updated, device))
    routine.release()
    return IOBytes(parts={role: size for role, size in parts.items() if size}, overwritten=overwritten)
