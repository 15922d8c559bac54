"""Time one token and a prompt of a tensor-parallel transformer, captured in a CUDA graph: two all-reduces a layer."""

import statistics

import torch
import torch.distributed as dist
from checks import RANK, RANKS, check, expect, run_checks
from torch.nn import functional
from torch_common import DEVICE, start

LAYERS, WIDTH, HEADS, HIDDEN, BATCH, CONTEXT = 12, 1024, 16, 4096, 8, 128
HEAD_WIDTH = WIDTH // HEADS
PROMPT = 2048
BATCHES = 7


def random(*shape, scale=1.0):
    return (torch.randn(shape, device=DEVICE) * scale).bfloat16()


def new_layer():
    """The first dimension of each weight is the one that the ranks divide."""
    return {
        "qkv": random(3 * WIDTH, WIDTH, scale=WIDTH**-0.5),
        "cache": random(HEADS, 2, BATCH, CONTEXT, HEAD_WIDTH),
        "out": random(WIDTH, WIDTH, scale=WIDTH**-0.5),
        "up": random(HIDDEN, WIDTH, scale=WIDTH**-0.5),
        "down": random(HIDDEN, WIDTH, scale=HIDDEN**-0.5),
    }


def attend_to_cache(layer, qkv):
    cache = layer["cache"].permute(1, 2, 0, 3, 4)
    cache[:, :, :, -1] = qkv[:, :, 1:].permute(2, 0, 1, 3)
    return functional.scaled_dot_product_attention(qkv[:, :, :1], cache[0], cache[1])


def attend_to_prompt(_layer, qkv):
    query, key, value = qkv.permute(2, 1, 0, 3).unsqueeze(1)
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True)[0].transpose(0, 1)


def forward(layers, x, attend, all_reduce):
    for layer in layers:
        qkv = functional.linear(functional.rms_norm(x, [WIDTH]), layer["qkv"]).view(len(x), -1, 3, HEAD_WIDTH)
        x = x + all_reduce(attend(layer, qkv).flatten(1) @ layer["out"])
        x = x + all_reduce(
            functional.gelu(functional.linear(functional.rms_norm(x, [WIDTH]), layer["up"])) @ layer["down"]
        )
    return x


def summed(partial):
    dist.all_reduce(partial)
    return partial


def expect_close(got, wanted):
    error = ((got - wanted).float().norm() / wanted.float().norm()).item()
    expect(error < 0.05, f"the result is {error:.0%} away from the undivided model's")


def microseconds_a_step(graph, steps):
    """The median, over batches, of the slowest rank. The first batch absorbs the ranks' different starts."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(BATCHES + 1)]
    for event in events:
        for _ in range(steps):
            graph.replay()
        event.record()
    torch.cuda.synchronize()
    times = torch.tensor([events[i].elapsed_time(events[i + 1]) for i in range(BATCHES)], device=DEVICE)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return statistics.median(times.tolist()) * 1000 / steps


def timed(tokens, attend, steps):
    torch.manual_seed(0)
    whole, token = [new_layer() for _ in range(LAYERS)], random(tokens, WIDTH)
    own = [{name: weight.chunk(RANKS)[RANK].clone() for name, weight in layer.items()} for layer in whole]
    expect_close(forward(own, token, attend, summed), forward(whole, token, attend, lambda complete: complete))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = forward(own, token, attend, summed)
    time = microseconds_a_step(graph, steps)

    token.copy_(random(tokens, WIDTH))
    graph.replay()
    expect_close(result, forward(whole, token, attend, lambda complete: complete))
    return time


@check
def decode_step():
    return f"{timed(BATCH, attend_to_cache, 50):.1f} us a step, {timed(PROMPT, attend_to_prompt, 5):.0f} us a prefill"


if __name__ == "__main__":
    start()
    run_checks()
    dist.destroy_process_group()
