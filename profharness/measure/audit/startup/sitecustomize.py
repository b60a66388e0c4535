"""Starts the audit's hook in every Python process of the command, then gives way to the usual module."""

import importlib.util
import sys
from contextlib import suppress
from pathlib import Path

if __name__ == "sitecustomize":
    _here = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != _here]
    sys.path.insert(0, str(_here.parents[3]))  # the script's Python need not have the package installed
    try:
        import profharness  # noqa: F401
    finally:
        del sys.path[0]

    from profharness.measure.audit.hook import install

    install()
    _ours = sys.modules.pop("sitecustomize")
    with suppress(ModuleNotFoundError):
        importlib.import_module("sitecustomize")
    sys.modules.setdefault("sitecustomize", _ours)
