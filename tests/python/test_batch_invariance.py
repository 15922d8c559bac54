"""A request's reduced activations do not depend on its batch. examples/batch_invariance.py is this model on GPUs."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tutti
from tutti._library import call

RANKS, LAYERS, WIDTH, HIDDEN_PER_RANK = 4, 2, 256, 8
BATCH_SIZES = (3, 32, 1024)
NCCL_TYPES = {np.float16: 6, np.float32: 7}


class Choice(ctypes.Structure):
    _fields_ = (("algorithm", ctypes.c_char_p), ("blocks", ctypes.c_int), ("microseconds", ctypes.c_float))


def algorithm_for(comm, batch_size, dtype):
    choice, count = Choice(), ctypes.c_size_t(batch_size * WIDTH)
    call("tuttiCommExplain", ctypes.c_void_p(comm.handle), b"AllReduce", count, NCCL_TYPES[dtype], ctypes.byref(choice))
    return choice.algorithm


def on_four_ranks(body):
    id = tutti.unique_id()

    def be_rank(rank):
        with tutti.Communicator(id, RANKS, rank, backend="host") as comm:
            return body(comm)

    with ThreadPoolExecutor(RANKS) as threads:
        return list(threads.map(be_rank, range(RANKS)))


def last_requests_bits(comm, all_reduce, batch_size, dtype):
    batch = np.random.default_rng(RANKS).standard_normal((max(BATCH_SIZES), WIDTH)).astype(dtype)[-batch_size:]
    weights = np.random.default_rng(comm.rank).standard_normal((LAYERS, 2, HIDDEN_PER_RANK, WIDTH)) * WIDTH**-0.5
    activations = b""
    for up, down in weights:
        # One request at a time, since a matrix product's own order of addition can depend on the batch.
        sums = all_reduce(comm, np.array([np.maximum(up @ request, 0) @ down for request in batch], dtype))
        activations += sums[-1].tobytes()
        batch = batch + sums
    return activations


def all_reduce_as_a_ring(comm, partial_sums):
    """Each chunk's sum starts at another rank, so an element's order depends on where it lies in the buffer."""
    chunks = comm.all_gather(partial_sums).reshape(RANKS, RANKS, -1)
    sums = [sum(chunks[(chunk + hop) % RANKS, chunk] for hop in range(RANKS)) for chunk in range(RANKS)]
    return np.concatenate(sums).reshape(partial_sums.shape)


@pytest.mark.parametrize("dtype", NCCL_TYPES)
def test_a_request_has_the_same_bits_alone_and_in_any_batch(dtype):
    def body(comm):
        sizes = (1, *BATCH_SIZES)
        assert len({algorithm_for(comm, size, dtype) for size in sizes}) > 1, "the sizes must span algorithms"
        return {last_requests_bits(comm, tutti.Communicator.all_reduce, size, dtype) for size in sizes}

    assert len(set().union(*on_four_ranks(body))) == 1


@pytest.mark.parametrize("dtype", NCCL_TYPES)
def test_the_same_data_reveals_the_order_of_a_ring(dtype):
    def body(comm):
        return [last_requests_bits(comm, all_reduce_as_a_ring, size, dtype) for size in (1, *BATCH_SIZES)]

    for alone, *in_batches in on_four_ranks(body):
        assert alone not in in_batches
