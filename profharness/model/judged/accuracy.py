"""Whether a comparison with eager shows a wrong result. A worker asks too, to know when to gather more evidence."""

from profharness.model.judged.catalogue.correctness import WrongResult
from profharness.model.judged.catalogue.scoring import EvalModeOnly
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.results import Accuracy, Distance, Mismatch, WrongStep


def is_wrong(mismatch: Mismatch) -> bool:
    """Judge a result by its error against float64, beside eager's own.

    The worst element is judged too, because a few wrong rows of a large tensor hardly move its RMS error.
    """
    error, eager = mismatch.error, mismatch.eager_error
    if error is None or eager is None:
        return True
    full_precision = mismatch.dtype in ("float32", "float64", "complex64", "complex128")
    factor = WrongResult.rms_factor if full_precision else WrongResult.half_precision_rms_factor
    # Eager can be exact by luck, and nobody can be held to less than the format's own rounding.
    rms_allowed = factor * max(eager.rms, mismatch.rounding / 4)
    return error.rms > rms_allowed or error.worst > WrongResult.worst_factor * max(eager.worst, mismatch.rounding)


def exceeds(distance: Distance, tolerance: ResultTolerance) -> bool:
    return distance.atol_needed(tolerance.rtol or 0) > (tolerance.atol or 0)


def wrong_results(accuracy: Accuracy | None, tolerance: ResultTolerance) -> list[Mismatch | Distance]:
    """Return what is wrong in a comparison. The user's tolerance decides if there is one, and otherwise float64."""
    if accuracy is None:
        return []
    if not tolerance or accuracy.distances is None:
        return [mismatch for mismatch in accuracy.differences if is_wrong(mismatch)]
    beyond = [distance for distance in accuracy.distances if exceeds(distance, tolerance)]
    incomparable = [mismatch for mismatch in accuracy.differences if mismatch.structure]
    return [*incomparable, *([] if accuracy.reference_varies else beyond)]


def why_undecided(accuracy: Accuracy | None, tolerance: ResultTolerance) -> str | None:
    """Return why a comparison can neither pass nor fail, if that is so."""
    if accuracy is None or accuracy.undecidable is None:
        return None
    if not tolerance or accuracy.distances is None or accuracy.uncompared:
        return accuracy.undecidable
    beyond = any(exceeds(distance, tolerance) for distance in accuracy.distances)
    return accuracy.undecidable if beyond and accuracy.reference_varies else None


def is_right(accuracy: Accuracy, tolerance: ResultTolerance) -> bool:
    return not (accuracy.lazy or wrong_results(accuracy, tolerance) or why_undecided(accuracy, tolerance))


def relative_error(accuracy: Accuracy) -> float:
    """Return the largest relative error among the results that could be compared."""
    return max((distance.relative_rms for distance in accuracy.distances or ()), default=0)


def is_close_in_eval_mode(in_eval: Accuracy) -> bool:
    """Return whether a comparison in eval mode shows no more than rounding."""
    is_comparable = not (in_eval.lazy or in_eval.differences or in_eval.reference_varies)
    return is_comparable and relative_error(in_eval) < EvalModeOnly.rounding_error


def is_explained_by_mode(in_training: Accuracy, in_eval: Accuracy) -> bool:
    """Return whether a module computes the reference's function in eval mode, and another in training mode.

    The tolerance cannot tell. An error from TF32 may pass it in one mode and not in the other, or fail it in both.
    """
    if in_training.lazy or not is_close_in_eval_mode(in_eval):
        return False
    error = relative_error(in_training)
    return error > EvalModeOnly.rounding_error and relative_error(in_eval) < error / EvalModeOnly.least_ratio


def is_wrong_only_on_perturbed_values(step: WrongStep, tolerance: ResultTolerance) -> bool:
    """Return whether a wrong step is explained by values that the workload's builder would not have made."""
    return step.repeats and step.control_is_new and step.control is not None and is_right(step.control, tolerance)
