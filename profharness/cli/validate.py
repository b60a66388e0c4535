from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from profharness.cli import options


def command(
    path: Annotated[Path, Argument(help="A run folder.")],
    tolerance_us: options.ToleranceUs = None,
    ungated_tolerance_us: options.UngatedToleranceUs = None,
    tolerance_percent: options.TolerancePercent = None,
    waive: options.Waive = None,
    form: options.FormatOption = options.Format.table,
    verbose: options.Verbose = False,
) -> None:
    """Judge a stored run. It needs no torch and no GPU."""
    from profharness.cli.output import show_result
    from profharness.run.validation import validate

    result = validate(
        path,
        tolerance_us=tolerance_us,
        ungated_tolerance_us=ungated_tolerance_us,
        tolerance_percent=tolerance_percent,
        waive=options.waivers(waive),
    )
    show_result(result, form, verbose)
    raise Exit(result.exit_code)
