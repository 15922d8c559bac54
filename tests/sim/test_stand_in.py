"""The stand-in driver itself: it must refuse what the real one refuses, and count what kernels move."""

import pytest
from machine import Machine


def small_machine():
    """As link_rules_test.cpp describes it. GPUs of different architectures have no peer access."""
    return Machine(
        "bridged", gpus=["cpu0/gpu0", "cpu0/gpu1", "cpu1/switch0/gpu2", {"at": "cpu1/gpu3", "architecture": 89}]
    )


def test_it_keeps_the_rules_that_the_real_driver_is_tested_for(run):
    run(Machine("h100"), "driver-rules-tests", as_released=False)


def test_an_old_driver_lacks_new_symbols(run):
    run(Machine("a100"), "driver-rules-tests", "Symbols.*")


def test_it_catches_each_planted_fault(run):
    run(small_machine(), "link-rules-tests", "Rules.*")
    run(Machine("nvl72", gpus=["cpu0/gpu0"], domains=[2, 1]), "link-rules-tests", "SwitchRules.*")


def test_it_counts_the_bytes_on_each_link(run):
    machine = small_machine()
    _, traffic = run(machine, "link-rules-tests", "*.MovesARowOverEachLink")
    assert traffic == {(0, 1): 3 * 512, (0, "cpu0"): 2 * 512, (2, 0): 512}
    assert machine.bytes_on_links(traffic) == {
        ("NVLink", "0", "1"): 3 * 512,
        ("PCIe", "cpu0/gpu0", "cpu0"): 2 * 512,
        ("PCIe", "cpu1/switch0/gpu2", "cpu1/switch0"): 512,
        ("PCIe", "cpu1/switch0", "cpu1"): 512,
        ("between sockets", "cpu1", "cpu0"): 512,
        ("PCIe", "cpu0", "cpu0/gpu0"): 512,
    }


def test_a_misspelt_defect_is_refused():
    with pytest.raises(ValueError, match="no-nvlm"):
        Machine("h100", defects=["no-nvlm"])
