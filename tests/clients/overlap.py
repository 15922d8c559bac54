"""Time a loop of matrix products on rank 0, alone and beside large all-gathers."""

import statistics

import torch
import torch.distributed as dist
from checks import RANK, RANKS, check, expect, run_checks
from torch_common import DEVICE, expect_same, part, start

SIDE, SHARD = 8192, 32 << 20
GATHERS, PRODUCTS_A_GATHER, TRIES = 12, 3, 5


def milliseconds_for_products(matrix, beside):
    """`beside` enqueues one all-gather, or nothing."""
    began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    dist.barrier()
    began.record()
    for _ in range(GATHERS):
        work = beside()
        for _ in range(PRODUCTS_A_GATHER if RANK == 0 else 0):
            matrix @ matrix
    ended.record()
    ended.synchronize()
    expect(work is None or not work.is_completed(), "the all-gathers ended before the products")
    torch.cuda.synchronize()
    return began.elapsed_time(ended)


@check
def products_beside_all_gathers():
    matrix = torch.randn(SIDE, SIDE, device=DEVICE, dtype=torch.bfloat16)
    shard, whole = part(RANK, SHARD), torch.empty(RANKS * SHARD, device=DEVICE)
    ratios = [
        milliseconds_for_products(matrix, lambda: dist.all_gather_into_tensor(whole, shard, async_op=True))
        / milliseconds_for_products(matrix, lambda: None)
        for _ in range(1 + TRIES)
    ]
    expect_same(whole, torch.cat([part(rank, SHARD) for rank in range(RANKS)]), "the all-gather")
    return f"the products take {statistics.median(ratios[1:]):.3f} times as long as alone" if RANK == 0 else ""


if __name__ == "__main__":
    start()
    run_checks()
    dist.destroy_process_group()
