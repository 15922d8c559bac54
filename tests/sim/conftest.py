import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["TUTTI_TEST_BUILD"])


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("NCCL_", "TUTTI_")) and not name.startswith("TUTTI_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def run():
    """Runs some of a program's tests on a machine, and gives what they printed and the bytes that they moved."""

    def run(machine, program, tests="*", passes=True, as_released=True, flags=(), **variables):
        command = [BUILD / "tests/sim" / program, f"--gtest_filter={tests}", *flags]
        if "rules" not in program:
            command.append("--seconds=120")
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process, traffic = machine.run(BUILD, command, variables, as_released, **options)
        assert (process.returncode == 0) == passes, process.stdout
        assert "[ RUN " in process.stdout and not ("rules" in program and "SKIPPED" in process.stdout), process.stdout
        return process.stdout, traffic

    return run
