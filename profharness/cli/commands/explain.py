from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from profharness.cli import options


def command(
    run: Annotated[Path, Argument(help="A run folder, or a trace.")],
    cases: Annotated[
        list[str] | None,
        Argument(help="One or two cases: ids, or parts such as layernorm/backward. Of a trace, a range or nothing."),
    ] = None,
    executor: Annotated[list[str] | None, Option("--executor", "-e", help="One or two of those that match.")] = None,
    kernels: Annotated[
        bool, Option("--kernels", help="Also list every kernel, the bytes, the generated code and the findings.")
    ] = False,
    form: options.TableOrJsonOption = "table",
    nsys: options.NsysPath = None,
) -> None:
    """Show where a case's time goes and what to do first, or two cases side by side."""
    from profharness.api.explain import explain
    from profharness.cli.output import show
    from profharness.model.judged.trace_view import TraceView
    from profharness.reports.terminal.explanation import render_explained
    from profharness.reports.terminal.trace_view import render_view

    explained = explain(run, cases or (), executor or (), nsys=nsys)
    if form == "json":
        print(explained.model_dump_json(indent=2))
    elif isinstance(explained, TraceView):
        show(render_view(explained))
    else:
        show(render_explained(explained, with_kernels=kernels))
