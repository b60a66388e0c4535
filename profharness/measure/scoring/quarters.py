"""A candidate's own folders, and the environment in which it is confined to them."""

import filecmp
import os
import re
import shutil
import site
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from profharness.measure import internals
from profharness.measure.scoring.formats.importing import STAND_INS
from profharness.model.protocol.messages import Confinement
from profharness.tools.confinement.variables import remove_private_variables
from profharness.tools.processes import preloaded_without_nsys

BESIDE = "beside"
_USERS_FOLDER = "PROFHARNESS_USERS_FOLDER"
_QUOTED = re.compile(r"""(?=["'](?:\./)?([^"'/{}*%\n\0]{1,255})([/{*%"']))""")
_MOST_COPIED_BYTES = 1 << 24
_CACHES = (
    *("XDG_CACHE_HOME", "TRITON_HOME", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"),
    *("PYTORCH_KERNEL_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "TILELANG_CACHE_DIR"),
)


class Quarters:
    """Make one before the candidate is imported, in the user's working folder."""

    def __init__(self, scratch: Path, *, is_confined: bool, report: Callable[[list[Path]], None]) -> None:
        """`report` tells the supervisor which folders have become the candidate's."""
        self._scratch, self._is_confined, self._report = scratch, is_confined, report
        self._own, self._users = scratch / "own", Path.cwd()
        self.temporary = self._own / "temporary"

    def move_in(self, problem_text: str, candidate: Path, candidate_text: str, cache: Path) -> Confinement | None:
        """Enter a working folder of the candidate's own, since answers to one problem often write the same file.

        Return the confinement that is still to be applied.
        """
        working = self._own / "working"
        for folder in (working, self.temporary, cache):
            folder.mkdir(parents=True, exist_ok=True)
        for entry in _named_entries(self._users, f"{problem_text}\n{candidate_text}"):
            _bring(entry, working / entry.name)
        os.chdir(working)
        os.environ[_USERS_FOLDER] = str(self._users)
        if not self._is_confined:
            return None
        if "__file__" in candidate_text:  # one answer in ten builds beside its own file
            if (beside := cache / BESIDE).is_symlink():  # an earlier run of the candidate could have made it one
                beside.unlink()
            beside.mkdir(exist_ok=True)
            for entry in (candidate, *_named_entries(candidate.parent, candidate_text)):
                _bring(entry, beside / entry.name)
            STAND_INS[candidate] = beside / candidate.name
        remove_private_variables({found[1] for found in _QUOTED.finditer(problem_text)})
        _redirect_caches(cache, self.temporary)
        os.environ |= preloaded_without_nsys()  # a child could not connect to nsys, and would end for that
        self._report([self._scratch] if cache.is_relative_to(self._scratch) else [self._scratch, cache])
        # Within its own folder, the candidate could swap the cache for a link before another process applies this.
        folders = [self._own] if cache.is_relative_to(self._own) else [self._own, cache]
        return Confinement(own_folders=folders, scratch=self._scratch)


@contextmanager
def in_users_folder() -> Iterator[None]:
    """The problem's code finds its data there, as it does in the judge's process."""
    own = os.open(".", os.O_PATH)
    os.chdir(os.environ.get(_USERS_FOLDER, "."))
    try:
        yield
    finally:
        os.fchdir(own)
        os.close(own)


def _named_entries(folder: Path, text: str) -> Iterable[Path]:
    """Return what a text's string literals name in a folder. `f"data_{size}.pt"` names all that start so."""
    literals = {(found[1], found[2]) for found in _QUOTED.finditer(text)}
    names = {name for name, after in literals if after not in "{*%"} - {".", ".."}
    if starts := tuple(name for name, after in literals if after in "{*%" and re.fullmatch(r"[\w.-]{3,}", name)):
        with suppress(OSError):
            names |= {entry.name for entry in folder.iterdir() if entry.name.startswith(starts)}
    return [folder / name for name in names if os.path.lexists(folder / name)]


def _bring(entry: Path, target: Path) -> None:
    """A small file is copied, so that a candidate which writes a file of the same name changes only its own."""
    with suppress(OSError):  # the candidate's own error will name a file that cannot be read
        if not (entry.is_file() and entry.stat().st_size <= _MOST_COPIED_BYTES):
            target.symlink_to(entry)
        elif not (target.exists() and filecmp.cmp(entry, target)):  # writing it again would cause a rebuild
            target.unlink(missing_ok=True)  # it may be a link that the candidate has left from an earlier run
            shutil.copyfile(entry, target)


def _redirect_caches(cache: Path, temporary: Path) -> None:
    """A shared cache would let one candidate plant code that another loads."""
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())  # a child's Python must still find `pip install --user`
    os.environ |= {name: str(cache / "caches" / name.lower()) for name in _CACHES}
    os.environ |= {"HOME": str(cache), "TMPDIR": str(temporary), "TORCHINDUCTOR_CACHE_DIR": str(temporary / "inductor")}
    tempfile.tempdir = None
    # Inductor's pool of compilers needs semaphores in /dev/shm, which holds other programs' files too.
    internals.compile_without_a_pool()
