"""PyTorch's symmetric memory on its NCCL backend, whose own kernels take their peers' addresses from windows."""

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric
from checks import NEXT, PREVIOUS, RANK, RANKS, check, expect_equal, run_checks
from torch_common import DEVICE, expect_same, part, start

SMALL, LARGE = 1024, 3 << 20
ops = torch.ops.symm_mem

# PyTorch would hand out a freed tensor's memory again, with whatever is in its signal pad.
kept = []


def settle():
    torch.cuda.synchronize()
    dist.barrier()


def shared_part(count):
    """This rank's input in symmetric memory, and its handle, once every rank has written its own."""
    values = symmetric.empty(count, dtype=torch.float32, device=DEVICE).copy_(part(RANK, count))
    handle = symmetric.rendezvous(values, dist.group.WORLD)
    kept.append(values)
    settle()
    return values, handle


def total(count):
    return sum(part(rank, count) for rank in range(RANKS))


@check
def rendezvous():
    _, handle = shared_part(SMALL)
    expect_equal(symmetric.get_backend(DEVICE), "NCCL", "the backend")
    expect_equal((handle.rank, handle.world_size), (RANK, RANKS), "rank and size")
    expect_equal(len({*handle.buffer_ptrs, *handle.signal_pad_ptrs} - {0}), 2 * RANKS, "distinct pointers")


@check
def loads_and_stores():
    for count in (SMALL, LARGE):
        values, handle = shared_part(count)
        for peer in range(RANKS):
            expect_same(handle.get_buffer(peer, (count,), values.dtype), part(peer, count), f"rank {peer}'s buffer")
        settle()
        handle.get_buffer(NEXT, (count,), values.dtype).add_(10 * RANK)
        settle()
        expect_same(values, part(RANK, count) + 10 * PREVIOUS, f"{count} stores")


@check
def all_reduce_by_the_library():
    for count in (SMALL, LARGE):
        values, _ = shared_part(count)
        dist.all_reduce(values)
        expect_same(values, total(count), f"{count} elements")


@check
def all_reduce_by_pytorchs_kernels():
    group = dist.group.WORLD.group_name
    for count in (SMALL, LARGE):
        values, _ = shared_part(count)
        expect_same(ops.one_shot_all_reduce(values, "sum", group), total(count), f"one shot of {count}")
        expect_same(ops.two_shot_all_reduce_(values, "sum", group), total(count), f"two shots of {count}")


@check
def put_and_get():
    for operation, caller, peer in ((ops.nccl_put, 0, 1), (ops.nccl_get, 1, 0)):
        values, _ = shared_part(LARGE)
        if caller == RANK:
            operation(values, peer)
        settle()
        expect_same(values, part(0 if RANK == 1 else RANK, LARGE), str(operation))


@check
def put_with_signal():
    values, _ = shared_part(LARGE)
    signal = 5
    if RANK == 0:
        ops.nccl_put_with_signal(values, signal, 1)
    elif RANK == 1:
        ops.nccl_wait_for_signal(values, signal)
        expect_same(values, part(0, LARGE), "after the signal")
    settle()


if __name__ == "__main__":
    symmetric.set_backend("NCCL")
    start()
    run_checks()
    dist.destroy_process_group()
