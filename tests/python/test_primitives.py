"""Semaphores, ports, pools and segments."""

import ctypes
import importlib

import numpy as np
import pytest
import tutti
from crew import RANKS, needs, needs_gpu, on_ranks
from numpy.testing import assert_array_equal

everywhere = pytest.mark.parametrize("hosts", [1, 2])


def word_at(address):
    return ctypes.c_uint64.from_address(address).value


@everywhere
@on_ranks
def test_a_host_semaphore_counts_and_follows_a_put(comm, hosts):
    if comm.rank == 2:
        return comm.barrier()
    with (
        tutti.Connection(comm, 1 - comm.rank) as connection,
        tutti.RegisteredMemory(comm, 8) as memory,
        tutti.HostPort(connection, memory, memory) as port,
        tutti.HostToHostSemaphore(connection) as semaphore,
    ):
        assert semaphore.connection.transport == ("memory" if hosts == 1 else "tcp")
        assert not semaphore.poll() and not semaphore.wait(timeout=0.06)
        comm.barrier()
        values = np.from_dlpack(memory)
        values[:4] = 5 + comm.rank
        port.put(4, 0, 4)
        semaphore.signal()
        semaphore.signal()
        assert semaphore.wait()
        assert values[4:].tolist() == [5 + connection.peer] * 4
        assert semaphore.wait(timeout=20) and not semaphore.poll()
    return None


@on_ranks
def test_device_handles_have_fields_and_raw_bytes(comm):
    with tutti.Connection(comm, comm.rank) as connection, tutti.HostToDeviceSemaphore(connection) as semaphore:
        semaphore.signal()
        handle = semaphore.device_handle()
        assert (word_at(handle.channel.semaphores), word_at(handle.consumed), word_at(handle.watch.stop)) == (1, 0, 0)
        assert (handle.channel.peer, handle.sent) == (comm.rank, None)
        assert tutti.DeviceSemaphore.from_buffer_copy(handle.raw).consumed == handle.consumed
        both_ways = tutti.DeviceToDeviceSemaphore(connection).device_handle()
        assert both_ways.channel.signals == both_ways.channel.semaphores and word_at(both_ways.sent) == 0
        outbox, inbox = tutti.RegisteredMemory(comm, 8), tutti.RegisteredMemory(comm, 16)
        port = tutti.HostPort(connection, outbox, inbox).device_handle()
        assert (port.outbox, port.remote, port.remote_bytes) == (outbox.address, inbox.address, 16)
        assert (port.peer, port.watch.stop) == (comm.rank, handle.watch.stop)


@everywhere
@on_ranks
def test_a_pool_hands_out_buffers(comm, hosts):
    assert tutti.Pool.is_supported(comm)
    with tutti.Pool(comm) as pool:
        assert not pool.is_initialized
        pool.initialize(1 << 20)
        with pool.allocate(100) as first:
            second = pool.allocate(1 << 19)
            assert (first.handle, second.handle, second.offset, pool.get(1).address) == (0, 1, 512, second.address)
            with pytest.raises(tutti.Error, match="524288 bytes were asked for, and 523776 of 1048576 are free"):
                pool.allocate(1 << 19)
        first.close()
        assert not first.is_valid and not pool.get(0).is_valid and second.is_valid
        with pytest.raises(BufferError, match="no longer valid"):
            np.from_dlpack(first)
        x = np.from_dlpack(second).view(np.int32)
        x[:] = comm.rank + 1
        assert x.ctypes.data == second.address and (comm.all_reduce(x, out=x) == 6).all()
    assert not second.is_valid and x.sum() == 6 * x.size  # The array keeps the memory.
    comm.barrier()


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("torch", marks=needs("torch")),
        *(pytest.param(f"{name} cuda", marks=[needs(name), needs_gpu]) for name in ("torch", "cupy")),
    ],
)
@on_ranks
def test_a_pools_buffer_becomes_a_frameworks_array(comm, kind):
    module = importlib.import_module(kind.split()[0])
    with tutti.Pool(comm, 8 << 20) as pool:
        x = module.from_dlpack(pool.allocate(8 << 20)).view(module.float32)
        x[:] = comm.rank + 1
        assert bool((comm.all_reduce(x, out=x) == 6).all())
        comm.barrier()


@everywhere
@on_ranks
def test_segments_are_written_notified_and_read(comm, hosts):
    before, after = (comm.rank - 1) % RANKS, (comm.rank + 1) % RANKS
    with tutti.Environment(24, runtime=comm) as environment:
        segment = environment.segment
        words = np.from_dlpack(segment).view(np.int64)
        words[0] = 10 + comm.rank
        segment.write(0, after, 8, 8)
        segment.notify(after, 3, 2**63 + comm.rank)
        assert segment.wait(before, 0, count=4) == (3, 2**63 + before)
        assert segment.wait(None, 3, timeout=0) is None
        comm.barrier()
        segment.read(16, after, 0, 8)
        assert_array_equal(words, [10 + comm.rank, 10 + before, 10 + after])
        for arguments, cause in {
            (0, after, 17, 8): "8 bytes at offset 17 lie outside the 24 bytes",
            (-1, after, 0, 8): "offset is -1",
            (0, 2**32, 0, 8): "peer is 4294967296",
        }.items():
            with pytest.raises(ValueError, match=cause):
                segment.write(*arguments)
        comm.barrier()
    environment.close()
    with pytest.raises(ValueError, match="the Segment is not open"):
        segment.notify(0, 0)
