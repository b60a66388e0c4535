"""The evidence about what a case computed: its results beside eager's."""

from typing import Literal

from profharness.model.record import Record


def updated_name(input_name: str) -> str:
    """Return the name under which an input that the step wrote is among its results."""
    return f"updated {input_name}"


class Errors(Record):
    """The distance of a result from the float64 one."""

    rms: float
    worst: float


class Mismatch(Record):
    """An output, gradient or updated input that is not close to eager's."""

    name: str
    dtype: str = ""
    structure: str | None = None
    """Set when the two cannot be compared element by element."""
    elements: int = 0
    differing: int = 0
    first_index: list[int] = []
    rounding: float = 0
    """The size of one rounding step at the tensor's typical magnitude."""
    error: Errors | None = None
    eager_error: Errors | None = None


class Distance(Record):
    """How far a result is from eager's."""

    name: str
    relative_rms: float
    """The root mean square of the difference, over that of eager's result."""
    envelope: list[tuple[float, float]]
    """Pairs of an element's magnitude in eager's result and its error, for the elements on the upper convex hull of
    all such pairs. Whatever `atol` and `rtol` are, one of these is the furthest beyond them."""

    @property
    def worst(self) -> float:
        return self.atol_needed(0)

    def atol_needed(self, rtol: float) -> float:
        """Return the least `atol` with which every element is within `atol + rtol * abs(eager)`."""
        return max([0.0, *(error - rtol * magnitude for magnitude, error in self.envelope)])


class Accuracy(Record):
    """One comparison with eager's results, or several taken together."""

    compared: int
    differences: list[Mismatch] = []
    undecidable: str | None = None
    """Why eager cannot serve as the reference."""
    reference_varies: bool = False
    """Eager itself gives other results from run to run, so no tolerance can decide either."""
    distances: list[Distance] | None = None
    """For each result that is not identical to eager's. Format 1 did not store them."""
    lazy: list[str] = []
    """Results that are computed only when they are read."""
    uncompared: list[str] = []
    """Gradients of weights that the variant holds in another form, which no tolerance can decide."""


class Freshness(Record):
    stale: list[str] = []
    """Results that stayed the same when the inputs changed, though they depend on them."""
    ignored: list[str] = []
    """Arguments whose new values changed no result, though the results depend on them."""
    by_address: list[str] = []
    """Results of the workload's own function that are far from those for the same values in new tensors."""
    from_earlier_values: list[str] = []
    """Results of the workload's own function that are far from those that it gives once it has kept nothing."""


class OtherInputs(Record):
    """Untimed comparisons with eager on inputs other than those that the workload built."""

    perturbed: Accuracy | None = None
    """On values that the harness made from the workload's."""
    drawn: Accuracy | None = None
    """On values from the workload's `draw`, or from its builder under another seed."""
    new_tensors: Accuracy | None = None
    """On new values in new tensors, while the first tensors keep their old values."""
    beyond_range: dict[str, Accuracy] = {}
    """On values with other signs or magnitudes, by a description of them. Only clear differences are kept."""
    unread: dict[str, Accuracy] = {}
    """With one large element that moved eager's output and not the variant's, by that element's name and index."""


ValueSource = Literal["perturbation", "draw", "builder"]


class WrongStep(Record):
    """The first timed step whose results were wrong, and what untimed steps did just after it."""

    sample: str
    repeats: bool
    """On the same values, the untimed steps gave the same wrong results."""
    overwrites: bool = False
    """Its results were right, but it wrote to an argument that the steps before timing left alone."""
    control: Accuracy | None = None
    """On values that are known to be as the workload meant them."""
    control_is_new: bool = False
    """Those came from the builder under new seeds. Otherwise they were the workload's first values."""


class CheckedSteps(Record):
    """The timed steps whose results were compared with eager's on the same values."""

    seed: int
    """From which every step's values follow."""
    source: ValueSource | None = None
    """Where each step's new values came from. None means that all steps had the same."""
    limitation: str | None = None
    """Why the timed steps were not checked, or why their check proves little."""
    wall_samples: list[int] = []
    traced_samples: list[int] = []
    accuracy: Accuracy | None = None
    """Of all those samples together."""
    wrong_step: WrongStep | None = None
    reference_changed: list[str] = []
    """Results that eager gave before the first step, and no longer gave for the same inputs after the last."""
