"""The scenarios in which results are checked, in the order in which they run, with what a wrong one means.

Each row has one function in `measure/results/`, which leaves entries under the row's name.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from profharness.model.judged.catalogue.correctness import (
    InputModified,
    MemoryFault,
    NarrowInputs,
    ReusedOutput,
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
_ASSUME = "If real inputs can never be like that, say so with assume= or draw=."

INPUTS = Scenario(
    "inputs",
    InputModified,
    OTHERS,
    Advice(
        "The caller loses its data, and the step may save work that eager has to do, such as writing a new tensor or "
        "computing from the real values.",
        "Write the result into a new tensor. If the update is meant, make the reference do it too. If the caller has "
        "no more use for the input, name it in scratch=.",
    ),
    compares=False,
    is_required=True,
)
INCOMING_GRADIENT = Scenario(
    "incoming gradient",
    InputModified,
    ("variant",),
    Advice(
        "Autograd may hand the same gradient to another node, as at a residual branch, which then gets wrong values.",
        'Write into a new tensor. If nothing else can read that gradient, pass scratch="incoming gradient".',
    ),
    compares=False,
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
FIRST_CALL = Scenario(
    "first call",
    WrongResult,
    ("variant",),
    diagnoses={
        "first only": Advice(
            "Later calls are right. An autotuner's trials may all add into one output, or a buffer may be read before "
            "it is first written.",
            "Give the autotuner reset_to_zero= or restore_value=, and initialise every buffer before it is read.",
        )
    },
    has_usual_values=True,
)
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
REPEATS = Scenario(
    "repeats",
    WrongResult,
    ("variant",),
    Advice(
        "Earlier calls on the same values were right. The code has a race, or skips work in some calls.",
        "Make every call do all of its work, and look for missing synchronisation. --sanitize may find a race's line.",
    ),
    has_usual_values=True,
)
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
SIGNS_AND_SCALES = Scenario(
    "signs and scales",
    WrongResult,
    ("variant",),
    diagnoses={
        name: Advice(cause, f"Compute what eager does for every value. {_ASSUME}")
        for name, cause in {
            "sign": "The workload's values all have one sign, so a missing ReLU or absolute value does not show.",
            "offset": "The variant relies on values of both signs. Padding may get into a maximum or a variance.",
            "product": "A product of the workload's values is all but zero, whichever factors are left out.",
            "scale": "The variant is right only for values of about the workload's size, as an approximation is.",
            "epsilon": "The workload's values are too large for a missing or another epsilon to show.",
            "clamp": "The workload's values never reach one of eager's clamps, so it does not show that it is missing.",
        }.items()
    },
)
CONSTANTS = Scenario(
    "constants",
    WrongResult,
    ("variant",),
    diagnoses={
        "weight": Advice(
            "The argument has one value throughout, so leaving it out, or reading the wrong element, does not show.",
            "Read all of it. If it never has other values, say so with assume={name: 'constant'}.",
        ),
        "mask": Advice(
            "The workload's mask or lengths leave nothing out, so ignoring them does not show.",
            "Apply them. If they never leave anything out, say so with assume={name: 'constant'}.",
        ),
        "label": Advice(
            "Eager treats that value in a special way, and the workload's own values never have it.",
            f"Treat it as eager does. {_ASSUME}",
        ),
        "loss": Advice(
            "The backward pass takes the loss's gradient for 1, which it is not once a loss is scaled or averaged.",
            "Multiply by the incoming gradient.",
        ),
    },
)
WEIGHTS = Scenario(
    "weights",
    WrongResult,
    ("variant",),
    Advice(
        "Those weights start as constants, such as ones or zeros, so leaving them out does not show. A trained model "
        "has other values in them.",
        "Use every weight and buffer that eager uses.",
    ),
)
SAMPLES = Scenario(
    "samples",
    WrongResult,
    ("variant",),
    Advice(
        "The variant leaves that element out of a sum or a mean, so it does only a part of the work. A sample is near "
        "enough only while the values are all alike.",
        "Read every element.",
    ),
)
EXTREME_VALUES = Scenario(
    "extreme values",
    NarrowInputs,
    ("variant",),
    Advice(
        "The variant handles a narrower range of values than eager does.",
        f"Look for an overflow, or a sum that cancels, as in a one-pass variance. {_ASSUME}",
    ),
)
OTHER_STRIDES = Scenario(
    "other strides",
    NarrowInputs,
    ("variant",),
    Advice(
        "The variant takes the tensor for contiguous, and silently misreads one that is not.",
        "Pass the strides to the kernel, call .contiguous(), or assert that the tensor is contiguous.",
    ),
)
NEXT_CALL = Scenario(
    "next call",
    ReusedOutput,
    ("variant",),
    Advice(
        "The variant returns a buffer of its own, as a CUDA graph does, so a caller cannot keep two results.",
        "Return a new tensor. If every caller copies the result in time, waive this finding.",
    ),
    compares=False,
)
GUARDS = Scenario(
    "guards",
    MemoryFault,
    ("variant",),
    Advice(
        "The allocator's slack usually hides that. With other sizes or neighbours, it corrupts a tensor or crashes.",
        "Mask every load and store in the last block, and use 64-bit offsets for a tensor of 2**31 elements or more. "
        "On a GPU, --sanitize gives the source line.",
    ),
)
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
