"""What ./dev demo and ./dev wheel ask of their tools, which here only record their arguments."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
REAL_TOOLS = ("bash", "cmp", "dirname", "rm", "sed", "sort", "uname")

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the portable wheel is built on x86-64 only")


class Checkout:
    """The scripts, on a machine that has no other programs than the test gives it."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copy(ROOT / "dev", folder)
        shutil.copytree(ROOT / "packaging", folder / "packaging")
        (folder / "bin").mkdir()
        for name in REAL_TOOLS:
            (folder / "bin" / name).symlink_to(shutil.which(name))
        for path in ("bin/meson", "bin/ninja", ".venv/bin/pip", "build-demo/bench/tutti-bench"):
            self.fake(path)
        self.fake("bin/dpkg-query", "echo installed")

    def fake(self, path, script=""):
        program = self.folder / path
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f'#!/bin/sh\necho "$@" >>"$0.calls"\n{script}\n')
        program.chmod(0o755)

    def arguments(self, path):
        return (self.folder / f"{path}.calls").read_text().splitlines()[-1].split()

    def dev(self, *words):
        environment = {"PATH": str(self.folder / "bin")}
        return subprocess.run([self.folder / "dev", *words], env=environment, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize("nvidia_smi", [None, "echo No devices were found; exit 6", "echo [N/A]"])
def test_the_demo_compiles_no_kernel_without_a_gpu(checkout, nvidia_smi):
    if nvidia_smi:
        checkout.fake("bin/nvidia-smi", nvidia_smi)
    assert checkout.dev("demo", "-e", "4K").returncode == 0
    assert "-Dcuda=disabled" in checkout.arguments("bin/meson")
    assert checkout.arguments("build-demo/bench/tutti-bench") == ["--nthreads", "4", "-e", "4K"]


@pytest.mark.parametrize(
    ("gpus", "archs"), [("9.0 9.0", "90"), ("12.0 8.0 10.3", "80,103,120"), ("8.9 7.5", "75,89,89-virtual")]
)
def test_the_demo_compiles_kernels_only_for_the_gpus_that_are_present(checkout, gpus, archs):
    checkout.fake("bin/nvidia-smi", f"printf '%s\\n' {gpus}")
    assert checkout.dev("demo").returncode == 0
    assert {"-Dcuda=auto", f"-Dgpu_archs={archs}"} <= set(checkout.arguments("bin/meson"))


def test_a_build_inherits_no_option_from_the_demo(checkout):
    assert checkout.dev("demo").returncode == 0
    assert "build" not in checkout.arguments("bin/meson") + checkout.arguments("bin/ninja")
    assert checkout.dev("build").returncode == 0
    assert checkout.arguments("bin/meson") == ["setup", "build"]


@on_x86
def test_the_wheel_asks_for_micromamba_and_says_where_to_get_it(checkout):
    result = checkout.dev("wheel")
    assert result.returncode == 1
    assert "needs micromamba" in result.stderr and "https://" in result.stderr
    assert "not found" not in result.stderr


@on_x86
def test_the_wheel_takes_its_toolchain_from_conda_forge_alone_and_stops_without_it(checkout):
    checkout.fake("bin/micromamba", "exit 3")
    assert checkout.dev("wheel").returncode == 3
    words = checkout.arguments("bin/micromamba")
    assert "--override-channels" in words
    assert [words[at + 1] for at, word in enumerate(words) if word == "--channel"] == ["conda-forge"]
    assert "::" not in (ROOT / "packaging/toolchain.txt").read_text()  # That is how a line names its own channel.


def test_the_changelog_starts_with_this_version():
    headings = [line for line in (ROOT / "CHANGELOG.md").read_text().splitlines() if line.startswith("## ")]
    assert headings[0] == f"## {(ROOT / 'VERSION').read_text().strip()}"
