"""Prints what a 1 KiB all-reduce costs the calling thread from C, and from Python with each framework's arrays.

A call that allocates its result also pays for the framework's allocation, which C does not, so that is timed alone too.
"""

import ctypes
import functools
import importlib
import importlib.util
import math
import pathlib
import subprocess
import tempfile
import timeit

import tutti
from crew import HAS_GPU

CALLS = 200  # Few enough for a GPU's launch queue.
BATCHES = 200
LOOP = """
void repeat(int (*all_reduce)(void*, void*, long, int, int, void*, void*), void* x, void* out, void* comm, int calls) {
  for (int i = 0; i < calls; ++i) all_reduce(x, out, 256, 7, 0, comm, 0);
}
"""
ADDRESS_OF = {"numpy": lambda x: x.ctypes.data, "cupy": lambda x: x.data.ptr, "torch": lambda x: x.data_ptr()}


def microseconds(comm, batches):
    """The least for one call of each. They take turns, so that a slow spell of the machine falls on all alike."""
    least = [math.inf] * len(batches)
    for _ in range(BATCHES):
        for i, batch in enumerate(batches):
            least[i] = min(least[i], batch())
            comm.flush()
    return [seconds / CALLS * 1e6 for seconds in least]


def compare(comm, repeat, module, x, out):
    addresses = (*map(ADDRESS_OF[module.__name__], (x, out)), comm.handle)
    arguments = ctypes.CDLL(tutti.library_path()).ncclAllReduce, *map(ctypes.c_void_p, addresses), CALLS
    names = {"comm": comm, "module": module, "x": x, "out": out}
    lines = ("comm.all_reduce(x, out=out)", "comm.all_reduce(x)", "module.empty_like(x)")
    in_c = functools.partial(timeit.Timer(lambda: repeat(*arguments)).timeit, 1)
    in_python = [functools.partial(timeit.Timer(line, globals=names).timeit, CALLS) for line in lines]
    from_c, with_out, allocating, bare = microseconds(comm, [in_c, *in_python])
    print(
        f"{module.__name__} on {comm.backend}: C {from_c:.2f} us, Python {with_out - from_c:+.2f} with out=, "
        f"{allocating - from_c:+.2f} allocating; {module.__name__}.empty_like alone takes {bare:.2f}"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        loop = pathlib.Path(folder, "loop.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", loop], input=LOOP.encode(), check=True)
        repeat = ctypes.CDLL(str(loop)).repeat
    for name in ADDRESS_OF:
        if importlib.util.find_spec(name) is None or (name == "cupy" and not HAS_GPU):
            continue
        module, on_gpu = importlib.import_module(name), HAS_GPU and name != "numpy"
        place = {"device": "cuda"} if on_gpu and name == "torch" else {}
        x, out = (module.empty(256, dtype=module.float32, **place) for _ in range(2))
        with tutti.init(backend="cuda" if on_gpu else "host") as comm:
            compare(comm, repeat, module, x, out)


if __name__ == "__main__":
    main()
