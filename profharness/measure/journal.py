"""How a worker reports to its supervisor: one message on each line of a file."""

import itertools
import json
import os
from pathlib import Path

from profharness.measure.forks import exit_if_forked
from profharness.model.protocol.messages import (
    JOURNAL_FILE,
    REPLIES_FILE,
    Calibrated,
    Ended,
    LeftOut,
    Message,
    Prepared,
    Replaced,
    Waiting,
    Working,
    output_file,
)
from profharness.model.request.spec import CaseSpec
from profharness.model.stored.evidence import Case


class Journal:
    """Appends messages without buffering, so that the supervisor has them even if the worker crashes.

    It also sends standard output and error to a file for each case. Left alone, nsys would mix its progress bars in,
    and copy it all into its report.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._file = scratch, (scratch / JOURNAL_FILE).open("ab", buffering=0)
        self._replies = (scratch / REPLIES_FILE).open("rb", buffering=0)
        self._requests = itertools.count(1)
        self._redirect_output(None)

    def wait_for_reply(self) -> str:
        """Sleep until the supervisor sends a line, and return it."""
        if not (line := self._replies.readline()):
            os._exit(1)  # the supervisor is gone
        return line.decode().strip()

    def wait_for_turn(self, *, alone: bool, has_context: bool = True) -> int:
        """Sleep until it is this worker's turn, and return how many others have a context on the device."""
        self.send(request := Waiting(number=next(self._requests), alone=alone, has_context=has_context))
        while True:  # the reply to a request that an interrupt cut short may come first
            number, _, others = self.wait_for_reply().partition(" ")
            if number == str(request.number) and others:
                return int(others)

    def send(self, message: Message) -> None:
        exit_if_forked()
        # pydantic's own encoder raises on a lone surrogate, which any text from a workload may hold.
        self._file.write(json.dumps(message.model_dump(), ensure_ascii=False).encode(errors="replace") + b"\n")

    def working(self, case_id: str | None, doing: str) -> None:
        self.send(Working(case_id=case_id, doing=doing))
        self._redirect_output(case_id)

    def replaced(self, case_id: str, specs: list[CaseSpec]) -> None:
        self.send(Replaced(case_id=case_id, specs=specs))

    def prepared(self, case_id: str) -> None:
        self.send(Prepared(case_id=case_id))

    def left_out(self, spec: CaseSpec) -> None:
        self.send(LeftOut(workload=spec.workload, variant=spec.executor))

    def calibrated(self, calibration_us: list[float]) -> None:
        self.send(Calibrated(calibration_us=calibration_us))

    def ended(self, case: Case, code: dict[str, str] | None = None) -> None:
        self.send(Ended(case=case, code=code or {}))

    def _redirect_output(self, case_id: str | None) -> None:
        with output_file(self._scratch, case_id).open("ab") as file:
            for stream in (1, 2):
                os.dup2(file.fileno(), stream)
