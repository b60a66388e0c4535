"""Whether the problems that a process has run could have any effect on the next one."""

import sys
from pathlib import Path

from profharness.measure.scoring.formats.importing import IMPORTED
from profharness.measure.scoring.patches import PatchWatch


class ProblemWatch:
    """Make one before the first problem is imported. `ProcessState` watches for the rest, such as torch's settings."""

    def __init__(self) -> None:
        self._patches, self._modules, self._path = PatchWatch(()), set(sys.modules), set(sys.path)

    def has_seen_change(self) -> bool:
        """A module from beside a problem counts, since the next problem may have another of that name."""
        folders, own = list(map(Path, set(sys.path) - self._path)), {module.__name__ for module in IMPORTED.values()}
        new = (name for name in sys.modules.keys() - self._modules - own if "." not in name)
        has_helper = any(
            (folder / f"{name}.py").exists() or (folder / name).is_dir() for name in new for folder in folders
        )
        return has_helper or self._patches.has_patches()
