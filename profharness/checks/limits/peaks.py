"""A GPU's dense peak at each precision, from its data sheet or else from its architecture."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, get_args

from profharness.model.stored.counts import Precision
from profharness.model.stored.run import Gpu

PRECISIONS: tuple[Precision, ...] = get_args(Precision)
_Row = tuple[float, float, float, float, float, float, float, float]
"""A figure for each of `PRECISIONS`, which is 0 where there is no such unit or no published figure."""


class Listed(NamedTuple):
    pattern: str
    """Matches the end of the name that the driver gives."""
    tflops: _Row
    source: str
    gbps: int | dict[str, int] = 0
    """The bandwidth, which torch.profiler does not record. If the models differ, it is by a part of their names."""


# Products of 16 and 8 bits are listed with sums in float32, as torch makes them. That halves a GeForce's rate,
# except for Blackwell's block-scaled fp8.
#
# NVIDIA's documents were not at hand, so the rows were compared with other people's copies and quotations of them:
# - These agree in every figure but fp4, to within 3%: A100, A10G, A40, L40, H100 SXM, B200, GB200, B300, GB300 and
#   RTX 5090.
# - These agree in the 16-bit figure, and some in more: V100 SXM2, T4, A10, L4, L40S, H100 PCIe, H200 SXM, RTX 3090,
#   RTX A6000 and RTX 4090.
# - The RTX 3070 and RTX 3080 agree in fp32 and int8 only. The other rows were not compared.
# The figures for fp4 of the B200, B300 and GB300 are from such copies. The others are twice the figure for fp8.
LISTED = (
    Listed(r"V100-SXM2.*", (7.8, 15.7, 0, 125, 0, 0, 0, 0), "V100 data sheet", 900),
    Listed(r"V100-PCIE.*", (7, 14, 0, 112, 0, 0, 0, 0), "V100 data sheet", 900),
    Listed(r"V100S-PCIE.*", (8.2, 16.4, 0, 130, 0, 0, 0, 0), "V100 data sheet"),
    Listed(r"T4", (0, 8.1, 0, 65, 0, 0, 130, 0), "T4 data sheet", 320),
    Listed(
        r"A100[- ].*",
        (19.5, 19.5, 156, 312, 312, 0, 624, 0),
        "A100 data sheet",
        {"80GB PCIe": 1935, "SXM4-80GB": 2039, "40GB": 1555},
    ),
    Listed(r"A10", (0, 31.2, 62.5, 125, 125, 0, 250, 0), "A10 data sheet", 600),
    Listed(r"A10G", (0, 35, 35, 70, 70, 0, 0, 0), "A10G data sheet", 600),
    Listed(r"A40", (0, 37.4, 74.8, 149.7, 149.7, 0, 299.3, 0), "A40 data sheet", 696),
    Listed(r"L4", (0, 30.3, 60, 121, 121, 242, 242, 0), "L4 data sheet", 300),
    Listed(r"L40", (0, 90.5, 90.5, 181, 181, 362, 362, 0), "L40 data sheet", 864),
    Listed(r"L40S", (0, 91.6, 183, 362, 362, 733, 733, 0), "L40S data sheet", 864),
    Listed(r"H100 80GB HBM3", (67, 67, 495, 989, 989, 1979, 1979, 0), "H100 data sheet", 3350),
    Listed(r"H100 PCIe", (51, 51, 378, 756, 756, 1513, 1513, 0), "H100 data sheet", 2000),
    Listed(r"H[12]00 NVL", (60, 60, 418, 835, 835, 1671, 1671, 0), "H100 and H200 data sheets", {"H200": 4800}),
    Listed(r"H200|GH200 .*", (67, 67, 495, 989, 989, 1979, 1979, 0), "H200 and GH200 data sheets", {" H200": 4800}),
    Listed(r"B200", (37, 75, 1125, 2250, 2250, 4500, 4500, 9000), "Blackwell data sheet", 8000),
    Listed(r"GB200", (40, 80, 1250, 2500, 2500, 5000, 5000, 10000), "Blackwell data sheet", 8000),
    Listed(r"B300(?: SXM6.*)?", (1.25, 75, 1125, 2250, 2250, 4500, 0, 13125), "Blackwell Ultra data sheet", 8000),
    Listed(r"GB300", (1.3, 80, 1250, 2500, 2500, 5000, 165, 15000), "Blackwell Ultra data sheet", 8000),
    Listed(r"RTX 3070", (0, 20.3, 20.3, 40.6, 40.6, 0, 162.6, 0), "GA102 white paper"),
    Listed(r"RTX 3080", (0, 29.8, 29.8, 59.5, 59.5, 0, 238, 0), "GA102 white paper"),
    Listed(r"RTX 3090", (0, 35.6, 35.6, 71, 71, 0, 284, 0), "GA102 white paper", 936),
    Listed(r"RTX A6000", (0, 38.7, 77.4, 154.8, 154.8, 0, 309.7, 0), "GA102 white paper"),
    Listed(r"RTX 4080", (0, 48.7, 48.7, 97.5, 97.5, 194.9, 389.9, 0), "Ada white paper"),
    Listed(r"RTX 4090", (0, 82.6, 82.6, 165.2, 165.2, 330.3, 660.6, 0), "Ada white paper", 1008),
    Listed(r"RTX 6000 Ada.*", (0, 91.1, 182.1, 364.2, 364.2, 728.5, 728.5, 0), "Ada white paper"),
    Listed(r"RTX 5090", (0, 104.8, 104.8, 209.5, 209.5, 838, 838, 1676), "RTX Blackwell white paper"),
)

# FLOPs for each SM and clock cycle, by compute capability, of a chip in which no unit is held back.
_PER_CYCLE: dict[tuple[int, int], _Row] = {
    (7, 0): (64, 128, 0, 1024, 0, 0, 0, 0),
    (7, 5): (4, 128, 0, 1024, 0, 0, 2048, 0),
    (8, 0): (128, 128, 1024, 2048, 2048, 0, 4096, 0),
    (8, 6): (4, 256, 512, 1024, 1024, 0, 2048, 0),
    # Orin's 16 SMs have 5.3 TFLOP/s of float32, and 170 TOP/s of sparse int8, by a copy of its technical brief.
    (8, 7): (0, 256, 1024, 2048, 2048, 0, 4096, 0),
    (8, 9): (4, 256, 512, 1024, 1024, 2048, 2048, 0),
    (9, 0): (256, 256, 2048, 4096, 4096, 8192, 8192, 0),
    (10, 0): (128, 256, 4096, 8192, 8192, 16384, 16384, 32768),
    # Its libraries can emulate float64 and int8 faster than its units for them run, so those are not listed.
    (10, 3): (0, 256, 4096, 8192, 8192, 16384, 0, 49152),
    # Thor's 20 SMs have 2,070 TFLOP/s of sparse fp4, and the GB10's 48 have 1,000, by quotations of NVIDIA's pages.
    # Their other figures follow from those in the proportions of 10.0 and 12.0.
    (11, 0): (0, 256, 4096, 8192, 8192, 16384, 16384, 32768),
    (12, 0): (4, 256, 512, 1024, 1024, 2048, 2048, 4096),
    (12, 1): (4, 256, 512, 1024, 1024, 2048, 2048, 4096),
}
_UNREPORTED_GBPS = {"NVIDIA GB10": 273}  # NVML gives it no bus width. This is from NVIDIA's technical blog


@dataclass(frozen=True)
class Peaks:
    flops_per_s: dict[Precision, float]
    source: str

    def at(self, precision: Precision) -> float | None:
        """Return the peak. A GPU with no unit for TF32 or bfloat16 does that work in float32."""
        return self.flops_per_s.get(precision) or (
            self.flops_per_s.get("fp32") if precision in ("tf32", "bf16") else None
        )


def _scaled(row: _Row, factor: float) -> dict[Precision, float]:
    return {precision: figure * factor for precision, figure in zip(PRECISIONS, row, strict=True) if figure}


def derived_peaks(gpu: Gpu) -> Peaks | None:
    """Return what the GPU's SMs could do at their highest clock. No kernel is faster, but some models are held back."""
    if not (gpu.capability in _PER_CYCLE and gpu.sm_count and gpu.max_sm_mhz):
        return None
    assert gpu.capability
    source = f"derived from {gpu.sm_count} SMs at {gpu.max_sm_mhz} MHz, which this model may not reach"
    return Peaks(_scaled(_PER_CYCLE[gpu.capability], gpu.sm_count * gpu.max_sm_mhz * 1e6), source)


def _listed(gpu: Gpu) -> Listed | None:
    """A MIG instance has only a part of what its data sheet lists."""
    matching = (entry for entry in LISTED if re.search(rf"\b(?:{entry.pattern})$", gpu.name))
    return None if "MIG" in gpu.name else next(matching, None)


@cache
def bandwidth_of(gpu: Gpu) -> float | None:
    """Return the peak in bytes per second, as the driver reports it or else from the data sheet."""
    gbps = listed.gbps if (listed := _listed(gpu)) else _UNREPORTED_GBPS.get(gpu.name, 0)
    if isinstance(gbps, dict):
        gbps = next((figure for part, figure in gbps.items() if part in gpu.name), 0)
    return gpu.peak_bytes_per_s or gbps * 1e9 or None


@cache
def peaks_of(gpu: Gpu) -> Peaks | None:
    """Return the data sheet's peaks, or else the derived ones."""
    if listed := _listed(gpu):
        return Peaks(_scaled(listed.tflops, 1e12), f"NVIDIA's {listed.source}")
    peaks = derived_peaks(gpu)
    if peaks and "GeForce" in gpu.name:
        held_back = ("tf32", "fp16", "bf16", *(() if "fp4" in peaks.flops_per_s else ("fp8",)))
        halved = {precision: peak / 2 for precision, peak in peaks.flops_per_s.items() if precision in held_back}
        return Peaks(peaks.flops_per_s | halved, peaks.source)
    return peaks
