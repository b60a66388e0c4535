"""The device to measure on, and a description of the machine."""

import platform
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import torch

from profharness import __version__
from profharness.measure.environment.nvml import Monitor
from profharness.model.errors import SetupError, UsageError
from profharness.model.stored.run import Gpu, Machine, cpu_name
from profharness.tools.driver import TURING, Version, dotted, installed_driver, numbers_of

_PACKAGES = re.compile(r"triton|lightning.thunder|nvfuser.*|transformers|timm|torchvision")
_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)")
_VOLTA, _AMPERE = (7, 0), (8, 0)
_CUDA_12_TORCH = "install a torch for CUDA 12, which on x86-64 is pip install 'torch==2.10.*'"


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", name):
        raise UsageError(f"unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise SetupError(f"torch {torch.__version__} cannot use CUDA: {_why_no_cuda()}. Try --device cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise SetupError(f"there is no {name}: the last GPU is cuda:{torch.cuda.device_count() - 1}")
    if misfit := gpu_misfit(torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()):
        raise SetupError(f"cuda:{index} ({torch.cuda.get_device_name(index)}) {misfit}. Try --device cpu")
    return torch.device("cuda", index)


def _why_no_cuda() -> str:
    if not torch.version.cuda:
        return "it was built without CUDA"
    if (driver := installed_driver()) and (why := driver.why_too_old_for(numbers_of(torch.version.cuda)[0])):
        return f"it {why}. Update the driver" + ("" if driver.why_too_old_for(12) else f", or {_CUDA_12_TORCH}")
    return "it finds no GPU or no driver"


def gpu_misfit(capability: Version, architectures: Sequence[str]) -> str | None:
    """Return why a GPU cannot be used with a torch that was built for `architectures`, such as `sm_90`, or None.

    Machine code runs on the later GPUs of its own major version, and PTX (`compute_90`) on every later GPU.
    """
    has = f"has compute capability {dotted(capability)}"
    if capability < _VOLTA:
        return f"{has}, and profharness needs {dotted(_VOLTA)} (Volta) or newer"
    built = [(kind, divmod(int(number), 10)) for kind, number in _ARCHITECTURE.findall(" ".join(architectures))]
    if not built or any(code <= capability and (kind == "compute" or code[0] == capability[0]) for kind, code in built):
        return None
    how = _CUDA_12_TORCH if capability < TURING else "install a torch that was built for it"
    return f"{has}, and torch {torch.__version__} has code only for {', '.join(architectures)}: {how}"


def lacks_bfloat16(device: torch.device) -> bool:
    """Return whether the device is a GPU from before Ampere, on which torch only emulates bfloat16."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) < _AMPERE


def describe_machine(device: torch.device) -> Machine:
    versions = {"profharness": __version__, "python": platform.python_version(), "torch": str(torch.__version__)}
    for name in filter(_PACKAGES.fullmatch, _installed()):
        versions[name.replace("_", "-")] = metadata.version(name)
    cpu = cpu_name()
    if device.type == "cpu":
        return Machine(device="cpu", cpu=cpu, versions=versions)
    properties = torch.cuda.get_device_properties(device)
    monitor = Monitor.open(device)
    gpu = Gpu(
        name=properties.name,
        memory_bytes=properties.total_memory,
        l2_bytes=properties.L2_cache_size,
        peak_bytes_per_s=monitor.peak_bytes_per_s() if monitor else None,
        driver=monitor.driver() if monitor else None,
        capability=(properties.major, properties.minor),
        sm_count=properties.multi_processor_count,
        max_sm_mhz=monitor.max_sm_mhz() if monitor else None,
    )
    return Machine(device=str(device), cpu=cpu, gpu=gpu, versions=versions | {"cuda": str(torch.version.cuda)})


def _installed() -> list[str]:
    """Go by the folders' names, since reading every package's metadata can take longer than measuring a case."""
    patterns = ("*.dist-info/METADATA", "*.egg-info/PKG-INFO")
    files = (file for folder in sys.path for pattern in patterns for file in Path(folder).glob(pattern))
    return sorted({file.parent.stem.partition("-")[0] for file in files})
