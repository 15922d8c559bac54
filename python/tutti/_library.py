"""Finds, loads and calls libnccl.so.2. Importing the package loads nothing."""

import contextlib
import ctypes
import functools
import operator
import os
import re
import time
from pathlib import Path

from tutti import _core

_PACKAGE = Path(__file__).parent
_INVALID_ARGUMENT = 4
_IN_PROGRESS = 7
_TIMEOUT = 8


class Error(RuntimeError):
    """A call failed. `code` is its ncclResult_t."""

    def __init__(self, message: str, code: int = 5) -> None:
        super().__init__(message)
        self.code = code


def library_path() -> str:
    """The package's libnccl.so.2, for LD_PRELOAD or for a linker."""
    return str(_PACKAGE / "lib" / "libnccl.so.2")


def include_path() -> str:
    """The folder that holds nccl.h and tutti/, for compiling kernels."""
    return str(_PACKAGE / "include")


def _loaded(name: str) -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    return None


def _is_tutti(candidate: ctypes.CDLL | None) -> bool:
    return hasattr(candidate, "tuttiCommInitRank")


@functools.cache
def library() -> ctypes.CDLL:
    """A Tutti that the process has already comes first, so that there is only one."""
    found = _loaded("libnccl.so.2")
    if found is None or not _is_tutti(found):
        found = ctypes.CDLL(library_path())
    found.ncclGetLastError.restype = ctypes.c_char_p
    _core.bind_library(found._handle)
    return found


def preload() -> None:
    """Do what LD_PRELOAD does, for frameworks that are imported later and for child processes."""
    first = _loaded("libnccl.so.2")
    if first is not None and not _is_tutti(first):
        raise Error(
            "tutti.preload() came too late: NVIDIA's libnccl.so.2 is loaded already. "
            "Call it before importing the framework, or start the program with `tutti run`"
        )
    name = library()._name
    ctypes.CDLL(name, os.RTLD_GLOBAL)
    inherited = os.environ.get("LD_PRELOAD", "")
    # The loader cuts that list at spaces and colons, and has no way to escape them.
    if os.path.isabs(name) and name not in inherited and not re.search("[ :]", name):
        os.environ["LD_PRELOAD"] = f"{inherited}:{name}" if inherited else name  # A sanitizer must stay first.


def check(result: int) -> bool:
    """Raise for a failure. Returns False for a time-out."""
    if result in (0, _TIMEOUT):
        return result == 0
    message = library().ncclGetLastError(None).decode(errors="replace")
    raise ValueError(message) if result == _INVALID_ARGUMENT else Error(message, result)


def call(name: str, *arguments: object) -> bool:
    """The GIL is released meanwhile."""
    return check(getattr(library(), name)(*arguments))


def call_waiting(comm: ctypes.c_void_p, name: str, *arguments: object) -> None:
    """For a call that waits for peers. Ctrl-C ends it, by aborting `comm`."""
    try:
        _core.begin_wait(ctypes.addressof(comm))
        result = getattr(library(), name)(*arguments)
    finally:
        _core.end_wait()
    check(_outcome_in_background(comm) if result == _IN_PROGRESS else result)


def _outcome_in_background(comm: ctypes.c_void_p) -> int:
    """A communicator is non-blocking if it was borrowed from such a client, or by NCCL_COMM_BLOCKING=0."""
    try:
        while (state := ask_int("ncclCommGetAsyncError", comm)) == _IN_PROGRESS:
            time.sleep(0.001)
    except KeyboardInterrupt:
        library().ncclCommAbort(comm)
        raise
    return state


def _within(value: int, name: str, least: int, most: int) -> int:
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}; it must be from {least} to {most}")
    return operator.index(value)


def as_int(value: int, name: str) -> ctypes.c_int:
    """ctypes alone would wrap a number that does not fit."""
    return ctypes.c_int(_within(value, name, -(2**31), 2**31 - 1))


def as_size(value: int, name: str) -> ctypes.c_size_t:
    return ctypes.c_size_t(_within(value, name, 0, 2**64 - 1))


def choice(value: str | None, name: str, allowed: tuple[str | None, ...]) -> int:
    """`allowed` is in the order of the C enumeration."""
    if value not in allowed:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, allowed))}")
    return allowed.index(value)


def ask_int(name: str, *arguments: object) -> int:
    answer = ctypes.c_int()
    call(name, *arguments, ctypes.byref(answer))
    return answer.value


def ask_address(name: str, *arguments: object) -> int:
    answer = ctypes.c_void_p()
    call(name, *arguments, ctypes.byref(answer))
    return answer.value or 0
