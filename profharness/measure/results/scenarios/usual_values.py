"""Scenarios on values like the workload's own."""

from collections.abc import Iterator
from dataclasses import replace

from profharness.measure.results.compare import Comparer
from profharness.measure.results.scenarios.registry import scenario
from profharness.measure.results.trial import Values
from profharness.measure.results.values.perturbation import Perturbation
from profharness.model.judged.catalogue import scenarios as rows
from profharness.model.stored.results import Compared, Difference, ResultName

_SMALL_RELATIVE_ERROR = 0.01  # an output that was computed from other values is usually off by its whole size


@scenario(rows.INPUTS)
def inputs_left_alone(comparer: Comparer) -> Iterator[Compared]:
    """An input that eager's results do not depend on may serve as scratch space."""
    basis = comparer.basis
    allowed = {*basis.first.updated, *basis.inputs.optimized, *basis.reference.scratch}
    modified = basis.read_by_eager([name for name in comparer.subject.written if name not in allowed])
    remark = "was overwritten, though eager only reads it"
    found = [Difference.of(ResultName("updated input", name), "wrong", "change", remark=remark) for name in modified]
    yield Compared.of(rows.INPUTS.name, max(len(basis.inputs.named), 1), found)


@scenario(rows.FIRST_VALUES)
def first_values(comparer: Comparer) -> Iterator[Compared]:
    yield comparer.on_first_values


@scenario(rows.NEW_VALUES)
def new_values(comparer: Comparer) -> Iterator[Values]:
    if comparer.basis.values.source:
        yield comparer.basis.new()


@scenario(rows.NEW_BUILD)
def values_of_a_new_build(comparer: Comparer) -> Iterator[Values]:
    """Perturbing changes a structured argument little or not at all, so a variant could cache what follows from it."""
    values = comparer.basis.values
    has_structure = isinstance(values.source, Perturbation) and values.source.unstructured != list(
        values.inputs.arguments
    )
    if has_structure and values.can_use_builder:
        yield replace(comparer.basis.new(values.builder), description="on the values of a new build")


@scenario(rows.NEW_TENSORS)
def new_tensors(comparer: Comparer) -> Iterator[Compared]:
    """The first tensors keep their old values, for a variant that still reads those."""
    basis = comparer.basis
    if basis.values.source:
        new = basis.new()
        new.start()
        other = basis.inputs.in_new_tensors()
        basis.inputs.restore()
        values = replace(new, inputs=other, load=None, description="with the arguments in new tensors")
        entry = comparer.compare(rows.NEW_TENSORS, values)
        is_small = 0 < entry.relative_error < _SMALL_RELATIVE_ERROR
        yield entry.model_copy(update={"diagnosis": "small error"}) if is_small else entry
