"""compute-sanitizer: finding it, and reading what it prints."""

import re
import sysconfig
from dataclasses import dataclass
from pathlib import Path, PurePath

from profharness.model.errors import SetupError, UsageError
from profharness.model.library_kernels import is_library_kernel
from profharness.model.stored.evidence import SanitizerReport
from profharness.model.stored.run import Machine
from profharness.tools.search import installations, version_of

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
_VERSION = rb"Version ([\d.]+)"
_PREFIX = "========= "
_FAULT = re.compile(
    r"(Error: )?(?P<what>Invalid __|Uninitialized __|Race reported|Barrier error|Invalid arg|Misaligned|Warp Illegal)"
)
_PLACE = re.compile(r"\bat (?P<kernel>.+?)\+0x[0-9a-f]+(?: in (?P<file>\S+):(?P<line>\d+))?")
_FRAME = re.compile(r"Device Frame: (?P<kernel>.+?)\+0x[0-9a-f]+(?: in (?P<file>\S+):(?P<line>\d+))?")


@dataclass(frozen=True)
class Sanitizer:
    path: Path
    version: str

    def command(self, tool: str) -> list[str]:
        """torch probes the driver with calls that fail on purpose, so API errors are not reported."""
        padding = ["--padding=1024"] if tool == "memcheck" else []  # or an access lands in the next allocation
        options = "--report-api-errors=no", "--show-backtrace=device", "--print-limit=200"
        return [str(self.path), f"--tool={tool}", *options, *padding]


def find_sanitizer() -> Sanitizer:
    for path, version in installations("compute-sanitizer", ("bin/compute-sanitizer",), _VERSION):
        return Sanitizer(path, version)
    for path in Path(sysconfig.get_path("purelib")).glob("nvidia/*/compute-sanitizer/compute-sanitizer"):
        if found := version_of(path, _VERSION):
            return Sanitizer(path, found)
    raise SetupError(
        "compute-sanitizer was not found. A CUDA toolkit has it, and so has: pip install nvidia-cuda-sanitizer-api"
    )


def check_sanitizer(machine: Machine, *, is_local: bool) -> None:
    """Refuse `--sanitize` before anything is measured, if it cannot work."""
    if not machine.gpu:
        raise UsageError("--sanitize checks CUDA kernels, so it needs a GPU")
    if is_local:
        find_sanitizer()


def first_report(tool: str, printed: str) -> SanitizerReport | None:
    """Return the first fault in a kernel that is not a library's. Those trip the tools for nothing."""
    text = "\n".join(line[len(_PREFIX) :] for line in printed.splitlines() if line.startswith(_PREFIX.strip()))
    for block in re.split(r"\n(?=\S)", text):
        if not (_FAULT.match(block) and (place := _PLACE.search(block))):
            continue
        frames = [place, *_FRAME.finditer(block)]
        if not is_library_kernel(kernel := frames[-1]["kernel"]):
            lines = [f"{PurePath(frame['file']).name}:{frame['line']}" for frame in frames if frame["file"]]
            what = block.partition("\n")[0].removeprefix("Error: ").partition(" between ")[0].rstrip(".")
            return SanitizerReport(tool=tool, what=what, kernel=kernel, line=lines[-1] if lines else None)
    return None
