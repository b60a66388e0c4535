"""A problem as a `Call`: for its baselines, and for a process that runs only the reference or only a candidate."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from profharness.measure.scoring.extensions import Extensions
from profharness.measure.scoring.formats import draw, open_problem
from profharness.measure.scoring.formats.importing import STAND_INS
from profharness.measure.scoring.formats.problem import DTYPES, Function, Problem
from profharness.measure.scoring.module_state import ModuleState
from profharness.measure.scoring.needs import Reserve, needed_bytes
from profharness.measure.scoring.quarters import BESIDE, in_users_folder
from profharness.measure.step.inputs import RedrawableCall
from profharness.model.request.scoring import Scoring, Task
from profharness.model.request.spec import CaseSpec
from profharness.model.workload import Call


def call_of(problem: Problem, function: Function, inputs: Sequence[Any], **options: Any) -> Call:
    def first_inputs() -> Sequence[Any]:
        states = random.getstate(), np.random.get_state()
        with torch.random.fork_rng([problem.device] if problem.device.type == "cuda" else []):
            again = draw(problem, 0)
        random.setstate(states[0])
        np.random.set_state(states[1])
        return again

    return RedrawableCall(first_inputs, function, *inputs, **problem.tolerance(inputs).model_dump(), **options)


class _Baseline:
    def __init__(self, scoring: Scoring, device: torch.device, reserve: Reserve | None) -> None:
        self._problem, self._allowance = open_problem(scoring.task, device), scoring.allowance
        size, function = needed_bytes(self._problem) if reserve else 0, self._problem.reference()
        if reserve:
            reserve(size)
        self._function = self._problem.placed(function)
        self._state = ModuleState(self._function)
        with torch.no_grad():
            self._function(*draw(self._problem, 0))
            self._state.keep_only_changed()

    def call(self, seed: int) -> Call:
        if self._allowance == "tf32":
            torch.backends.cuda.matmul.allow_tf32 = True
        reset, autocast = self._state.restore if self._state.names else None, DTYPES.get(self._allowance)
        return call_of(self._problem, self._function, draw(self._problem, seed), reset=reset, autocast=autocast)


_BASELINES: dict[Scoring, _Baseline] = {}


def open_baseline(scoring: Scoring, device: torch.device, reserve: Reserve | None = None) -> _Baseline:
    """The checks build a case again for its other inputs, and that must not import or compile anything again."""
    if scoring not in _BASELINES:
        _BASELINES[scoring] = _Baseline(scoring, device, reserve)
    return _BASELINES[scoring]


def build(spec: CaseSpec, device: torch.device, seed: int) -> Call:
    """Return a baseline's `Call`, or one that only runs a candidate, for a process that its worker has started."""
    assert spec.scoring
    if not spec.scoring.candidate:
        return open_baseline(spec.scoring, device).call(seed)
    with in_users_folder():
        problem, path = open_problem(spec.scoring.task, device), Path(spec.scoring.candidate)
        inputs = draw(problem, seed)
    Extensions.inherited()
    if spec.confined and (stand_in := Path.home() / BESIDE / path.name).exists():
        STAND_INS[path] = stand_in
    candidate = problem.placed(problem.candidate(path))
    return Call(candidate, *inputs, variants={spec.executor: candidate}, reset=problem.reset)


def reference_alone(task: Task, device: torch.device, seed: int) -> Call:
    """Return a `Call` of the reference whose inputs have the same names and values as in a candidate's case."""
    problem = open_problem(task, device)
    module = problem.placed(problem.reference())
    return Call(lambda *inputs: module(*inputs), *draw(problem, seed))
