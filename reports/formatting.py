"""Pieces that every terminal report uses."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from profharness.model.judged.finding import Finding
from profharness.model.stored.run import Gpu, Machine
from profharness.model.text import first_of, printable
from profharness.model.units import plural
from profharness.reports.findings import SharedFinding, shared_findings

STYLES = {
    "valid": "green",
    "caught": "green",
    "clean": "green",
    "missed": "bold red",
    "false alarm": "bold red",
    "invalid": "bold red",
    "failed": "bold red",
    "wrong": "bold red",
    "did not build": "red",
    "crashed": "red",
    "timed out": "red",
    "reference failed": "yellow",
    "unknown": "yellow",
    "not checked": "yellow",
    "skipped": "dim",
    "trace only": "cyan",
    "pass": "green",
    "within limit": "green",
    "faster": "green",
    "slower": "red",
    "regression": "bold red",
    "inconclusive": "yellow",
    "missing": "yellow",
    "error": "bold red",
    "warning": "yellow",
    "note": "cyan",
}
_MOST_WORDINGS, _MOST_IDS = 3, 6
_NOISE = re.compile(
    r"^void |^(?:std::)?enable_if<.*?>::type |"
    r"at::native::|\(anonymous namespace\)::|<unnamed>::|\(int\)|\(bool\)|\(unsigned \w+\)|std::|c10::|at::"
    r"|binary_internal::|(?<=, )void (?=at::native::gpu_kernel)"
)


def plain(text: str, style: str = "") -> Text:
    """Return text that is shown as it is. A user's names must not be read as markup or as control codes."""
    return Text(printable(text), style)


def note(text: str, style: str = "", *, is_indented: bool = False) -> RenderableType:
    """Return a sentence. A line of Python at its end is never wrapped, so that it can be pasted."""
    words, start, rest = text.partition("profharness.counterexample(")
    shown = indented(plain(words, style)) if is_indented else plain(words, style)
    return Group(shown, Segments([Segment(f"  {printable(start + rest)}\n")])) if start else shown


def rendered(renderable: RenderableType, console: Console) -> str:
    """Return what the console would print, without the spaces that rich leaves at the ends of lines."""
    with console.capture() as capture:
        console.print(renderable, crop=False)
    return "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())


def without_namespaces(name: str) -> str:
    return _NOISE.sub("", name)


def kernel_name(name: str) -> str:
    """Return a kernel's name without its arguments and the usual namespaces."""
    return without_namespaces(name).partition("(")[0] or name


def styled(word: str) -> Text:
    return plain(word, STYLES.get(word, ""))


def number(value: float | None, scale: float = 1, digits: int | None = None) -> str:
    """Format a figure with about four significant digits, or with `digits` decimals."""
    if value is None:
        return "-"
    scaled = value / scale
    return f"{scaled:.{(2 if abs(scaled) < 100 else 1 if abs(scaled) < 1e4 else 0) if digits is None else digits}f}"


def gpu_and_peak(gpu: Gpu) -> str:
    return f"{gpu.name}, peak {gpu.peak_bytes_per_s / 1e9:.0f} GB/s" if gpu.peak_bytes_per_s else gpu.name


def indented(renderable: RenderableType) -> Padding:
    return Padding(renderable, (0, 0, 0, 2), expand=False)


def machine_line(machine: Machine) -> Text:
    tracers = [name for name in ("nsys", "cupti") if name in machine.versions]
    known = [f"{name} {machine.versions[name]}" for name in ("torch", *tracers) if name in machine.versions]
    versions = ", ".join(known if tracers else [*known, "traced by kineto"])
    if machine.gpu is None:
        return plain(f"CPU run: these are host times, and say nothing of a GPU ({versions})", "yellow")
    return plain(f"{gpu_and_peak(machine.gpu)} ({versions})", "bold")


def finding_blocks(
    found: Iterable[tuple[Finding, str]], *, in_full: bool = False, noun: str = "case"
) -> Iterator[RenderableType]:
    """Given findings with their places, yield a block for each. Places that share a finding share its block."""
    for shared in shared_findings(found):
        places = shared.places
        details = Table.grid(padding=(0, 1))
        details.add_column(style="dim", no_wrap=True)
        details.add_column(overflow="fold")
        rows = {part: _variants(shared, part, in_full) for part in ("evidence", "cause", "remedy")}
        if len(places) > 1 and len(rows["evidence"]) == 1:
            details.add_row(f"{noun}s", plain(", ".join(places) if in_full else first_of(places, _MOST_IDS)))
        for name, lines in (rows | {"waived": [shared.first.waived or ""]}).items():
            if any(lines):
                details.add_row(name, plain("\n".join(lines)))
        where = places[0] if len(places) == 1 else f"in {plural(len(places), noun)}"
        yield from ("", Text.assemble(styled(shared.label), " ", plain(shared.first.id, "bold"), "  ", plain(where)))
        yield indented(details)


def _variants(shared: SharedFinding, part: str, in_full: bool) -> list[str]:
    """Return a line for each wording of a finding's evidence or cause. Of many, the first stands for all."""
    wordings = shared.wordings(part)
    if len(wordings) == 1 or len(shared.places) == 1:
        return list(wordings)
    matters = shared.first.decides or part == "cause"
    if len(wordings if matters else shared.places) > _MOST_WORDINGS and not in_full:
        text, places = next(iter(wordings.items()))
        return [f"For example, in {places[0]}: {text}"]
    return [f"In {', '.join(places)}: {text}" for text, places in wordings.items()]


def reason_block(word: str, ids: Sequence[str], reason: str) -> list[RenderableType]:
    """Return a block that says why some cases failed, were skipped or were not checked."""
    title = Text.assemble(styled(word), "  ", plain(ids[0] if len(ids) == 1 else plural(len(ids), "case")))
    lines = [plain(first_of(ids, _MOST_IDS), "dim")] * (len(ids) > 1) + [plain(reason)]
    return ["", title, *map(indented, lines)]


def findings_as_text(findings: Iterable[Finding]) -> str:
    """Return one line for each finding, as a warning or a failed test shows them."""
    return "\n".join(
        str(plain(f"{finding.severity} {finding.id}: {finding.evidence} {finding.cause} {finding.remedy}"))
        + (f" (waived: {plain(finding.waived)})" if finding.waived else "")
        for finding in findings
    )
