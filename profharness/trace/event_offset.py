"""How much more CUDA events read than the span, for a step that is queued ahead.

For one kernel it is a constant, which the worker's calibration step gives. With several launches, a copy engine or more
streams, the GPU takes up to a few microseconds longer to dispatch the first operation or to join the last, and by a
different amount each time. These hand-overs show in the trace, as the gaps after the blocker and before the marker
kernel, so they are read from it.
"""

from dataclasses import dataclass
from statistics import median

from profharness.model.protocol import nvtx_names
from profharness.trace.timeline import Timeline, Window, with_role

# The longest hand-over that is allowed for, and what each stream wait adds to it. In a longer gap, the GPU was doing
# something that the trace does not show.
HANDOVER_US = 10.0
HANDOVER_PER_WAIT_US = 1.0


def _gaps_us(window: Window) -> tuple[float, float]:
    """Return the gap after the blocker and the gap before the marker kernel."""
    lead = window.first_ns - (window.blocker_end_ns or window.first_ns)
    tail = (window.marker_start_ns or window.last_ns) - window.last_ns
    return lead / 1e3, tail / 1e3


@dataclass(frozen=True)
class Offsets:
    """The medians of a worker's calibration steps."""

    main_stream: int
    """The stream on which the events are recorded."""
    offset_us: float
    """How much more the events read than the span."""
    lead_us: float
    """The gap between the blocker's end and the first operation."""
    tail_us: float
    """The gap between the last operation and the marker kernel."""

    def handover_us(self, window: Window) -> float:
        """Return how much longer this step's gaps are than in the calibration. That is added to the tolerance."""
        lead, tail = _gaps_us(window)
        longer = max(lead - self.lead_us, 0) + max(tail - self.tail_us, 0)
        if longer <= HANDOVER_US:
            return longer
        return min(longer, HANDOVER_US + HANDOVER_PER_WAIT_US * len(with_role(window.calls, "wait")))


def calibrate(timeline: Timeline, run_id: str, events_us: list[float]) -> Offsets | None:
    """Return the offsets of a worker's calibration steps, or None if the trace lacks those steps.

    The offset is never fitted to the case itself, because that would hide the errors that the check looks for.
    """
    windows = timeline.steps(nvtx_names.step_range(run_id, nvtx_names.CALIBRATION))
    whole = [(us, window) for us, window in zip(events_us, windows, strict=False) if len(window.ops)]
    if not whole or len(windows) != len(events_us):
        return None
    lead_us, tail_us = (median(gaps) for gaps in zip(*(_gaps_us(window) for _, window in whole), strict=True))
    offset_us = median(us - window.span_ns / 1e3 for us, window in whole)
    return Offsets(int(whole[0][1].ops["stream"][0]), offset_us, lead_us, tail_us)
