"""Whole jobs under odd settings. Each runs in a process of its own, since a process gives each warning once."""

import os
import socket
import subprocess
import sys

import pytest

SUCCESS, INVALID_ARGUMENT, INVALID_USAGE = 0, 4, 5

# Twice makes two ranks that talk over the network, with the netName in argv if any, and prints what init returned.
JOB = """
import ctypes, os, struct, sys
nccl = ctypes.CDLL(os.environ["TUTTI_TEST_LIBRARY"])
class Id(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]
name, unset = ctypes.c_char_p(sys.argv[1].encode() if sys.argv[1:] else None), -(2**31)
config = struct.pack("NII4iP", 40, 0xCAFEBEEF, 21700, *[unset] * 4, ctypes.cast(name, ctypes.c_void_p).value or 0)
for _ in range(2):
    unique, comms = Id(), [ctypes.c_void_p(), ctypes.c_void_p()]
    if (result := nccl.ncclGetUniqueId(ctypes.byref(unique))) == 0:
        nccl.ncclGroupStart()
        for rank, comm in enumerate(comms):
            nccl.ncclCommInitRankConfig(ctypes.byref(comm), 2, unique, rank, config)
        result = nccl.ncclGroupEnd()
    print(result)
    for comm in comms:
        nccl.ncclCommDestroy(comm)
"""


@pytest.fixture
def job(tmp_path):
    def run(*arguments, **variables):
        """What both inits returned, and the lines of stderr."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NCCL_")}
        environment |= {"HOME": str(tmp_path), "TUTTI_BACKEND": "host", "NCCL_SOCKET_IFNAME": "lo"}
        environment |= {"NCCL_SHM_DISABLE": "1", "NCCL_IB_DISABLE": "1", **variables}
        command = [sys.executable, "-c", JOB, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=True)
        return [int(result) for result in done.stdout.split()], done.stderr.splitlines()

    return run


def test_values_that_nccl_runs_with_get_one_warning_each(job):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    odd = {
        "NCCL_COMM_ID": f"127.0.0.1:{port}/",
        "NCCL_DEBUG": "1",
        "NCCL_IB_GID_INDEX": "auto",
        "NCCL_IB_TIMEOUT": "50",
        "NCCL_MAX_CTAS": "0",
        "NCCL_MAX_NCHANNELS": "0",
        "NCCL_P2P_LEVEL": "NODE",
        "NCCL_SOCKET_FAMILY": "IPv4",
        "NCCL_SOCKET_IFNAME": "lo:1",
    }
    results, printed = job(**odd)
    assert results == [SUCCESS] * 2
    assert sorted(line.removeprefix("tutti: ").split("=")[0] for line in printed) == sorted(odd)
    assert all(" instead" in line for line in printed)


def test_the_meeting_point_may_be_of_another_family_than_the_interfaces(job):
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as free:
            port = free.getsockname()[1]
    except OSError:
        pytest.skip("loopback has no IPv6")
    assert job(NCCL_COMM_ID=f"[::1]:{port}", NCCL_SOCKET_FAMILY="AF_INET") == ([SUCCESS] * 2, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [("TUTTI_MAX_CTAS", "0"), ("TUTTI_BACKEND", "gpu"), ("TUTTI_ALGO", "fastest"), ("TUTTI_PROFILE", "absent.json")],
)
def test_a_bad_value_of_tuttis_own_fails_and_is_printed_once(job, name, value):
    results, printed = job(**{name: value})
    assert results == [INVALID_ARGUMENT] * 2
    assert len(printed) == 1 and name in printed[0] and value in printed[0]


def test_net_name_decides_the_network_unless_nccl_net_does(job):
    assert job("IB")[0] == [INVALID_USAGE] * 2
    assert job("IB", NCCL_NET="Socket") == ([SUCCESS] * 2, [])
    results, [warning] = job("gIB")
    assert results == [SUCCESS] * 2
    assert warning.startswith('tutti: the network plugin "gIB" is not used, so the network is TCP (lo): it cannot be')
