"""tutti run, and the command line itself."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = os.environ["TUTTI_TEST_COMMAND"]
LIBRARY = os.environ["TUTTI_TEST_LIBRARY"]
NO_CALL = "made no call into Tutti"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def script(path, body):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)
    return Path(path).resolve()


def test_the_version_is_the_projects(tutti):
    assert tutti("--version").stdout == f"tutti {(Path(__file__).parents[2] / 'VERSION').read_text()}"


@pytest.mark.parametrize("command", ["run", "doctor", "bench", "tune", "path"])
def test_each_command_has_help(tutti, command):
    assert f"  {command} " in tutti("--help").stdout
    assert f"Usage: tutti {command}" in tutti(command, "--help").stdout


@pytest.mark.parametrize("words", ["", "frobnicate", "run", "run -n 0 -- true", "run -n 1025 -- true", "doctor --x"])
def test_misuse_is_status_2_and_a_message_on_stderr(tutti, words):
    result = tutti(*words.split(), status=2)
    assert result.stderr and not result.stdout


def test_ranks_run_on_tutti(tutti, program):
    result = tutti("run", "-n", 3, "--", program)
    assert (result.stdout, result.stderr) == ("sum 6\n" * 3, "")


def test_each_rank_gets_torchs_variables(tutti):
    show = "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT"
    lines = sorted(tutti("run", "-n", 2, "--", "sh", "-c", show).stdout.splitlines())
    port = int(lines[0].split()[-1])
    assert port > 0 and lines == [f"{rank} {rank} 2 2 127.0.0.1 {port}" for rank in range(2)]
    assert tutti("run", "-n", 1, "--", "printenv", "MASTER_PORT", MASTER_PORT=1234).stdout == "1234\n"


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_arrive_as_they_were_given(tutti, separator):
    words = ["", "a b", "$HOME;`x`", "--", "-n", "--help", "doctor", "[1,2]", "++", "%%", "é\n", "--share-gpu"]
    echo = "import json, sys; print(json.dumps(sys.argv[1:]))"
    assert json.loads(tutti("run", *separator, sys.executable, "-c", echo, *words).stdout) == words


def test_an_earlier_preload_is_kept(tutti):
    earlier, ours = tutti("run", "--", "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6").stdout.strip().split(":")
    assert earlier == "libm.so.6" and os.path.samefile(ours, LIBRARY)
    assert tutti("path").stdout == ours + "\n"


def test_a_library_whose_path_has_a_space_is_preloaded(program):
    os.mkdir("my tools")
    for file in (COMMAND, LIBRARY):
        shutil.copy(file, "my tools")
    assert subprocess.check_output(["my tools/tutti", "run", "--", program], stderr=subprocess.STDOUT) == b"sum 1\n"


def test_only_rank_0_reads_the_input(tutti):
    lines = tutti("run", "-n", 2, "--", "sh", "-c", 'echo "$RANK:$(cat)"', input="words").stdout.split()
    assert sorted(lines) == ["0:words", "1:"]


@pytest.mark.parametrize(("body", "status"), [("exit 7", 7), ("kill -TERM $$", 143), ("kill -KILL $$", 137)])
def test_the_exit_status_is_passed_on(tutti, body, status):
    tutti("run", "--", "sh", "-c", body, status=status)


def test_a_program_that_cannot_start_has_a_shells_status(tutti):
    assert '"absent"' in tutti("run", "-n", 2, "--", "absent", status=127).stderr
    Path("plain").touch()
    tutti("run", "--", "./plain", status=126)


def test_a_program_that_never_calls_is_pointed_out(tutti):
    complaint = tutti("run", "--", "true").stderr
    assert NO_CALL in complaint and "statically" in complaint


def test_a_failed_init_counts_as_a_call(tutti, program):
    complaint = tutti("run", "--", program, status=1, TUTTI_ALGO="quick").stderr
    assert "quick" in complaint and NO_CALL not in complaint


def test_one_failure_ends_the_rest_and_what_they_started(tutti):
    body = """if [ $RANK = 1 ]; then while [ ! -s child ]; do sleep 0.01; done; exit 5; fi
              (trap '' TERM; exec sleep 100) & echo $! > child; wait"""
    assert "rank 1 exited with status 5" in tutti("run", "-n", 2, "--", "sh", "-c", body, status=5, timeout=60).stderr
    eventually(lambda: not is_running(Path("child").read_text()))


@pytest.mark.parametrize("ranks", [[], ["-n", "2"]])
@pytest.mark.parametrize("name", ["TERM", "INT", "USR1", "HUP"])
def test_signals_are_passed_on(ranks, name):
    body = f"trap 'echo got; exit 0' {name}; echo ready; for i in $(seq 600); do sleep 0.05; done"
    number, count = signal.Signals["SIG" + name], 2 if ranks else 1
    with subprocess.Popen(
        [COMMAND, "run", *ranks, "--", "sh", "-c", body],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # A shell cannot trap one that it got ignored.
    ) as job:
        assert [job.stdout.readline() for _ in range(count)] == [b"ready\n"] * count
        job.send_signal(number)
        assert (job.stdout.read(), job.wait()) == (b"got\n" * count, 0)


@pytest.mark.parametrize("ranks", [[], ["-n", "1"]])
def test_ctrl_c_arrives_once(ranks):
    count = """import signal as s, sys
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGINT]); print("ready", flush=True)
s.sigtimedwait([s.SIGINT], 30) or sys.exit(10); sys.exit(12 if s.sigtimedwait([s.SIGINT], 0.3) else 11)"""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(COMMAND, [COMMAND, "run", *ranks, "--", sys.executable, "-c", count])
    os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 11
    os.close(terminal)


def test_ranks_do_not_outlive_a_killed_launcher(tmp_path):
    words = [COMMAND, "run", "-n", "1", "--", "sh", "-c", "echo $$ $TUTTI_RUN_MARK; exec sleep 100"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as job:
        rank, mark = job.stdout.readline().split()
        job.kill()
    os.rmdir(Path(mark).parent)
    eventually(lambda: not is_running(rank))


def test_open_mpi_is_asked_to_export_the_preload(tutti):
    assert tutti("run", "--", script("bin/orterun", 'echo "$@"'), "-np", 2).stdout == "-x LD_PRELOAD -np 2\n"
    assert tutti("run", "--", script("bin/mpirun", 'echo "$@"'), "-np", 2).stdout == "-np 2\n"


@pytest.mark.skipif(not shutil.which("orterun"), reason="needs Open MPI")
def test_it_wraps_mpirun(tutti, program):
    rank = f"RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=2 exec {program}"
    result = tutti("run", "--", "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 2, "sh", "-c", rank)
    assert result.stdout == "sum 3\n" * 2 and NO_CALL not in result.stderr


@pytest.mark.parametrize(("words", "status"), [(["sh", "-c", "true"], 0), (["sh", "-c", "exit 3"], 3), (["no"], 127)])
def test_mps_is_stopped_however_the_job_ends(tutti, words, status):
    control = script("bin/nvidia-cuda-mps-control", 'echo "${1:-$(cat)} $CUDA_MPS_PIPE_DIRECTORY" >> log')
    tutti("run", "-n", 2, "--share-gpu", "--", *words, status=status, PATH=f"{control.parent}:/usr/bin:/bin")
    first, folder, last, same_folder = Path("log").read_text().split()
    assert (first, last, same_folder) == ("-d", "quit", folder) and not os.path.exists(folder)


def slow_mps():
    """Its daemon ends some time after `quit` has returned, and leaves a server that ends later still."""
    daemon = 'sh -c \'(eval "$UNTIL_QUIT"; sleep 0.6) & echo $$ $! > pids; eval "$UNTIL_QUIT"; sleep 0.3\' 2>&- &'
    until_quit = "for i in $(seq 3000); do [ -e quit ] && break; sleep 0.01; done"
    body = f"""export UNTIL_QUIT='{until_quit}'
               if [ "$1" = -d ]; then {daemon} until [ -s pids ]; do sleep 0.01; done; else touch quit; fi"""
    return f"{script('bin/nvidia-cuda-mps-control', body).parent}:/usr/bin:/bin"


def listed_mps_processes():
    daemon, server = Path("pids").read_text().split()
    return [pid for pid in (daemon, server) if Path("/proc", pid).exists()]


def test_mps_and_its_server_are_gone_when_the_command_ends(tutti):
    tutti("run", "--share-gpu", "--", "true", PATH=slow_mps(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert listed_mps_processes() == []


def test_mps_does_not_outlive_a_killed_launcher():
    words = [COMMAND, "run", "--share-gpu", "--", "sh", "-c", "echo $CUDA_MPS_PIPE_DIRECTORY; exec sleep 100"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=os.environ | {"PATH": slow_mps()}) as job:
        folder = job.stdout.readline().strip()
        assert len(listed_mps_processes()) == 2
        job.kill()
    eventually(lambda: Path("quit").exists() and not listed_mps_processes())
    os.rmdir(folder)


def test_ranks_that_share_a_gpu_find_mps_and_all_take_gpu_0(tutti):
    control = script("bin/nvidia-cuda-mps-control", 'touch "$CUDA_MPS_PIPE_DIRECTORY/control"')
    show = 'echo $RANK $LOCAL_RANK $(ls "$CUDA_MPS_PIPE_DIRECTORY")'
    result = tutti("run", "-n", 2, "--share-gpu", "--", "sh", "-c", show, PATH=f"{control.parent}:/usr/bin:/bin")
    assert sorted(result.stdout.splitlines()) == ["0 0 control", "1 0 control"]


def test_nothing_runs_if_mps_cannot_start(tutti):
    control = script("bin/nvidia-cuda-mps-control", "exit 1")
    result = tutti("run", "--share-gpu", "--", "/bin/echo", "ran", status=1, PATH=control.parent)
    assert "nvidia-cuda-mps-control" in result.stderr and not result.stdout
