"""The history: judged runs in a SQLite database, which outlives their folders.

Every later release opens this format. The `result` columns are the JSON output, which only ever gains fields. The
other columns repeat parts of it for people's own queries. Any other change raises VERSION and migrates in `_opened`.
"""

import os
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from sqlite_utils import Database

from profharness.analysis.run_order import is_further, machine_of
from profharness.model.errors import SetupError, UsageError
from profharness.model.judged.catalogue.correctness import WrongResult
from profharness.model.judged.chart_data import Detail
from profharness.model.judged.result import CaseResult, Result
from profharness.model.record import first_problem
from profharness.parsers.nsys.sqlite import MAGIC
from profharness.store.format_2_results import NO_SUCH_CHECK
from profharness.store.formats import ending_in

VERSION = 1
APPLICATION_ID = int.from_bytes(b"prfh", "big")
_APPLICATION_ID_AT = slice(68, 72)
_WAIT_S = 600
_RUNS = {"number": int, "run_id": str, "created": str, "machine": str, "result": str}
_QUERY_COLUMNS = {
    **dict.fromkeys(("id", "workload", "pass_name", "executor", "verdict", "clock"), str),
    **dict.fromkeys(("time_us", "wall_us", "bandwidth_gbps", "speedup"), float),
}
_CASES = {"run": int, "place": int, **_QUERY_COLUMNS, "result": str, "detail": bytes}

Addition = Literal["added", "updated", "unchanged"]


def _is_history(path: Path, header: bytes) -> bool:
    """Return whether a file has a history's mark or, since a dump as SQL drops the mark, its tables."""
    if not header.startswith(MAGIC):
        return False
    if mark := int.from_bytes(header[_APPLICATION_ID_AT], "big"):
        return mark == APPLICATION_ID
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as connection:
            for table, columns in (("runs", _RUNS), ("cases", _CASES)):
                connection.execute(f"select {', '.join(columns)} from {table} limit 0")
    except sqlite3.Error:
        return False
    return True


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_APPLICATION_ID_AT.stop)


def is_history(path: Path) -> bool:
    try:
        return _is_history(path, _header(path))
    except OSError:  # a folder, or an unreadable file that `load` will report
        return False


def check_history(path: Path, *, may_be_new: bool) -> None:
    """Raise unless the file is a history, or is empty.

    It is not opened in the usual way, because SQLite may write to a file that it merely opens, to recover a journal.
    """
    try:
        header = _header(path)
    except FileNotFoundError:
        if may_be_new:
            return
        raise UsageError(f"{path} does not exist: name the runs to add, and it is made") from None
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder: the database comes first, as in `history runs.db runs/`") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if header and not _is_history(path, header):
        what = "an SQLite database, but not" if header.startswith(MAGIC) else "not"
        raise UsageError(f"{path} is {what} a profharness history, so it is left as it is")


@contextmanager
def _opened(path: Path, *, writing: bool) -> Iterator[Database]:
    """Open the history for one transaction.

    A writer takes the lock before it reads, so that the second of two writers sees what the first has written.
    """
    check_history(path, may_be_new=writing)
    address = f"{path.resolve().as_uri()}?mode={'rwc' if writing else 'rw'}"  # a reader may have a crash to roll back
    try:
        with closing(sqlite3.connect(address, timeout=_WAIT_S, uri=True)) as connection, connection:
            db = Database(connection, execute_plugins=False)
            db.execute("begin immediate" if writing else "begin")
            (version,) = db.execute("pragma user_version").fetchone()
            if version > VERSION:
                raise UsageError(
                    f"{path} has history version {version}, and this profharness reads up to {VERSION}: "
                    "upgrade profharness"
                )
            if writing and not version:  # the file is new, or was loaded from a dump
                db.execute(f"pragma application_id = {APPLICATION_ID}")
                db.execute(f"pragma user_version = {VERSION}")
            if writing and not db.table_names():
                _create(db)
            yield db
    except ValidationError as error:
        raise UsageError(f"{path} is damaged: {first_problem(error)}") from None
    except (sqlite3.Error, zlib.error) as error:
        if "locked" in str(error):
            raise SetupError(f"{path} has been locked by another program for {_WAIT_S} s") from None
        raise UsageError(f"cannot {'write' if writing else 'read'} {path}: {error}") from None


def _create(db: Database) -> None:
    # An id has only 32 bits and may recur in a long history, so the date is part of the key.
    db.create_table("runs", _RUNS, pk="number").create_index(["run_id", "created"], unique=True)
    db.create_table("cases", _CASES, pk=("run", "id"), foreign_keys=[("run", "runs", "number")])


def _run_number(db: Database, run: Result) -> int | None:
    found = db.execute("select number from runs where run_id = ? and created = ?", [run.run_id, run.created])
    return next((int(number) for (number,) in found.fetchall()), None)


def _cases(db: Database, number: int | None) -> list[CaseResult]:
    rows = db.execute("select result from cases where run = ? order by place", [number])
    return [CaseResult.model_validate_json(text) for (text,) in rows.fetchall()]


def read_runs(path: Path) -> list[Result]:
    """Return every run of the history, in the order in which they were added."""
    with _opened(path, writing=False) as db:
        rows = db.execute("select number, result from runs order by number").fetchall() if db.table_names() else []
        return [_with_cases(Result.model_validate_json(text), _cases(db, number)) for number, text in rows]


def _with_cases(run: Result, cases: list[CaseResult]) -> Result:
    """Return a run with its cases. Those that an earlier release added get the fields that it lacked."""

    def completed(case: CaseResult) -> CaseResult:
        if not case.ending:
            case = case.model_copy(update={"ending": ending_in(case.reason, case.verdict)})
        if run.kind != "run" or case.clock is None or case.results_checked:
            return case
        checked = "before timing" if case.checks.get(WrongResult.id) in ("passed", "found") else "not checked"
        fields = {"results_checked": checked, "not_checked_reason": NO_SUCH_CHECK, "checked_steps": 0, "processes": 1}
        return case.model_copy(update=fields)

    return run.model_copy(update={"cases": list(map(completed, cases))})


def pack_detail(detail: Detail) -> bytes:
    """Return a case's chart data as compressed JSON."""
    return zlib.compress(detail.model_dump_json().encode())


def unpack_detail(data: bytes) -> Detail:
    return Detail.model_validate_json(zlib.decompress(data))


def read_details(path: Path, run: Result, ids: Collection[str]) -> dict[str, Detail]:
    """Return the chart data of some of a run's cases, by their ids."""
    with _opened(path, writing=False) as db:
        rows = db.execute("select id, detail from cases where run = ? and detail is not null", [_run_number(db, run)])
        return {case_id: unpack_detail(data) for case_id, data in rows if case_id in ids}


def _has_progressed(run: Result, stored: Mapping[str, CaseResult]) -> bool:
    return any(is_further(case, stored.get(case.id)) for case in run.cases)


def has_all_of(path: Path, run: Result) -> bool:
    """Return whether adding the run would change nothing."""
    if not is_history(path):
        return False
    with _opened(path, writing=False) as db:
        number = _run_number(db, run) if db.table_names() else None
        return number is not None and not _has_progressed(run, {case.id: case for case in _cases(db, number)})


def add_run(path: Path, run: Result, details: Mapping[str, Detail]) -> Addition:
    """Add a run, or update it if it has got further.

    A case never goes back to an earlier stage, so adding a copy from before a `--resume` loses nothing.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    with _opened(path, writing=True) as db:
        known = _run_number(db, run)
        stored = {case.id: case for case in _cases(db, known)}
        if known is not None and not _has_progressed(run, stored):
            return "unchanged"
        number = db.table("runs").insert({"number": known, **_run_row(run)}, replace=True).last_rowid
        if known is None:  # someone may have deleted the last run, and left its cases under this number
            db.table("cases").delete_where("run = ?", [number])
        # Unchanged cases are written too, because a newly measured eager case gives them a speed-up.
        rows = (
            {"run": number, "place": index, **_case_row(case, details.get(case.id))}
            for index, case in enumerate(run.cases)
            if case.id not in stored or not is_further(stored[case.id], case)
        )
        db.table("cases").insert_all(rows, replace=True)
        return "added" if known is None else "updated"


def _run_row(run: Result) -> dict[str, Any]:
    head = run.model_copy(update={"cases": [], "path": os.fsencode(run.path).decode(errors="replace")})
    stored = head.model_dump_json(exclude={"verdict"})
    return {"run_id": run.run_id, "created": run.created, "machine": machine_of(run), "result": stored}


def _case_row(case: CaseResult, detail: Detail | None) -> dict[str, Any]:
    packed = pack_detail(detail) if detail else None
    return {**case.model_dump(include=set(_QUERY_COLUMNS)), "result": case.model_dump_json(), "detail": packed}
