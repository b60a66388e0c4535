from typing import Annotated

from typer import Exit

from profharness.cli import options


def command(
    device: options.Device = "auto",
    output: options.Output = None,
    nsys: options.NsysPath = None,
    form: options.TableOrJsonOption = "table",
    tracer: Annotated[str, options.word(help="nsys, or cupti on a GPU.")] = "nsys",
) -> None:
    """Run planted faults and their clean twins on this machine. Exits 1 on a miss or a false alarm."""
    from profharness.api.selftest import selftest
    from profharness.cli.output import show
    from profharness.cli.progress import progress
    from profharness.reports.terminal.selftest import render_selftest

    with progress(with_machine=form == "table") as listener:
        score = selftest(device, output, nsys, listener, tracer)
    if form == "json":
        print(score.model_dump_json(indent=2))
    else:
        show(render_selftest(score))
    raise Exit(score.exit_code)
