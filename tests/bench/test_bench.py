"""tutti-bench as its users run it, on the host backend."""

import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

BENCH = os.environ["TUTTI_TEST_BENCH"]
TUTTI = os.environ["TUTTI_TEST_LIBRARY"]
FAULTY = os.environ["TUTTI_TEST_FAULTY"]
MODEL = os.environ["TUTTI_TEST_MODEL"]
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "btl",
    "^tcp",
    "--mca",
    "oob_tcp_if_include",
    "lo",
]
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")


def bench(*flags, launcher=()):
    command = [*launcher, BENCH, "--backend", "host", "-n", "1", "-w", "1", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)


def measured(*flags, status=0, launcher=()):
    done = bench("--json", "-", *flags, launcher=launcher)
    assert done.returncode == status, done.stdout[-2000:] + done.stderr
    return json.loads(done.stdout)


def wrong_counts(report):
    return [[result.get("wrong") for result in row["results"]] for row in report["rows"]]


def faulty(*faults):
    return [word for fault in faults for word in ("-l", f"{FAULTY},FAULT={fault}")]


def test_every_operation_type_and_reduction_is_right():
    report = measured("-t", "3", "-O", "all", "-d", "all", "-o", "all", "-s", "4100", "-u", "1")
    assert wrong_counts(report) == [[0]] * (12 * (3 * 5 + 6))


@pytest.mark.parametrize("flags", ["-t 2 -g 2", "-t 4 --in-place", "-t 4 -R 1", "-t 4 -R 2", "-t 2 -g 2 -R 2"])
def test_every_layout_is_right(flags):
    report = measured(*flags.split(), "-O", "all", "-s", "0,300K")
    assert report["machine"]["ranks"] == 4
    assert wrong_counts(report) == [[0]] * 18


def test_the_table_names_the_backend_and_has_a_row_for_each_size():
    lines = bench("-t", "2", "-b", "1KiB", "-e", "0.5m", "-f", "16").stdout.splitlines()
    assert lines[0] == "# backend host: 2 ranks in 1 process"
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [(row[1], row[-1]) for row in rows] == [("1024", "0"), ("16384", "0"), ("262144", "0")]


def test_the_host_backend_reports_that_it_has_no_kernels_to_run_between():
    assert measured("-t", "2", "-s", "4K", "--between-kernels")["rows"][0]["between_kernels"] is False


def test_bandwidths_follow_from_the_time():
    result = measured("-t", "4", "-s", "64K")["rows"][0]["results"][0]
    assert result["algbw"] == pytest.approx(65536 / result["time_us"] / 1000)
    assert result["busbw"] == pytest.approx(1.5 * result["algbw"])


def test_wrong_elements_are_counted_for_the_copy_that_has_the_variable():
    assert wrong_counts(measured(*faulty("none", "short", "none"), "-s", "4K", status=1)) == [[0, 3, 0]]


def test_a_refused_cell_is_a_dash_and_no_failure():
    done = bench(*faulty("none", "refuse"), "-s", "4K,16")
    rows = [line.split() for line in done.stdout.splitlines() if not line.startswith("#")]
    assert (done.returncode, rows[0][-5:], rows[1][-2]) == (0, ["-"] * 5, "0")


def test_a_cell_that_no_library_ran_is_a_failure():
    assert measured(*faulty("none"), "-O", "gather", "-s", "4", status=1)["rows"][0]["results"] == [
        {"reason": "there is no ncclGather"}
    ]


def test_the_others_carry_on_after_one_hangs_or_fails_to_start():
    report = measured(*faulty("hang", "init", "none"), "-s", "4K,16", "-T", "1", status=1)
    assert wrong_counts(report) == [[None, None, 0]] * 2
    assert "past the time limit" in report["libraries"][0]["failure"]
    assert report["libraries"][1]["failure"] == "starting: ncclCommInitRank: as asked"


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-s 4Q", 2, '"4Q" is not a size'),
        ("-s 2T", 2, '"2T" is not a size'),
        ("-b 2M -e 1M", 2, "-b 2M is more than -e 1M"),
        ("-d real", 2, '"real" is not one of int8'),
        ("-t 1024 -g 2", 2, "at most 1024"),
        ("-l /absent.so", 1, "No such file"),
        ("-l mpi", 1, "only under mpirun"),
        ("--hosts 2", 1, "2 hosts need at least as many processes"),
        ("-s 4 --json /absent/out.json", 1, 'cannot write "/absent/out.json"'),
    ],
)
def test_bad_input_is_named(flags, status, message):
    done = bench(*flags.split())
    assert done.returncode == status
    assert message in done.stderr


@needs_mpi
@pytest.mark.parametrize("hosts", ["0", "2"])
def test_processes_run_beside_mpi(hosts):
    report = measured("-l", TUTTI, "-l", "mpi", "-s", "1K,1M", "--hosts", hosts, launcher=[*MPIRUN, "-np", "2"])
    assert report["machine"]["processes"] == 2
    assert wrong_counts(report) == [[0, 0]] * 2


def test_the_report_forces_algorithms_that_exist(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "bench")
    names = importlib.import_module("method").ALGORITHMS
    forced = [word for name in names for word in ("-l", f"{TUTTI},TUTTI_ALGO={name}")]
    assert wrong_counts(measured(*forced, "-t", "2", "-s", "4K")) == [[0] * len(names)]


def test_the_manuals_commands_parse():
    manual = (Path(__file__).resolve().parents[2] / "docs/benchmark.md").read_text()
    commands = re.findall(r"build/bench/tutti-bench (.*)", manual.replace("\\\n", ""))
    assert len(commands) >= 4
    for flags in commands:  # A library that is absent stops the run once the flags have been accepted.
        done = subprocess.run(
            [BENCH, "-l", "/absent.so", *shlex.split(flags, comments=True)], capture_output=True, text=True, check=False
        )
        expected = "need at least as many processes" if "--hosts" in flags else "cannot load the library"
        assert expected in done.stderr, flags


@needs_mpi
def test_the_model_of_an_adapter_carries_every_operation():
    report = measured("--hosts", "2", "-O", "all", "-s", "1K,1M", launcher=[MODEL, "50", "5", *MPIRUN, "-np", "4"])
    assert wrong_counts(report) == [[0]] * 18


@needs_mpi
@pytest.mark.parametrize(("rate", "delay", "size"), [("0.05", "0", "1000000"), ("50", "20000", "8")])
def test_the_model_is_no_faster_than_its_rate_and_its_delay(rate, delay, size):
    launcher = [MODEL, rate, delay, *MPIRUN, "-np", "2"]
    (row,) = measured("--hosts", "2", "-O", "sendrecv", "-s", size, launcher=launcher)["rows"]
    assert row["results"][0]["time_us"] > 0.9 * 20_000
