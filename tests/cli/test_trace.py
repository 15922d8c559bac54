"""TUTTI_TRACE and NVTX."""

import decimal
import json
import os
import resource
import subprocess
import time
from pathlib import Path

import pytest


def events(path="trace.json"):
    return json.loads(Path(path).read_text())


def names(what, path="trace.json"):
    return [event["args"]["name"] for event in events(path) if event["name"] == f"{what}_name"]


def test_every_process_writes_its_calls_to_the_one_file(tutti, program):
    began = time.time()
    tutti("run", "-n", 3, "--", program, "tp", 50, TUTTI_TRACE="trace.json")
    rows = {event["args"]["name"].split()[1]: event["tid"] for event in events() if event["name"] == "thread_name"}
    assert sorted(rows) == ["0", "1", "2"] and set(names("process")) == {'communicator "tp"'}
    for rank, row in rows.items():
        calls = [event for event in events() if event["ph"] == "X" and event["tid"] == row]
        assert [call["name"] for call in calls] == ["AllReduce"] * 50 + ["Group", "Send", "Recv"]
        assert [call["args"]["call"] for call in calls[:50]] == list(range(1, 51))
        assert calls[0]["args"].items() >= {"bytes": 4, "count": 1, "type": "float32", "op": "sum"}.items()
        assert calls[0]["args"]["algorithm"].endswith("one-shot")
        assert calls[-2]["args"]["peer"] == (int(rank) + 1) % 3
        assert all(call["dur"] > 0 and began < call["ts"] / 1e6 < time.time() for call in calls[:51])


def test_a_groups_calls_follow_each_other_within_it(tutti, program):
    """Perfetto draws events that share a moment one below the other."""
    tutti("run", "-n", 2, "--", program, TUTTI_TRACE="trace.json", MESSAGES=100)
    exact = json.loads(Path("trace.json").read_text(), parse_float=decimal.Decimal)
    group, *calls = exact[-201:]
    times = [call["ts"] for call in calls]
    assert group["args"] == {"calls": 200} and times == sorted(set(times))
    assert group["ts"] <= times[0] and times[-1] < group["ts"] + group["dur"]


def test_one_sided_calls_are_traced(tutti, program):
    tutti("run", "--", program, TUTTI_TRACE="trace.json", ONE_SIDED=1)
    assert [(event["name"], event["args"]) for event in events()[-4:]] == [
        ("PutSignal", {"peer": 0, "bytes": 8}),
        ("Group", {"calls": 2}),
        ("Signal", {"peer": 0, "bytes": 0}),
        ("WaitSignal", {"peer": 0, "signals": 2}),
    ]


def test_a_new_job_replaces_the_last_ones_trace(tutti, program):
    for name in ("first", "second"):
        tutti("run", "--", program, name, TUTTI_TRACE="trace.json")
    assert names("process") == ['communicator "second"']


def test_each_process_can_have_its_own_file(tutti, program):
    tutti("run", "-n", 2, "--", program, TUTTI_TRACE="%p.json")
    assert [len(names("thread", path)) for path in os.listdir()] == [1, 1]


def test_a_name_stays_text(tutti, program):
    tutti("run", "--", program, 'é"}]\n\\\x01\udcff', TUTTI_TRACE="trace.json")
    assert names("process") == [r'communicator "é\"}]\n\\\x01\xff"']


@pytest.mark.parametrize("path", ["absent/trace.json", ".", "/dev/null"])
def test_a_file_that_cannot_be_written_costs_only_a_warning(tutti, program, path):
    result = tutti("run", "--", program, TUTTI_TRACE=path)
    assert result.stdout == "sum 1\n" and result.stderr.count(f'not tracing to "{path}"') == 1


def test_a_trace_that_reaches_its_limit_stays_whole(tutti, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, 1 << 22))

    result = tutti("run", "--", program, "long", 30_000, TUTTI_TRACE="trace.json", preexec_fn=limit)
    assert result.stderr.count("limit of 4194304 bytes") == 1 and 10_000 < len(events()) < 30_000


@pytest.mark.skipif("TUTTI_TEST_CUDA_HEADERS" not in os.environ, reason="built without the CUDA toolkit")
def test_a_profiler_gets_a_range_for_each_call(tutti, program, tmp_path):
    source, headers = Path(__file__).with_name("nvtx_listener.c"), os.environ["TUTTI_TEST_CUDA_HEADERS"]
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{headers}", source, "-o", "listener.so"], check=True)
    result = tutti("run", "--", program, NVTX_INJECTION64_PATH=tmp_path / "listener.so")
    assert result.stdout.splitlines() == ["domain Tutti", "push AllReduce 4", "pop", "push Group 0", "pop", "sum 1"]
