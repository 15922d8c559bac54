"""JAX's collectives across processes, against exact values."""

import functools
import os

import jax
import numpy as np
from checks import PREVIOUS, RANK, RANKS, check, expect, run_checks
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def on_each_rank(function, *arrays, **options):
    """Give `function` each rank's element of every array, and return this rank's result."""
    mesh, by_rank = Mesh(np.array(jax.devices()), ("ranks",)), PartitionSpec("ranks")
    mapped = jax.shard_map(
        lambda *parts: function(*(part[0] for part in parts))[None],
        mesh=mesh,
        in_specs=by_rank,
        out_specs=by_rank,
        **options,
    )
    sharding = NamedSharding(mesh, by_rank)
    spread = [jax.make_array_from_callback(array.shape, sharding, array.__getitem__) for array in arrays]
    return np.asarray(jax.jit(mapped)(*spread).addressable_data(0))[0]


def expect_collective(collective, wanted):
    """Apply `collective` to each rank's matrix. `wanted` gives this rank's result from all the matrices."""
    for columns in (3, 300_000):
        matrices = np.random.default_rng(columns).integers(-99, 99, (RANKS, RANKS, columns)).astype(np.float32)
        expect(np.array_equal(on_each_rank(collective, matrices), wanted(matrices)), f"wrong with {columns} columns")


@check
def psum():
    expect_collective(lambda x: lax.psum(x, "ranks"), lambda matrices: matrices.sum(0))


@check
def psum_scatter():
    expect_collective(lambda x: lax.psum_scatter(x, "ranks"), lambda matrices: matrices.sum(0)[RANK])


@check
def all_gather():
    expect_collective(lambda x: lax.all_gather(x, "ranks"), lambda matrices: matrices)


@check
def all_to_all():
    expect_collective(lambda x: lax.all_to_all(x, "ranks", 0, 0), lambda matrices: matrices[:, RANK])


@check
def ppermute():
    ring = [(rank, (rank + 1) % RANKS) for rank in range(RANKS)]
    expect_collective(lambda x: lax.ppermute(x, "ranks", ring), lambda matrices: matrices[PREVIOUS])


@check
def ragged_all_to_all():
    """XLA may run this as a kernel of its own, which stores into its peers' windows."""
    counts = np.fromfunction(lambda source, target: (source + 2 * target + 1) % 4, (RANKS, RANKS), dtype=np.int32)
    read_at, write_at = (counts.cumsum(axis, np.int32) - counts for axis in (1, 0))
    rows = 3 * RANKS + 1
    exchange = functools.partial(lax.ragged_all_to_all, axis_name="ranks")
    for columns in (3, 100_000):
        sent = np.random.default_rng(columns).integers(0, 99, (RANKS, rows, columns)).astype(np.float32)
        blank = np.full_like(sent, -7)
        got = on_each_rank(exchange, sent, blank, read_at, counts, write_at, counts.T, check_vma=False)
        arrived = [sent[source, read_at[source, RANK] :][: counts[source, RANK]] for source in range(RANKS)]
        expect(np.array_equal(got, np.concatenate([*arrived, blank[RANK]])[:rows]), f"wrong with {columns} columns")


if __name__ == "__main__":
    address = "{MASTER_ADDR}:{MASTER_PORT}".format_map(os.environ)
    jax.distributed.initialize(
        address, RANKS, RANK, [0], cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    run_checks()
