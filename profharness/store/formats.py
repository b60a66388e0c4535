"""Reading a `run.json` of any format. An older one is migrated here, so no other code knows a format's number."""

import json
from typing import Any

from pydantic import ValidationError

from profharness.model.ending import Ending
from profharness.model.errors import UsageError
from profharness.model.record import FROM_DISK, first_problem
from profharness.model.request.spec import AS_IS, REFERENCE, CaseSpec
from profharness.model.stored.run import FORMAT, FORMAT_VERSION, Run
from profharness.store.format_2_results import migrate_results

_Json = dict[str, Any]
_ENDINGS: dict[str, Ending] = {
    "The problem's own reference failed.": "reference failed",
    "The candidate did not build.": "did not build",
    "The candidate changed the shape or the strides": "reshaped input",
    "The worker was stopped: it ran past": "timed out",
    "The worker ": "crashed",
    "The command ": "crashed",
}


def parse_run(data: bytes, name: str) -> Run:
    try:
        stored: Any = json.loads(data)
    except (ValueError, RecursionError) as error:
        problem = f"is truncated or not JSON ({error})" if data.strip() else "is empty"
        raise UsageError(f"{name} {problem}") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UsageError(f"{name} is not a profharness run, nor a trace of torch.profiler, which has traceEvents")
    version = stored.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise UsageError(f"{name} is damaged: it has no format version")
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{name} has format version {version}, and this profharness reads up to "
            f"{FORMAT_VERSION}: upgrade profharness"
        )
    try:
        for case in (*stored["cases"], *stored.get("repeats", ())):
            for older in range(version, FORMAT_VERSION):
                _MIGRATIONS[older](case)
        return Run.model_validate(stored | {"format_version": FORMAT_VERSION}, context=FROM_DISK)
    except ValidationError as error:
        problem = first_problem(error)
    except KeyError as error:
        problem = f"{error.args[0]} is missing"
    except (TypeError, AttributeError, ValueError) as error:
        problem = f"a field has a value of the wrong kind ({error})"
    raise UsageError(f"{name} is damaged: {problem}")


def ending_in(reason: str | None, status: str) -> Ending | None:
    """Return how a case ended. Formats 1 and 2 said so only in the first words of its reason."""
    if status not in ("failed", "skipped"):
        return None
    known = (ending for start, ending in _ENDINGS.items() if (reason or "").startswith(start))
    return next(known, "raised" if status == "failed" else "not applicable")


def _add(record: _Json | None, **defaults: Any) -> None:
    if record is not None:
        record.update(defaults | record)


def _from_format_1(case: _Json) -> None:
    """Format 2 only added fields."""
    if (evidence := case.get("evidence")) is None:
        return
    is_variant = case["spec"]["executor"] == REFERENCE and "accuracy" in evidence  # one that took eager's name
    _add(evidence, format_version=1, is_variant=is_variant, tolerance={}, differentiated=[])
    _add(evidence["timing"], pipelined_us=[], phase_wall_us={})
    _add(evidence.get("proof"), handed_over=False)
    _add(evidence.get("io_bytes"), saved=[])
    _add(evidence.get("accuracy"), reference_varies=False, lazy=[], uncompared=[])
    _add(evidence.get("freshness"), ignored=[])
    for state in evidence.get("inputs") or ():
        _add(state, constant=[])


def _from_format_2(case: _Json) -> None:
    """Format 3 has one list of comparisons, and typed facts in place of names and sentences."""
    case["ending"] = ending_in(case.get("reason"), case["status"])
    if (evidence := case.get("evidence")) is None:
        return
    if evidence["format_version"] == 1:  # a run that was resumed or merged holds cases of both formats
        evidence["timing"]["call_numbers"] = list(range(len(evidence["timing"]["host_us"])))
    if "output_layouts" not in evidence:  # these fields came together
        _add(evidence.get("freshness"), by_address=[], from_earlier_values=[])
        _add(evidence.get("other_inputs"), unread={})
    _add(evidence, output_layouts={}, code=[])
    spec = CaseSpec.model_validate(case["spec"])
    by_name = {REFERENCE: "reference", AS_IS: "step"}.get(spec.executor, "executor")
    evidence["subject"] = "variant" if evidence["is_variant"] else by_name
    if evidence["subject"] != "step":
        migrate_results(evidence, spec)


_MIGRATIONS = {1: _from_format_1, 2: _from_format_2}
"""Each rewrites one case of that format as one of the next."""
