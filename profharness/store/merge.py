"""`merge`: several runs as one."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from profharness.model.errors import UsageError
from profharness.model.request.spec import AS_IS
from profharness.model.stored.evidence import Case
from profharness.model.stored.run import Run, WorkerRecord
from profharness.store import folder
from profharness.store.atomic import draft_in
from profharness.store.folder import Recording, worker_file
from profharness.tools.interrupts import interrupts_held

_STATUS_ORDER = ("pending", "skipped", "failed", "measured")
_SourcedCase = tuple[Recording, Case]
"""A case, with the run that it comes from."""


def merge(runs: Iterable[str | os.PathLike[str]], output: str | os.PathLike[str]) -> Recording:
    """Join runs, or folders of runs, into a new run in `output`. The inputs are only read."""
    target = Path(output)
    folder.refuse_occupied(target)
    found = {path.resolve(): path for given in runs for path in folder.runs_in(Path(given))}
    parts = [folder.load(path) for path in found.values()]
    for part in parts:
        _refuse_unfit(part, parts[0], target)
    _refuse_missing_shards(parts)
    cases = _in_order(parts, _best_of_each(parts))
    workers = [(part, worker) for part in parts for worker in part.run.workers]
    run = _merged_run(parts, cases, workers)
    for part, worker in workers:
        part.trace(worker.number)  # it raises if the trace is truncated or damaged
    with _new_folder(target) as draft:
        for source, copy in _files_to_copy(cases, workers, Recording(draft, run)):
            if source.exists():  # if a trace is missing, its cases stay unknown in the merged run
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(source, copy)
        folder.save(draft, run)
    return Recording(target, run)


@contextmanager
def _new_folder(target: Path) -> Iterator[Path]:
    """Yield a folder to fill. Its files appear in `target` only if the block succeeds.

    An empty `target` may be a mount point or someone's working folder, so it is filled and not replaced.
    """
    exists = target.exists()
    with ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = stack.enter_context(draft_in(target if exists else target.parent))
        except OSError as error:
            raise UsageError(f"cannot create a run in {target}: {error.strerror}") from None
        draft.mkdir()
        yield draft
        folder.refuse_occupied(target)
        with interrupts_held():
            if exists:
                for path in sorted(draft.iterdir(), key=lambda path: path.name == folder.RUN_FILE):
                    path.rename(target / path.name)
            else:
                draft.rename(target)


def _refuse_unfit(part: Recording, first: Recording, target: Path) -> None:
    """Raise if `part` cannot be merged with the first run into `target`."""
    if part.run.audit:
        raise UsageError(f"{part.folder} is an audit, which cannot be merged")
    if target.resolve().is_relative_to(part.folder.resolve()):
        raise UsageError(f"{target} lies inside the run {part.folder}: choose another folder with -o")
    tracers = ("the tracer", first.run.tracer, part.run.tracer) if part.run.tracer != first.run.tracer else None
    if difference := tracers or first.run.machine.difference(part.run.machine):
        name, one, other = difference
        raise UsageError(
            f"cannot merge: {name} is {one} in {first.folder} and {other} in {part.folder}, "
            "and one run's cases must be comparable"
        )


def _refuse_missing_shards(parts: Sequence[Recording]) -> None:
    shards = [(part.folder, part.run.shard) for part in parts if part.run.shard]
    for path, shard in shards:
        present = {other.index for _, other in shards if (other.count, other.sweep) == (shard.count, shard.sweep)}
        if missing := [index for index in range(1, shard.count + 1) if index not in present]:
            listed = ", ".join(f"{index}/{shard.count}" for index in missing[:8]) + (", ..." if missing[8:] else "")
            stranger = next((other_path for other_path, other in shards if other.index in missing), None)
            hint = f" ({stranger} was cut from other cases, or into other parts)" if stranger else ""
            raise UsageError(f"cannot merge: the sweep of {path} lacks shard {listed}{hint}")


def _best_of_each(parts: Sequence[Recording]) -> list[_SourcedCase]:
    """Return one case for each id. A measured case wins over one that failed or was never reached."""
    best: dict[str, _SourcedCase] = {}
    for part in parts:
        for case in part.run.cases:
            holder, rival = best.setdefault(case.spec.id, (part, case))
            if (
                holder is not part
                and rival.status == case.status == "measured"
                and not _is_shared_step(holder, part, case)
            ):
                raise UsageError(f"cannot merge: {case.spec.id} was measured in both {holder.folder} and {part.folder}")
            if _progress(part, case) > _progress(holder, rival):
                best[case.spec.id] = part, case
    return list(best.values())


def _progress(part: Recording, case: Case) -> tuple[bool, int, int]:
    return case.status == "measured", len(part.run.repeats_of(case)), _STATUS_ORDER.index(case.status)


def _is_shared_step(one: Recording, other: Recording, case: Case) -> bool:
    """Return whether two shards of one sweep both measured the same `Step`, which is allowed.

    The passes of a `Step` become one case only when it is built, so they may have been given to different shards.
    """
    a, b = one.run.shard, other.run.shard
    return bool(a and b and a.sweep == b.sweep and a.index != b.index and case.spec.executor == AS_IS)


def _in_order(parts: Sequence[Recording], cases: list[_SourcedCase]) -> list[_SourcedCase]:
    """Sort cases as in the sweep before it was cut into shards. Other cases follow, group by group."""
    sweeps = (case_id for part in parts if part.run.shard for case_id in part.run.shard.sweep)
    ids = list(dict.fromkeys([*sweeps, *(case.spec.id for _, case in cases)]))

    @cache
    def position(group: str) -> int:
        start = group.removesuffix("/step") + "/"  # a `Step` was planned under another pass
        return next(index for index, case_id in enumerate(ids) if case_id.startswith(start))

    return sorted(cases, key=lambda sourced: position(sourced[1].spec.group))


def _merged_run(
    parts: Sequence[Recording], cases: list[_SourcedCase], workers: list[tuple[Recording, WorkerRecord]]
) -> Run:
    """Return the merged `run.json`, with the workers numbered anew."""
    numbers = {(part.folder, worker.number): number for number, (part, worker) in enumerate(workers, 1)}
    first, ids = parts[0].run, sorted({part.run.id for part in parts})

    def renumbered(part: Recording, case: Case) -> Case:
        return case.model_copy(update={"worker": numbers.get((part.folder, case.worker or 0))})

    return Run(
        # Merging the same runs again makes a copy, which `compare` must not take for further evidence.
        id=ids[0] if len(ids) == 1 else hashlib.sha256(" ".join(ids).encode()).hexdigest()[:8],
        created=min(part.run.created for part in parts),
        command=folder.command_line(),
        code=first.code if all(part.run.code == first.code for part in parts) else None,
        machine=first.machine,
        sampling=first.sampling,
        tracer=first.tracer,
        select=first.select if all(part.run.select == first.select for part in parts) else None,
        workers=[
            worker.model_copy(update={"number": number, "run_id": part.run.id_in_trace(worker)})
            for number, (part, worker) in enumerate(workers, 1)
        ],
        cases=[renumbered(part, case) for part, case in cases],
        repeats=[renumbered(part, repeat) for part, case in cases for repeat in part.run.repeats_of(case)],
        remarks=[
            f"In {part.folder.resolve().name}: {remark}"
            for part in parts
            for remark in part.run.remarks
            if not remark.endswith(folder.REPORT_WARNING)
        ],
    )


def _files_to_copy(
    cases: list[_SourcedCase], workers: list[tuple[Recording, WorkerRecord]], merged: Recording
) -> Iterator[tuple[Path, Path]]:
    """Yield the source and the target of every log, cleaned trace and file of generated code."""
    for number, (part, worker) in enumerate(workers, 1):
        for suffix in folder.SHAREABLE_SUFFIXES:
            yield worker_file(part.folder, worker.number, suffix), worker_file(merged.folder, number, suffix)
    for part, case in cases:
        measurements = (*part.run.repeats_of(case), case)
        for name in {name for measured in measurements if measured.evidence for name in measured.evidence.code}:
            yield part.code_file(name), merged.code_file(name)
