"""include/nccl.h against NVIDIA's: one probe, written from their header, must print the same with either."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OURS = ROOT / "include"
THEIRS = ROOT / ".cache/nccl-headers/2.32.7"
NVCC = shutil.which("nvcc")
CUDA = Path(NVCC).resolve().parents[1] / "include" if NVCC else None
needs_oracle = pytest.mark.skipif(not THEIRS.is_dir(), reason="NVIDIA's header is absent; ./dev test fetches it")
needs_cuda = pytest.mark.skipif(not CUDA, reason="there is no CUDA toolkit")

# The include guard, and a helper that NVIDIA's header uses to size an enumeration.
OWN_VALUES = {"NCCL_H_", "ncclNumOps_dummy"}

PRELUDE = """
#include <cstddef>
#include <iostream>
#include <typeinfo>
template <class T> void show(const char* name, T value) {
  if constexpr (std::is_null_pointer_v<T> || std::is_pointer_v<T>) std::cout << name << (value ? " 1\\n" : " 0\\n");
  else if constexpr (std::is_scalar_v<T>) std::cout << name << ' ' << +value << '\\n';
}
#define TYPE(x) std::cout << #x " " << typeid(decltype(x)).name() << '\\n';
#define VALUE(x) show(#x, x);
"""


def text_of(header):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(), flags=re.DOTALL)


def probe_structure(name, body, header):
    flat = re.sub(r"\{[^{}]*\}", "", body)
    fields = re.findall(r"(\w+)(?:\[\w+\])?;", flat)
    lines = [f"VALUE(sizeof({name})) VALUE(alignof({name}))"]
    lines += [f"VALUE(offsetof({name}, {field})) VALUE(sizeof({name}::{field}))" for field in fields]
    lines += [f"TYPE({name}::{field})" for field in fields if not re.search(rf"\}}\s*{field};", body)]
    if initializer := re.search(rf"#define (\w+_INITIALIZER)[\s\\{{]*sizeof\({name}\)", header):
        lines += [f"{{ const {name} fresh = {initializer[1]};"]
        lines += [*(f"VALUE(fresh.{field})" for field in fields), "}"]
    return lines


def probe_header(header):
    values = re.findall(r"#define (NCCL_\w+) +[^ {\n]", header)
    for body in re.findall(r"typedef enum\s*\{(.*?)\}", header, re.DOTALL):
        values += re.findall(r"(\w+)\s*=", body)
    lines = [f"VALUE({name})" for name in values if name not in OWN_VALUES]
    lines += [
        f"TYPE({name})"
        for name in re.findall(r"^(?:ncclResult_t|const char\*|void) +(p?nccl\w+)\(", header, re.MULTILINE)
    ]
    for body, name in re.findall(r"^typedef struct[ \w]*\{(.*?)(?:^| )\} (nccl\w+);", header, re.DOTALL | re.MULTILINE):
        lines += probe_structure(name, body, header)
    return [*lines, "VALUE(NCCL_VERSION(2, 8, 4)) VALUE(NCCL_VERSION(2, 30, 7))"]


def printed(folder, headers, lines, includes):
    includes_text = "".join(f"#include <{header}>\n" for header in headers)
    (folder / "probe.cpp").write_text(includes_text + PRELUDE + "int main() {\n" + "\n".join(lines) + "\n}\n")
    subprocess.run(["g++", "-std=c++17", *(f"-I{path}" for path in includes), "probe.cpp"], cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], text=True).splitlines()


@needs_oracle
def test_signatures_values_and_layouts_are_nvidias(tmp_path):
    lines = probe_header(text_of(THEIRS / "nccl.h"))
    theirs = printed(tmp_path, ["nccl.h"], lines, [THEIRS, Path(__file__).parent / "cuda_stubs"])
    assert {"sizeof(ncclConfig_t) 120", "ncclFloat8e5m2 11", "fresh.forceAlgSelection 1"} <= set(theirs)
    assert sum(line.startswith("pnccl") for line in theirs) > 70
    assert printed(tmp_path, ["nccl.h"], lines, [OURS]) == theirs


@needs_oracle
@needs_cuda
def test_communicator_properties_are_nvidias(tmp_path):
    header = text_of(THEIRS / "nccl_device/host.h")
    body = re.search(r"typedef struct ncclCommProperties \{(.*?)\}", header, re.DOTALL)[1]
    lines = [*probe_structure("ncclCommProperties_t", body, header), "TYPE(ncclCommQueryProperties)"]
    theirs = printed(tmp_path, ["nccl.h", "nccl_device.h"], lines, [THEIRS, CUDA])
    assert "offsetof(ncclCommProperties_t, nRanks) 20" in theirs
    assert printed(tmp_path, ["nccl.h"], lines, [OURS]) == theirs


def compiles(language, source, *flags):
    standard = {"c": "-std=c11", "c++": "-std=c++11"}[language]
    command = [
        "gcc",
        "-x",
        language,
        standard,
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        f"-I{OURS}",
        *flags,
        "-",
    ]
    return subprocess.run(command, input=source, text=True, check=False).returncode == 0


@pytest.mark.parametrize("language", ["c", "c++"])
def test_it_compiles_without_cuda(language):
    source = "#include <nccl.h>\nncclConfig_t config = NCCL_CONFIG_INITIALIZER;\n"
    assert compiles(language, source, "-DTUTTI_NO_CUDA_HEADERS", "-pedantic")


@needs_cuda
@pytest.mark.parametrize("order", [("nccl.h", "cuda_runtime.h"), ("cuda_runtime.h", "nccl.h")])
def test_it_compiles_beside_cuda_in_either_order(order):
    source = "".join(f"#include <{header}>\n" for header in order)
    assert compiles("c", source, "-isystem", CUDA, "-DTUTTI_NO_CUDA_HEADERS")
    assert compiles("c++", source + "__half as_nvidias_header_gives;\n", "-isystem", CUDA)
