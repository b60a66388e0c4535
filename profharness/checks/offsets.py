"""What a pair of gated CUDA events adds to a span, from the worker's calibration steps."""

from dataclasses import dataclass
from statistics import median

from profharness.checks.timeline import Timeline, Window
from profharness.model import ranges
from profharness.model.trace import KINDS

_PLAIN = ranges.edges_name("kernel", "kernel")


@dataclass(frozen=True)
class Offsets:
    main_stream: int
    by_edges_us: dict[str, float]

    def of(self, window: Window) -> float:
        """The plain offset, and what the kinds of the first and last operations add to it."""
        plain, ops = self.by_edges_us[_PLAIN], window.ops
        first, last = (self._kinds(ops[place]) for place in (ops["start"].argmin(), ops["end"].argmax()))
        edges = [ranges.edges_name(kind, "kernel") for kind in first]
        edges += [ranges.edges_name("kernel", kind) for kind in last]
        return plain + sum(self.by_edges_us.get(each, plain) - plain for each in edges)

    def _kinds(self, op: "dict[str, int]") -> list[str]:
        if op["in_graph"]:
            return ["graph"]
        return [KINDS[op["kind"]], *(["side"] if op["stream"] != self.main_stream else [])]


def calibrate(timeline: Timeline, run_id: str, events_us: dict[str, list[float]]) -> Offsets | None:
    """It is never fitted to the case itself, which would hide the very errors that it is there to show."""
    offsets, main_stream = {}, -1
    for edges, times in events_us.items():
        windows = timeline.steps(ranges.step_range(run_id, ranges.calibration_id(edges)))
        whole = [each for each in zip(times, windows, strict=False) if len(each[1].ops) and not any(each[1].unanswered)]
        if whole and len(windows) == len(times):
            offsets[edges] = median(us - window.span_ns / 1e3 for us, window in whole)
            if edges == _PLAIN:
                main_stream = int(whole[0][1].ops["stream"][0])
    return Offsets(main_stream, offsets) if _PLAIN in offsets else None
