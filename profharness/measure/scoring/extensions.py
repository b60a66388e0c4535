"""Where a candidate's C++ and CUDA extensions are built."""

import fcntl
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

import torch

from profharness.model.request.scoring import Scoring

ON_HOST: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar("on_host", default=nullcontext)
"""Surrounds the wait for another worker's build. A worker sets it, so that no sampler waits for that build too."""


@contextmanager
def own_build_folder(scoring: Scoring) -> Iterator[None]:
    """Point torch at a folder for this candidate's text alone, because two may give their extensions one name."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torch_extensions"
    key = f"{scoring.candidate_digest} {sys.version} {torch.__version__}"
    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache) / "profharness"
    folder = root / hashlib.sha256(key.encode()).hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
    os.environ["PATH"] = (
        f"{os.environ.get('PATH', '')}{os.pathsep}{Path(sys.executable).parent}"  # pip's ninja is there
    )
    with (folder / "building").open("w") as building:
        try:
            fcntl.flock(building, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with ON_HOST.get()():
                fcntl.flock(building, fcntl.LOCK_EX)
        for lock in folder.glob("*/lock"):  # a build that was killed leaves this, and torch would wait for ever
            lock.unlink()
        yield
