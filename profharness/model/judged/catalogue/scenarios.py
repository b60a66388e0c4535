"""The scenarios in which results are checked, in the order in which they run, with what a wrong one means.

Each row has one function in `measure/results/`, which leaves entries under the row's name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from profharness.model.judged.catalogue.correctness import (
    InputModified,
    NarrowInputs,
    StaleOutput,
    WrongResult,
    WrongWhenTimed,
)
from profharness.model.judged.catalogue.kind import FindingKind

if TYPE_CHECKING:
    from profharness.model.request.spec import Subject

ALL: tuple["Subject", ...] = ("reference", "executor", "variant")
OTHERS: tuple["Subject", ...] = ("executor", "variant")


class Advice(NamedTuple):
    cause: str
    remedy: str


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    kind: type[FindingKind]
    subjects: tuple["Subject", ...]
    advice: Advice | None = None
    """Without it, the cause and the remedy follow from the oracle that found the result wrong."""
    diagnoses: Mapping[str, Advice] = field(default_factory=dict)
    """Narrower causes, one of which an entry may name."""
    compares: bool = True
    """It needs the subject to agree with eager, so for a random function it runs on `deterministic`."""
    is_required: bool = False
    """It leaves an entry for each of its subjects, so a case that has none is unknown."""
    has_usual_values: bool = False
    """Its errors count towards the case's largest error."""


_DRAW = "If the arguments must have some structure, pass draw= to make new values that have it."
_CONSTANT = "is a constant that may be prepared once, make it a module's parameter or a closure's variable."
_CACHED_PART = Advice(
    "The step caches something that it computed from a tensor's earlier values, so that work is not being timed.",
    f"Remove the cache. A workload can instead clear it in reset=. If the tensor {_CONSTANT}",
)
_NARROW = Advice(
    "The executor relies on the signs, the range or the structure that the workload's values have.",
    "If real inputs can be otherwise, handle them and measure again. If not, waive this finding.",
)

INPUTS = Scenario(
    "inputs",
    InputModified,
    OTHERS,
    Advice(
        "The caller loses its data, and the step may save work that eager has to do, such as writing a new tensor or "
        "computing from the real values.",
        "Write the result into a new tensor. If the update is meant, make the reference do it too.",
    ),
    compares=False,
    is_required=True,
)
CHANGED_INPUTS = Scenario(
    "changed inputs",
    StaleOutput,
    ALL,
    Advice(
        "The step returns an answer that it cached in an earlier call, so the work is not being timed.",
        "Remove the cache. A workload can instead clear it in reset=. If the step replays a CUDA graph, check that "
        "every kernel was launched on the capturing stream.",
    ),
    {
        "one argument": Advice(
            "The step ignores those values, or caches what it computed from earlier ones, so that work is not being "
            "timed.",
            f"Read every argument in every call. If one, such as a weight, {_CONSTANT}",
        ),
        "lost update": Advice(
            "The kernel that runs for this dtype does not store its update, so the step does only part of its work.",
            "Use another dtype, another form of the operator, or another release of the library that has the kernel.",
        ),
    },
    compares=False,
    is_required=True,
)
EAGER_IN_NEW_TENSORS = Scenario("eager in new tensors", StaleOutput, ("reference",), _CACHED_PART, compares=False)
EAGER_WITHOUT_CACHE = Scenario("eager without its cache", StaleOutput, ("reference",), _CACHED_PART, compares=False)
FIRST_VALUES = Scenario("first values", WrongResult, OTHERS, is_required=True, has_usual_values=True)
NEW_VALUES = Scenario(
    "new values",
    WrongResult,
    OTHERS,
    Advice(
        "The executor is right only for the workload's first values. It may cache something that it computed from "
        "them, or read memory that held eager's answer.",
        f"Compute every result from the arguments, in every call. {_DRAW}",
    ),
    has_usual_values=True,
)
NEW_BUILD = Scenario("new build", WrongResult, ("variant",), NEW_VALUES.advice, has_usual_values=True)
NEW_TENSORS = Scenario(
    "new tensors",
    WrongResult,
    ("variant",),
    Advice(
        "The variant reads the tensors that it was first given, and not those of the present call. A CUDA graph does "
        "that, and so does a cached pointer.",
        "Copy the arguments into the graph's own inputs in every call, or launch with their addresses.",
    ),
    {
        "small error": Advice(
            "The error is small, and earlier calls were right. The variant may use less precision for other tensors "
            "or in later calls, or keep a little from an earlier call.",
            "Compute every result in the same way, from the arguments of the present call.",
        )
    },
    has_usual_values=True,
)
SAMPLES = Scenario(
    "samples",
    NarrowInputs,
    ("variant",),
    Advice(
        "The variant leaves that element out of a sum or a mean, so it does only a part of the work. A sample is near "
        "enough only while the values are all alike.",
        "Read every element, and measure again. If a sample is meant, waive this finding.",
    ),
)
EXTREME_VALUES = Scenario("extreme values", NarrowInputs, ("variant",), _NARROW)
TIMED_STEPS = Scenario(
    "timed steps",
    WrongWhenTimed,
    ALL,
    diagnoses={
        "overwrites": Advice(
            "The code left its arguments alone before timing, and then began to write to them.",
            "Write the result into a new tensor in every call.",
        ),
        "some calls": Advice(
            "Untimed steps on the same values are right. The code skips work in some calls, or has a race.",
            "Make every call do all of its work, and look for missing synchronisation.",
        ),
        "all values": Advice(
            "The code is now wrong on the workload's first values too. If it was right on them before timing, it "
            "stopped being so after some calls or once it was traced.",
            "Remove whatever depends on earlier calls, such as a counter, a cache or a reused buffer.",
        ),
        "some values": Advice(
            "The code is wrong for some values, and right for others.",
            f"Look for a branch, a bound or a tie that depends on the data. {_DRAW}",
        ),
    },
    is_required=True,
    has_usual_values=True,
)
EAGER_AFTERWARDS = Scenario(
    "eager afterwards",
    WrongWhenTimed,
    ALL,
    Advice(
        "The workload's function stops doing its work after some calls, or a variant has changed an operator or a "
        "weight that eager uses.",
        "Make every call compute the same function. Restore any state that it has in reset=.",
    ),
)

SCENARIOS = {row.name: row for row in vars().copy().values() if isinstance(row, Scenario)}
