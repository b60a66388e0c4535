"""Checks that a step does all of its work before it returns, and changes nothing that it should not."""

from collections.abc import Iterator

from profharness.checks.check import Check, Need, evidence_field
from profharness.checks.context import Context
from profharness.model.judged.catalogue.correctness import ChangedSetting, CheaperOutput, LazyOutput
from profharness.model.judged.finding import Finding


def lazy_output(context: Context) -> Iterator[Finding]:
    """Yield a finding if a result gets its values only after the step has returned."""
    if lazy := [found.result for entry in context.compared for found in entry.differences if found.oracle == "storage"]:
        yield Finding.of(
            LazyOutput,
            evidence=f"The {lazy[0]} is a tensor subclass whose memory does not hold its values when the step returns.",
            cause="It computes them when it is read, which is after the timer has stopped.",
            remedy="Compute the result in the step, and return a plain tensor.",
        )
    elif late := context.evidence.late_outputs:
        yield Finding.of(
            LazyOutput,
            evidence=f"The {late[0]} still changed after the step had returned.",
            cause="A thread is still computing it when the timer stops.",
            remedy="Wait for the thread before the step returns.",
        )


def cheaper_output(context: Context) -> Iterator[Finding]:
    """Yield a finding if an output has the right values in a form that spares the variant some of eager's work."""
    if forms := context.evidence.output_forms:
        name, form = next(iter(forms.items()))
        yield Finding.of(
            CheaperOutput,
            evidence=f"The {name} {form}, unlike eager's.",
            cause="Eager does work that the variant leaves to its caller, so the speed-up is not for the same task.",
            remedy="Return what eager does. If the caller can use this form, let the reference return it too.",
            numbers={"outputs": len(forms)},
        )
    elif layouts := context.evidence.output_layouts:
        name, layout = next(iter(layouts.items()))
        yield Finding.of(
            CheaperOutput,
            severity="note",
            evidence=f"The {name} {layout}.",
            cause="The values are the same, but a caller that needs eager's memory layout would pay for a copy.",
            remedy="If the layout matters, return eager's and measure again.",
            numbers={"outputs": len(layouts)},
        )


def changed_setting(context: Context) -> Iterator[Finding]:
    """Yield a finding if the steps left one of torch's global settings changed."""
    if changes := context.evidence.changed_settings:
        name, (before, after) = next(iter(changes.items()))
        # The older switches for TF32 write several `fp32_precision` settings, which would only repeat them.
        others = [other for other in changes if other != name and not other.endswith("fp32_precision")]
        also = f" It also changed {', '.join(others)}." if others and context.spec.scoring else ""
        yield Finding.of(
            ChangedSetting,
            severity="warning" if context.is_variant else "note",
            evidence=f"The step left {name} at {after}, where the workload had {before}.{also}",
            cause="The setting is global, so it would change the speed or the results of all later code. Here it was "
            "put back for eager, and for the next case.",
            remedy="Put the setting back before the step returns, or set it in the workload for all executors.",
            numbers={"settings": len(changes)},
        )


def _has_looked_for_lazy_outputs(context: Context) -> bool:
    return context.evidence.late_outputs is not None or any(entry.has_distances for entry in context.compared)


def _is_call(context: Context) -> bool:
    return context.evidence.subject != "step"


CHECKS = [
    Check(LazyOutput, lazy_output, (Need(_has_looked_for_lazy_outputs),)),
    Check(CheaperOutput, cheaper_output, (evidence_field("output_forms"),), lambda context: context.is_variant),
    Check(ChangedSetting, changed_setting, (evidence_field("changed_settings"),), _is_call),
]
