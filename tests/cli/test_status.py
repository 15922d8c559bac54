"""`tutti status`, against jobs of real processes that listen on a free loopback port."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = os.environ["TUTTI_TEST_COMMAND"]


@pytest.fixture(autouse=True)
def address(empty_folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("NCCL_RAS_ADDR", f"127.0.0.1:{free.getsockname()[1]}")
    monkeypatch.delenv("NCCL_RAS_ENABLE")


def start_rank(program, rank, pauses, before=(), **variables):
    own = {"RANK": rank, "WORLD_SIZE": len(pauses), "PAUSE_MS": pauses[rank]} | variables
    environment = os.environ | {name: str(value) for name, value in own.items()}
    preload = f"LD_PRELOAD={os.environ['TUTTI_TEST_LIBRARY']}"
    return subprocess.Popen(
        [*before, "env", preload, program, "tp", "1000"], env=environment, stderr=subprocess.DEVNULL
    )


def communicator(before=()):
    """Once a process listens."""
    for _ in range(300):
        asked = subprocess.run([*before, COMMAND, "status", "--json"], capture_output=True, timeout=60, check=False)
        if asked.returncode == 0:
            return json.loads(asked.stdout)["communicators"][0]
        time.sleep(0.1)
    raise AssertionError(asked.stderr)


def findings(before=()):
    return [(finding["kind"], finding["ranks"]) for finding in communicator(before)["findings"]]


def await_findings(wanted, before=()):
    deadline = time.monotonic() + 40
    while (found := findings(before)) != wanted and time.monotonic() < deadline:
        time.sleep(0.5)
    assert found == wanted


@pytest.fixture
def job(program):
    """Starts a rank for each pause, which it sleeps for before each sum."""
    ranks = []

    def start(*pauses):
        ranks.extend(start_rank(program, rank, pauses) for rank in range(len(pauses)))
        while communicator()["missing_ranks"]:
            assert all(rank.poll() is None for rank in ranks)
        return ranks

    yield start
    for rank in ranks:
        rank.kill()
        rank.wait()


def test_a_healthy_job_shows_each_rank_and_names_nobody(job, tutti):
    ranks = job(300, 300, 300)
    time.sleep(6)
    shown = communicator()
    assert shown["findings"] == []
    assert [rank["pid"] for rank in shown["ranks"]] == [rank.pid for rank in ranks]
    assert all(rank["collective_counts"]["AllReduce"] > 0 for rank in shown["ranks"])
    text = tutti("status").stdout
    assert 'communicator "tp": 3 ranks, healthy' in text
    assert text.count("AllReduce(1 x float32, sum)") == 3


def test_a_rank_that_is_a_tenth_of_a_step_late_is_named(job):
    job(450, 450, 500)
    await_findings([("late", [2])])


def test_a_stuck_rank_is_named_with_those_that_wait(job, tutti):
    ranks = job(0, 1_000_000, 0)
    await_findings([("stuck", [1])])
    assert f"pid {ranks[1].pid}), awaited by ranks 0, 2" in tutti("status").stdout


def test_it_answers_while_ranks_are_stopped_or_dead(job):
    ranks = job(*[1_000_000] * 5)
    for rank in (0, 1, 3):
        ranks[rank].send_signal(signal.SIGSTOP)
    ranks[4].kill()
    ranks[4].wait()
    assert findings() == [("left", [4]), ("unresponsive", [0, 1, 3])]
    assert [rank["status"]["considered_dead"] for rank in communicator()["missing_ranks"]] == [False] * 3 + [True]


def test_a_process_that_has_left_one_communicator_is_still_shown_in_the_other(program):
    for leaves in ("parent", "child"):
        ranks = [start_rank(program, rank, (100, 100), SPLIT=leaves, NCCL_RAS_ENABLE=1 - rank) for rank in range(2)]
        try:
            wanted = [[], [("left", [1])]]
            for _ in range(100):
                asked = subprocess.run([COMMAND, "status", "--json"], capture_output=True, timeout=60, check=False)
                shown = json.loads(asked.stdout)["communicators"] if asked.returncode == 0 else []
                found = sorted([(one["kind"], one["ranks"]) for one in each["findings"]] for each in shown)
                if found == wanted:
                    break
                time.sleep(0.1)
            assert found == wanted
        finally:
            for rank in ranks:
                rank.kill()
                rank.wait()


def test_watching_repeats_until_the_job_ends(job):
    ranks = job(100, 100)
    with subprocess.Popen([COMMAND, "status", "--watch"], stdout=subprocess.PIPE, text=True) as watcher:
        reports = (line for line in watcher.stdout if line.startswith("communicator"))
        assert next(reports).startswith('communicator "tp"')
        assert next(reports).startswith('communicator "tp"')
        for rank in ranks:
            rank.kill()
        assert watcher.wait(timeout=60) == 1


def test_with_no_job_or_a_bad_address_it_says_what_to_check(tutti):
    assert "NCCL_RAS_ADDR" in tutti("status", status=1).stderr
    assert "--address" in tutti("status", "--address", "nonsense", status=1).stderr


def test_a_slow_link_is_not_taken_for_a_late_rank(program):
    wrapper = Path(__file__).parents[1] / "net/in-namespaces"
    status = subprocess.run([wrapper, sys.executable, __file__, program], timeout=200, check=False).returncode
    if status == 77:
        pytest.skip("needs network namespaces, and tbf")
    assert status == 0


def find_the_slow_link(program):
    """Under in-namespaces."""
    inside = [("ip", "netns", "exec", f"host{host}") for host in range(2)]
    limit = "tc qdisc add dev wire root tbf rate 80mbit burst 32k latency 50ms"
    if subprocess.run([*inside[0], *limit.split()], check=False).returncode != 0:
        sys.exit(77)
    variables = {"BALLAST": 1 << 19, "NCCL_SOCKET_IFNAME": "wire", "NCCL_IB_DISABLE": 1}
    ranks = [start_rank(program, rank, (200, 200), inside[rank], **variables) for rank in range(2)]
    try:
        await_findings([("slow_link", [0, 1])], inside[1])
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    find_the_slow_link(sys.argv[1])
