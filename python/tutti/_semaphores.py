"""Connections between two ranks, and what runs over them. Both ranks create each of these, in the same order."""

import ctypes
from typing import ClassVar

from tutti._communicator import Communicator
from tutti._handles import DeviceSemaphore, Port
from tutti._library import as_int, as_size, ask_int, call, call_waiting
from tutti._memory import RegisteredMemory
from tutti._resource import Resource, create, wait_in_slices


class _Layout(ctypes.Structure):
    _fields_ = (
        ("device", ctypes.c_char * 256),
        ("ranks", ctypes.c_int),
        ("hosts", ctypes.c_int),
        ("gpus", ctypes.c_int),
        ("link", ctypes.c_char * 32),
        ("network", ctypes.c_char * 32),
    )


def _network_of(comm: Communicator) -> str:
    layout = _Layout()
    call("tuttiCommGetLayout", comm._pointer, ctypes.byref(layout))
    return str(layout.network, "ascii")


class Connection(Resource):
    transport: str
    """Either "memory" or the name of the transport between hosts, such as "verbs" or "tcp"."""

    def __init__(self, comm: Communicator, peer: int) -> None:
        self.comm, self.peer = comm, peer
        self._handle = create(comm._pointer, "Connection", comm._pointer, as_int(peer, "peer"))
        self.transport = "memory" if ask_int("tuttiConnectionTransport", self._pointer) == 0 else _network_of(comm)


class HostPort(Resource):
    """Hands `inbox` to the peer, and puts from `outbox` into the peer's."""

    def __init__(self, connection: Connection, outbox: RegisteredMemory, inbox: RegisteredMemory) -> None:
        self.connection = connection
        self._handle = create(connection.comm._pointer, "Port", connection._pointer, outbox._pointer, inbox._pointer)

    def put(self, target: int, source: int, size: int) -> None:
        """No later signal from the host overtakes it."""
        where = as_size(target, "target"), as_size(source, "source"), as_size(size, "size")
        call_waiting(self.connection.comm._pointer, "tuttiPortPut", self._pointer, *where)

    def device_handle(self) -> Port:
        handle = Port()
        call("tuttiPortDeviceHandle", self._pointer, ctypes.byref(handle), ctypes.c_size_t(ctypes.sizeof(handle)))
        return handle


class _Semaphore(Resource):
    _KIND: ClassVar[int]

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._handle = create(connection.comm._pointer, "Semaphore", connection._pointer, self._KIND)


class _SignalledByHost(_Semaphore):
    def signal(self) -> None:
        call_waiting(self.connection.comm._pointer, "tuttiSemaphoreSignal", self._pointer)


class _AwaitedByKernels(_Semaphore):
    def device_handle(self) -> DeviceSemaphore:
        handle = DeviceSemaphore()
        call("tuttiSemaphoreDeviceHandle", self._pointer, ctypes.byref(handle), ctypes.c_size_t(ctypes.sizeof(handle)))
        return handle


class HostToHostSemaphore(_SignalledByHost):
    _KIND = 0

    def poll(self) -> bool:
        """Consume one signal if there is one."""
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        """Consume one signal. After `timeout` seconds, return False and consume none."""
        return wait_in_slices(timeout, lambda seconds: call("tuttiSemaphoreWait", self._pointer, seconds))


class HostToDeviceSemaphore(_SignalledByHost, _AwaitedByKernels):
    """The host signals, and a kernel of the peer polls or waits."""

    _KIND = 1


class DeviceToDeviceSemaphore(_AwaitedByKernels):
    """Kernels signal, poll and wait."""

    _KIND = 2
