"""Each way to install gives a library that runs a job, far from the sources and the build."""

import importlib.metadata
import os
import re
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = (ROOT / "VERSION").read_text().strip()
PROGRAM = ROOT / "tests/cli/ranks.c"
CLEAN = {"PATH": "/usr/bin:/bin", "TUTTI_BACKEND": "host", "NCCL_SOCKET_IFNAME": "lo"}


def run(*words, cwd, env=CLEAN, **variables):
    environment = {**env, **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def check_command(prefix, folder):
    """The job is linked with no path to the library, so only the preload can find it."""
    path = f"{prefix}/bin:{CLEAN['PATH']}"
    assert run("tutti", "--version", cwd=folder, PATH=path) == f"tutti {VERSION}"
    library = Path(run("tutti", "path", cwd=folder, PATH=path))
    assert library.is_relative_to(prefix)
    for file in (library, *prefix.rglob("bin/tutti")):
        if file.read_bytes().startswith(b"\x7fELF"):
            assert not re.search(r"R(UN)?PATH|libcud", run("readelf", "-d", file, cwd=folder))
    (header,) = prefix.rglob("nccl.h")
    run("cc", f"-I{header.parent}", PROGRAM, library, "-o", "ranks", cwd=folder)
    assert run("tutti", "run", "-n", 2, "--", "./ranks", cwd=folder, PATH=path) == "sum 3\nsum 3"
    run("tutti", "bench", "--max-bytes", "1K", "--plot", "plot.svg", cwd=folder, PATH=path)
    assert (folder / "plot.svg").read_text().startswith("<svg")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The prefix that `meson install` fills, moved to where the build never expected it."""
    stage = tmp_path_factory.mktemp("stage")
    build = os.environ["TUTTI_TEST_BUILD"]
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage, cwd=stage, env=os.environ)
    (command,) = stage.rglob("bin/tutti")
    return command.parents[1].rename(stage / "moved")


def test_meson_install_runs_a_job(installed, tmp_path):
    check_command(installed, tmp_path)


def test_meson_install_shadows_nothing_of_nccls(installed):
    nccls = list(installed.rglob("*nccl*"))
    assert {file.name for file in nccls} == {"nccl.h", "libnccl.so", "libnccl.so.2"}
    assert {file.parent.name for file in nccls} == {"tutti"}


def check_relinked(program, folder):
    """It must get Tutti even when LD_LIBRARY_PATH leads to another libnccl.so.2."""
    (folder / "libnccl.so.2").write_text("not a library")
    assert run(program, cwd=folder, LD_LIBRARY_PATH=folder) == "sum 1"


def test_a_program_relinks_with_pkg_config(installed, tmp_path):
    (description,) = installed.rglob("tutti.pc")
    assert run("pkg-config", "--modversion", "tutti", cwd=tmp_path, PKG_CONFIG_PATH=description.parent) == VERSION
    command = f"cc {PROGRAM} $(pkg-config --cflags --libs tutti) -o ranks"
    run("sh", "-c", command, cwd=tmp_path, PKG_CONFIG_PATH=description.parent)
    check_relinked("./ranks", tmp_path)


def test_a_program_relinks_with_cmake(installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.18)
        project(ranks C)
        find_package(Tutti {VERSION} EXACT REQUIRED)
        add_executable(ranks {PROGRAM})
        target_link_libraries(ranks Tutti::nccl)""")
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    check_relinked("build/ranks", tmp_path)


def pip_install(environment, *words):
    """Into a new environment. It borrows pip and the build tools from ours, and so needs no network."""
    run(sys.executable, "-m", "venv", "--without-pip", environment, cwd=environment.parent)
    install = [environment / "bin/python", "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    run(*install, *words, cwd=environment, env=os.environ, PYTHONPATH=":".join(site.getsitepackages()))


def check_package(environment, folder):
    check_command(environment, folder)
    probe = "import importlib.metadata as m, os, tutti; print(m.version('tutti'), os.listdir(tutti.include_path()))"
    answer = run(environment / "bin/python", "-c", probe, cwd=folder)
    assert answer.startswith(f"{VERSION} ") and "'nccl.h'" in answer and "'tutti'" in answer
    job = "import tutti\nwith tutti.init() as comm: comm.barrier(); print(comm.size)"
    command = [environment / "bin/tutti", "run", "-n", 2, "--", environment / "bin/python", "-c", job]
    assert run(*command, cwd=folder).split() == ["2", "2"]
    ignored = run(environment / "bin/tutti", "run", "--", "grep", "SigIgn", "/proc/self/status", cwd=folder)
    assert ignored == run("grep", "SigIgn", "/proc/self/status", cwd=folder)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """A folder with an environment installed from a repository that is now gone, and the wheel that pip cached."""
    folder = tmp_path_factory.mktemp("pip")
    repository = folder / "repository"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    commit = "git init -q && git add -A && git -c user.name=test -c user.email= commit -qm Test && git rev-parse HEAD"
    source = f"git+file://{repository}@{run('sh', '-c', commit, cwd=repository)}"
    # Before 23.1, pip keeps only the last of these.
    cheaply = ["--config-settings=setup-args=-Doptimization=0", "--config-settings=setup-args=-Dcuda=disabled"]
    pip_install(folder / "environment", "--cache-dir", folder / "cache", *cheaply, source)
    shutil.rmtree(repository)
    return folder


def test_pip_install_from_git_runs_a_job(from_git, tmp_path):
    check_package(from_git / "environment", tmp_path)


def test_the_package_has_its_licence_and_readme(from_git):
    (folder,) = (from_git / "environment").rglob(f"tutti-{VERSION}.dist-info")
    metadata = importlib.metadata.PathDistribution(folder).metadata
    assert metadata["License-Expression"] == "Apache-2.0"
    assert (folder / "licenses/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert metadata["Description-Content-Type"] == "text/markdown"
    assert metadata["Description"].startswith("# Tutti\n")


def test_a_source_install_is_for_its_own_python_and_not_the_stable_abi(from_git):
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert list((from_git / "cache").rglob(f"tutti-{VERSION}-{python}-{python}*.whl"))


def test_pip_install_of_a_wheel_runs_a_job(from_git, tmp_path):
    (wheel,) = (from_git / "cache").rglob(f"tutti-{VERSION}-*.whl")
    pip_install(tmp_path / "my environment", wheel)
    check_package(tmp_path / "my environment", tmp_path)
