"""The multicast kernels' PTX and sm_90 machine code, which the stand-in driver does not run."""

import os
import re
import subprocess
from importlib.metadata import distribution

import pytest
from conftest import BUILD

LOADS = {
    "bf16": ("add.acc::f32.v4.bf16x2", "F32ADD.BF16x8"),
    "f16": ("add.acc::f32.v4.f16x2", "F32ADD.F16x8"),
    "f32": ("add.v4.f32", "ADD.F32x4"),
}


def code_of(kernel, flag, heading):
    tool = next(file.locate() for file in distribution("nvidia-cuda-cuobjdump").files if file.name == "cuobjdump")
    environment = os.environ | {"PATH": str(tool.parent)}  # It runs nvdisasm.
    parts = sorted(BUILD.glob("src/algos/multicast*.fatbin"))
    listings = (
        subprocess.check_output([tool, flag, "-arch", "sm_90", part], env=environment, text=True) for part in parts
    )
    kernels = re.split(f"{heading} ncclTuttiKernel_", "".join(listings))
    (code,) = (code for code in kernels if re.match(rf"{kernel}\b", code))
    return code


@pytest.mark.parametrize("form", ["staged", "direct"])
@pytest.mark.parametrize("variant", [*LOADS, "copy"])
def test_each_kernel_has_its_instructions_and_fences(form, variant):
    ptx = code_of(f"{form}_nvls_{variant}", "-ptx", r"\.entry")
    machine_code = code_of(f"{form}_nvls_{variant}", "-sass", "Function :")
    ptx_loads, machine_loads = ({name} for name in LOADS[variant]) if variant in LOADS else (set(), set())
    assert set(re.findall(r"multimem\.ld_reduce\.relaxed\.sys\.global\.(\S+)", ptx)) == ptx_loads
    assert set(re.findall(r"LDGMC\.E\.(\S+)\.RN\.STRONG\.SYS", machine_code)) == machine_loads
    assert "multimem.st.relaxed.sys.global.v4.f32" in ptx and "STG.E.128.STRONG.SYS" in machine_code

    assert "st.release.sys" in ptx and "ld.acquire.sys" in ptx and "MEMBAR.ALL.SYS" in machine_code
    fences = re.findall(r"fence\.proxy\.alias;", ptx)
    assert len(fences) == machine_code.count("MEMBAR.SC.SYS") >= 2
