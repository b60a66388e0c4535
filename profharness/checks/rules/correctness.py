"""Checks that the step computes the right result, and that its inputs are realistic."""

from collections.abc import Iterator
from math import inf

from profharness.checks.check import Check, Need, evidence_field
from profharness.checks.context import Context
from profharness.checks.rules.differences import Difference, describe_wrong
from profharness.model.judged.accuracy import is_right, is_wrong_only_on_perturbed_values, relative_error, why_undecided
from profharness.model.judged.catalogue.correctness import (
    AccuracyUndecided,
    DegenerateInputs,
    NarrowInputs,
    StaleOutput,
    WrongResult,
    WrongWhenTimed,
)
from profharness.model.judged.finding import Finding
from profharness.model.request.spec import AS_IS
from profharness.model.stored.evidence import InputState
from profharness.model.stored.results import Accuracy, Distance, OtherInputs

_DRAW_REMEDY = "If the arguments must have some structure, pass draw= to make new values that have it."
_SMALL_RELATIVE_ERROR = 0.01  # an output that was computed from other values is usually off by its whole size


def _follows_inputs(context: Context) -> bool:
    freshness = context.evidence.freshness
    return not (
        freshness and (freshness.stale or freshness.ignored or freshness.by_address or freshness.from_earlier_values)
    )


def _wrong_before_timing(context: Context) -> Finding | None:
    """Return the first comparison that is wrong: on the workload's values, on new ones, or in new tensors."""
    evidence, tolerance = context.evidence, context.result_tolerance
    if found := describe_wrong(evidence.accuracy, tolerance):
        return found.finding(WrongResult)
    other = evidence.other_inputs if evidence.other_inputs and _follows_inputs(context) else OtherInputs()
    if found := describe_wrong(other.drawn or other.perturbed, tolerance):
        return found.finding(
            WrongResult,
            when="On new values",
            cause="The executor is right only for the workload's first values. It may keep something that it computed "
            "from them, or read memory that held eager's answer.",
            remedy="Compute every result from the arguments, in every call. " + ("" if other.drawn else _DRAW_REMEDY),
        )
    if other.new_tensors and (found := describe_wrong(other.new_tensors, tolerance)):
        cause, remedy = _why_wrong_in_new_tensors(other.new_tensors)
        return found.finding(WrongResult, when="With the arguments in new tensors", cause=cause, remedy=remedy)
    return None


def _why_wrong_in_new_tensors(accuracy: Accuracy) -> tuple[str, str]:
    """Return the likely cause, and its remedy."""
    if 0 < relative_error(accuracy) < _SMALL_RELATIVE_ERROR:
        return (
            "The error is small, and earlier calls were right. The variant may use less precision for other "
            "tensors or in later calls, or keep a little from an earlier call.",
            "Compute every result in the same way, from the arguments of the present call.",
        )
    return (
        "The variant reads the tensors that it was first given, and not those of the present call. A CUDA "
        "graph does that, and so does a kept pointer.",
        "Copy the arguments into the graph's own inputs in every call, or launch with their addresses.",
    )


def _undecided(context: Context) -> str | None:
    evidence = context.evidence
    other, steps = evidence.other_inputs or OtherInputs(), evidence.checked_steps
    comparisons = [
        evidence.accuracy,
        other.drawn or other.perturbed,
        other.new_tensors,
        steps.accuracy if steps else None,
    ]
    return next(filter(None, (why_undecided(accuracy, context.result_tolerance) for accuracy in comparisons)), None)


def wrong_result(context: Context) -> Iterator[Finding]:
    """Yield a finding if a result is wrong, or if it differs from eager's and there is no reference to decide."""
    accuracy = context.evidence.accuracy
    assert accuracy
    if finding := _wrong_before_timing(context):
        yield finding
    elif why := _undecided(context):
        yield Finding.of(
            AccuracyUndecided,
            evidence=f"The results differ from eager's, and {why}.",
            cause="There is no reference that could tell a right result from a wrong one.",
            remedy=_remedy_for_undecided(accuracy),
        )
    elif context.evidence.is_variant and not accuracy.compared:
        yield Finding.of(
            AccuracyUndecided,
            evidence="The function returns no tensor or number, and updates none of its inputs.",
            cause="There is nothing to compare, so a variant that did no work would pass too.",
            remedy="Return the results as tensors, alone or in a tuple, a list or a dictionary. Or waive this finding.",
        )
    elif far := _far_within_tolerance(context):
        error = f"{far.relative_rms:.0%}" if far.relative_rms < 10 else f"{far.relative_rms:.2g}"
        yield Finding.of(
            AccuracyUndecided,
            evidence=f"The {far.name} is within the tolerance, but its relative error is {error}.",
            cause="The tolerance is not small beside the result itself, so a wrong result passes too.",
            remedy="Lower atol until it is small beside the result's values, or waive this finding.",
        )


def _far_within_tolerance(context: Context) -> Distance | None:
    """Return an output that is far off on both the first values and new ones. Once, it may be near zero by chance."""
    other = context.evidence.other_inputs or OtherInputs()

    def far(accuracy: Accuracy | None) -> dict[str, Distance]:
        distances = (accuracy.distances if accuracy and not accuracy.reference_varies else None) or []
        return {one.name: one for one in distances if AccuracyUndecided.useless_error < one.relative_rms < inf}

    first, new = far(context.evidence.accuracy), far(other.drawn or other.perturbed)
    outputs = [first[name] for name in first if name in new and name.startswith("output")]
    return outputs[0] if outputs and context.result_tolerance else None


def _remedy_for_undecided(accuracy: Accuracy) -> str:
    if accuracy.uncompared:
        return "Let the variant use the reference's parameters, or copies of the same shapes. Or waive this finding."
    if accuracy.distances is not None and not accuracy.reference_varies:
        return "Set atol= and rtol=, which need no float64 run. Or waive this finding."
    return (
        "Pass deterministic=Call(...), the same call with p=0 or a fixed mask, to check accuracy on. "
        "If the function has state, such as a position in a cache, restore it in reset=. Or waive this finding."
    )


def _wrong_timed_step(context: Context) -> tuple[Difference | None, bool]:
    """Return what is wrong in the timed steps, and whether only values that the workload would not make are."""
    steps, tolerance = context.evidence.checked_steps, context.result_tolerance
    if steps is None or not _follows_inputs(context) or _wrong_before_timing(context):
        return None, False
    is_narrow = steps.wrong_step is not None and is_wrong_only_on_perturbed_values(steps.wrong_step, tolerance)
    return describe_wrong(steps.accuracy, tolerance), is_narrow


def wrong_when_timed(context: Context) -> Iterator[Finding]:
    """Yield a finding if the timed steps did not compute what the untimed ones did."""
    steps, (found, is_narrow) = context.evidence.checked_steps, _wrong_timed_step(context)
    assert steps
    if found and not is_narrow:
        step = steps.wrong_step
        cause, remedy = found.cause, found.remedy
        if step and step.overwrites:
            cause = "The code left its arguments alone before timing, and then began to write to them."
            remedy = "Write the result into a new tensor in every call."
        elif step and not step.repeats:
            cause = "Untimed steps on the same values are right. The code skips work in some calls, or has a race."
            remedy = "Make every call do all of its work, and look for missing synchronisation."
        elif step and step.control and not is_right(step.control, context.result_tolerance):
            cause = "The code was right at first, and stopped being so after some calls or once it was traced."
            remedy = "Remove whatever depends on earlier calls, such as a counter, a cache or a kept buffer."
        elif step:
            cause = "The code is wrong for some values, and right for others."
            remedy = f"Look for a branch, a bound or a tie that depends on the data. {_DRAW_REMEDY}"
        when = f"In {step.sample}" if step else "In a timed step"
        yield found.finding(WrongWhenTimed, when=when, cause=cause, remedy=remedy)
    elif steps.reference_changed and _follows_inputs(context):
        by_variant = "The variant has changed an operator or a weight that eager uses, or the"
        yield Finding.of(
            WrongWhenTimed,
            evidence=f"After the last step, eager's {steps.reference_changed[0]} is far from what it was for the same "
            "inputs before timing.",
            cause=f"{'The' if context.spec.executor == 'eager' else by_variant} workload's function stops doing its "
            "work after some calls.",
            remedy="Make every call compute the same function. Restore any state that it has in reset=.",
        )


def narrow_inputs(context: Context) -> Iterator[Finding]:
    """Yield a finding if the code is right only for values like those that the workload makes."""
    other, tolerance = context.evidence.other_inputs, context.result_tolerance
    assert other
    if not _follows_inputs(context) or _wrong_before_timing(context):
        return
    timed, is_narrow = _wrong_timed_step(context)
    perturbed = describe_wrong(other.perturbed, tolerance) or (timed if is_narrow else None)
    wrong = {f"On {values}": describe_wrong(accuracy, tolerance) for values, accuracy in other.beyond_range.items()}
    for when, found in {"On perturbed values": perturbed, **wrong}.items():
        if found:
            yield found.finding(
                NarrowInputs,
                when=when,
                cause="The executor relies on the signs, the range or the structure that the workload's values have.",
                remedy="If real inputs can be otherwise, handle them and measure again. If not, waive this finding.",
            )
            return
    for element, accuracy in other.unread.items():
        if found := describe_wrong(accuracy, tolerance):
            yield found.finding(
                NarrowInputs,
                when=f"With one large value at {element}",
                cause="The variant leaves that element out of a sum or a mean, so it does only a part of the work. "
                "A sample is near enough only while the values are all alike.",
                remedy="Read every element, and measure again. If a sample is meant, waive this finding.",
            )


def stale_output(context: Context) -> Iterator[Finding]:
    """Yield a finding if a result stayed the same when the inputs changed."""
    freshness = context.evidence.freshness
    assert freshness
    if ignored := ", ".join(freshness.ignored):
        yield Finding.of(
            StaleOutput,
            evidence=f"With new values in {ignored} alone, the results stayed the same, bit for bit.",
            cause=f"The step ignores {ignored}, or keeps what it computed from earlier values, so that work is not "
            "being timed.",
            remedy="Read every argument in every call. If one is a constant that may be prepared once, such as a "
            "weight, make it a module's parameter or a closure's variable.",
            numbers={"ignored_arguments": len(freshness.ignored)},
        )
    elif stale := freshness.stale:
        yield Finding.of(
            StaleOutput,
            evidence=f"With new values in the inputs, the {', '.join(stale[:3])} stayed the same, bit for bit.",
            cause="The step returns an answer that it kept from an earlier call, so the work is not being timed.",
            remedy="Remove the cache. A workload can instead clear it in reset=. If the step replays a CUDA graph, "
            "check that every kernel was launched on the capturing stream.",
            numbers={"stale_results": len(stale)},
        )
    elif moved := freshness.by_address or freshness.from_earlier_values:
        when = "With the same values in new tensors" if freshness.by_address else "Without what the function has kept"
        yield Finding.of(
            StaleOutput,
            evidence=f"{when}, the {moved[0]} is far from what it was.",
            cause="The step keeps something that it computed from a tensor's earlier values, so that work is not "
            "being timed.",
            remedy="Remove the cache. A workload can instead clear it in reset=. If the tensor is a constant that may "
            "be prepared once, make it a module's parameter or a closure's variable.",
            numbers={"stale_results": len(moved)},
        )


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


def _has_reference(context: Context) -> bool:
    return context.spec.executor not in ("eager", AS_IS)


def _has_checked_steps(context: Context) -> bool:
    steps = context.evidence.checked_steps
    return steps is not None and steps.accuracy is not None


_CHECKED_STEPS = Need(_has_checked_steps, was_tried=lambda context: "checked_steps" in context.evidence.failures)
CHECKS = [
    Check(WrongResult, wrong_result, (evidence_field("accuracy"),), lambda context: context.spec.executor != "eager"),
    Check(WrongWhenTimed, wrong_when_timed, (_CHECKED_STEPS,)),
    Check(NarrowInputs, narrow_inputs, (evidence_field("other_inputs"),), _has_reference),
    Check(StaleOutput, stale_output, (evidence_field("freshness"),)),
    Check(DegenerateInputs, degenerate_inputs, (evidence_field("inputs"),)),
]
