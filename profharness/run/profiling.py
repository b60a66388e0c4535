"""`profile`: plan, measure, store and judge."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from profharness.checks.judge import unmeasured
from profharness.model.errors import UsageError, unknown_name
from profharness.model.evidence import Case
from profharness.model.finding import checked_waivers
from profharness.model.messages import Message
from profharness.model.record import first_problem
from profharness.model.result import Result
from profharness.model.spec import Request, Sampling
from profharness.run import folder
from profharness.run.campaign import Campaign, Settings
from profharness.run.judging import judge_recording
from profharness.run.nsys import find_nsys
from profharness.run.planning import Target, as_text, names, plan, target_name
from profharness.run.processes import refuse_nesting
from profharness.run.resuming import resumed
from profharness.run.traffic import with_traffic
from profharness.run.validation import tolerances_from


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the result of the cases that were finished by then."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"the finished cases are in {result.path}")
        self.result = result


def profile(
    *workloads: Target,
    executors: str | Iterable[str] = (),
    passes: str | Iterable[str] = (),
    params: Mapping[str, Any] | None = None,
    device: str = "auto",
    output: str | os.PathLike[str] | None = None,
    l2: str | None = None,
    select: str | None = None,
    isolate: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    tracer: str = "nsys",
    timeout: float = 600,
    max_time: float = 1.0,
    min_samples: int = 30,
    precision_percent: float = 0.5,
    nsys: str | os.PathLike[str] | None = None,
    keep_report: bool = False,
    dram: bool = False,
    tolerance_us: float | None = None,
    ungated_tolerance_us: float | None = None,
    tolerance_percent: float | None = None,
    waive: Mapping[str, str] | None = None,
    _listener: Callable[[Message], None] = lambda message: None,
) -> Result:
    """Measure workloads under nsys, store the run in `output`, and judge it.

    A workload is a built-in name, `file.py[:function]`, or a function at the top level of a file.
    The other arguments are those of `profharness profile`.
    """
    refuse_nesting()
    if not workloads:
        raise UsageError("name a workload, such as rope_bwd or my_file.py")
    if not timeout > 0:
        raise UsageError(f"the timeout must be a positive number of seconds, not {timeout}")
    tolerances = tolerances_from(tolerance_us, ungated_tolerance_us, tolerance_percent)
    try:
        sampling = Sampling(precision=precision_percent / 100, min_samples=min_samples, max_time_s=max_time)
        request = Request.model_validate(
            {
                "targets": [target_name(target) for target in workloads],
                "executors": names(executors),
                "passes": names(passes),
                "params": as_text(params or {}),
                "device": str(device),
                "l2": l2,
                "select": select,
                "isolate": isolate,
                "waivers": checked_waivers(waive or {}),
            }
        )
    except ValidationError as error:
        raise UsageError(first_problem(error)) from None
    if tracer not in ("nsys", "kineto"):
        raise unknown_name("tracer", tracer, ("nsys", "kineto"))
    if tracer == "kineto" and keep_report:
        raise UsageError("--keep-report keeps nsys's report, so it does not go with --tracer kineto")
    if resume and output is None:
        raise UsageError("--resume needs -o, the folder of the run to go on with")
    earlier = folder.load(output) if resume and output and folder.is_occupied(Path(output)) else None
    if output is not None and earlier is None:
        folder.refuse_occupied(Path(output))
    machine, specs = plan(request, timeout)
    cases = [Case(spec=spec) for spec in specs]
    if dry_run:
        planned = [unmeasured(case.model_copy(update={"reason": "a dry run"})) for case in cases]
        return Result(path="", run_id="", machine=machine, tolerances=tolerances, cases=planned)
    settings = Settings(find_nsys(nsys) if tracer == "nsys" else None, timeout, keep_report)
    if settings.nsys:
        machine = machine.model_copy(update={"versions": machine.versions | {"nsys": settings.nsys.version}})
    if earlier:
        recording = resumed(earlier, machine, specs, select)
    else:
        fields = {"sampling": sampling, "tracer": tracer, "select": select, "cases": cases}
        recording = folder.begin(output, specs[0].workload, machine, **fields)
    pending = [case.spec for case in recording.run.cases if case.status == "pending"]
    _listener(Message(kind="planned", specs=pending, machine=machine))
    campaign = Campaign(recording, settings, _listener)
    recording = campaign.carry_out()
    if dram and not campaign.interrupted:
        _listener(Message(kind="working", doing="counting DRAM traffic with ncu"))
        recording = folder.Recording(recording.folder, with_traffic(recording.run, timeout))
        folder.save(recording.folder, recording.run)
    result = judge_recording(recording, tolerances, {})
    if campaign.interrupted:
        raise Interrupted(result)
    return result
