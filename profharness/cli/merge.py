from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    runs: Annotated[list[Path], Argument(help="Run folders, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="The merged run's folder, which must be new or empty.")],
) -> None:
    """Join shards, or other runs from like machines, into one run. `validate` then judges it."""
    from collections import Counter

    from profharness.model.units import plural
    from profharness.reports.text import plain
    from profharness.run.merging import merge

    merged = merge(runs, output)
    statuses = Counter(case.status.replace("pending", "not measured") for case in merged.run.cases)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.items())
    print(f"Merged {plural(len(merged.run.cases), 'case')}{f' ({tally})' if tally else ''}")
    print(f"Run folder: {plain(str(merged.folder))}")
