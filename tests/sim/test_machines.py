"""The library on each simulated machine, and the table of them in docs/machines.md."""

import itertools
import os
import re
from collections import Counter

import pytest
from machine import HERE, Machine

NAMES = ["h100", "b200", "h100-hidden", "b200-hidden", "a100", "l40s", "bridged", "geforce2", "geforce4", "t4", "mig"]
NAMES += ["mixed", "gh200", "vanishing"]
MESSAGE_BYTES = 16 << 20  # As in machine_test.cpp.
PAGE = HERE.parents[1] / "docs/machines.md"


def test_every_machine_file_is_listed():
    assert {file.stem for file in HERE.glob("machines/*.json")} == {
        *NAMES,
        "nvl72",
        "two-domains",
    }  # See test_nvswitch.py.


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_call_works_and_only_a_defect_gives_a_warning(run, name):
    machine = Machine(name)
    output, _ = run(machine, "machine-tests", "*.RunsCollectives*:*.OneThread*:*.Suspends*")
    assert ("tutti:" in output) == bool(machine.defects), output


@pytest.mark.parametrize("name", ["h100", "l40s", "bridged", "geforce2", "vanishing"])
def test_processes_that_see_all_gpus_work(run, name):
    run(Machine(name), "machine-tests", "*.RunsThemInProcesses*")


@pytest.mark.parametrize(
    ("name", "tests"),
    [
        ("h100", "Graphs.*:Streams.*:Groups.*:Windows.Are*:Windows.A*Freed*:Layouts.Unequal*:Layouts.AHostWithMore*"),
        ("bridged", "Graphs.*:Streams.*:Split.*:Shrink.*:Layouts.RanksInterleaved*"),
    ],
)
def test_the_api_tests_that_need_a_gpu_pass_with_ranks_dealt_over_all(run, name, tests):
    run(Machine(name), "api-tests", f"{tests}-*.ReplayWithNewData*:*.AHundredLive*")


@pytest.mark.parametrize(("name", "flags"), [("h100", []), ("a100", ["--split=2x2"])])
def test_nvidias_device_code_works_on_gpu_memory(run, name, flags):
    run(
        Machine(name),
        "device-api-tests",
        "*/2_28_9:*/2_32_7:DeviceApi.*:GinLoad.*:GpuDirect.*:*.ADeadPeer*-*Multimem.*",
        flags=flags,
    )


def test_multitree_works_with_the_blocks_and_warps_of_a_gpu(run):
    run(Machine("h100"), "api-tests", "LayoutsOfTrees.Unequal*:LayoutsOfTrees.TakeTurns*")


def test_large_puts_to_another_host_take_the_data_path(run):
    output, _ = run(Machine("h100"), "machine-tests", "*.PutsToTheWindow*", NCCL_DEBUG="INFO")
    assert output.count("large puts are staged through host memory and the network") == 2


def test_a_put_to_another_host_fails_once_the_window_is_gone(run):
    run(Machine("h100"), "machine-tests", "*.AStagedPutToADeregistered*")


def test_a_program_that_polls_for_errors_sees_a_fault_before_its_kernels_end(run):
    run(Machine("gh200"), "machine-tests", "*.AFaultEndsNoKernel*:*.FinalizeEnds*")


def test_threads_that_share_a_gpu_take_turns_to_use_a_stream_first(run):
    run(Machine("h100", gpus=["cpu0/gpu0"]), "machine-tests", "*.ThreadsTakeTurns*")


def test_a_group_of_sends_and_collectives_needs_room_for_two_blocks(run):
    run(Machine("gh200"), "machine-tests", "*.AMixedGroupEnds*")


def test_counters_wrap_with_the_blocks_and_warps_of_a_gpu(run):
    run(Machine("h100"), "../comm/engine-tests")


def ring_traffic(machine, traffic):
    """What one ring would move, in the GPUs' order and over the paths that `traffic` took."""
    ranks = len(machine.gpus)
    ring = Counter()
    for rank in range(ranks):
        after = (rank + 1) % ranks
        stops = [rank, after] if traffic[rank, after] else [rank, f"cpu{machine.gpus[after].node}", after]
        ring.update(dict.fromkeys(itertools.pairwise(stops), 2 * MESSAGE_BYTES * (ranks - 1) // ranks))
    return ring


def busiest_link(machine, traffic):
    links = machine.bytes_on_links(traffic)
    load, kind = max((round(count / MESSAGE_BYTES, 2), kind) for (kind, _, _), count in links.items())
    return f"{load:.2f} *S*, {kind}"


def table_row(run, name):
    machine = Machine(name)
    output, traffic = run(machine, "machine-tests", "Machine.MakesALargeAllReduce", NCCL_DEBUG="INFO")
    paths = ", ".join(f"{kind} ({pairs})" for kind, pairs in sorted(Counter(machine.paths(traffic).values()).items()))
    (choice,) = set(re.findall(r"uses (\S+) on (\d+) blocks", output))
    cells = [f"`{name}`", machine.title, paths, f"`{choice[0]}`", choice[1], busiest_link(machine, traffic)]
    return "| " + " | ".join([*cells, busiest_link(machine, ring_traffic(machine, traffic))]) + " |\n"


def test_the_table_in_the_docs_is_what_the_machines_do(run):
    """With TUTTI_TEST_REWRITE=1 in the environment, this writes the table."""
    page = PAGE.read_text()
    written = re.search(r"^\| File \| Machine .*\n\|.*\n((?:\|.*\n)*)", page, re.MULTILINE)
    rows = "".join(table_row(run, name) for name in NAMES)
    if os.environ.get("TUTTI_TEST_REWRITE"):
        PAGE.write_text(page[: written.start(1)] + rows + page[written.end(1) :])
    else:
        assert written[1] == rows
