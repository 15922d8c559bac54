"""Communicators, and collectives on arrays."""

import contextlib
import ctypes
import signal
import threading
from typing import Literal, TypeVar

from tutti import _core
from tutti._library import Error, as_int, ask_int, call, call_waiting, choice, library
from tutti._resource import Handle, Resource

Array = TypeVar("Array")
Backend = Literal["cuda", "host"]
Op = Literal["sum", "prod", "max", "min", "avg"]

_BACKENDS = (None, "cuda", "host")
_OPS = ("sum", "prod", "max", "min", "avg")
_ALL_REDUCE, _REDUCE, _REDUCE_SCATTER, _BROADCAST, _ALL_GATHER, _ALL_TO_ALL, _SEND, _RECV, _SEND_RECV = range(9)
_NOT_OPEN = _core.Collectives(0, 0, 0, -1)


class _UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


def unique_id() -> bytes:
    """Names a new communicator. One rank makes it, and the program passes it to the others."""
    made = _UniqueId()
    call("ncclGetUniqueId", ctypes.byref(made))
    return bytes(made)


def _catch_interrupts() -> None:
    library()
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _core.catch_interrupts()


class Communicator(Resource):
    """One rank of a group. Arrays are NumPy's, PyTorch's, CuPy's or JAX's, contiguous in C or Fortran order.

    Without `out`, a call allocates its result as the same kind of array. On a GPU it is enqueued on `stream`, or on
    the framework's current one.
    """

    rank: int
    size: int
    backend: Backend
    device: int | None
    """The GPU's number, or None on the host backend."""

    _collectives = _NOT_OPEN

    def __init__(
        self, id: bytes, size: int, rank: int, *, backend: Backend | None = None, device: int | None = None
    ) -> None:
        """Collective. Without `backend`, it is "host" only where there is no GPU. Without `device`, the current GPU."""
        if len(id) != ctypes.sizeof(_UniqueId):
            raise ValueError(f"id has {len(id)} bytes; pass all 128 from unique_id()")
        _catch_interrupts()
        comm = ctypes.c_void_p()
        seat = as_int(size, "size"), _UniqueId.from_buffer_copy(id), as_int(rank, "rank")
        where = choice(backend, "backend", _BACKENDS), as_int(-1 if device is None else device, "device")
        call_waiting(comm, "tuttiCommInitRank", ctypes.byref(comm), *seat, *where)
        self._open(comm, owns=True)

    def _open(self, comm: ctypes.c_void_p, owns: bool) -> "Communicator":
        self._handle, self._owns = Handle(comm, "ncclCommDestroy" if owns else None), owns
        self.rank, self.size = ask_int("ncclCommUserRank", comm), ask_int("ncclCommCount", comm)
        self.backend = "cuda" if _BACKENDS[ask_int("tuttiCommBackend", comm)] == "cuda" else "host"
        self.device = ask_int("ncclCommCuDevice", comm) if self.backend == "cuda" else None
        self._gpu = -1 if self.device is None else self.device
        self._collectives = _core.Collectives(self.handle, self.rank, self.size, self._gpu)
        return self

    @classmethod
    def from_handle(cls, handle: int) -> "Communicator":
        """Borrow an ncclComm_t that Tutti made. Closing the result leaves it alone."""
        _catch_interrupts()
        return cls.__new__(cls)._open(ctypes.c_void_p(handle), owns=False)

    @property
    def handle(self) -> int:
        """The ncclComm_t."""
        return self._pointer.value or 0

    def all_reduce(self, x: Array, op: Op = "sum", out: Array | None = None, *, stream: object = None) -> Array:
        result: Array = self._collectives.run(_ALL_REDUCE, x, out, stream, 0 if op == "sum" else choice(op, "op", _OPS))
        return result

    def reduce(
        self, x: Array, op: Op = "sum", root: int = 0, out: Array | None = None, *, stream: object = None
    ) -> Array | None:
        """Returns None on the other ranks."""
        result: Array | None = self._collectives.run(_REDUCE, x, out, stream, choice(op, "op", _OPS), root)
        return result

    def reduce_scatter(self, x: Array, op: Op = "sum", out: Array | None = None, *, stream: object = None) -> Array:
        """Divides the outermost dimension among the ranks, and drops it if one element each is left."""
        result: Array = self._collectives.run(_REDUCE_SCATTER, x, out, stream, choice(op, "op", _OPS))
        return result

    def broadcast(self, x: Array, root: int = 0, out: Array | None = None, *, stream: object = None) -> Array:
        """On the other ranks, `x` gives only the shape and dtype."""
        result: Array = self._collectives.run(_BROADCAST, x, out, stream, 0, root)
        return result

    def all_gather(self, x: Array, out: Array | None = None, nd_up: int = 1, *, stream: object = None) -> Array:
        """Adds `nd_up` outer dimensions, the outermost for the ranks. With 0, concatenates along the outermost."""
        result: Array = self._collectives.run(_ALL_GATHER, x, out, stream, 0, 0, 0, nd_up)
        return result

    def all_to_all(self, x: Array, out: Array | None = None, *, stream: object = None) -> Array:
        """Divides the outermost dimension into a block for each rank."""
        result: Array = self._collectives.run(_ALL_TO_ALL, x, out, stream)
        return result

    def send(self, x: object, peer: int, *, stream: object = None) -> None:
        """May wait for the peer's recv, so ranks that send to each other need send_recv."""
        self._collectives.run(_SEND, x, None, stream, 0, peer)

    def recv(self, peer: int, *, out: Array | None = None, like: Array | None = None, stream: object = None) -> Array:
        """Fills `out`, or a new array with the shape and dtype of `like`."""
        if (out is None) == (like is None):
            raise TypeError("recv takes either out= or like=")
        result: Array = self._collectives.run(_RECV, out if like is None else like, out, stream, 0, peer)
        return result

    def send_recv(self, x: Array, peer: int, source: int, out: Array | None = None, *, stream: object = None) -> Array:
        """Sends `x` to `peer` while receiving one like it from `source`."""
        result: Array = self._collectives.run(_SEND_RECV, x, out, stream, 0, peer, source)
        return result

    def flush(self) -> None:
        """Wait until this rank's calls have ended and its writes have landed. Raises if any failed."""
        call_waiting(self._pointer, "tuttiCommFlush", self._pointer)

    def barrier(self) -> None:
        """Flush, and wait until every rank has."""
        call_waiting(self._pointer, "tuttiCommBarrier", self._pointer)

    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """Collective. Ranks of one `color` form a communicator, ordered by `key`. None joins none."""
        if color is not None and color < 0:
            raise ValueError(f"color is {color}; it must be None, or at least 0")
        # After an interrupt, a non-blocking communicator's thread may still store the child here.
        child = self._last_child = ctypes.c_void_p()
        place = as_int(-1 if color is None else color, "color"), as_int(key, "key")
        call_waiting(self._pointer, "ncclCommSplit", self._pointer, *place, ctypes.byref(child), None)
        return Communicator.__new__(Communicator)._open(child, owns=True) if child else None

    def failed_ranks(self, timeout: float = 2) -> list[int]:
        """The ranks that have exited or closed the communicator, or give no answer in `timeout` seconds."""
        ranks = (ctypes.c_int * self.size)()
        return ranks[: ask_int("tuttiCommGetFailedRanks", self._pointer, ctypes.c_double(timeout), ranks)]

    def print(self, *values: object) -> None:
        """Write whole lines to standard output, each after the rank's number."""
        message = " ".join(map(str, values)).encode(errors="backslashreplace")
        call("tuttiCommPrint", self._pointer, message, ctypes.c_size_t(len(message)))

    def abort(self) -> None:
        """End every wait, on any thread, and close."""
        if (handle := self._handle) is not None:
            library().ncclCommAbort(handle.pointer)
            handle.disown()
        self._let_go()

    def close(self) -> None:
        """Wait for this rank's calls, and let go. It needs no peer to do the same."""
        if self._handle is not None and self._owns:
            with contextlib.suppress(Error, ValueError):  # The library has printed the fault already.
                self.flush()
        self._let_go()

    def _let_go(self) -> None:
        self._collectives = _NOT_OPEN
        super().close()

    def __exit__(self, *exception: object) -> None:
        if exception[0] is not None and self._owns:
            self.abort()
        self.close()
