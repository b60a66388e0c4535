"""What the judge looks for besides the comparisons: a plainer cause of a wrong result, and a coarser precision."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import torch

from profharness.measure.environment.torch_settings import TorchSettings
from profharness.measure.results.compare import Comparer
from profharness.measure.results.distances import distance
from profharness.measure.scoring.distributions import separations
from profharness.measure.scoring.reference import Pairing
from profharness.measure.scoring.unusable_outputs import other_kind, uniform
from profharness.model.judged.tolerances import is_close_in_eval_mode, is_explained_by_mode
from profharness.model.request.scoring import Allowance
from profharness.model.stored.evidence import CandidateFacts
from profharness.model.stored.results import Compared

Rebuilt = Callable[..., Comparer]
"""Builds both sides anew, with the changes to the task that it is given as keywords."""

_FAR_NEARER = 10
_BFLOAT16_FACTOR = 4  # it has three bits fewer than TF32


def needs_own_weights(comparer: Comparer, rebuilt: Rebuilt) -> bool:
    """Return whether the candidate is far nearer to the reference with the weights that it made itself."""
    first = comparer.on_first_values
    with suppress(Exception):
        if first.outcome != "right":
            return _FAR_NEARER * rebuilt(loads=False).on_first_values.relative_error < first.relative_error
    return False


def causes(comparer: Comparer, pairing: Pairing, rebuilt: Rebuilt) -> CandidateFacts:
    facts, problem = CandidateFacts(), pairing.model.problem
    with suppress(Exception):  # the other checks give a verdict without this
        first, values = comparer.on_first_values, comparer.basis.first.once
        if kind := other_kind(pairing.subject.kind_of_output(values), pairing.model.kind):
            return CandidateFacts(other_kind=kind)
        if first.outcome == "right":
            return CandidateFacts(allowance=_allowance(comparer) if pairing.model.is_float32 else None)
        sides = (side.run(values).of_role("output") for side in (comparer.subject, comparer.basis.reference))
        if (found := uniform(*sides)) or not (problem.has_modes and problem.task.mode == "train"):
            return CandidateFacts(uniform=found)
        if first.outcome == "undecided" and pairing.restores_state:
            facts = CandidateFacts(separations=separations(comparer))
        return facts.model_copy(update={"in_eval_mode": _close_only_in_eval_mode(rebuilt)})
    return facts


def _close_only_in_eval_mode(rebuilt: Rebuilt) -> Compared | None:
    """One that goes wrong after some calls is right in either mode when it is new, so both are tried."""
    in_eval = rebuilt(mode="eval").on_first_values
    if is_close_in_eval_mode(in_eval) and is_explained_by_mode(rebuilt(mode="train").on_first_values, in_eval):
        return in_eval
    return None


def _allowance(comparer: Comparer) -> Allowance | None:
    """Return the coarser precision that a right candidate seems to use for a float32 problem on a GPU.

    Its operators show half precision. Within its own kernels only its error does, beside eager's own under TF32.
    """
    basis, error = comparer.basis, comparer.on_first_values.relative_error
    if not error or basis.inputs.device.type != "cuda":
        return None
    traits = comparer.subject.run(replace(basis.first.once, is_watched=True)).traits
    if halves := {*(traits.halves if traits else ())} - {*basis.traits.halves}:
        return "bf16" if "bfloat16" in halves else "fp16"
    usual = basis.reference.run(basis.first.once).results

    def from_usual() -> float:
        again = basis.reference.run(basis.first.once).results
        return max(distance(again[name], usual[name]).relative_rms for name in usual)

    with TorchSettings().applied():
        torch.backends.cuda.matmul.allow_tf32 = True
        in_tf32 = from_usual()
    # A kernel that adds atomically differs from run to run, with TF32 or without.
    if not 0 < in_tf32 < _FAR_NEARER * error or in_tf32 < _FAR_NEARER * from_usual():
        return None
    return "bf16" if error > _BFLOAT16_FACTOR * in_tf32 else "tf32"
