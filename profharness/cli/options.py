"""Options that several commands take."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

from typer import Option

from profharness.cli import values
from profharness.cli.config import project_defaults
from profharness.model.request.formats import ResultFormat, TableOrJson

if TYPE_CHECKING:
    from profharness.api.options import JudgingOptions

percent = partial(Option, parser=values.percent, metavar="PERCENT")
seconds = partial(Option, parser=values.seconds, metavar="SECONDS")
microseconds = partial(Option, parser=values.microseconds, metavar="US")
word = partial(Option, parser=values.word, metavar="WORD")


def format_among(formats: Any, help: str) -> Any:
    """Return the option `--format`, for the formats in a `Literal`."""
    choices = ", ".join(get_args(formats))
    return Option("--format", parser=values.format_parser(formats), metavar="FORMAT", help=f"{choices}. {help}")


ResultFormatOption = Annotated[
    ResultFormat, format_among(ResultFormat, "Any but table prints that document and nothing else.")
]
TableOrJsonOption = Annotated[
    TableOrJson, format_among(TableOrJson, "With json, one object and nothing else is printed.")
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also show residuals, compile time, memory and proofs.")]
NsysPath = Annotated[Path | None, Option("--nsys", envvar="PROFHARNESS_NSYS", help="The nsys to use.")]
Label = Annotated[str | None, Option(metavar="TEXT", help="Words to store with the run, beside its git commit.")]
Sanitize = Annotated[bool, Option("--sanitize", help="Also run hand-written kernels under compute-sanitizer.")]
KeepReport = Annotated[
    bool, Option("--keep-report", help="Keep the raw .nsys-rep. It holds environment variables: do not share it.")
]
Device = Annotated[str, word(help="auto, cpu, cuda or cuda:N.")]
Output = Annotated[Path | None, Option("--output", "-o", help="The run folder. By default a new one in runs/.")]
Waive = Annotated[list[str] | None, Option(metavar="ID=REASON", help="Accept a finding, for a reason that is shown.")]


@dataclass(frozen=True)
class JudgingFlags:
    """The flags of every command that judges runs. Their names are the keys of `JudgingOptions`."""

    tolerance_us: Annotated[
        float | None, microseconds(help="How far the events may be from the span. [default: 1.5]")
    ] = None
    ungated_tolerance_us: Annotated[
        float | None, microseconds(help="The same for a step that is not queued ahead. [default: 10]")
    ] = None
    tolerance_percent: Annotated[float | None, percent(help="As a share of the step, if larger. [default: 0.5]")] = None
    atol: Annotated[
        float | None, Option(help="A result is right within ATOL + RTOL * abs(eager). [default: judged by float64]")
    ] = None
    rtol: Annotated[float | None, Option(help="See --atol. If only one of them is set, the other is 0.")] = None
    waive: Waive = None

    def as_options(self) -> "JudgingOptions":
        """Return the flags as the keywords of the Python API."""
        from profharness.model.request.tolerance import ResultTolerance

        project = project_defaults()
        default = ResultTolerance(atol=project.get("atol"), rtol=project.get("rtol")) or None
        return cast("JudgingOptions", {**asdict(self), "waive": waivers(self.waive), "_default_tolerance": default})


def waivers(texts: list[str] | None) -> dict[str, str]:
    """Return the waivers of pyproject.toml together with those of `--waive`, which win."""
    given = {name.strip(): reason for name, _, reason in (text.partition("=") for text in texts or [])}
    return {**project_defaults().get("waive", {}), **given}
