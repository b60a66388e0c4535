"""The dashboard, for a terminal."""

from rich.console import Group, RenderableType

from profharness.model.judged.dashboard import Dashboard
from profharness.reports.dashboard_wording import HEADERS, LEGEND, NOTHING, cells, heading, machine_tables, notes
from profharness.reports.formatting import indented, plain
from profharness.reports.tables import Table


def render_dashboard(dashboard: Dashboard) -> RenderableType:
    parts: list[RenderableType] = []
    for machine, tables in machine_tables(dashboard):
        parts += [plain(machine, "bold"), ""]
        for rows in tables:
            parts += [plain(heading(rows), "bold"), Table(HEADERS, map(cells, rows)), ""]
            for row in rows:
                if lines := [indented(plain(note)) for note in notes(row)]:
                    parts += [plain(row.executor, "cyan"), *lines, ""]
    return Group(*parts, plain(LEGEND, "dim") if parts else plain(NOTHING))
