"""What the hub algorithm saves on the links that several GPUs share."""

import pytest
from machine import Machine

SIZE = 16 << 20  # As in machine_test.cpp.
PEER_ACCESS = {"NCCL_P2P_LEVEL": "SYS"}


def loads(run, machine, test, **variables):
    """Each link's bytes, as a multiple of the message's size. Semaphores add less than the rounding."""
    _, traffic = run(machine, "machine-tests", f"Machine.MakesALarge{test}", **variables)
    return {link: round(count / SIZE, 2) for link, count in machine.bytes_on_links(traffic).items()}


def between_sockets(links):
    return [links["between sockets", "cpu0", "cpu1"], links["between sockets", "cpu1", "cpu0"]]


@pytest.mark.parametrize("path", [PEER_ACCESS, {}])
@pytest.mark.parametrize(("test", "shared", "unshared"), [("AllReduce", 2.5, 4), ("AllGather", 0.5, 2)])
def test_what_all_need_crosses_between_sockets_once(run, path, test, shared, unshared):
    machine = Machine("l40s")
    assert between_sockets(loads(run, machine, test, **path)) == [shared, shared]
    assert min(between_sockets(loads(run, machine, test, **path, TUTTI_ALGO="staged"))) >= unshared


def test_a_rank_writes_its_shard_to_host_memory_once(run):
    links = loads(run, Machine("h100", gpus=[f"cpu0/gpu{n}" for n in range(8)]), "AllGather", NCCL_P2P_DISABLE="1")
    assert links["PCIe", "cpu0/gpu3", "cpu0"] == 0.13
    assert links["PCIe", "cpu0", "cpu0/gpu3"] == 0.88


def test_a_bridged_pair_passes_on_over_its_bridge(run):
    links = loads(run, Machine("bridged"), "AllGather", **PEER_ACCESS)
    assert max(load for (kind, _, _), load in links.items() if kind == "PCIe") == 0.25
    assert links["NVLink", "0", "1"] == 0.5


@pytest.mark.parametrize(
    ("machine", "variables"),
    [("l40s", PEER_ACCESS), ("l40s", {}), ("bridged", PEER_ACCESS), ("mixed", PEER_ACCESS), ("mig", {}), ("gh200", {})],
)
def test_every_kind_of_call_keeps_its_bits_when_hubs_are_forced(run, machine, variables):
    run(Machine(machine), "machine-tests", "Machine.RunsCollectives*", TUTTI_ALGO="hub", **variables)


def test_it_ends_with_one_block_resident(run):
    run(Machine("geforce4"), "machine-tests", "*.EveryKernelEnds*", TUTTI_ALGO="hub")


@pytest.mark.parametrize("machine", ["geforce4", "l40s"])
def test_copy_engines_serve_machines_that_use_host_memory(run, machine):
    run(Machine(machine), "api-tests", "*CopyEngine*")


def test_sends_beside_copy_engines_end_with_one_block_resident(run):
    run(Machine("geforce4", one_gpu_a_process=True), "machine-tests", "*.EveryKernelEnds*", TUTTI_COPY_ENGINES="1")


def test_the_waits_of_copy_engines_end_on_a_fault(run):
    run(Machine("geforce2"), "fault-tests", "*CopyEngine*")


def test_copy_engines_carry_sends_between_bridged_pairs_and_kernels_within_them(run):
    _, traffic = run(Machine("bridged"), "api-tests", "CopyEngineSends.CarryALongPipeline")
    assert min(traffic[0, 1], traffic[2, 3]) >= 120 << 20
    assert traffic[1, "cpu0"] + traffic["cpu0", 2] < 1 << 20


def test_init_chooses_copy_engines_where_kernels_store_slowly(run):
    machine = Machine("geforce2", defects=["slow-host-stores"])
    variables = {"NCCL_DEBUG": "INFO", "TUTTI_COPY_ENGINES": ""}
    printed, _ = run(machine, "api-tests", "Processes.MakeEveryCall", flags=["--split=1x2"], **variables)
    assert "uses copy-engine" in printed
