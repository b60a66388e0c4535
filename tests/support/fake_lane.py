"""A lane that starts no process and times nothing, for tests of who measures what."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from profharness.model.protocol import nvtx_names
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import Case, Evidence, Timing
from profharness.run.supervisor import WorkerOutcome
from profharness.store.folder import worker_file

STEP_US, SAMPLES = 100, 30
_DOMAIN, _RANGE = 75, 59  # nsys's types of event


@dataclass(eq=False)
class FakeLane:
    """Every step takes `step_us`, by the host's clock and in the trace, so every case is valid."""

    name: str
    losses: list[Exception] = field(default_factory=list)
    """Raised one at a time, in place of its first jobs."""
    measured: list[str] = field(default_factory=list)
    step_us: Callable[[CaseSpec, int], int] = lambda spec, worker: STEP_US

    def work(self, job, folder, number, listener, interrupts):
        if self.losses:
            raise self.losses.pop(0)
        self.measured += [spec.id for spec in job.cases]
        times_us = [self.step_us(spec, number) for spec in job.cases]
        _write_trace(worker_file(folder, number, "sqlite"), job, times_us)
        cases = [
            Case(spec=spec, status="measured", evidence=Evidence(subject="step", timing=_timing(us)))
            for spec, us in zip(job.cases, times_us, strict=True)
        ]
        return WorkerOutcome(ended=cases, code={spec.id: {} for spec in job.cases}, finished=True)


def _timing(us):
    return Timing(host_us=[(us, us)] * SAMPLES, wall_us=[us] * SAMPLES, call_numbers=list(range(SAMPLES)))


def _write_trace(path, job, times_us):
    steps = [step for step in zip(job.cases, times_us, strict=True) for _ in range(SAMPLES)]
    period_ns = 2000 * max(times_us)
    ranges = [
        (index * period_ns, index * period_ns + 1000 * us, _RANGE, nvtx_names.step_range(job.run_id, spec.id))
        for index, (spec, us) in enumerate(steps, 1)
    ]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("create table StringIds (id integer primary key, value)")
        db.execute("create table NVTX_EVENTS (start, end, eventType, text, globalTid, domainId)")
        rows = [(0, None, _DOMAIN, nvtx_names.DOMAIN), *ranges]
        db.executemany("insert into NVTX_EVENTS values (?, ?, ?, ?, 1 << 24, 1)", rows)
