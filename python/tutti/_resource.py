"""What every owner of a C handle shares."""

import ctypes
import math
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tutti import _core
from tutti._library import call_waiting, library

# Python sees Ctrl-C between slices of a wait.
_SLICE_SECONDS = 0.05

_R = TypeVar("_R", bound="Resource")


class Handle:
    """Is destroyed with its last reference, which an exported array may hold."""

    def __init__(self, pointer: ctypes.c_void_p, destroy: str | None) -> None:
        self.pointer = pointer
        self._finalizer = weakref.finalize(self, getattr(library(), destroy), pointer) if destroy else None
        if self._finalizer:
            self._finalizer.atexit = False  # It could wait for peers that will never come.

    def disown(self) -> None:
        """For when the library has destroyed it already."""
        if self._finalizer:
            self._finalizer.detach()


def create(comm: ctypes.c_void_p, kind: str, *arguments: object, verb: str = "Create") -> Handle:
    pointer = ctypes.c_void_p()
    call_waiting(comm, f"tutti{kind}{verb}", *arguments, ctypes.byref(pointer))
    return Handle(pointer, f"tutti{kind}Destroy")


class Resource:
    """A context manager. Closing twice is harmless."""

    _handle: Handle | None = None

    @property
    def _pointer(self) -> ctypes.c_void_p:
        if self._handle is None:
            raise ValueError(f"the {type(self).__name__} is not open")
        return self._handle.pointer

    def close(self) -> None:
        self._handle = None

    def __enter__(self: _R) -> _R:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Bytes:
    """Memory that exports DLPack, as a row of uint8. An array made from it keeps it alive."""

    address: int
    size: int
    _gpu: int

    def _owner(self) -> Handle | None:
        raise NotImplementedError

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """Tutti has no work of its own pending on the memory, so `stream` has nothing to wait for."""
        if (owner := self._owner()) is None:
            raise BufferError(f"the {type(self).__name__} is no longer valid")
        return _core.export_bytes(self.address, self.size, self._gpu, owner).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._gpu < 0 else (2, self._gpu)


def wait_in_slices(timeout: float | None, attempt: Callable[[ctypes.c_double], bool]) -> bool:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout is {timeout}; it must be None, or at least 0")
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not attempt(ctypes.c_double(max(0.0, min(_SLICE_SECONDS, deadline - time.monotonic())))):
        if time.monotonic() >= deadline:
            return False
    return True
