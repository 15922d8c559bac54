"""What differs between frameworks. None of them is imported here: whoever has an array has imported its own."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

Numbers = tuple[int, ...]
Allocate = Callable[[Any, Numbers, Numbers, bool, int], Any]
"""Takes x, then the result's shape, its strides in elements, whether they are in Fortran order, and its GPU."""

# The releases whose private names have been checked. Others take the public ways, which are slower.
_KNOWN_CUPY_RELEASES = ("13", "14")


class Framework(NamedTuple):
    """How to deal with one type of array. Its functions run in every call, so they look nothing up."""

    allocate: Allocate
    find_stream: Callable[[int], int] = lambda gpu: 0
    """The current stream on a GPU."""
    is_immutable: bool = False
    has_cupy_attributes: bool = False


def _numpy(numpy: Any, _kind: type) -> Framework:
    empty = numpy.empty
    return Framework(lambda x, shape, strides, fortran, gpu: empty(shape, x.dtype, "F" if fortran else None))


def _torch(torch: Any, kind: type) -> Framework:
    # What compiled models allocate with. It skips the dispatcher, and so knows no subclass and only the current GPU.
    guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
    on_host, on_gpu = (getattr(guards, f"_empty_strided_{place}", None) for place in ("cpu", "cuda"))
    current_gpu = getattr(torch._C, "_cuda_getDevice", None)
    is_plain = kind in (torch.Tensor, torch.nn.Parameter)

    def allocate(x: Any, shape: Numbers, strides: Numbers, fortran: bool, gpu: int) -> Any:
        if is_plain and gpu < 0 and on_host:
            return on_host(shape, strides, x.dtype)
        if is_plain and gpu >= 0 and on_gpu and current_gpu and current_gpu() == gpu:
            return on_gpu(shape, strides, x.dtype)
        return x.new_empty_strided(shape, strides)

    return Framework(allocate, lambda gpu: torch.cuda.current_stream(gpu).cuda_stream)


def _cupy(cupy: Any, _kind: type) -> Framework:
    ndarray, current_gpu, current_stream = cupy.ndarray, cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream

    def allocate(x: Any, shape: Numbers, strides: Numbers, fortran: bool, gpu: int) -> Any:
        with cupy.cuda.Device(gpu):
            return cupy.empty(shape, x.dtype, "F" if fortran else "C")

    if cupy.__version__.partition(".")[0] not in _KNOWN_CUPY_RELEASES:
        return Framework(allocate, lambda gpu: current_stream().ptr)
    new = ndarray.__base__.__new__

    def allocate_quickly(x: Any, shape: Numbers, strides: Numbers, fortran: bool, gpu: int) -> Any:
        if current_gpu() != gpu:
            return allocate(x, shape, strides, fortran, gpu)
        result = new(ndarray)  # These two steps are all that ndarray() does, behind three layers of *args.
        result._init(shape, x.dtype, None, None, "F" if fortran else None)
        return result

    return Framework(allocate_quickly, lambda gpu: current_stream(gpu).ptr, has_cupy_attributes=True)


def _jax(jax: Any, _kind: type) -> Framework:
    def allocate(x: Any, shape: Numbers, strides: Numbers, fortran: bool, gpu: int) -> Any:
        return jax.numpy.zeros(shape, x.dtype, device=x.device)

    return Framework(allocate, is_immutable=True)


def _cannot_allocate(x: object, *_layout: object) -> Any:
    raise TypeError(f"cannot allocate a result like a {type(x).__name__}; pass out=")


_FRAMEWORKS = {
    "numpy": ("ndarray", _numpy),
    "torch": ("Tensor", _torch),
    "cupy": ("ndarray", _cupy),
    "jax": ("Array", _jax),
}


def framework_of(x: object) -> Framework:
    for name, (array_class, describe) in _FRAMEWORKS.items():
        module = sys.modules.get(name)
        if isinstance(x, getattr(module, array_class, ())):
            return describe(module, type(x))
    return Framework(_cannot_allocate)


def stream_number(stream: Any) -> int:
    """Of a PyTorch or CuPy stream, of one that follows the CUDA stream protocol, or of a cudaStream_t."""
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if isinstance(stream, int) and stream >= 0:
        return stream
    raise TypeError(f"stream is {stream!r}, which is not a CUDA stream")
