"""libnccl.so.2 as the loader sees it."""

import os
import re
import subprocess
from pathlib import Path

LIBRARY = os.environ["TUTTI_TEST_LIBRARY"]
NCCL_SYMBOLS = set((Path(__file__).parent / "nccl-2.32-symbols.txt").read_text().split())


def dynamic_entries(tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", subprocess.check_output(["readelf", "-d", LIBRARY], text=True))


def symbols(*flags):
    listing = subprocess.check_output(["nm", "--dynamic", "--demangle", *flags, LIBRARY], text=True)
    return {line[19:] for line in listing.splitlines()}


def test_it_exports_nccls_names_and_otherwise_only_tuttis():
    assert {name for name in symbols("--defined-only") if not name.startswith("tutti")} == NCCL_SYMBOLS


def test_its_own_calls_cannot_reach_another_nccl():
    relocations = subprocess.check_output(["readelf", "--relocs", "--wide", LIBRARY], text=True)
    assert re.findall(r" p?nccl\w+", relocations) == []


def test_its_soname_is_nccls():
    assert dynamic_entries("SONAME") == ["libnccl.so.2"]


def test_it_needs_only_the_c_library():
    needed = dynamic_entries("NEEDED")
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.match(r"(lib(c|m|dl|rt|pthread)\.so|ld-linux)", name)] == []


def test_it_is_at_most_30_megabytes_stripped(tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "stripped", LIBRARY], check=True)
    assert (tmp_path / "stripped").stat().st_size <= 30_000_000


def test_preloading_it_starts_no_thread_and_opens_nothing():
    def state(**variables):
        environment = os.environ | variables
        return subprocess.check_output(
            ["sh", "-c", "echo /proc/self/fd/*; set -- /proc/self/task/*; echo $#"],
            env=environment,
            stderr=subprocess.STDOUT,
        )

    assert state(LD_PRELOAD=LIBRARY, NCCL_DEBUG="INFO") == state()
