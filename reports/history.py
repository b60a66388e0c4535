"""What a history holds, for a terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from profharness.model.result import Result
from profharness.model.units import plural
from profharness.reports.text import plain, styled, table, tally


def _row(run: Result) -> list[str | Text]:
    names = list(dict.fromkeys(case.workload for case in run.cases))
    workloads = f"{names[0]} and {len(names) - 1} more" if names[1:] else "".join(names)
    created, torch = (run.created or "-")[:16].replace("T", " "), run.machine.versions.get("torch", "-")
    return [created, run.run_id, torch, workloads, styled(run.verdict), tally(case.verdict for case in run.cases)]


def render_history(machines: Mapping[str, Sequence[Result]], outcomes: Sequence[str]) -> RenderableType:
    parts: list[RenderableType] = []
    for machine, runs in machines.items():
        listing = table(["created", "run", "torch", "workloads", "verdict", "cases"], map(_row, runs), left=6)
        for place in (0, 1, 4):
            listing.columns[place].no_wrap = True
        parts += [plain(machine, "bold"), listing, ""]
    done = ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).items())
    held = plural(sum(map(len, machines.values())), "run")
    return Group(*parts, plain(f"The history holds {held}{f' ({done})' if done else ''}."))
