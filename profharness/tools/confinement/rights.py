"""What a confined process may do. Landlock guards files and other processes, and seccomp guards the network."""

import ctypes
import errno
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

import landlockpy
from landlockpy import AccessFS, AccessNet, RestrictFlag, Ruleset, Scope

from profharness.model.errors import CannotConfine
from profharness.model.protocol.messages import Confinement
from profharness.tools.suspending import end_openmp_threads

_OLDEST_ABI = 3  # before Linux 6.2, Landlock lets a process truncate any file
_ABI_WITH_SIGNALS = 6
_WRITE = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_FILES = _WRITE | AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR | AccessFS.REFER
_EVERYTHING = _FILES | AccessFS.MAKE_SYM | AccessFS.MAKE_FIFO | AccessFS.MAKE_SOCK
_DEVICES = ("null", "zero", "full", "nvidia*", "dxg")
_KERNEL_SETTINGS = [Path("/proc", name) for name in ("sys", "sysrq-trigger", "irq", "bus", "fs", "driver")]
_CLONE_NEWNS, _MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x20000, 1, 1 << 5, 1 << 12, 1 << 14, 1 << 19
_CAPABILITIES_VERSION, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1


def why_not_possible() -> str | None:
    if not landlockpy.supported():
        return "this kernel has no Landlock, or this container does not allow it"
    if landlockpy.abi_version() < _OLDEST_ABI:
        return "this kernel's Landlock is too old: it takes Linux 6.2 or later"
    try:
        seccomp()
    except (RuntimeError, OSError):
        return "libseccomp is not installed: it is the package libseccomp2 in Debian and Ubuntu"
    return None


def seccomp() -> ModuleType:
    """Importing it looks for the system's library, which only `score` needs."""
    return import_module("pyseccomp")


def confine(confinement: Confinement) -> None:
    """Confine this process and all that it starts, for good."""
    try:
        _confine(confinement.own_folders, confinement.scratch)
    except OSError as error:
        raise CannotConfine(f"of this error: {error}") from None


def _confine(own_folders: Iterable[Path], scratch: Path) -> None:
    with suppress(OSError):  # if memory runs out, the kernel then kills the candidate first
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Before ABI 8, Landlock confines only the calling thread and those that it starts afterwards. A candidate's
    # parallel loop would run on the threads that torch has already started.
    end_openmp_threads()
    handled = _EVERYTHING | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
    with Ruleset(handled_fs=handled, handled_net=AccessNet.NONE, scoped=Scope.SIGNAL) as ruleset:
        for folder in own_folders:
            ruleset.allow_path(folder, _EVERYTHING)
        ruleset.allow_path(scratch, _FILES)
        for device in (path for pattern in _DEVICES for path in Path("/dev").glob(pattern)):
            ruleset.allow_path(device, _WRITE)
        # CUDA does not start unless it can name its threads in /proc, and a child's folder there does not exist yet.
        ruleset.allow_path("/proc" if _protect_kernel_settings() else "/proc/self", _WRITE)
        ruleset.restrict(RestrictFlag.TSYNC)
    _filter_system_calls(guards_signals=landlockpy.abi_version() < _ABI_WITH_SIGNALS)
    _drop_capabilities()


def _protect_kernel_settings() -> bool:
    """Return whether the kernel's own files in /proc are read-only. For root they are made so, as in a container."""
    if not os.access("/proc/sys/kernel/core_pattern", os.W_OK):
        return True
    libc = ctypes.CDLL(None)
    # The mounts must be this process's own before any is changed.
    if libc.unshare(_CLONE_NEWNS) or libc.mount(None, b"/", None, _MS_REC | _MS_SLAVE, None):
        return False
    paths = [path for path in map(bytes, _KERNEL_SETTINGS) if os.access(path, os.F_OK)]
    steps = (_MS_BIND | _MS_REC, _MS_BIND | _MS_REMOUNT | _MS_RDONLY)
    return not any(libc.mount(path, path, None, flags, None) for path in paths for flags in steps)


def _filter_system_calls(*, guards_signals: bool) -> None:
    library = seccomp()
    rules, denied, argument = library.SyscallFilter(library.ALLOW), library.ERRNO(errno.EACCES), library.Arg
    rules.set_attr(library.Attr.CTL_TSYNC, 1)
    # CUDA's driver needs a Unix socket of its own, and takes a refused connection to mean that there is no MPS server.
    rules.add_rule(denied, "socket", argument(0, library.NE, socket.AF_UNIX))
    rules.add_rule(library.ERRNO(errno.ECONNREFUSED), "connect")
    rules.add_rule(denied, "io_uring_setup")  # it could open and connect a socket with neither of those calls
    rules.add_rule(denied, "prlimit64", argument(0, library.NE, 0))
    if guards_signals:  # a filter cannot tell a child from a stranger, so the process can then signal only itself
        for call in ("kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"):
            rules.add_rule(library.ERRNO(errno.EPERM), call, argument(0, library.NE, os.getpid()))
        for call in ("tkill", "pidfd_send_signal"):
            rules.add_rule(library.ERRNO(errno.EPERM), call)
    rules.load()


def _drop_capabilities() -> None:
    """Root keeps only its right to read other users' files, which a folder that is mounted into a container needs."""
    libc, header = ctypes.CDLL(None, use_errno=True), (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0)
    sets = (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    kept = sets[0] & _CAP_DAC_OVERRIDE
    if libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError(ctypes.get_errno(), "cannot drop the process's capabilities")
