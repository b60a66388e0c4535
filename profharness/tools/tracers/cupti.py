"""Tracing with CUPTI, which runs inside the worker and needs no other program."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from profharness.model.protocol.messages import CUPTI_FILE
from profharness.model.request.spec import TracerName
from profharness.model.stored.run import Machine
from profharness.tools.cupti import bindings_version

if TYPE_CHECKING:
    from profharness.trace.frames import Trace


class CuptiTracing:
    name: ClassVar[TracerName] = "cupti"
    suffix: ClassVar[str] = "cupti.npz"
    raw_trace: ClassVar[str] = CUPTI_FILE
    raw_report: ClassVar[str | None] = None

    def __init__(self, tool_path: str | None = None) -> None:
        """Ignore `tool_path`, since CUPTI's library comes with torch."""

    def versions(self, machine: Machine) -> dict[str, str]:
        return {self.name: bindings_version(machine.versions.get("cuda"))}

    def wrap(self, command: list[str], scratch: Path, *, cuda: bool) -> list[str]:
        return command

    def clean(self, scratch: Path, target: Path) -> bool:
        from profharness.parsers.cupti import compress

        if not (scratch / self.raw_trace).exists():
            return False
        compress(scratch / self.raw_trace, target)
        return True

    def read(self, path: Path, *, shapes: bool) -> "Trace":
        from profharness.parsers.cupti import read_trace

        return read_trace(path)
