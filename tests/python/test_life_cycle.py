"""Starting, splitting, closing and interrupting."""

import os
import pathlib
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tutti
from crew import SECONDS, finish, free_port, launch, needs, needs_gpu, on_ranks, start
from tutti._launchers import find_meeting_point, find_seat

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
SUM = """
import numpy, tutti
for _ in range(2):
    with tutti.init(backend="host") as comm:
        comm.print("sum", comm.all_reduce(numpy.array(comm.rank + 1)))
"""


def alone():
    return tutti.Communicator(tutti.unique_id(), 1, 0, backend="host")


@on_ranks
def test_split_orders_by_key_and_none_joins_nothing(comm):
    child = comm.split(None if comm.rank == 1 else 0, key=-comm.rank)
    if comm.rank == 1:
        assert child is None
        return
    with child:
        assert child.all_gather(np.array(comm.rank)).tolist() == [2, 0]


def test_survivors_can_ask_which_rank_has_died():
    script = """
import os, numpy, pytest, tutti
comm = tutti.init(backend="host")
assert comm.failed_ranks(20) == []
comm.barrier()
if comm.rank == 1:
    os._exit(0)
with pytest.raises(tutti.Error):
    comm.all_reduce(numpy.array(1))
print("failed:", comm.failed_ranks(20))
"""
    assert "failed: [1]" in finish(launch(["-c", script], 2))[0]


def test_a_split_waits_even_if_the_communicator_is_non_blocking():
    script = """
import numpy, tutti
with tutti.init(backend="host") as comm, comm.split(0, -comm.rank) as child:
    print(child.all_gather(numpy.array(comm.rank)))
"""
    assert finish(launch(["-c", script], 2, NCCL_COMM_BLOCKING=0)) == ["[1 0]\n"] * 2


def test_an_aborted_communicator_is_closed_without_a_warning():
    script = """
import numpy, pytest, tutti
comm = tutti.init(backend="host")
comm.abort()
with pytest.raises(ValueError, match="not open"):
    comm.all_reduce(numpy.array(4))
"""
    assert "WARN" not in finish([start(["-c", script], {"NCCL_DEBUG": "WARN"})])[0]


def test_closing_twice_is_harmless_and_a_borrowed_handle_is_left_alone():
    with alone() as comm:
        handle = comm.handle
        tutti.Communicator.from_handle(handle).close()
        assert (comm.backend, comm.device, comm.all_reduce(np.array(4))) == ("host", None, 4)
    comm.close()
    with pytest.raises(ValueError, match="not open"):
        comm.all_reduce(np.array(4))
    with pytest.raises(ValueError, match="not a live communicator"):
        tutti.Communicator.from_handle(handle)


def test_bad_arguments_to_a_communicator_are_named():
    with pytest.raises(ValueError, match="id has 3 bytes"):
        tutti.Communicator(b"abc", 1, 0)
    with pytest.raises(ValueError, match="rank is 2"):
        tutti.Communicator(tutti.unique_id(), 2, 2)
    with pytest.raises(ValueError, match="backend is 'cpu'"):
        tutti.Communicator(tutti.unique_id(), 1, 0, backend="cpu")


def test_a_wait_lets_other_threads_run_and_ends_on_abort():
    comm = alone()
    semaphore = tutti.HostToHostSemaphore(tutti.Connection(comm, 0))
    threading.Timer(0.02, semaphore.signal).start()
    assert semaphore.wait(SECONDS)
    threading.Timer(0.02, comm.abort).start()
    with pytest.raises(tutti.Error, match="aborted"):
        semaphore.wait(SECONDS)


def test_a_collective_lets_other_threads_run():
    id, sums = tutti.unique_id(), []

    def be_rank(rank):
        with tutti.Communicator(id, 2, rank, backend="host") as comm:
            sums.append(comm.all_reduce(np.array(rank + 1)))

    other = threading.Thread(target=be_rank, args=[1])
    other.start()
    be_rank(0)
    other.join()
    assert sums == [3, 3]


@pytest.mark.parametrize(
    "wait", ["comm.all_reduce(numpy.ones(1))", "comm.barrier()", "segment.wait(1, 0)", "tutti.init(backend='host')"]
)
def test_ctrl_c_interrupts_a_wait(wait):
    script = f"""
import numpy, signal, time, tutti
signal.signal(signal.SIGINT, signal.default_int_handler)
comm = tutti.init(backend="host")
segment = tutti.Segment(comm, 8)
try:
    print("waiting", flush=True)
    {wait} if comm.rank == 0 else time.sleep({SECONDS})
except KeyboardInterrupt:
    print("interrupted")
"""
    ranks = launch(["-c", script], 2)
    try:
        assert [rank.stdout.readline() for rank in ranks] == ["waiting\n"] * 2
        time.sleep(0.1)
        for rank in ranks:
            rank.send_signal(signal.SIGINT)
            assert "interrupted" in finish([rank])[0]
    finally:
        for rank in ranks:
            rank.kill()


def test_a_peers_death_is_named():
    script = """
import os, tutti
comm = tutti.init(backend="host")
segment = tutti.Segment(comm, 8)
try:
    segment.wait(1, 0) if comm.rank == 0 else os._exit(0)
except tutti.Error as error:
    print(error.code, error)
"""
    last_line = finish(launch(["-c", script], 2))[0].splitlines()[-1]
    assert last_line.startswith("6 ") and "rank 1" in last_line


def test_long_lines_of_ranks_that_share_a_pipe_stay_whole():
    script = """
import os, sys, tutti
rank = "1" if os.fork() else "0"
os.environ.update(RANK=rank)
with tutti.init(backend="host") as comm:
    for _ in range(10):
        comm.print(rank * 100_000, "%s")
    comm.barrier()
"""
    variables = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    lines = finish([start(["-c", script], variables)])[0].splitlines()
    assert sorted(lines) == [f"[{rank}] {rank * 100_000} %s" for rank in "01" for _ in range(10)]


def test_init_under_torchruns_variables():
    assert finish(launch(["-c", SUM], 3)) == [f"[{rank}] sum 6\n" * 2 for rank in range(3)]


def test_init_under_sruns_variables():
    job = {"SLURM_JOB_ID": os.getpid(), "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NODELIST": "127.0.0.[1-2]"}
    ranks = [start(["-c", SUM], job | {"SLURM_PROCID": rank}) for rank in range(2)]
    assert finish(ranks) == [f"[{rank}] sum 3\n" * 2 for rank in range(2)]


@pytest.mark.skipif(shutil.which("mpirun") is None, reason="needs mpirun")
def test_init_under_mpirun(tmp_path):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-np", "2"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    output = subprocess.check_output([*mpirun, sys.executable, "-c", SUM], env=environment, text=True, timeout=SECONDS)
    assert sorted(output.splitlines()) == ["[0] sum 3"] * 2 + ["[1] sum 3"] * 2


def test_the_launchers_variables_are_read_with_care():
    assert find_seat({"SLURM_PROCID": "0"}) == (0, 1, None)  # A batch script that did not use srun.
    assert find_seat({"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2", "RANK": "5", "WORLD_SIZE": "8"}) == (5, 8, None)
    assert find_meeting_point({"SLURM_STEP_NODELIST": "gpu[07-09,12],login1"}, 4, 0).startswith("gpu07:")
    assert find_meeting_point({"MASTER_ADDR": "::1"}, 4, 0).startswith("[::1]:")
    with pytest.raises(ValueError, match="RANK is 'one'"):
        find_seat({"RANK": "one", "WORLD_SIZE": "2"})
    with pytest.raises(tutti.Error, match="Set MASTER_ADDR"):
        find_meeting_point({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 4, 0)


def test_importing_loads_nothing_and_preload_answers_to_nccls_name():
    script = """
import ctypes, os, tutti
assert "libnccl" not in open("/proc/self/maps").read()
tutti.preload()
assert ctypes.CDLL("libnccl.so.2").tuttiCommBarrier and ctypes.CDLL(None).ncclAllReduce
print(os.environ["LD_PRELOAD"])
"""
    assert finish([start(["-c", script], {})]) == [tutti.library_path() + "\n"]
    assert finish([start(["-c", script], {"LD_PRELOAD": "libm.so.6"})]) == [f"libm.so.6:{tutti.library_path()}\n"]


def test_a_late_preload_says_so_and_the_package_still_works(tmp_path):
    other = tmp_path / "other.so"
    subprocess.run(["cc", "-shared", "-Wl,-soname,libnccl.so.2", "-xc", "/dev/null", "-o", other], check=True)
    script = f"""
import ctypes, tutti
ctypes.CDLL({str(other)!r})
try:
    tutti.preload()
except tutti.Error as error:
    tutti.init(backend="host").print(error)
"""
    assert "[0] tutti.preload() came too late" in finish([start(["-c", script], {})])[0]


def test_the_halo_exchange_example():
    outputs = finish(launch([EXAMPLES / "halo_exchange.py"], 3))
    assert [output.split(" after")[0] for output in outputs] == [f"[{rank}] 64 cells" for rank in range(3)]


@needs("cupy")
@needs_gpu
def test_the_cupy_semaphore_example():
    assert "[1] the kernel waited" in finish(launch([EXAMPLES / "cupy_semaphore.py"], 2))[1]
