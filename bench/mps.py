"""A private MPS daemon, for the benchmark and for the clients' tests."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator

CONTROL = "nvidia-cuda-mps-control"


@contextlib.contextmanager
def private_mps() -> Iterator[None]:
    """Lets the processes started inside run on the GPU at the same time, rather than in turns."""
    before = os.environ.copy()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.ExitStack() as undo:
        undo.callback(os.environ.update, before)
        undo.callback(os.environ.clear)
        os.environ.update(CUDA_MPS_PIPE_DIRECTORY=folder, CUDA_MPS_LOG_DIRECTORY=folder)
        os.environ.pop("CUDA_DEVICE_MAX_CONNECTIONS", None)  # Clients fail to start when each asks for many.
        # The daemon would hold our pipes open.
        subprocess.run([CONTROL, "-d"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True, timeout=30)
        try:
            yield
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run([CONTROL], input=b"quit -t 5\n", check=False, timeout=30)
