"""tutti selftest, on the host backend."""

import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

COMMAND = os.environ["TUTTI_TEST_COMMAND"]
LIBRARY = Path(os.environ["TUTTI_TEST_LIBRARY"])
HERE = Path(__file__).parent
UNHURRIED = ("selftest", "--seconds", 2000)
MPIRUN = (
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "btl",
    "^tcp",
    "--mca",
    "oob_tcp_if_include",
    "lo",
)


def report():
    return Path("tutti-selftest.txt").read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Runs a copy of the command that finds faulty_wrapper.c in the library's place, and expects status 1."""
    folder = tmp_path_factory.mktemp("faulty")
    wrapper = [HERE / "faulty_wrapper.c", f"-I{HERE}/../../include", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
    subprocess.run(["cc", "-shared", "-fPIC", *wrapper, "-o", folder / "libnccl.so.2"], check=True)
    command = shutil.copy(COMMAND, folder)

    def run(fault, *words, before=()):
        words = [*before, command, *map(str, words)]
        result = subprocess.run(words, env=os.environ | {"FAULT": fault}, capture_output=True, text=True, timeout=300)
        assert result.returncode == 1, result.stdout + result.stderr

    return run


def test_it_runs_every_algorithm_and_path_on_several_numbers_of_ranks(tutti):
    printed = tutti("selftest", "--seconds", 240, TUTTI_TRACE="trace.json", timeout=300).stdout
    assert re.search(r"\nPASSED: \d+ cases.*\n$", report()) and "Interfaces" in report() and "Interfaces" not in printed
    assert re.findall(r"^(\d+) ranks?(?::|$)", report(), re.MULTILINE) == ["4", "1", "2", "3", "8", "9"]
    assert 'hosts 4, gpus 0, link "none", network' in report()

    usage = tutti("bench", "--max-bytes", "1K", status=1, TUTTI_ALGO="unknown").stdout
    algorithms = re.search(r"Allowed: (.*), or", usage)[1].split(", ")
    traced = {
        event["args"].get("algorithm") for event in json.loads(Path("trace.json").read_text()) if event["ph"] == "X"
    }
    # tests/sim has the switch, and the next test has rails.
    assert len(algorithms) > 1 and set(algorithms) - traced == {"nvls", "rails"}


def test_it_runs_rails_between_hosts_of_several_ranks(tutti):
    on_two_hosts = 'NCCL_HOSTID=host$((RANK / 2)) exec "$@"'
    tutti("run", "-n", 4, "--", "sh", "-c", on_two_hosts, "sh", COMMAND, *UNHURRIED, "--only", "rails")
    assert re.search(r"\n  rails +ok", report())


def test_one_wrong_bit_fails_its_case_alone(faulty):
    faulty("bit", *UNHURRIED, "-n", 2)
    failures = re.findall(r"^  (.*?) +FAILED: (.*)", report(), re.MULTILINE)
    assert [case for case, _ in failures] == ["staged-one-shot"] * 2  # In shared memory, and over the network.
    assert all(re.match(r"all_gather of \d+ bytes.*elements were wrong", cause) for _, cause in failures)
    assert re.search(r"\n  direct +ok.*\nFAILED: 2 of \d+ cases\n$", report(), re.DOTALL)


def test_data_from_the_call_before_is_noticed(faulty):
    faulty("stale", *UNHURRIED, "-n", 1)
    assert re.search(r"every operation +FAILED: gather of .* wrong", report())


@pytest.mark.parametrize(
    ("fault", "seconds", "end"), [("crash", 120, "was ended by signal 9"), ("hang", 6, "had not ended after 6 seconds")]
)
def test_a_crash_or_a_hang_leaves_a_report_that_ends_at_its_case(faulty, fault, seconds, end):
    faulty(fault, "selftest", "-n", 2, "--seconds", seconds)
    assert re.search(rf"\n  every operation +\nFAILED: it {end}", report())


@pytest.mark.parametrize("name", ["nvls", "misspelt"])
def test_asking_only_for_cases_that_do_not_apply_is_no_pass(tutti, name):
    tutti(*UNHURRIED, "-n", 2, "--only", name, status=1)
    assert report().endswith("FAILED: no case that --only names applies to this machine\n")


def test_a_bad_setting_is_in_the_report(tutti):
    tutti("selftest", "-n", 2, status=1, TUTTI_ALGO="quick")
    assert re.search(r'\n2 ranks: FAILED: .*TUTTI_ALGO="quick"', report())


@pytest.mark.parametrize(
    ("words", "variables", "cause"),
    [
        ("-o absent/report.txt", {}, "absent/report.txt"),
        ("", {"RANK": "2", "WORLD_SIZE": "2"}, 'RANK="2" is not a whole number from 0 to 1'),
        ("", {"PMI_RANK": "1", "PMI_SIZE": "2"}, "Set MASTER_ADDR"),
    ],
)
def test_a_mistake_is_named(tutti, words, variables, cause):
    assert cause in tutti("selftest", *words.split(), status=1, **variables).stderr


def test_a_rank_that_never_comes_is_named(tutti):
    job = {"RANK": 0, "WORLD_SIZE": 2, "NCCL_COMM_ID": f"127.0.0.1:{free_port()}"}
    tutti("selftest", "--seconds", 8, status=1, **job)
    assert "rank 0 of 2, but the ranks could not meet" in report()


@pytest.mark.skipif(not shutil.which("orterun"), reason="needs Open MPI")
def test_under_mpirun_the_processes_are_one_job(tutti):
    assert tutti(*UNHURRIED, before=(*MPIRUN, "-np", "2")).stdout.count("PASSED") == 1
    assert "in 2 processes" in report() and "ranks 2, hosts 1" in report()


def test_under_srun_a_job_spans_hosts(tutti):
    step = {"SLURM_STEP_NUM_TASKS": 3, "SLURM_STEP_NODELIST": "127.0.0.[1-2],other", "SLURM_JOB_ID": os.getpid()}
    as_a_task = 'SLURM_PROCID=$RANK NCCL_HOSTID=host$((RANK / 2)) exec env -u RANK -u MASTER_ADDR -u MASTER_PORT "$@"'
    tutti("run", "-n", 3, "--", "sh", "-c", as_a_task, "sh", COMMAND, *UNHURRIED, **step)
    assert "ranks 3, hosts 2" in report() and "\nPASSED" in report()


def test_another_ranks_error_reaches_the_report(faulty):
    faulty("error", *UNHURRIED, before=(COMMAND, "run", "-n", "2", "--"))
    assert re.search(r"FAILED: scatter of .*: process 1: ncclScatter", report())
    assert re.search(r"\nFAILED: \d+ of \d+ cases\n$", report())
