"""Words for the pattern that a result's wrong elements make."""

import math

from profharness.model.stored.results import Span, Where


def describe_where(where: Where) -> str:
    """Return a sentence such as "4096 of 65536 elements are wrong: columns 960 to 1023 of every row."."""
    if where.differing == where.elements:
        return f"All {where.elements} elements are wrong."
    if where.differing == 1:
        return f"1 of {where.elements} elements is wrong, at {where.first_index}."
    spans, told = where.spans or [], f"{where.differing} of {where.elements} elements are wrong"
    # A dimension in which scattered indices are wrong tells nothing, unless those are few.
    narrow = {dim: span for dim, span in enumerate(spans) if span.count < span.length and _is_regular(span)}
    if not narrow:
        return f"{told}, in no pattern, first at {where.first_index}."
    pattern = " of ".join(_indices(span, dim, len(spans)) for dim, span in reversed(narrow.items()))
    if len(spans) > 1 and list(narrow) == [len(spans) - 1] and all(span.count == span.length for span in spans[:-1]):
        pattern += " of every row"
    is_solid = all(span.step for span in narrow.values()) and where.differing == math.prod(
        span.count if dim in narrow else span.length for dim, span in enumerate(spans)
    )
    return f"{told}: {pattern}." if is_solid else f"{told}, all within {pattern}, first at {where.first_index}."


def _is_regular(span: Span) -> bool:
    is_band = span.last - span.first < min(2 * span.count, span.length * 0.9)
    return is_band or (span.step is not None and span.count > 2)


def _indices(span: Span, dim: int, dims: int) -> str:
    noun = "element" if dims == 1 else {dims - 1: "column", dims - 2: "row"}.get(dim, "slice")
    which = f"{noun} {span.first}" if span.count == 1 else f"{noun}s {span.first} to {span.last}"
    step = f" in steps of {span.step}" if span.count > 1 and (span.step or 1) > 1 else ""
    return which + step + (f" along dimension {dim}" if noun == "slice" else "")
