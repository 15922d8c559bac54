"""Start groups of processes that share one GPU, within a time limit."""

import contextlib
import dataclasses
import os
import pathlib
import signal
import socket
import subprocess
import tempfile
import threading
import time

# A rank whose peer has gone gets an error from Tutti within a second, and should then end by itself.
SECONDS_TO_FOLLOW = 8


@dataclasses.dataclass
class Ended:
    """What a group of processes left behind."""

    statuses: list[int]
    logs: list[str]


class Launcher:
    """Runs groups side by side, with at most `slots` ranks at a time."""

    def __init__(self, logs, slots, seconds):
        self.logs, self.slots = logs, slots
        self._deadline = time.monotonic() + seconds
        self._free = slots
        self._changed = threading.Condition()

    def out_of_time(self):
        return time.monotonic() > self._deadline

    @contextlib.contextmanager
    def _holding(self, ranks):
        ranks = min(ranks, self.slots)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= ranks)
            self._free -= ranks
        try:
            yield
        finally:
            with self._changed:
                self._free += ranks
                self._changed.notify_all()

    def run_ranks(self, name, command, ranks, variables):
        """Start `command` once for each rank, with the variables that torchrun would set."""
        with self._holding(ranks), tempfile.TemporaryDirectory() as folder:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            common = {"WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TUTTI_TEST_FOLDER": folder}
            each = [{**variables, **common, "RANK": rank, "LOCAL_RANK": rank} for rank in range(ranks)]
            return self._run(name, command, each)

    def run_mpi(self, name, command, ranks, variables):
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", str(ranks)]
        on_this_host = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
        exports = [word for variable, value in variables.items() for word in ("-x", f"{variable}={value}")]
        with self._holding(ranks), tempfile.TemporaryDirectory() as folder:
            # Several mpiruns that start together race to make one session folder.
            return self._run(name, [*mpirun, *on_this_host, *exports, *command], [{"TMPDIR": folder}])

    def _run(self, name, command, environments):
        if self.out_of_time():
            return Ended([-1], ["not started: out of time"])
        processes, outputs = [], []
        with contextlib.ExitStack() as stack:
            for variables in environments:
                outputs.append(stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")))
                environment = os.environ | {variable: str(value) for variable, value in variables.items()}
                streams = {"stdin": subprocess.DEVNULL, "stdout": outputs[-1], "stderr": subprocess.STDOUT}
                processes.append(subprocess.Popen(command, env=environment, start_new_session=True, **streams))
                stack.callback(stop, processes[-1])
            started = time.monotonic()
            self._wait(processes)
            for process in processes:
                stop(process)
            ended = Ended([process.returncode for process in processes], [read_all(output) for output in outputs])
        seconds = time.monotonic() - started
        with self._changed, self.logs.open("a") as log:
            for rank, text in enumerate(ended.logs):
                log.write(f"==== {name}, process {rank}, status {ended.statuses[rank]}, {seconds:.1f} s\n{text}\n")
        return ended

    def _wait(self, processes):
        deadline = self._deadline
        while time.monotonic() < deadline and None in (statuses := [process.poll() for process in processes]):
            if any(statuses):
                deadline = min(deadline, time.monotonic() + SECONDS_TO_FOLLOW)
            time.sleep(0.05)


def read_all(output):
    output.seek(0)
    return output.read()


def stop(process):
    """End a process that is still running, and its children. mpirun needs the gentler signal to end its ranks."""
    for sent in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, sent)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)


def has_gpu():
    return os.environ.get("TUTTI_BACKEND") != "host" and pathlib.Path("/dev/nvidiactl").exists()
