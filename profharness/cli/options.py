"""Options that several commands take."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from profharness.cli.config import settings
from profharness.model.errors import UsageError


class Format(str, Enum):
    table = "table"
    json = "json"


class Export(str, Enum):
    table = "table"
    json = "json"
    csv = "csv"
    pytest_benchmark = "pytest-benchmark"
    junit = "junit"
    markdown = "markdown"


ExportOption = Annotated[Export, Option("--format", help="Any but table prints that document and nothing else.")]
FormatOption = Annotated[Format, Option("--format", help="With json, one object and nothing else is printed.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also show residuals, compile time, memory and proofs.")]
NsysPath = Annotated[Path | None, Option("--nsys", envvar="PROFHARNESS_NSYS", help="The nsys to use.")]
KeepReport = Annotated[
    bool, Option("--keep-report", help="Keep the raw .nsys-rep. It holds environment variables: do not share it.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Output = Annotated[Path | None, Option("--output", "-o", help="The run folder. By default a new one in runs/.")]
ToleranceUs = Annotated[float | None, Option(help="How far gated events may be from the span. [default: 1.5]")]
UngatedToleranceUs = Annotated[float | None, Option(help="The same for an ungated step. [default: 10]")]
TolerancePercent = Annotated[float | None, Option(help="As a share of the step, if larger. [default: 0.5]")]
Waive = Annotated[list[str] | None, Option(metavar="ID=REASON", help="Accept a finding, for a reason that is shown.")]


def waivers(texts: list[str] | None) -> dict[str, str]:
    given = {name.strip(): reason for name, _, reason in (text.partition("=") for text in texts or [])}
    return {**settings().get("waive", {}), **given}


def parameters(texts: list[str] | None) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for text in texts or []:
        name, _, values = (part.strip() for part in text.partition("="))
        listed = [value.strip() for value in values.split(",") if value.strip()]
        if not name or not listed:
            raise UsageError(f"-p takes NAME=VALUE or NAME=VALUE,VALUE, not {text!r}")
        chosen.setdefault(name, []).extend(listed)
    return chosen
