"""`--dram`: the bytes that each case really moves, from the GPU's counters through ncu."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from profharness.model.errors import SetupError
from profharness.model.protocol.messages import JOB_FILE, Job
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.run import Run
from profharness.parsers import ncu
from profharness.run.lanes.local import LocalLane
from profharness.tools.driver import installed_driver
from profharness.tools.entry_points import EntryPoint
from profharness.tools.logs import tail
from profharness.tools.ncu import find_ncu
from profharness.tools.processes import contained, scratch_folder

# Replaying by range counts copies, graphs and overlapping streams as they really run. Two counters fit in one pass.
_OPTIONS = ("--clock-control=none", "--cache-control=none", "--replay-mode=app-range")


def with_traffic(run: Run, lane: LocalLane) -> Run:
    """Return the run with DRAM bytes added to its cases. A failure is only a remark, since the times still hold."""
    waiting: dict[str, list[CaseSpec]] = {}
    for case in run.cases:
        if case.evidence and case.evidence.dram_bytes is None:
            waiting.setdefault(case.spec.id if case.spec.isolated else case.spec.source, []).append(case.spec)
    counted: dict[str, tuple[int, int]] = {}
    remarks = []
    for specs in waiting.values():
        try:
            counted |= _count(run, specs, lane)
        except SetupError as error:
            remarks.append(f"DRAM traffic was not measured: {error}.")
    cases = [
        case.with_evidence(dram_bytes=counted[case.spec.id]) if case.spec.id in counted else case for case in run.cases
    ]
    return run.model_copy(update={"cases": cases, "remarks": list(dict.fromkeys(run.remarks + remarks))})


def _count(run: Run, specs: list[CaseSpec], lane: LocalLane) -> dict[str, tuple[int, int]]:
    """Run the cases under ncu, and return the bytes read and written by each."""
    if run.machine.gpu is None:
        raise SetupError("it needs a GPU")
    program = find_ncu()
    if misfit := program.misfit(installed_driver()):
        raise SetupError(misfit)
    with scratch_folder() as scratch:
        job = Job.for_run(run, specs, str(Path.cwd()), os.getpid()).model_copy(update={"device": lane.device})
        (scratch / JOB_FILE).write_text(job.model_dump_json(), "utf-8")
        command = [str(program.path), *_OPTIONS, *ncu.OPTIONS, "--log-file=ncu.csv"]
        command += [*EntryPoint.NCU.command(), JOB_FILE]
        with (
            (scratch / "log").open("wb") as output,
            contained(command, output, scratch, lane.environment, scratch=scratch) as process,
            suppress(subprocess.TimeoutExpired),
        ):
            process.wait(lane.options.timeout_s * len(specs))
        log = tail(scratch / "ncu.csv", 10 * len(specs) + 1000)
        if len(traffic := ncu.read_traffic(log)) != len(specs):
            problem = ncu.complaint(log) or f"ncu gave {len(traffic)} results for {len(specs)} cases"
            raise SetupError(f"{problem.rstrip('.')}. {tail(scratch / 'log', 1)}".strip().rstrip("."))
    return {spec.id: counts for spec, counts in zip(specs, traffic, strict=True)}
