"""A worker of `score`. It times some problems' baselines, or builds and times one candidate for a judge."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from profharness.measure.environment.torch_settings import TorchSettings
from profharness.measure.forks import exit_if_forked
from profharness.measure.journal import Journal
from profharness.measure.memory.sanitizing import tool_runs
from profharness.measure.memory.shared import opened
from profharness.measure.probes.input_health import InputHealth
from profharness.measure.procedure import PreparedCase, measure_built
from profharness.measure.results.values import NewValues
from profharness.measure.results.values.steps import FreshSteps
from profharness.measure.scoring.build_errors import describe_build_error
from profharness.measure.scoring.candidate import Build, Candidate
from profharness.measure.scoring.cases import open_baseline
from profharness.measure.scoring.channel import Peer
from profharness.measure.scoring.extensions import Extensions, cache_of_builds, text_of
from profharness.measure.scoring.formats import draw, open_problem
from profharness.measure.scoring.formats.importing import IMPORTED
from profharness.measure.scoring.judged import JudgedChecking, JudgesValues
from profharness.measure.scoring.patches import PatchWatch
from profharness.measure.scoring.problem_watch import ProblemWatch
from profharness.measure.scoring.quarters import Quarters, in_users_folder
from profharness.measure.scoring.quick_builds import headers_folder, precompile_for
from profharness.measure.stages.build import BuiltCase, WorkerContext
from profharness.measure.step.outlines import named_arguments
from profharness.measure.worker import Worker
from profharness.model.errors import CannotConfine, DidNotBuild, JudgeDied
from profharness.model.executor import Wrapped
from profharness.model.protocol.messages import Job
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import CandidateFacts, Case
from profharness.tools import sockets
from profharness.tools.confinement.rights import confine, why_not_possible


class BaselineWorker(Worker):
    def __init__(self, job: Job, journal: Journal, context: WorkerContext) -> None:
        super().__init__(job, journal, context)
        self._problems = ProblemWatch() if len(job.cases) > 1 else None

    def _measured(self, spec: CaseSpec, allocated: int) -> PreparedCase | None:
        assert spec.scoring
        shares_gpu = self._job.side_by_side > 1 and self._device.type == "cuda"
        reserve = (lambda size: self._turn.reserve(allocated + size)) if shares_gpu else None
        open_baseline(spec.scoring, self._device, reserve)
        return super()._measured(spec, allocated)

    def _source_text(self, spec: CaseSpec) -> str:
        assert spec.scoring
        return text_of(Path(spec.scoring.task.path))

    def _is_intact(self) -> bool:
        return super()._is_intact() and not (self._problems and self._problems.has_seen_change())


class CandidateWorker(Worker):
    def __init__(self, job: Job, journal: Journal, context: WorkerContext) -> None:
        super().__init__(job, journal, context)
        scoring = job.cases[0].scoring
        assert scoring and scoring.candidate
        self._scoring, self._path = scoring, Path(scoring.candidate)
        if job.cases[0].confined and (why := why_not_possible()):
            raise CannotConfine(why)
        # This takes none of the candidate's time, and a confined process could not write to the shared cache.
        precompile_for(text_of(self._path), headers_folder(cache_of_builds()))

    def _source_text(self, spec: CaseSpec) -> str:
        return text_of(self._path)

    def _connect(self) -> Peer:
        try:
            with self._journal.awaiting_judge():
                connection = sockets.connect(Path(self._job.judge_socket or ""))
        except (ConnectionError, FileNotFoundError):
            raise JudgeDied from None
        return Peer(connection, self._device, JudgeDied, self._journal.awaiting_judge, stays_awake=True)

    def _measured(self, spec: CaseSpec, allocated: int) -> PreparedCase:
        judge, alone = self._connect(), self._job.side_by_side == 1
        judge.handlers = {"reserve": self._turn.reserve}
        judge.start("begin", spec.model_dump(), alone)
        try:
            problem = open_problem(self._scoring.task, self._device)
        except Exception:
            judge.result()  # it raises the same error, as the reference's failure
            raise
        quarters = Quarters(self._journal.scratch, is_confined=spec.confined, report=self._journal.confined)
        extensions = Extensions.for_candidate(self._scoring, quarters.temporary)
        problem_text = "\n".join(map(text_of, IMPORTED))
        confinement = quarters.move_in(problem_text, self._path, text_of(self._path), extensions.folder)
        # compute-sanitizer connects to the process that it watches, which it could not do if it were confined.
        sanitizing = list(tool_runs(spec, self._device, confinement)) if spec.sanitize else []
        if confinement:
            confine(confinement)
        settings, watch = TorchSettings(), PatchWatch(IMPORTED.values())
        with extensions.locked():
            function = self._building(partial(problem.candidate, self._path))
        watch.undo_patches()
        self._journal.note_imports()
        places = judge.result()
        build = self._building(partial(Build, problem, function))
        with settings.applied(), in_users_folder():
            arguments = draw(problem, 0)  # for their structure, and for all that is no plain tensor
        for name, tensor in named_arguments(arguments).items():
            if name in places:
                tensor.data = opened(places[name], tensor.dtype)
        candidate = Candidate(spec, problem, build, arguments, judge, self._turn)
        judge.handlers = candidate.handlers()
        case = self._case(spec, candidate, build, judge)
        prepared = measure_built(case, JudgedChecking(case, judge, sanitizing, alone=alone), allocated, alone=alone)
        watch.undo_patches()

        def finish() -> Case:
            measured = prepared.finish()
            watch.undo_patches()
            facts = CandidateFacts(patched=watch.patched, failed_extensions=extensions.failures)
            return measured.with_evidence(candidate=facts, changed_settings=settings.changes())

        return replace(prepared, finish=finish)

    def _building(self, build: Callable[[], Any]) -> Any:
        try:
            return build()
        except (Exception, SystemExit) as error:
            exit_if_forked(error)
            raise DidNotBuild(f"The candidate did not build.\n{describe_build_error(error, self._path)}") from None

    def _case(self, spec: CaseSpec, candidate: Candidate, build: Build, judge: Peer) -> BuiltCase:
        inputs, runner = candidate.inputs, candidate.runner
        steps = FreshSteps(runner, NewValues(inputs, JudgesValues(inputs, judge), None))
        steps.after_reset = self._timer.use_second_stream
        shared = {one.untyped_storage().data_ptr(): one.untyped_storage().nbytes() for one in inputs.named.values()}
        wrapped, health = Wrapped(build.function), InputHealth(inputs.named)
        return BuiltCase(spec, inputs.call, wrapped, runner, self._context, steps, health, -sum(shared.values()))
