"""Running a case until it has compiled, and noting what that and one steady step cost."""

from dataclasses import dataclass
from time import monotonic

from profharness.measure.environment import allocator
from profharness.measure.results.log import ends_the_case
from profharness.measure.stages.build import BuiltCase
from profharness.measure.stages.checking import Checking
from profharness.measure.timing.stopping import step_until_steady
from profharness.measure.timing.timers import Steppable
from profharness.measure.tracebacks import describe, summarise
from profharness.model.errors import SetupError
from profharness.model.stored.evidence import WarmUpEnd


@dataclass(frozen=True)
class WarmedUp:
    steps: int
    end: WarmUpEnd
    compile_s: float
    step_s: float
    peak_memory_bytes: int | None


def warm_up(case: BuiltCase, checking: Checking, allocated_by_others: int) -> WarmedUp:
    """`allocated_by_others` is the GPU memory that was in use before the case's workload was built."""
    steps = 0

    def iteration_us() -> float:
        nonlocal steps
        steps += 1
        return _first_iteration_us(case, checking) if steps == 1 else _later_iteration_us(case, checking)

    steady = step_until_steady(case.context.turn.warming_up(iteration_us), case.compilations)
    case.context.turn.end_warm_up()
    case.cached_state.free_replaced()
    peak = _peak_bytes(case) if case.on_gpu else None
    own_peak = None if peak is None else peak - allocated_by_others - case.copies_bytes - checking.held_bytes
    return WarmedUp(steady.steps, steady.end, steady.compile_s, steady.step_s, own_peak)


def _iteration_us(case: BuiltCase, steps: Steppable) -> float:
    start = monotonic()  # the reset counts, because that is where a backward pass compiles its forward
    case.timer.wall_us(steps)
    return (monotonic() - start) * 1e6


def _first_iteration_us(case: BuiltCase, checking: Checking) -> float:
    """The first step has the workload's own values, so an error in it is the workload's."""
    us = checking.first_call_us() or _iteration_us(case, case.runner)
    case.health.observe_after_first_step()
    return us


def _later_iteration_us(case: BuiltCase, checking: Checking) -> float:
    try:
        return _iteration_us(case, case.steps)
    except Exception as error:
        if ends_the_case(error, alone=False) or not (checking.is_perturbed() and _runs_on_first_values(case)):
            raise
        if not checking.give_up_perturbing(f"the function fails on perturbed values ({summarise(error)})"):
            raise SetupError(
                f"{case.spec.executor} fails on new values, on which eager works. If the arguments must have some "
                f"structure, pass draw= to make values that have it.\n{describe(error)}"
            ) from None
    return _iteration_us(case, case.steps)


def _runs_on_first_values(case: BuiltCase) -> bool:
    runner = case.steps_of_call.runner
    try:
        runner.inputs.restore(runner.inputs.arguments)
        case.timer.wall_us(runner)
    except Exception:
        return False
    return True


def _peak_bytes(case: BuiltCase) -> int | None:
    case.runner.release()
    if case.has_new_values:
        case.steps_of_call.values.forget()
    allocator.reset_peak(case.timer.device)
    case.timer.wall_us(case.runner)
    case.runner.release()
    return allocator.peak_bytes(case.timer.device)
