"""Each layer includes only those below it, and no two files define the same name."""

import collections
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [
    "base",
    "backend",
    "transport",
    "protocols",
    "algos",
    "plan",
    "watchdog",
    "status",
    "rma",
    "comm",
    "shim",
]  # Lowest first.
DEFINITION = re.compile(
    r"(?:class|struct|union|enum(?: class)?) (?:alignas\S+ )?(\w+) [^;]*?\{|inline [^(=]* (\w+)(?: =|\{|;)"
)


def includes_under(folder):
    files = [file for file in (ROOT / folder).rglob("*") if file.suffix in (".h", ".hpp", ".cpp", ".cu", ".cuh")]
    assert files
    for file in files:
        for included in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.MULTILINE):
            yield str(file.relative_to(ROOT)), included


def layer_of(included):
    """A path that climbs could reach any layer, so it counts as above them all."""
    first = included.split("/")[0]
    return LAYERS.index(first) if first in LAYERS else len(LAYERS) if first in ("..", "cli", "bench") else -1


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_nothing_above_it(layer):
    assert [pair for pair in includes_under(f"src/{layer}") if layer_of(pair[1]) > LAYERS.index(layer)] == []


def test_public_headers_include_no_private_one():
    assert [pair for pair in includes_under("include") if layer_of(pair[1]) >= 0] == []


def test_the_benchmark_borrows_only_string_formatting():
    private = {included for _, included in includes_under("bench") if 0 <= layer_of(included) < len(LAYERS)}
    assert private == {"base/text.hpp"}


@pytest.mark.parametrize("layer", sorted(set(LAYERS) - {"backend"}))
def test_only_the_backend_calls_cuda(layer):
    cuda = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h")
    assert [pair for pair in includes_under(f"src/{layer}") if pair[1] in cuda] == []


def shared_definitions(path):
    """The types and inline variables that the linker sees, with their namespaces, which are never indented."""
    namespaces = []
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"(?:inline )?namespace (\S*) ?\{", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINITION.match(line)) and all(namespaces):
            yield "::".join([*namespaces, defined[1] or defined[2]])


def test_no_two_files_define_one_name():
    """The linker would silently keep one type's inline members, such as its destructor, for both."""
    files = collections.defaultdict(set)
    for folder in ("src", "include", "bench"):
        for path in (ROOT / folder).rglob("*.[ch]pp"):
            for name in shared_definitions(path):
                files[name].add(str(path.relative_to(ROOT)))
    assert files["tutti::Engine"] == {"src/comm/engine.hpp"} and files["tutti::kMostBytes"]
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
