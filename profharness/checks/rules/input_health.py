"""The check that a step's inputs are realistic."""

from collections.abc import Iterator

from profharness.checks.check import Check, evidence_field
from profharness.checks.context import Context
from profharness.model.judged.catalogue.correctness import DegenerateInputs
from profharness.model.judged.finding import Finding
from profharness.model.stored.evidence import InputState


def _degeneracy(state: InputState) -> str | None:
    """Return what is wrong with an input's values, or None.

    The state after one step is taken to be what the function intends, as with a fill. Only later changes are faults.
    """
    (_, nan_once, nan_last), (_, infinite_once, infinite_last) = state.nan, state.infinite
    if state.nan[0] > 0 and (not state.written or nan_once > 0):
        return f"starts with {state.nan[0]:.0%} NaN" if state.nan[0] >= 0.01 else "starts with some NaN"
    if state.infinite[0] > DegenerateInputs.uniform_share and not state.written:
        return "starts as infinities"
    if nan_last + infinite_last - nan_once - infinite_once > DegenerateInputs.blown_up_share:
        return f"is {nan_last + infinite_last:.0%} infinite or NaN after the last step"
    if state.zero[-1] > DegenerateInputs.uniform_share > state.zero[1]:
        return "has decayed to zeros after the last step"
    if state.constant and state.constant[-1] and not state.constant[1]:
        return "has the same value in every element after the last step"
    return None


def degenerate_inputs(context: Context) -> Iterator[Finding]:
    """Yield a finding if an input starts as, or turns into, zeros, infinities or NaN."""
    states = context.evidence.inputs or []
    problems = [(state, problem) for state in states if (problem := _degeneracy(state))]
    # Biases and optimizer states often start at zero, so zeros count only if they are a large share of the bytes.
    zeros = [state for state in states if state.zero[0] > DegenerateInputs.uniform_share and not state.written]
    zero_bytes, all_bytes = (sum(state.size_bytes for state in group) for group in (zeros, states))
    if zero_bytes > DegenerateInputs.zero_bytes_share * all_bytes:
        problems.append((zeros[0], "is all zeros"))
    if problems:
        state, problem = problems[0]
        yield Finding.of(
            DegenerateInputs,
            evidence=f"Input {state.name} {problem}.",
            cause=("The step updates it in place, again and again. " if state.written else "")
            + "Uniform bits draw less power and can take other code paths, so they run faster than real data.",
            remedy="Restore it in reset=." if state.written else "Fill it with random values, as torch.randn does.",
            numbers={"inputs": len(problems)},
        )


CHECKS = [Check(DegenerateInputs, degenerate_inputs, (evidence_field("inputs"),))]
