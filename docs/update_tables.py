"""Write the tables of findings in the docs from the code, and what `list` shows without torch.

    python docs/update_tables.py

Each table replaces what stands between the comments `<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from profharness.api.listing import BUILT_IN_FILE
from profharness.model.judged.catalogue import CATALOGUE

PAGES = [Path(__file__).with_name(name) for name in ("findings.md", "traces.md")]
_MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end of table -->)", re.DOTALL)


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |\n" for cells in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def tables() -> dict[str, str]:
    """Return each table by the name in its comment."""
    kinds = {f"`{kind.id}`": kind for kind in CATALOGUE.values()}
    decided = {name: kind for name, kind in kinds.items() if not kind.undecided}
    return {
        "errors": _markdown(
            ("id", "raised when", "why that threshold"),
            ((name, kind.raised_when, kind.why) for name, kind in decided.items() if kind.severity == "error"),
        ),
        "unknown": _markdown(
            ("id", "raised when"), ((name, kind.raised_when) for name, kind in kinds.items() if kind.undecided)
        ),
        "warnings": _markdown(
            ("id", "severity", "raised when", "why that threshold"),
            (
                (name, kind.severity, kind.raised_when, kind.why)
                for name, kind in decided.items()
                if kind.severity != "error"
            ),
        ),
        "traces": _markdown(
            ("id", "raised when", "outcome"), ((name, *row) for name, kind in kinds.items() for row in kind.in_traces)
        ),
    }


def updated(page: str) -> str:
    """Return the text of a page with its tables written anew."""
    by_name = tables()
    return _MARKED.sub(lambda match: f"{match[1]}\n{by_name[match[2]]}\n{match[3]}", page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(updated(path.read_text()))
    from profharness.measure.entry.list_workloads import built_in  # this needs torch, and the tables do not

    BUILT_IN_FILE.write_text(built_in().model_dump_json(indent=1, exclude_defaults=True) + "\n")
