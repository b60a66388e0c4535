"""Progress, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from profharness.cli.output import show
from profharness.model.protocol.messages import (
    INTERRUPTED,
    LISTING,
    PREPARING,
    Ended,
    Listener,
    Message,
    Planned,
    Replaced,
    Working,
)
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import Case
from profharness.reports.formatting import machine_line, plain


class _Count:
    """Counts the cases as they were planned, so that the total never changes.

    A variant, which shows only when its workload is built, counts as a part of the case that revealed it.
    """

    def __init__(self) -> None:
        self.total = 0
        self._planned_as: dict[str, str] = {}
        self._reached: set[str] = set()
        self._specs: list[CaseSpec] = []
        self._preparing: dict[str, str | None] = {}
        """The case that each lane is preparing."""

    def plan(self, message: Planned) -> None:
        self._planned_as = {spec.id: spec.id for spec in message.specs}
        self.total = len(self._planned_as)
        self._specs = message.specs

    def replace(self, message: Replaced) -> None:
        self._reached.add(message.case_id)
        for spec in message.specs:
            self._planned_as.setdefault(spec.id, self._planned_as[message.case_id])

    def end(self, case: Case) -> None:
        """A candidate that does not build is not tried at its other sizes, so those are reached too."""
        if case.ending == "did not build":
            self._reached.update(spec.id for spec in self._specs if spec.pair == case.spec.pair)

    def begin(self, message: Working) -> bool:
        """Note what a lane is doing, and return whether it has reached a new case."""
        self._preparing[message.lane] = message.case_id if message.doing == PREPARING else None
        if message.case_id is None or message.case_id in self._reached:
            return False
        self._reached.add(message.case_id)
        return True

    @property
    def begun(self) -> int:
        return len({planned for case_id, planned in self._planned_as.items() if case_id in self._reached})

    @property
    def done(self) -> int:
        ready = self._reached - set(self._preparing.values())
        return self.total - len({planned for case_id, planned in self._planned_as.items() if case_id not in ready})


@contextmanager
def progress(*, with_machine: bool) -> Iterator[Listener]:
    """Yield a listener that draws a bar on a terminal, and otherwise prints a line for each case."""
    console, output = Console(stderr=True, highlight=False), sys.stdout
    columns = (
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        "left",
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        speed_estimate_period=3600,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )
    task = bar.add_task("starting", total=None)
    count = _Count()

    def listen(message: Message) -> None:
        if isinstance(message, Planned):
            if console.is_terminal:
                bar.stop()  # it would overwrite the machine's line, which goes to another stream
            if with_machine:
                with redirect_stdout(output):  # --ray has diverted standard output by now
                    show(machine_line(message.machine))
            bar.start()
            count.plan(message)
        elif isinstance(message, Replaced):
            count.replace(message)
        elif isinstance(message, Ended):
            count.end(message.case)
        elif isinstance(message, Working) and message.doing == LISTING:
            bar.update(task, description=LISTING)
            bar.start()
            if not console.is_terminal:
                print(LISTING, file=sys.stderr)
        elif isinstance(message, Working):
            lane = f"{message.lane}: " if message.lane else ""
            doing = str(plain(f"{lane}{message.doing} {message.case_id or ''}"))
            is_new = count.begin(message)
            bar.update(task, description=doing, total=count.total, completed=count.done)
            if (is_new or message.doing == INTERRUPTED) and not console.is_terminal:
                print(f"[{count.begun}/{count.total}] {doing}".rstrip(), file=sys.stderr)

    try:
        yield listen
    finally:
        if console.is_terminal:
            bar.stop()
