"""Tracing with torch.profiler, which runs inside the worker and needs no other program."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from profharness.model.protocol.messages import KINETO_FILE
from profharness.model.request.spec import TracerName
from profharness.model.stored.run import Machine

if TYPE_CHECKING:
    from profharness.trace.frames import Trace


class KinetoTracing:
    name: ClassVar[TracerName] = "kineto"
    suffix: ClassVar[str] = "kineto.json.gz"
    raw_trace: ClassVar[str] = KINETO_FILE
    raw_report: ClassVar[str | None] = None

    def __init__(self, tool_path: str | None = None) -> None:
        """Ignore `tool_path`, since kineto is a part of torch."""

    def versions(self, machine: Machine) -> dict[str, str]:
        return {}

    def wrap(self, command: list[str], scratch: Path, *, cuda: bool) -> list[str]:
        return command

    def clean(self, scratch: Path, target: Path) -> bool:
        from profharness.parsers.kineto.clean import clean_trace

        if not (scratch / self.raw_trace).exists():
            return False
        clean_trace(scratch / self.raw_trace, target)
        return True

    def read(self, path: Path, *, shapes: bool) -> "Trace":
        from profharness.parsers.kineto.trace import read_trace

        return read_trace(path)
