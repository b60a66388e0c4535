"""Notes the rounds that pytest-benchmark counts, whichever timer the suite gives it.

Its timer is also read to find its own precision, to calibrate and to warm up. Only the fixture knows which readings
end up in the table, so the fixture's private methods are wrapped.
"""

import sys
from collections.abc import Callable
from typing import Any

from profharness.measure.audit.log import ClockLog, current_test
from profharness.model.protocol import nvtx_names

_MOST_WARM_UP_ROUNDS = 50  # past these, rounds are noted again only once one has been counted


class _Benchmark:
    """One use of the fixture. A round is known to count only after it has run, when the statistics are given it."""

    def __init__(self, log: ClockLog, fixture: Any, iterations: int) -> None:
        self.fixture, self._log, self._number = fixture, log, len(log.benchmarks)
        log.benchmarks.append({"test": current_test() or fixture.fullname, "iterations": iterations})
        self._run = self._counted = 0
        self._stamps: list[int | None] = []

    def timer_for_round(self, timer: Callable[[], float]) -> Callable[[], float]:
        self._run, self._stamps = self._run + 1, []
        is_due = self._counted < nvtx_names.MOST_ROUNDS if self._counted else self._run <= _MOST_WARM_UP_ROUNDS
        if not is_due:
            return self._log.unnoted(timer)

        def noted_timer() -> float:
            before = len(self._log.stamps)
            with self._log.reading_for(self._number):
                reading = timer()
            self._stamps.append(len(self._log.stamps) - 1 if len(self._log.stamps) > before else None)
            return reading

        return noted_timer

    def count(self, seconds: float) -> None:
        self._counted += 1
        match self._stamps:
            case [int(start), int(stop)] if self._log.clock_of(start) == self._log.clock_of(stop) != "fill":
                self._log.rounds[start, stop] = float(seconds) * 1e6


class SuiteHooks:
    def __init__(self, log: ClockLog) -> None:
        self._log = log
        self._is_installed = False
        self._latest: _Benchmark | None = None

    def install_if_due(self) -> None:
        """Wrap the fixture if it has been imported. pytest imports its plugins by itself, past any import hook."""
        if self._is_installed:
            return
        if fixture_type := getattr(sys.modules.get("pytest_benchmark.fixture"), "BenchmarkFixture", None):
            self._is_installed = True
            self._wrap(fixture_type)

    def _wrap(self, fixture_type: Any) -> None:
        make_stats, make_runner = fixture_type._make_stats, fixture_type._make_runner

        def noted_stats(fixture: Any, iterations: int) -> Any:
            stats = make_stats(fixture, iterations)
            benchmark = self._latest = _Benchmark(self._log, fixture, iterations)
            update = stats.update

            def counted(seconds: float) -> None:
                benchmark.count(seconds)
                update(seconds)

            stats.update = counted
            return stats

        def noted_runner(fixture: Any, *args: Any) -> Callable[..., Any]:
            runner = make_runner(fixture, *args)

            def run(loops: Any, timer: Callable[[], float] = fixture._timer) -> Any:
                if (latest := self._latest) and latest.fixture is fixture:
                    return runner(loops, latest.timer_for_round(timer))
                return runner(loops, self._log.unnoted(timer))

            return run

        fixture_type._make_stats, fixture_type._make_runner = noted_stats, noted_runner
        fixture_type._get_precision = self._log.unnoted(fixture_type._get_precision)
