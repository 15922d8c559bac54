import os
import subprocess

import pytest

COMMAND = os.environ["TUTTI_TEST_COMMAND"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Each test starts in a folder of its own, on the host backend, with none of the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("NCCL_", "TUTTI_", "CUDA_MPS_", "LD_")) and not name.startswith("TUTTI_TEST_"):
            monkeypatch.delenv(name)
    for name, value in {
        "TUTTI_BACKEND": "host",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_RAS_ENABLE": "0",
        "HOME": str(tmp_path),
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def tutti():
    """Runs the command, and checks its exit status. Keywords in capitals are variables."""

    def run(*words, status=0, before=(), **keywords):
        variables = {name: str(keywords.pop(name)) for name in list(keywords) if name.isupper()}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 120} | keywords
        result = subprocess.run([*before, COMMAND, *map(str, words)], env=os.environ | variables, **options)
        assert result.returncode == status, (result.stdout, result.stderr)
        return result

    return run


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """ranks.c, linked against a libnccl.so.2 that the loader cannot find, so it starts only under a preload."""
    path = tmp_path_factory.mktemp("program") / "ranks"
    here = os.path.dirname(__file__)
    library = os.environ["TUTTI_TEST_LIBRARY"]
    subprocess.run(["cc", f"-I{here}/../../include", f"{here}/ranks.c", library, "-o", path], check=True)
    return path
