import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("on_one_core.py")
CORES = sorted(os.sched_getaffinity(0))[:2]
PRINT_CORES = (sys.executable, "-c", "import os; print(sorted(os.sched_getaffinity(0)))")


def run(folder, *command, inside=0):
    """Starts the command while `inside` others hold a core each."""
    wrapper = ("taskset", "-c", ",".join(map(str, CORES)), sys.executable, SCRIPT, folder)
    return subprocess.run([*wrapper * (inside + 1), *command], capture_output=True, text=True)


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
@pytest.mark.parametrize(("taken", "left"), [(0, slice(0, 1)), (1, slice(1, 2)), (2, slice(0, 2))])
def test_a_command_gets_the_first_free_core_or_else_all(tmp_path, taken, left):
    assert run(tmp_path, *PRINT_CORES, inside=taken).stdout == f"{CORES[left]}\n"


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 77", 77), ("kill -ABRT $$", 134)])
def test_the_outcome_is_passed_on(tmp_path, script, status):
    assert run(tmp_path, "sh", "-c", f"ulimit -c 0; {script}").returncode == status
