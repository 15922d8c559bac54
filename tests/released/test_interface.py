"""What was compiled against release a5f4843 keeps working: its layouts, its symbols, and a client built for it."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LIBRARY = Path(os.environ["TUTTI_TEST_LIBRARY"]).resolve()
RELEASE = "a5f4843b38342b7ca2cc70c3951977115a161073"
COMPILER = ["g++", "-std=c++20", "-DTUTTI_NO_CUDA_HEADERS"]


def compile_layouts(include):
    words = [*COMPILER, f"-I{include}", "-fsyntax-only", HERE / "layouts.cpp"]
    return subprocess.run(words, capture_output=True, text=True)


def test_public_structures_and_constants_are_as_released():
    result = compile_layouts(ROOT / "include")
    assert result.returncode == 0, result.stderr


def test_a_moved_field_is_noticed(tmp_path):
    header = shutil.copytree(ROOT / "include", tmp_path / "include") / "tutti/layout.h"
    header.write_text(header.read_text().replace("int ranks;", "").replace("int hosts;", "int hosts, ranks;"))
    assert "tuttiLayout_t::ranks has moved" in compile_layouts(tmp_path / "include").stderr


def test_every_released_symbol_is_still_exported():
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--format=posix", LIBRARY], text=True)
    exported = {line.split()[0] for line in listing.splitlines()}
    assert set((HERE / "symbols.txt").read_text().split()) - exported == set()


def released_headers(folder):
    git = ["git", "-C", ROOT]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", RELEASE], capture_output=True).returncode:
        pytest.skip(
            f"the headers of release {RELEASE[:7]} come from git history, which this copy lacks. "
            "Run `git fetch --unshallow` in a shallow clone, or use a clone instead of a source archive"
        )
    archive = subprocess.check_output([*git, "archive", RELEASE, "include"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "include"


def run_client(client, hosts):
    """Starts a rank for each letter of `hosts`, and returns each one's status and errors."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NCCL_", "TUTTI_", "LD_"))}
    common = inherited | {"TUTTI_BACKEND": "host", "NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with ExitStack() as stack:
        ranks = []
        for rank, host in enumerate(hosts):
            words = ["timeout", "100", client, str(rank), str(len(hosts))]
            ranks.append(stack.enter_context(subprocess.Popen(words, env=common | {"NCCL_HOSTID": host}, **pipes)))
        unique_id = ranks[0].stdout.read(128)
        for process in ranks[1:]:
            os.write(process.stdin.fileno(), unique_id)
        errors = [process.communicate()[1].decode() for process in ranks]
    return [process.returncode for process in ranks], "".join(errors)


def test_a_client_built_against_the_released_headers_runs(tmp_path):
    client = tmp_path / "client"
    link = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-Wl,-z,now"]
    subprocess.run([*COMPILER, f"-I{released_headers(tmp_path)}", HERE / "client.cpp", *link, "-o", client], check=True)
    for hosts in ("aaaa", "aabb"):
        statuses, errors = run_client(client, hosts)
        assert statuses == [0, 0, 0, 0], f"on hosts {hosts}: {errors}"
