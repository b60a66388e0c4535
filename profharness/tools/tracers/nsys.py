"""Tracing with Nsight Systems, which runs the worker as its child."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from profharness.model.errors import UsageError
from profharness.model.request.spec import TracerName
from profharness.model.stored.run import Machine
from profharness.tools.nsys import Nsys, find_nsys

if TYPE_CHECKING:
    from profharness.trace.frames import Trace


class NsysTracing:
    name: ClassVar[TracerName] = "nsys"
    suffix: ClassVar[str] = "sqlite"
    raw_trace: ClassVar[str] = "trace.sqlite"
    raw_report: ClassVar[str | None] = "trace.nsys-rep"

    def __init__(self, tool_path: str | None = None) -> None:
        self._tool_path = tool_path

    @cached_property
    def tool(self) -> Nsys:
        """The nsys program. It is looked for on first use, which on a cluster happens on the node."""
        return find_nsys(self._tool_path)

    def versions(self, machine: Machine) -> dict[str, str]:
        return {self.name: self.tool.version}

    def wrap(self, command: list[str], scratch: Path, *, cuda: bool) -> list[str]:
        return [*self.tool.profile_command(scratch, cuda=cuda, on_demand=True), *command]

    def clean(self, scratch: Path, target: Path) -> bool:
        from profharness.parsers.nsys.clean import clean_export

        try:
            clean_export(scratch / self.raw_trace, scratch / "clean.sqlite")
        except UsageError:
            return False
        shutil.move(scratch / "clean.sqlite", target)
        return True

    def read(self, path: Path, *, shapes: bool) -> "Trace":
        from profharness.parsers.nsys.trace import read_trace

        return read_trace(path, shapes=shapes)
