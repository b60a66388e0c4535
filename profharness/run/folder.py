"""The run folder: `run.json`, beside each worker's cleaned trace and log."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from profharness.model.errors import UsageError
from profharness.model.run import Run, parse_run
from profharness.model.trace import Trace
from profharness.parsers.nsys import read_trace

RUN_FILE = "run.json"


def worker_file(folder: Path, number: int, suffix: str) -> Path:
    return folder / f"worker-{number}.{suffix}"


@dataclass(frozen=True)
class Recording:
    """A stored run: its raw samples and evidence, not yet judged."""

    folder: Path
    run: Run

    def trace(self, worker: int) -> Trace | None:
        path = worker_file(self.folder, worker, "sqlite")
        return read_trace(path) if path.exists() else None

    def to_dataframe(self) -> pd.DataFrame:
        """Every raw sample, as columns `case`, `clock`, `sample` and `us`."""
        rows = []
        for case in self.run.cases:
            if case.evidence:
                timing = case.evidence.timing
                clocks = {
                    "wall": timing.wall_us,
                    "events": timing.events_us,
                    "untraced events": timing.untraced_events_us,
                    "host": [inner for inner, _ in timing.host_us],
                }
                rows += [(case.spec.id, name, *each) for name, times in clocks.items() for each in enumerate(times)]
        return pd.DataFrame(rows, columns=["case", "clock", "sample", "us"])


def load(path: str | os.PathLike[str]) -> Recording:
    """Open a run folder, or its `run.json`."""
    given = Path(path)
    file = given / RUN_FILE if os.path.isdir(given) else given  # noqa: PTH112 (Path.is_dir raises on a long name)
    try:
        with file.open("rb") as opened:
            head = opened.read(1024)
            # Do not read gigabytes of something else to find that out.
            data = head + opened.read() if b"{" in head else head
    except FileNotFoundError:
        raise UsageError(f"{given} {'does not exist' if file == given else f'has no {RUN_FILE}'}") from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    return Recording(file.parent, parse_run(data, str(file)))


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} already exists, and a run is never overwritten: choose another with -o")


def create(folder: Path, run: Run) -> None:
    refuse_occupied(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RUN_FILE).touch(exist_ok=False)  # of two runs that start at once, one loses here
    except OSError as error:
        raise UsageError(f"cannot create a run in {folder}: {error.strerror}") from None
    save(folder, run)


def save(folder: Path, run: Run) -> None:
    draft = folder / f".{RUN_FILE}.draft"
    with draft.open("wb") as file:
        file.write(run.model_dump_json(exclude_none=True).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / RUN_FILE)
