from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from profharness.cli import options


def command(
    runs: Annotated[list[Path], Argument(help="Run folders, folders of them, or traces.")],
    file: Annotated[
        Path | None, Option("--output", "-o", help="A .json, .csv, .xml (JUnit) or .md file. [default: print]")
    ] = None,
    form: Annotated[options.Export | None, Option("--format", help="[default: by the file's name]")] = None,
    nsys: options.NsysPath = None,
    tolerance_us: options.ToleranceUs = None,
    ungated_tolerance_us: options.UngatedToleranceUs = None,
    tolerance_percent: options.TolerancePercent = None,
    waive: options.Waive = None,
) -> None:
    """Export runs with their findings. It exits 0 whatever their verdicts."""
    from profharness.cli.files import check_target, form_of, write
    from profharness.cli.output import write_out
    from profharness.model.errors import UsageError
    from profharness.reports.exports import export_results
    from profharness.run.folder import runs_in
    from profharness.run.validation import validate

    if form is options.Export.table:
        raise UsageError("`validate` prints the table; `report` writes the other formats")
    chosen = form.value if form else form_of(file) if file else "markdown"
    if file:
        check_target(file)
    results = [
        validate(
            run,
            nsys=nsys,
            tolerance_us=tolerance_us,
            ungated_tolerance_us=ungated_tolerance_us,
            tolerance_percent=tolerance_percent,
            waive=options.waivers(waive),
        )
        for each in runs
        for run in runs_in(each)
    ]
    text = export_results(results, chosen)
    if file:
        write(file, text)
    else:
        write_out(text)
