"""Tracing with CUPTI, which runs inside the worker and needs no other program."""

from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from profharness.model.errors import SetupError
from profharness.model.protocol.messages import CUPTI_FILE
from profharness.model.request.spec import TracerName
from profharness.model.stored.run import Machine

if TYPE_CHECKING:
    from profharness.trace.frames import Trace

_FIRST_CUDA = 13  # earlier releases of cupti-python describe other records


@cache
def bindings_version(cuda: str | None) -> str:
    """Return the version of cupti-python. Raise unless it fits torch's CUDA, which is None for a run on the CPU."""
    if cuda is None:
        raise SetupError("the cupti tracer needs a GPU. On a CPU, use nsys or kineto")
    if not cuda.partition(".")[0].isdigit() or int(cuda.partition(".")[0]) < _FIRST_CUDA:
        raise SetupError(f"the cupti tracer needs a torch built for CUDA {_FIRST_CUDA} or later, not for CUDA {cuda}")
    install = f"pip install 'cupti-python=={cuda}.*'"
    try:
        version = metadata.version("cupti-python")
    except metadata.PackageNotFoundError:
        raise SetupError(f"the cupti tracer needs cupti-python: {install}") from None
    if not version.startswith(f"{cuda}."):
        raise SetupError(f"cupti-python {version} does not fit torch's CUDA {cuda}: {install}")
    return version


class CuptiTracing:
    name: ClassVar[TracerName] = "cupti"
    suffix: ClassVar[str] = "cupti.npz"
    raw_report: ClassVar[str | None] = None

    def __init__(self, tool_path: str | None = None) -> None:
        """Ignore `tool_path`, since CUPTI's library comes with torch."""

    def versions(self, machine: Machine) -> dict[str, str]:
        return {self.name: bindings_version(machine.versions.get("cuda"))}

    def wrap(self, command: list[str], scratch: Path, *, cuda: bool) -> list[str]:
        return command

    def clean(self, scratch: Path, target: Path) -> bool:
        from profharness.parsers.cupti import compress

        if not (scratch / CUPTI_FILE).exists():
            return False
        compress(scratch / CUPTI_FILE, target)
        return True

    def read(self, path: Path, *, shapes: bool) -> "Trace":
        from profharness.parsers.cupti import read_trace

        return read_trace(path)
