"""`audit`: run someone's benchmark under nsys, unchanged, and judge the intervals that it times."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from profharness import __version__
from profharness.api.judging import judge_audit_recording
from profharness.api.options import Judging
from profharness.model.errors import UsageError
from profharness.model.judged.result import Result
from profharness.model.protocol import nvtx_names
from profharness.model.protocol.messages import (
    LOG_FILE,
    TRACER_LOG_FILE,
    USERS_TMPDIR,
)
from profharness.model.reasons import with_output
from profharness.model.stored.audit import Audit, AuditLog
from profharness.model.stored.run import Machine, WorkerRecord, cpu_name
from profharness.store import folder
from profharness.tools.entry_points import PACKAGE_FOLDER
from profharness.tools.logs import tail
from profharness.tools.nsys import Nsys
from profharness.tools.processes import contained, describe_exit, scratch_environment, scratch_folder
from profharness.tools.tracers.nsys import NsysTracing

_STARTUP = PACKAGE_FOLDER / "measure" / "audit" / "startup"
# nsys runs in the scratch folder, because it reads `%` in its working folder as a pattern. This shell script goes back
# to the user's folder, and sends the command's output to a log, where nsys's progress bars cannot mix with it.
# If a test calls `audit`, the command must not take itself for a part of that test.
_LAUNCHER = f"""
unset PYTEST_CURRENT_TEST PYTEST_XDIST_WORKER
export PYTHONPATH="$PROFHARNESS_PATH" TMPDIR="${USERS_TMPDIR}"
cd "$PROFHARNESS_CWD" && exec "$@" >>"$PROFHARNESS_LOG" 2>&1
"""


def audit(
    command: Sequence[str],
    *,
    output: str | os.PathLike[str] | None = None,
    nsys: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    keep_report: bool = False,
    waive: Mapping[str, str] | None = None,
) -> Result:
    """Run a benchmark script under nsys, and judge the intervals that it times.

    The command's own output goes to standard error, and into the run folder.
    """
    judging = Judging.from_options({"waive": waive})
    if isinstance(command, str) or not command:
        raise UsageError("give the command as a list of words, as in: audit -- python old_bench.py")
    if shutil.which(command[0]) is None:
        hint = f": try `audit -- python {command[0]}`" if command[0].endswith(".py") else ""
        raise UsageError(f"{command[0]} is not a program that can be run{hint}")
    tracer = NsysTracing(None if nsys is None else os.fspath(nsys))
    versions = {"profharness": __version__, tracer.name: tracer.tool.version}
    recording = folder.begin(
        output, "audit", Machine(device="cpu", cpu=cpu_name(), versions=versions), cases=[], audit=Audit()
    )
    with scratch_folder() as scratch:
        failure = _run_traced(tracer.tool, command, scratch, timeout)
        logs = [AuditLog.model_validate_json(path.read_bytes()) for path in sorted((scratch / "logs").iterdir())]
        remarks = folder.keep_files(scratch, recording.folder, 1, tracer, trace=True, report=keep_report)
    if any(len(log.stamps) >= nvtx_names.MOST_STAMPS for log in logs):
        remarks.append(f"Only the script's first {nvtx_names.MOST_STAMPS} readings of a clock were audited.")
    trace = recording.trace(1)
    gpu = trace.gpu if trace else None
    versions |= {"torch": logs[0].torch} if logs else {}
    done = {
        "machine": Machine(device="cuda" if gpu else "cpu", cpu=cpu_name(), gpu=gpu, versions=versions),
        "workers": [WorkerRecord(number=1)],
        "audit": Audit(logs=logs, failure=failure),
        "remarks": remarks,
    }
    run = recording.run.model_copy(update=done)
    folder.save(recording.folder, run)
    return judge_audit_recording(folder.Recording(recording.folder, run), trace, judging)


def _run_traced(nsys: Nsys, command: Sequence[str], scratch: Path, timeout_s: float | None) -> str | None:
    """Run the command under nsys, and copy its output to standard error. Return how it failed, if it did."""
    log = scratch / LOG_FILE
    log.touch()
    (scratch / "logs").mkdir()
    env = {
        **scratch_environment(scratch),
        "PROFHARNESS_CWD": str(Path.cwd()),
        "PROFHARNESS_LOG": str(log),
        "PROFHARNESS_PATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        nvtx_names.AUDIT_FOLDER: str(scratch / "logs"),
    }
    traced_command = [
        *nsys.profile_command(scratch, cuda=True, on_demand=False),
        "/bin/sh",
        "-c",
        _LAUNCHER,
        "sh",
        *command,
    ]
    waited_s = 0.0
    with (
        (scratch / TRACER_LOG_FILE).open("wb") as tracer_log,
        log.open(errors="replace") as printed,
        contained(traced_command, tracer_log, scratch, env, scratch=scratch) as process,
    ):
        while process.returncode is None:
            if timeout_s is not None and waited_s > timeout_s:
                return f"The command was stopped: it ran past the --timeout of {timeout_s:g} s."
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
            waited_s += 0.1
            sys.stderr.write(printed.read())
    if process.returncode:
        ending = f"The command {describe_exit(process.returncode)}."
        return with_output(ending, tail(log) or tail(scratch / TRACER_LOG_FILE))
    return None
