"""The CSV log of Nsight Compute, as DRAM bytes."""

import csv

METRICS = ("dram__bytes_read.sum", "dram__bytes_write.sum")
OPTIONS = ("--csv", "--page=raw", "--print-units=base", f"--metrics={','.join(METRICS)}")


def read_traffic(log: str) -> list[tuple[int, int]]:
    """Bytes read and written in each profiled range. ncu's messages and the row of units are passed over."""
    rows = csv.DictReader(line for line in log.splitlines() if line.startswith('"'))
    counts = [[(row.get(metric) or "").replace(",", "") for metric in METRICS] for row in rows if row.get("ID")]
    return [(int(read), int(written)) for read, written in counts if read.isdigit() and written.isdigit()]


def complaint(log: str) -> str | None:
    if "ERR_NVGPUCTRPERM" in log:
        return "this user is not permitted to read the GPU's performance counters (ERR_NVGPUCTRPERM)"
    return next((line.removeprefix("==ERROR==").strip() for line in log.splitlines() if "==ERROR==" in line), None)
