"""Runs a test's body in one process for each rank. The processes are kept, since frameworks are slow to import."""

import functools
import importlib
import importlib.util
import inspect
import multiprocessing
import os
import pathlib
import socket
import subprocess
import sys

import pytest
import tutti

RANKS = 3
SECONDS = 40
HAS_GPU = os.environ.get("TUTTI_BACKEND") != "host" and pathlib.Path("/dev/nvidiactl").exists()

os.environ.update(
    NCCL_SOCKET_IFNAME="lo", NCCL_RAS_ENABLE="0", XLA_PYTHON_CLIENT_PREALLOCATE="false", OMP_NUM_THREADS="1"
)
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"needs {module}")


def _be_rank(module, name, id, rank, host, backend, arguments):
    os.environ["NCCL_HOSTID"] = str(host)
    with tutti.Communicator(id, RANKS, rank, backend=backend) as comm:
        try:
            getattr(importlib.import_module(module), name).body(comm, **arguments)
        except pytest.fail.Exception as failure:  # It is not an Exception, so it would end the process.
            raise AssertionError(str(failure)) from failure
        comm.barrier()


class Crew:
    def __init__(self):
        self.workers = []

    def run(self, body, hosts, backend, arguments):
        self.workers = self.workers or [multiprocessing.get_context("spawn").Pool(1) for _ in range(RANKS)]
        call = (body.__module__, body.__name__, tutti.unique_id())
        results = [
            worker.apply_async(_be_rank, (*call, rank, rank % hosts, backend, arguments))
            for rank, worker in enumerate(self.workers)
        ]
        errors = []
        for result in results:
            try:
                result.get(SECONDS)
            except multiprocessing.TimeoutError:
                self.close()
                raise
            except Exception as error:
                errors.append(error)
        if errors:
            # The rank that failed first aborts, and the others then get a tutti.Error.
            raise min(errors, key=lambda error: isinstance(error, tutti.Error))

    def close(self):
        while self.workers:
            self.workers.pop().terminate()


def on_ranks(body):
    """The body takes a communicator, then its parameters. `hosts` and a `kind` ending in "cuda" shape the job."""

    @functools.wraps(body)
    def test(crew, **arguments):
        backend = "cuda" if arguments.get("kind", "").endswith("cuda") else "host"
        crew.run(body, arguments.get("hosts", 1), backend, arguments)

    parameters = list(inspect.signature(body).parameters.values())
    test.__signature__ = inspect.Signature([parameters[0].replace(name="crew"), *parameters[1:]])
    test.body = body
    return test


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(arguments, variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **pipes)


def finish(processes):
    """Returns what each printed. All must succeed."""
    try:
        outputs = [process.communicate(timeout=SECONDS)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), "\n".join(outputs)
    return outputs


def launch(arguments, ranks, **variables):
    """Starts Python for each rank, with the variables that torchrun sets."""
    common = {"WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()} | variables
    return [start(arguments, common | {"RANK": rank, "LOCAL_RANK": rank}) for rank in range(ranks)]
