"""The pytest plugin's table, with the columns that users of pytest-benchmark know."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console

from profharness.model.result import CaseResult
from profharness.reports.text import findings_as_text, number, table

_HEADERS = [
    "name (time in us)",
    "verdict",
    "min",
    "max",
    "mean",
    "stddev",
    "median",
    "IQR",
    "outliers",
    "OPS",
    "rounds",
    "GB/s",
]


def _row(case: CaseResult) -> list[str]:
    """Outliers are those beyond one standard deviation; and those 1.5 IQR beyond the quartiles."""
    times = np.array(case.samples_us)
    lower, median, upper = np.percentile(times, [25, 50, 75])
    mean, deviation, fence = times.mean(), times.std(ddof=1) if len(times) > 1 else 0.0, 1.5 * (upper - lower)
    outliers = f"{(abs(times - mean) > deviation).sum()};{((times < lower - fence) | (times > upper + fence)).sum()}"
    figures = map(number, (times.min(), times.max(), mean, deviation, median, upper - lower))
    rates = number(1e6 / mean if mean else None), str(len(times)), number(case.bandwidth_gbps)
    return [case.workload, case.verdict, *figures, outliers, *rates]


def rounds_table(cases: Sequence[CaseResult]) -> str:
    console = Console(width=300, color_system=None)
    with console.capture() as capture:
        console.print(table(_HEADERS, map(_row, sorted(cases, key=lambda case: case.time_us or 0)), left=2))
    remarks = [
        f"{case.workload}: {findings_as_text([finding])}\n"
        for case in cases
        for finding in case.findings
        if finding.severity == "warning" or finding.waived
    ]
    return capture.get() + "".join(remarks)
