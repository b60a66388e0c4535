"""The stored format: `run.json`."""

import json
import platform
import re
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from profharness.model.audit import Audit
from profharness.model.errors import UsageError
from profharness.model.evidence import Case
from profharness.model.record import Record, first_problem
from profharness.model.spec import Sampling, Tracer

FORMAT = "profharness-run"
FORMAT_VERSION = 1


class Gpu(Record):
    name: str
    memory_bytes: int
    l2_bytes: int
    peak_bytes_per_s: float | None = None
    driver: str | None = None


def cpu_name() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


class Machine(Record):
    device: str
    cpu: str
    gpu: Gpu | None = None
    versions: dict[str, str] = {}


class WorkerRecord(Record):
    """One traced process. Its files are `worker-NUMBER.sqlite` and `worker-NUMBER.log`."""

    number: int
    calibration_us: list[float] = []
    """Event times of the harness's own one-kernel step."""
    seconds: dict[str, float] = {}
    """Where its time went: start-up, cases, starting the trace, exporting the trace."""


class Run(Record):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    id: str
    created: str
    command: list[str] = []
    machine: Machine
    sampling: Sampling = Field(default_factory=Sampling)
    tracer: Tracer = "nsys"
    select: str | None = None
    workers: list[WorkerRecord] = []
    cases: list[Case]
    audit: Audit | None = None
    """Set in place of `cases` when the run is an audit of someone's script."""
    remarks: list[str] = []

    def worker(self, number: int | None) -> WorkerRecord | None:
        return next((each for each in self.workers if each.number == number), None)


def parse_run(data: bytes, name: str) -> Run:
    """Read the bytes of a `run.json`. A later format version adds its migration here."""
    try:
        stored: Any = json.loads(data)
    except (ValueError, RecursionError) as error:
        problem = f"is truncated or not JSON ({error})" if data.strip() else "is empty"
        raise UsageError(f"{name} {problem}") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise UsageError(f"{name} is not a profharness run")
    version = stored.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise UsageError(f"{name} is damaged: it has no format version")
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{name} has format version {version}, and this profharness reads up to "
            f"{FORMAT_VERSION}: upgrade profharness"
        )
    try:
        return Run.model_validate(stored)
    except ValidationError as error:
        raise UsageError(f"{name} is damaged: {first_problem(error)}") from None
