"""Collectives on each framework's arrays."""

import importlib
import types

import numpy as np
import pytest
import tutti
from crew import RANKS, needs, needs_gpu, on_ranks
from numpy.testing import assert_array_equal

ON_GPU = [pytest.param(f"{name} cuda", marks=[needs(name), needs_gpu]) for name in ("torch", "cupy", "jax")]
KINDS = ["numpy", *(pytest.param(name, marks=needs(name)) for name in ("torch", "jax")), *ON_GPU]


def convert(kind, values):
    name, _, device = kind.partition(" ")
    module = importlib.import_module(name)
    if name == "torch":
        return module.from_numpy(values.copy("K")).to(device or "cpu")
    if name == "jax":
        return module.device_put(values, module.devices(device or "cpu")[0])
    return module.array(values)


def to_numpy(array):
    return array.get() if hasattr(array, "get") else np.asarray(array.cpu() if hasattr(array, "cpu") else array)


def of_rank(rank, shape=(2 * RANKS, 4), order="C"):
    return np.asarray(np.random.default_rng(rank).integers(1, 9, shape), np.float32, order)


def everyones(*arguments):
    return np.stack([of_rank(rank, *arguments) for rank in range(RANKS)])


@pytest.mark.parametrize("kind", KINDS)
@on_ranks
def test_each_call_allocates_the_same_kind_of_array(comm, kind):
    x, all, rank = convert(kind, of_rank(comm.rank)), everyones(), comm.rank
    before, after, block = (rank - 1) % RANKS, (rank + 1) % RANKS, slice(2 * rank, 2 * rank + 2)

    def expect(result, wanted):
        assert type(result) is type(x)
        assert_array_equal(to_numpy(result), wanted, strict=True)

    for op, reduce in {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}.items():
        expect(comm.all_reduce(x, op), reduce(all, axis=0))
    np.testing.assert_allclose(to_numpy(comm.all_reduce(x, "avg")), all.mean(0), 1e-6)
    expect(comm.reduce_scatter(x), all.sum(0)[block])
    expect(comm.broadcast(x, root=2), all[2])
    expect(comm.all_gather(x), all)
    expect(comm.all_to_all(x), np.concatenate(all[:, block]))
    expect(comm.send_recv(x, after, before), all[before])
    reduced = comm.reduce(x, "max", root=1)
    if rank == 1:
        expect(reduced, all.max(0))
        expect(comm.recv(0, like=x), all[0])
    else:
        assert reduced is None
    if rank == 0:
        comm.send(x, 1)
    expect(x, all[rank])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "jax" not in str(kind)])
@on_ranks
def test_fortran_order_divides_the_last_dimension_and_out_is_filled_in_place(comm, kind):
    shape = (4, 2 * RANKS)
    x, all = convert(kind, of_rank(comm.rank, shape, "F")), everyones(shape)
    assert_array_equal(to_numpy(comm.all_gather(x)), np.stack(all, axis=-1))
    assert_array_equal(to_numpy(comm.all_gather(x, nd_up=0)), np.concatenate(all, axis=1))
    assert_array_equal(to_numpy(comm.reduce_scatter(x)), all.sum(0)[:, 2 * comm.rank : 2 * comm.rank + 2])
    assert comm.all_reduce(x, out=x) is x
    assert_array_equal(to_numpy(x), all.sum(0))
    with pytest.raises(ValueError, match=r"neither C nor Fortran order: its shape is \(2, 6\)"):
        comm.all_reduce(x[:2])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "jax" not in str(kind)])
@on_ranks
def test_an_array_is_read_alike_on_its_first_call_and_on_later_ones(comm, kind):
    for dtype in ("int8", "int64", "float16"):
        x, wanted = convert(kind, of_rank(comm.rank).astype(dtype)), everyones().astype(dtype)
        for _ in range(2):
            assert_array_equal(to_numpy(comm.all_reduce(x[1:], "max")), wanted.max(0)[1:], strict=True)
            assert_array_equal(to_numpy(comm.all_gather(x[:1])), wanted[:, :1], strict=True)
            assert_array_equal(to_numpy(comm.all_reduce(x[:0])), wanted[0, :0], strict=True)
        with pytest.raises(ValueError, match="in C order, and the other in Fortran"):
            comm.all_reduce(x, out=convert(kind, of_rank(0, order="F").astype(dtype)))
        with pytest.raises(TypeError, match=f"out has dtype float32, but x has {dtype}"):
            comm.all_reduce(x, out=convert(kind, of_rank(0)))


@pytest.mark.parametrize("kind", KINDS)
@on_ranks
def test_results_share_no_memory(comm, kind):
    results = [comm.all_reduce(convert(kind, np.array(value, np.float32))) for value in (1, 2)]
    assert [to_numpy(result).item() for result in results] == [RANKS, 2 * RANKS]


@needs("torch")
@on_ranks
def test_torchs_subclasses_and_views_are_not_taken_for_plain_tensors(comm):
    import torch

    class Marked(torch.Tensor):
        pass

    result = comm.all_gather(torch.ones(2, 3).t().as_subclass(Marked))
    assert (type(result), result.shape, result.stride(), result.sum()) == (Marked, (3, 2, RANKS), (1, 3, 6), 6 * RANKS)
    result = comm.all_reduce(torch.nn.Parameter(torch.ones(2)))
    assert (type(result), result.requires_grad, result.tolist()) == (torch.Tensor, False, [RANKS] * 2)
    with pytest.raises(ValueError, match="x is a conjugate view"):
        comm.all_gather(torch.tensor([1j]).conj())


@on_ranks
def test_shapes_follow_nd_up_and_out(comm):
    x = of_rank(comm.rank, (RANKS, 2))
    shapes = [comm.all_gather(x, nd_up=nd_up).shape for nd_up in (0, 1, 3)]
    assert shapes == [(RANKS * RANKS, 2), (RANKS, RANKS, 2), (RANKS, 1, 1, RANKS, 2)]
    assert comm.reduce_scatter(x).shape == (2,)
    assert comm.all_reduce(np.array(1.5)) == 1.5 * RANKS
    assert comm.all_reduce(np.empty((0, 2))).shape == (0, 2)
    whole = np.zeros((RANKS * RANKS, 2), np.float32)
    own = whole[RANKS * comm.rank : RANKS * (comm.rank + 1)]
    own[:] = x
    assert_array_equal(comm.all_gather(own, whole), np.concatenate(everyones((RANKS, 2))))


@pytest.mark.parametrize("hosts", [1, 2])
@on_ranks
def test_every_dtype_is_reduced_or_at_least_copied(comm, hosts):
    for dtype in ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"):
        x = (np.arange(5) - comm.rank).astype(dtype)
        all = np.stack([(np.arange(5) - rank).astype(dtype) for rank in range(RANKS)])
        assert_array_equal(comm.all_reduce(x, "max"), all.max(0), strict=True)
    for dtype in ("bool", "int16", "complex64"):
        assert_array_equal(comm.all_gather(np.array([comm.rank], dtype), nd_up=0), np.arange(RANKS).astype(dtype))
        with pytest.raises(TypeError, match=f"dtype {dtype}.*cannot be reduced"):
            comm.all_reduce(np.zeros(1, dtype))


@needs("torch")
@on_ranks
def test_torchs_narrow_floats_are_reduced(comm):
    import torch

    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        assert comm.all_reduce(torch.tensor([0.5, comm.rank]).to(dtype)).float().tolist() == [1.5, 3]


def read_only():
    array = np.zeros(4)
    array.flags.writeable = False
    return array


X = np.zeros(4)
REFUSALS = {
    r"out has shape \(5,\), but the result has shape \(4,\)": lambda comm: comm.all_reduce(X, out=np.zeros(5)),
    r"out has shape \(2, 2\)": lambda comm: comm.all_gather(X, np.zeros((2, 2))),
    "out has dtype float32, but x has float64": lambda comm: comm.all_reduce(X, out=np.zeros(4, np.float32)),
    "out is read-only": lambda comm: comm.all_reduce(X, out=read_only()),
    r"strides are \(-1,\)": lambda comm: comm.all_reduce(X[::-1]),
    "in C order, and the other in Fortran": lambda comm: comm.all_reduce(np.eye(2), out=np.eye(2, order="F")),
    "x and out overlap": lambda comm: comm.all_reduce(X[:3], out=X[1:]),
    "x is a list, not an array": lambda comm: comm.all_reduce([1]),
    "op is 'mean'": lambda comm: comm.all_reduce(X, "mean"),
    "root is 7": lambda comm: comm.broadcast(X, 7),
    "nd_up is -1": lambda comm: comm.all_gather(X, nd_up=-1),
    "no dimension to divide": lambda comm: comm.reduce_scatter(np.array(1)),
    "either out= or like=": lambda comm: comm.recv(0),
    "not a CUDA stream": lambda comm: comm.all_reduce(X, stream="main"),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_argument_is_named_and_harms_nothing(cause):
    with tutti.Communicator(tutti.unique_id(), 1, 0, backend="host") as comm:
        with pytest.raises((TypeError, ValueError), match=cause):
            REFUSALS[cause](comm)
        assert_array_equal(comm.all_reduce(read_only()), X)


@on_ranks
def test_a_dimension_that_does_not_divide_is_refused(comm):
    with pytest.raises(ValueError, match="4 as its first dimension, which cannot be divided among 3 ranks"):
        comm.all_to_all(X)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "jax" in str(kind)])
@on_ranks
def test_a_jax_array_cannot_be_out(comm, kind):
    x = convert(kind, of_rank(0))
    with pytest.raises(ValueError, match="out is read-only"):
        comm.all_reduce(x, out=x)


def test_a_gpu_array_is_asked_for_on_the_calls_stream_and_checked_for_its_device():
    """Host memory that claims to be a GPU's stands in for one, so that this runs anywhere."""
    streams = []

    class Pretender:
        def __init__(self, values, gpu):
            self.exported = tutti._core.export_bytes(values.ctypes.data, values.nbytes, gpu, values)

        def __dlpack__(self, stream):  # As before DLPack 1.0.
            streams.append(stream)
            return self.exported.__dlpack__()

    x, out = np.arange(3, dtype=np.uint8), np.zeros(3, np.uint8)
    with tutti.init(backend="host") as comm:
        with pytest.raises(ValueError, match="x is on GPU 1, but the communicator is on the host"):
            comm.all_reduce(Pretender(x, 1))
        comm._collectives = tutti._core.Collectives(comm.handle, 0, 1, 0)
        comm.all_reduce(Pretender(x, 0), out=Pretender(out, 0))
        comm.all_reduce(Pretender(x, 0), out=Pretender(out, 0), stream=types.SimpleNamespace(ptr=64))
        assert streams == [None, 1, 1, 64, 64] and out.tolist() == [0, 1, 2]
        with pytest.raises(ValueError, match="out is on GPU 1, but the communicator is on GPU 0"):
            comm.all_reduce(Pretender(x, 0), out=Pretender(out, 1))
        with pytest.raises(ValueError, match="x is on the host, but the communicator is on GPU 0"):
            comm.all_reduce(x)
        with pytest.raises(TypeError, match="pass out="):
            comm.all_reduce(Pretender(x, 0))


@pytest.mark.parametrize("kind", ON_GPU)
@on_ranks
def test_an_array_on_the_wrong_device_is_named(comm, kind):
    with pytest.raises(ValueError, match="x is on the host, but the communicator is on GPU 0"):
        comm.all_reduce(X)
    with tutti.init(backend="host") as on_host, pytest.raises(ValueError, match="x is on GPU 0"):
        on_host.all_reduce(convert(kind, of_rank(0)))


@pytest.mark.parametrize("kind", ON_GPU[:2])
@on_ranks
def test_calls_go_to_the_current_stream_or_the_given_one(comm, kind):
    """A capture records the calls on its own stream and runs none, so a call on any other would show."""
    module, x = importlib.import_module(kind.split()[0]), convert(kind, of_rank(comm.rank))
    current, given = convert(kind, 0 * of_rank(0)), convert(kind, 0 * of_rank(0))
    if kind == "torch cuda":
        graph, stream, default = module.cuda.CUDAGraph(), module.cuda.Stream(), module.cuda.default_stream()
        with module.cuda.graph(graph, stream=stream):
            comm.all_reduce(x, out=current)
            with module.cuda.stream(default):
                comm.all_reduce(x, "max", given, stream=stream)
        replay = graph.replay
    else:
        module.cuda.Device().synchronize()
        with module.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            comm.all_reduce(x, out=current)
            comm.all_reduce(x, "max", given, stream=stream)
            replay = stream.end_capture().launch
    comm.barrier()
    assert not to_numpy(current).any() and not to_numpy(given).any()
    replay()
    assert_array_equal(to_numpy(current), everyones().sum(0))
    assert_array_equal(to_numpy(given), everyones().max(0))
