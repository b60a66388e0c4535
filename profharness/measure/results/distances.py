"""The ways in which two results can differ: bit for bit, by a distance, or grossly.

Tensors are compared piece by piece, so a comparison needs little memory beside them.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from profharness.measure.results.trial import Results
from profharness.measure.step.tensors import LARGE_BYTES, has_floats, identical, upcast
from profharness.model.judged.catalogue.correctness import WrongResult
from profharness.model.request.tolerance import ResultTolerance
from profharness.model.stored.results import Distance, Errors, ResultName, Span, Where

_PIECE = 1 << 25  # elements
# Magnitudes are rounded down to 10 bits of mantissa. That is exact for half precision, and otherwise makes `rtol`
# stricter by at most a thousandth of itself.
_DROPPED_BITS = 13
# The relative tolerances are torch.testing's. Its absolute one is scaled by the tensor's size here,
# or every small-valued result, such as a wide softmax, would pass.
_RELATIVE, _RELATIVE_OTHERWISE = {torch.float16: 1e-3, torch.bfloat16: 1.6e-2, torch.float64: 1e-7}, 1.3e-6
_ABSOLUTE = 1e-5
_GROSS_SHARE = 0.02
_SKETCHED_ELEMENTS = 4096
_LEAST_NORM = 1e-10  # a piece with this norm has squares far above the smallest normal float32
_MOST_SCATTERED = 1 << 20  # elements. On a GPU, more would queue up at the few magnitudes that most of them have

_Point = tuple[float, float]


def is_float(tensor: Tensor) -> bool:
    return has_floats(tensor) or tensor.is_complex()


def pieces(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Yield the matching parts of tensors of one shape."""
    return zip(*(tensor.reshape(-1).split(_PIECE) for tensor in tensors), strict=True)


def _errors_and_sizes(result: Tensor, expected: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each element's error, and its size in `expected`. A large index is no nearer to being right, so it is 0."""
    for values, truth in pieces(result, expected):
        values, truth = upcast(values).flatten(), upcast(truth).flatten()
        if not is_float(expected):
            error = (values.double() - truth.double()).abs_().clamp_min_(1).masked_fill_(values == truth, 0)
            yield error, torch.zeros_like(error, dtype=torch.float32)
            continue
        error = (values - truth).abs_()
        if error.dtype == torch.float32 and math.isfinite(error.sum()):  # then both sides are finite too
            yield error, truth.abs()
            continue
        same = (values == truth) | (values.isnan() & truth.isnan())
        yield error.nan_to_num_(torch.inf, torch.inf).masked_fill_(same, 0), truth.abs().float().nan_to_num_(0, 0)


def _norm(part: Tensor) -> float:
    """A GPU adds in pairs, so there float32 is precise enough unless the squares leave its range. That saves a copy."""
    if not part.is_cpu and _LEAST_NORM < (norm := float(torch.linalg.vector_norm(part))) < math.inf:
        return norm
    return float(torch.linalg.vector_norm(part, dtype=torch.float64))


def _rms(parts: Iterable[Tensor]) -> float:
    norms = [(_norm(part), part.numel()) for part in parts]
    return math.hypot(*(norm for norm, _ in norms)) / math.sqrt(max(sum(count for _, count in norms), 1))


def magnitude(tensor: Tensor) -> float:
    """Return the root mean square of the finite elements."""
    parts = (upcast(part) if is_float(part) else upcast(part).float() for (part,) in pieces(tensor))
    return _rms(part if math.isfinite(part.sum()) else part.nan_to_num(0, 0, 0) for part in parts)


def errors(result: Tensor, exact: Tensor) -> Errors:
    worst = [0.0]

    def noting_worst() -> Iterator[Tensor]:
        for error, _ in _errors_and_sizes(result, exact):
            worst.append(float(error.max()) if error.numel() else 0)
            yield error

    return Errors(rms=_rms(noting_worst()), worst=max(worst))


def distance(result: Tensor, expected: Tensor) -> Distance:
    is_single = is_float(expected) and not {result.dtype, expected.dtype} & {torch.float64, torch.complex128}
    worst = expected.new_zeros(1 << 31 - _DROPPED_BITS, dtype=torch.float32 if is_single else torch.float64)

    def noting_worst() -> Iterator[Tensor]:
        for error, size in _errors_and_sizes(result, expected):
            _note_worst(worst, size.view(torch.int32) >> _DROPPED_BITS, error)
            yield error

    rms, scale = _rms(noting_worst()), magnitude(expected)
    relative_rms = rms / scale if 0 < scale < math.inf else math.inf if rms else 0.0
    return Distance(relative_rms=relative_rms, magnitude=scale, envelope=_upper_hull(_records(worst)))


def _note_worst(worst: Tensor, bins: Tensor, error: Tensor) -> None:
    """Raise each magnitude's worst error. Of many errors, only those count that a sample has not exceeded already."""
    if len(error) > _MOST_SCATTERED:
        step = 16 * len(error) // _MOST_SCATTERED | 1
        _note_worst(worst, bins[::step], error[::step])
        higher = (error > worst.cummax(0).values.index_select(0, bins)).nonzero().flatten()
        bins, error = bins[higher], error[higher]
    worst.scatter_reduce_(0, bins.long(), error.to(worst.dtype), "amax")


def _records(worst: Tensor) -> list[_Point]:
    """Return each magnitude at which the error is greater than at any smaller one, with that error.

    numpy does this, since torch would wake a thread for each core, and other workers are using those.
    """
    on_host = worst.cpu().numpy()
    found = on_host[bins := np.flatnonzero(on_host > 0)]
    is_record = found > np.maximum.accumulate(np.insert(found, 0, 0))[:-1]
    sizes = (bins[is_record].astype(np.int32) << _DROPPED_BITS).view(np.float32)
    return list(zip(sizes.tolist(), found[is_record].tolist(), strict=True))


def _upper_hull(points: Iterable[_Point]) -> list[_Point]:
    """Return the rising part of the points' upper convex hull."""
    hull: list[_Point] = []
    for size, error in sorted(points, key=lambda point: (point[0], -point[1])):
        if hull and error <= hull[-1][1]:
            continue
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) <= _slope(hull[-1], (size, error)):
            hull.pop()
        hull.append((size, error))
    return hull


def _slope(left: _Point, right: _Point) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])


def furthest(one: Distance, other: Distance) -> Distance:
    """Return a distance that is beyond a tolerance if either of the two is."""
    further = max(one, other, key=lambda found: found.relative_rms)
    return further.model_copy(update={"envelope": _upper_hull(one.envelope + other.envelope)})


def closeness(expected: Tensor, size: float) -> ResultTolerance:
    """Return the tolerance within which a result of this dtype and magnitude is right, with no float64 run."""
    if not is_float(expected):
        return ResultTolerance(atol=0)
    return ResultTolerance(atol=min(_ABSOLUTE * size, 1e300), rtol=_RELATIVE.get(expected.dtype, _RELATIVE_OTHERWISE))


def grossness(expected: Tensor) -> ResultTolerance:
    """Return the tolerance beyond which no rounding explains an element."""
    if not is_float(expected):
        return ResultTolerance(atol=0)
    return ResultTolerance(atol=min(WrongResult.far_share * magnitude(expected), 1e300), rtol=0.05)


def beyond(result: Tensor, expected: Tensor, tolerance: ResultTolerance) -> Tensor:
    """Return which elements are beyond a tolerance."""
    atol, rtol = tolerance.atol or 0, tolerance.rtol or 0
    flat = torch.cat([error > atol + rtol * size for error, size in _errors_and_sizes(result, expected)])
    return flat.view(*expected.shape, 2).any(-1) if expected.is_complex() else flat.view(expected.shape)


def count(mask: Tensor) -> int:
    return sum(int(part.count_nonzero()) for (part,) in pieces(mask))


def where(wrong: Tensor) -> Where:
    first = _first_true(wrong)
    index = [first // math.prod(wrong.shape[dim + 1 :]) % length for dim, length in enumerate(wrong.shape)]
    return Where(
        elements=wrong.numel(),
        differing=count(wrong),
        first_index=index,
        spans=[_span(wrong, dim) for dim in range(wrong.ndim)],
    )


def _span(wrong: Tensor, dim: int) -> Span:
    along = wrong.reshape(math.prod(wrong.shape[:dim]), wrong.shape[dim], -1).any(2).any(0)
    first, last, number = _first_true(along), len(along) - 1 - _first_true(along.flip(0)), count(along)
    step = max((last - first) // max(number - 1, 1), 1)
    is_even = count(along[first : last + 1 : step]) == number == (last - first) // step + 1
    return Span(length=len(along), first=first, last=last, count=number, step=step if is_even else None)


def _first_true(mask: Tensor) -> int:
    hits = (number * _PIECE + int(part.byte().argmax()) for number, (part,) in enumerate(pieces(mask)) if part.any())
    return next(hits, 0)


def has_form_of(result: Tensor | None, expected: Tensor) -> bool:
    return result is not None and (result.shape, result.dtype) == (expected.shape, expected.dtype)


def differs_grossly(result: Tensor | None, expected: Tensor) -> bool:
    """Return whether so many elements are so far off that it is plainly another result."""
    if result is None or not has_form_of(result, expected):
        return True
    if identical(result, expected):
        return False
    return count(beyond(result, expected, grossness(expected))) > _GROSS_SHARE * expected.numel()


def grossly_different(results: Results, expected: Results) -> list[ResultName]:
    """Return the names that both have, and in which they differ grossly."""
    return [name for name in expected if name in results and differs_grossly(results[name], expected[name])]


def gap(results: Results, first: Results) -> float:
    """Return the largest error of any result, as a share of that result's magnitude."""
    if results.keys() != first.keys() or not all(has_form_of(results[name], one) for name, one in first.items()):
        return math.inf
    unequal = (name for name, one in first.items() if not identical(results[name], one))
    return max(
        (errors(results[name], first[name]).worst / (magnitude(first[name]) or 1) for name in unequal), default=0
    )


def unchanged(before: Results, after: Results) -> list[ResultName]:
    return [name for name in before if name in after and identical(before[name], after[name])]


def all_identical(before: Results, after: Results) -> bool:
    return len(before) == len(after) == len(unchanged(before, after))


def is_finite(tensors: Iterable[Tensor]) -> bool:
    """A finite sum settles it in one pass. An infinite one may only have overflowed."""
    floats = (upcast(part) for tensor in tensors if has_floats(tensor) for (part,) in pieces(tensor))
    return all(math.isfinite(part.sum()) or bool(part.isfinite().all()) for part in floats)


def sketch(tensor: Tensor, start: int = 0) -> Tensor:
    """Return a copy of a few thousand elements from all over a tensor."""
    values, step = tensor.detach(), tensor.numel() // _SKETCHED_ELEMENTS | 1  # an odd step visits every column
    if values.is_contiguous() or values.nbytes < LARGE_BYTES:
        return values.flatten()[start % step :: step].clone()
    return values.take(torch.arange(start % step, values.numel(), step, device=values.device))
