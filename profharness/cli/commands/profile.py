from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Argument, Exit, Option

from profharness.cli import options, values
from profharness.cli.flag_groups import with_flag_groups

INTERRUPTED = 130


@dataclass(frozen=True)
class ProfileFlags:
    """The flags that `profharness.profile` takes as keywords of the same names."""

    executors: Annotated[
        list[str] | None, Option("--executor", "-e", help="[default: eager,compile,thunder and any variants]")
    ] = None
    passes: Annotated[list[str] | None, options.word("--pass", help="inference, forward, backward or train.")] = None
    params: Annotated[list[str] | None, Option("--param", "-p", metavar="NAME=V1,V2", help="Values to sweep.")] = None
    select: Annotated[str | None, Option("-k", help="Only cases whose id matches: 'norm and not forward'.")] = None
    dry_run: Annotated[bool, Option("--dry-run", help="List the cases, and measure nothing.")] = False
    resume: Annotated[bool, Option("--resume", help="Go on with the run in -o, keeping its measured cases.")] = False
    isolate: Annotated[bool, Option("--isolate", help="Give each case a process of its own.")] = False
    processes: Annotated[
        int | None, Option(metavar="N", help="Measure each case in N processes, for a surer interval. [default: 1]")
    ] = None
    tracer: Annotated[str, options.word(help="nsys, cupti (quicker, on a GPU) or kineto (torch.profiler).")] = "nsys"
    device: options.Device = "auto"
    gpus: Annotated[str | None, options.word(metavar="all|0,2", help="Run a worker on each of these GPUs.")] = None
    jobs: Annotated[
        int | None,
        Option("--jobs", "-j", metavar="N", help="Workers that compile at once on each device, and sample in turn."),
    ] = None
    shard: Annotated[str | None, Option(metavar="I/N", help="Only the I-th of N parts; `merge` joins them.")] = None
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")] = None
    output: options.Output = None
    label: options.Label = None
    l2: Annotated[str | None, options.word(help="cold (the default) flushes L2 before each step; warm does not.")] = (
        None
    )
    timeout: Annotated[float, options.seconds(help="How long a case may take, compilation included.")] = 600
    max_time: Annotated[float, options.seconds(help="How long to sample a case, at most.")] = 1.0
    min_samples: Annotated[int, Option(help="Samples to take at least, time allowing.")] = 30
    precision_percent: Annotated[float, options.percent(help="Stop once the median is known this closely.")] = 0.5
    nsys: options.NsysPath = None
    keep_report: options.KeepReport = False
    dram: Annotated[bool, Option("--dram", help="Also count real DRAM bytes, with ncu.")] = False
    sanitize: options.Sanitize = False

    def as_keywords(self) -> dict[str, Any]:
        """Return the flags as the keywords of the Python API."""
        return asdict(self) | {
            "executors": self.executors or (),
            "passes": self.passes or (),
            "params": values.parameters(self.params),
        }


@with_flag_groups
def command(
    workloads: Annotated[list[str], Argument(help="Built-in names, such as rope_bwd, or file.py[:function].")],
    *,
    flags: ProfileFlags,
    judging: options.JudgingFlags,
    form: options.ResultFormatOption = "table",
    verbose: options.Verbose = False,
) -> None:
    """Measure workloads under nsys, and say whether each number holds."""
    from profharness.api.profile import Interrupted, profile
    from profharness.cli.output import show_plan, show_result
    from profharness.cli.progress import progress
    from profharness.reports.formatting import plain

    try:
        with progress(with_machine=form == "table") as listener:
            result = profile(*workloads, **flags.as_keywords(), **judging.as_options(), _listener=listener)
        code = result.exit_code
    except Interrupted as interruption:
        result, code = interruption.result, INTERRUPTED
    if flags.dry_run:
        show_plan(result, form)
        return
    if flags.shard and not result.cases:  # an empty shard is no error: there may be more jobs than groups
        if form == "table":
            print(*result.remarks, f"Run folder: {plain(result.path)}", sep="\n")
        else:
            show_result(result, form, verbose)
        return
    show_result(result, form, verbose, with_machine=False)
    raise Exit(code)
