"""What an extension costs to build with torch's own commands, and with `score`'s. It needs nvcc, and no GPU.

    python benchmarks/builds.py ANSWER.py KERNEL.cu ... [--keep FOLDER]

A Python file is run until its first call of `load_inline`, so give only files that you trust. A CUDA file is built with
`load` and -O3. The times are the processor's, and leave out the headers that are precompiled once. If cuobjdump is on
the path, the two builds' machine code is compared. `--keep` leaves the builds for `built_kernels.py` to time.
"""

import argparse
import inspect
import io
import os
import re
import resource
import runpy
import shutil
import subprocess
import tempfile
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from torch.utils import cpp_extension

from profharness.measure.scoring.build_errors import first_build_error
from profharness.measure.scoring.extensions import cache_of_builds
from profharness.measure.scoring.quick_builds import building_quickly, headers_folder, precompile_for


class Reached(BaseException):
    """Passes the `except Exception` with which an answer falls back."""


@dataclass(frozen=True)
class Build:
    seconds: float
    error: str | None
    machine_code: list[str] | None
    fell_back: bool


def first_call(file: Path) -> dict[str, Any] | None:
    """Return the arguments of a file's first build. Many answers build only if they are told that there is a GPU."""
    if file.suffix == ".cu":
        return {"name": "extension", "sources": [str(file)], "extra_cuda_cflags": ["-O3"]}
    signature = inspect.signature(cpp_extension.load_inline)

    def stop(*args: Any, **kwargs: Any) -> None:
        raise Reached(dict(signature.bind(*args, **kwargs).arguments))

    try:
        with (
            patch.object(cpp_extension, "load_inline", stop),
            patch("torch.cuda.is_available", lambda: True),
            suppress(Exception),
            redirect_stdout(io.StringIO()),
        ):
            names = runpy.run_path(str(file))
            names["ModelNew"](*names["get_init_inputs"]())
    except Reached as reached:
        return reached.args[0]
    return None


def build(arguments: dict[str, Any], way: AbstractContextManager[object], kept: Path | None) -> Build:
    load = cpp_extension.load if "sources" in arguments else cpp_extension.load_inline
    with tempfile.TemporaryDirectory() as folder:
        error, before = None, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        try:
            with way:
                load(**arguments | {"build_directory": folder, "verbose": False})
        except Exception as raised:
            error = first_build_error(raised)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        for library in Path(folder).glob("*.so") if kept else ():
            kept.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, kept)
        return Build(seconds, error, None if error else machine_code(folder), any(Path(folder).glob("*.why-slow")))


def machine_code(folder: str) -> list[str] | None:
    """Return each kernel's name and instructions. The name of an anonymous namespace holds a hash of its file."""
    if not shutil.which("cuobjdump"):
        return None
    listing = subprocess.run(["cuobjdump", "-sass", *Path(folder).glob("*.so")], capture_output=True, text=True).stdout
    listing = re.sub(r"\d+_GLOBAL__N__\w+?_cu_[0-9a-f]{8}(_\d+(?=\d\d[a-z]))?", "", listing)
    return sorted(kernel.partition("..........")[0] for kernel in listing.split("Function :")[1:])


def one_way(file: Path, is_quick: bool, keep: Path | None) -> Build | None:
    kept = keep and keep / file.stem / ("quick" if is_quick else "torch")
    with tempfile.TemporaryDirectory() as working:
        os.chdir(working)
        if not (arguments := first_call(file)):
            return None
        if not is_quick:
            return build(arguments, nullcontext(), kept)
        headers = headers_folder(cache_of_builds())
        precompile_for(f"{file.name} {arguments} {file.read_text('utf-8')}", headers)
        return build(arguments, building_quickly(headers, is_inline="sources" not in arguments), kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--keep", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "9.0")
    os.environ["MAX_JOBS"] = "1"  # with more, torch would run nvcc to its end after the binding has failed
    pairs = []
    print("| file | torch's, s | quick, s | share | same machine code | first error |\n|---|---|---|---|---|---|")
    with get_context("fork").Pool(1, maxtasksperchild=1) as processes:
        for file in options.files:
            own, quick = (processes.apply(one_way, (file, is_quick, options.keep)) for is_quick in (False, True))
            if not (own and quick):
                print(f"| {file.name} | | | | | it builds nothing before its first call |", flush=True)
                continue
            pairs.append((own, quick))
            share = f"{quick.seconds / max(own.seconds, 1e-3):.0%}{', by the fallback' if quick.fell_back else ''}"
            same = "" if own.machine_code is None else "yes" if own.machine_code == quick.machine_code else "NO"
            error = own.error or "" if bool(own.error) == bool(quick.error) else f"DIFFERS: {own.error or quick.error}"
            print(f"| {file.name} | {own.seconds:.1f} | {quick.seconds:.1f} | {share} | {same} | {error} |", flush=True)
    agreeing = sum(bool(own.error) == bool(quick.error) for own, quick in pairs)
    print(f"\nBoth ways agree on whether it builds for {agreeing} of {len(pairs)}.")
    for name, has_failed in (("build", False), ("fail", True)):
        if chosen := [(own.seconds, quick.seconds) for own, quick in pairs if bool(own.error) == has_failed]:
            own_s, quick_s = map(median, zip(*chosen, strict=True))
            share = median(quick / max(own, 1e-3) for own, quick in chosen)
            print(
                f"The {len(chosen)} that {name} take {own_s:.1f} s and {quick_s:.1f} s, a median share of {share:.0%}."
            )


if __name__ == "__main__":
    main()
