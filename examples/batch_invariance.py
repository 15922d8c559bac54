"""Does a request get the same bits alone as in a batch? Checks a tensor-parallel model, and times its all-reduce.

torchrun --standalone --nproc-per-node 4 examples/batch_invariance.py                  # NCCL
torchrun --standalone --nproc-per-node 4 examples/batch_invariance.py --vllm-settings  # NCCL, made batch-invariant
tutti run -- torchrun --standalone --nproc-per-node 4 examples/batch_invariance.py     # Tutti
"""

import argparse
import ctypes
import os

import torch
import torch.distributed as dist
from torch.nn import functional

LAYERS, WIDTH, HIDDEN_PER_RANK = 4, 4096, 1024
BATCH_SIZES = (1, 8, 64, 512)
TIMINGS, CALLS_PER_TIMING = 7, 50

# What vLLM's override_envs_for_invariance tells NCCL.
VLLM_SETTINGS = {
    "NCCL_ALGO": "allreduce:tree",
    "NCCL_PROTO": "Simple",
    "NCCL_MIN_NCHANNELS": "1",
    "NCCL_MAX_NCHANNELS": "1",
    "NCCL_NTHREADS": "1",
    "NCCL_SOCKET_NTHREADS": "1",
    "NCCL_LAUNCH_MODE": "GROUP",
    "NCCL_COLLNET_ENABLE": "0",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_P2P_NET_DISABLE": "1",
}


def random(rows: int, columns: int, scale: float = 1) -> torch.Tensor:
    return (torch.randn(rows, columns, device="cuda") * scale).bfloat16()


def last_requests_bits(layers: list[tuple[torch.Tensor, torch.Tensor]], batch: torch.Tensor) -> torch.Tensor:
    """Its reduced activations in every layer."""
    activations = []
    for up, down in layers:
        # One request at a time, since a matrix product's own order of addition can depend on the batch.
        sums = torch.cat([functional.gelu(request @ up) @ down for request in batch.split(1)])
        dist.all_reduce(sums)
        activations.append(sums[-1])
        batch = batch + sums
    return torch.stack(activations).view(torch.int16)


def microseconds_per_all_reduce(batch: torch.Tensor) -> float:
    """The slowest rank's, in the median replay of a graph. The first replay absorbs the ranks' different starts."""
    sums, graph = torch.zeros_like(batch), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_PER_TIMING):
            dist.all_reduce(sums)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(TIMINGS + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    milliseconds = torch.tensor([events[i].elapsed_time(events[i + 1]) for i in range(TIMINGS)], device="cuda")
    dist.all_reduce(milliseconds, dist.ReduceOp.MAX)
    return float(milliseconds.median()) * 1000 / CALLS_PER_TIMING


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--vllm-settings", action="store_true", help="set NCCL's variables as VLLM_BATCH_INVARIANT does"
    )
    if parser.parse_args().vllm_settings:
        os.environ.update(VLLM_SETTINGS)
    library = "Tutti" if hasattr(ctypes.CDLL(None), "tuttiCommExplain") else "NCCL"

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)

    torch.manual_seed(0)
    requests = random(max(BATCH_SIZES), WIDTH)
    torch.manual_seed(1 + dist.get_rank())
    scale = WIDTH**-0.5
    layers = [(random(WIDTH, HIDDEN_PER_RANK, scale), random(HIDDEN_PER_RANK, WIDTH, scale)) for _ in range(LAYERS)]

    alone = last_requests_bits(layers, requests[-1:])
    for size in BATCH_SIZES:
        differing = int((last_requests_bits(layers, requests[-size:]) != alone).sum())
        time = microseconds_per_all_reduce(requests[-size:])
        if dist.get_rank() == 0:
            verdict = f"{differing} of {alone.numel()} activations differ" if differing else "the same bits as alone"
            print(f"{library}, batch of {size:3}: {time:7.1f} us an all-reduce, {verdict}", flush=True)

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
