"""Multicast and multi-node NVLink, judged by what the library prints and the bytes it moves."""

import re
import shutil
import subprocess

import pytest
from conftest import BUILD
from machine import Machine

MIB = 1 << 20
BOTH = {"TUTTI_SWITCH_REDUCE": "1", "TUTTI_MULTICAST": "1"}
FORCED = BOTH | {"TUTTI_ALGO": "nvls"}
EVERYTHING = "Machine.RunsCollectives*"  # It checks the usual bits.
STATUS_BYTES = 4096  # That a rank's kernels may write to host memory, to report their progress.


def four_gpus(**changes):
    return Machine("h100", gpus=[f"cpu0/gpu{number}" for number in range(4)], **changes)


def small_domain(**changes):
    return Machine("nvl72", **{"gpus": ["cpu0/gpu0", "cpu1/gpu1"], "domains": [3]} | changes)


def through_the_switch(traffic):
    return sum(count for ends, count in traffic.items() if "switch" in ends)


def through_host_memory(traffic):
    """The network here is TCP, so all that kernels send over it passes through host memory."""
    return sum(count for ends, count in traffic.items() if any("cpu" in str(end) for end in ends))


def between_hosts(machine, traffic):
    gpus = machine.gpus
    pairs = (ends for ends in traffic if all(isinstance(end, int) for end in ends))
    return {(one, other): traffic[one, other] for one, other in pairs if gpus[one].host != gpus[other].host}


def test_the_switch_does_each_call_that_it_can_and_all_ranks_get_the_same_bits(run):
    output, traffic = run(Machine("h100"), "machine-tests", "Switch.DoesEvery*:Switch.Gives*:Switch.Needs*", **FORCED)
    assert "tutti:" not in output and through_the_switch(traffic) > 100 * MIB


@pytest.mark.parametrize(
    "machine", [four_gpus(one_gpu_a_process=True), Machine("h100", gpus=["cpu0/a", "cpu0/b", "cpu1/c"])]
)
def test_it_does_them_for_fewer_ranks_in_processes(run, machine):
    assert through_the_switch(run(machine, "machine-tests", "Switch.DoesThemInProcesses", **FORCED)[1]) > 10 * MIB


def test_no_kernel_touches_the_memory_of_a_rank_that_has_left(run):
    run(four_gpus(), "machine-tests", "Switch.IsNotUsedOnce*:Switch.LetsARankLeave*", **FORCED)


@pytest.mark.parametrize("test", ["Switch.MakesALargeAllReduce", "Switch.MakesALargeAllReduceInAWindow"])
def test_a_large_all_reduce_puts_little_more_than_its_size_on_each_link(run, test):
    machine = Machine("h100")
    without, with_it = (
        machine.bytes_on_links(run(machine, "machine-tests", test, **variables)[1]) for variables in ({}, FORCED)
    )
    assert max(without.values()) >= 1.75 * 16 * MIB
    assert 16 * MIB < max(with_it.values()) <= 1.15 * 16 * MIB


def test_multicast_alone_changes_no_bit(run):
    output, traffic = run(four_gpus(), "machine-tests", EVERYTHING, TUTTI_MULTICAST="1", TUTTI_ALGO="nvls")
    assert "tutti:" not in output and through_the_switch(traffic) > MIB


@pytest.mark.parametrize(
    ("machine", "variables"),
    [
        (four_gpus(), {"TUTTI_ALGO": "nvls", "NCCL_NVLS_ENABLE": "1"}),
        (four_gpus(), FORCED | {"NCCL_NVLS_ENABLE": "0"}),
        (four_gpus(), FORCED | {"NCCL_P2P_DISABLE": "1"}),
        (four_gpus(cuda="12.0"), FORCED),
        (Machine("gh200"), FORCED),
    ],
)
def test_the_switch_is_left_alone_unless_it_is_there_and_asked_for(run, machine, variables):
    output, traffic = run(machine, "machine-tests", EVERYTHING, **variables)
    assert "tutti:" not in output and through_the_switch(traffic) == 0


def test_ranks_that_share_a_gpu_do_without_it(run):
    output, traffic = run(
        Machine("h100", gpus=["cpu0/gpu0"]), "api-tests", "Graphs.*-*.ReplayWithNew*:*.AHundred*", **FORCED
    )
    assert "multicast" not in output and through_the_switch(traffic) == 0


@pytest.mark.parametrize(
    ("defect", "words"),
    [
        ("no-multicast-objects", "rank 0 .*create a multicast object"),
        ("multicast-join-fails@5", "rank 5 .*add the GPU"),
        ("multicast-bind-fails@5", "rank 5 .*bind"),
        ("switch-drops-a-term@5", "rank 5 .*sum of float32 differs"),
        ("multicast-stores-vanish@5", "rank 5 .*did not arrive"),
    ],
)
def test_if_multicast_fails_on_one_rank_all_do_without_and_one_warning_says_why(run, defect, words):
    output, _ = run(Machine("h100", defects=[defect]), "machine-tests", EVERYTHING, **FORCED)
    assert output.count("tutti:") == 1 and re.search(f"{words}.*without multicast.*Fabric Manager", output), output


def test_a_window_that_one_rank_cannot_bind_is_staged_by_all(run):
    output, _ = run(four_gpus(defects=["window-bind-fails@2"]), "machine-tests", "Switch.DoesEvery*", **FORCED)
    assert output.count("tutti:") == 1 and re.search("no multimem pointer.*rank 2", output), output


def test_no_payload_touches_the_network_in_a_rack(run):
    machine = Machine("nvl72")
    output, traffic = run(machine, "machine-tests", "Domain.Carries*")
    assert "tutti:" not in output and through_host_memory(traffic) < 72 * STATUS_BYTES
    assert all(traffic[gpu, (gpu + 4) % 72] >= MIB and traffic[gpu, (gpu + 1) % 72] >= 20_000 for gpu in range(72))


def test_one_host_without_imex_sends_a_whole_rack_to_the_network(run):
    machine = Machine("nvl72", defects=["no-imex@41"])
    output, traffic = run(machine, "machine-tests", "Domain.Carries*")
    assert output.count("tutti:") == 1 and re.search("rank 41 .*nvidia-imex", output), output
    assert not between_hosts(machine, traffic) and through_host_memory(traffic) > 72 * MIB


@pytest.mark.parametrize("changes", [{}, {"one_gpu_a_process": True}, {"gpus": ["cpu0/gpu0"], "domains": [9]}])
def test_every_kind_of_call_works_within_a_domain(run, changes):
    machine = small_domain(**changes)
    output, traffic = run(machine, "machine-tests", EVERYTHING)
    assert "tutti:" not in output and through_host_memory(traffic) < len(machine.gpus) * 4 * STATUS_BYTES


def test_a_domain_suspends_needs_one_resident_block_and_delivers_what_was_sent(run):
    run(small_domain(), "machine-tests", "*.Suspends*:*.EveryKernelEnds*:Domain.Delivers*")


def test_two_domains_use_nvlink_within_each_and_the_network_between_them(run):
    machine = Machine("two-domains")
    output, traffic = run(machine, "machine-tests", EVERYTHING)
    assert "tutti:" not in output
    crossing = between_hosts(machine, traffic)
    assert set(crossing) == {(one, other) for one in range(16) for other in range(16) if one // 4 ^ other // 4 == 1}
    assert min(crossing.values()) >= 100_000 and through_host_memory(traffic) > 16 * 8 * 100_000


@pytest.mark.parametrize(
    ("defect", "words"),
    [
        ("no-imex@13", "rank 13 .*no fabric handle"),
        ("fabric-import-fails@13", "rank 13 .*no access to rank 8"),
        ("fabric-stores-vanish@13", "rank 13's writes do not arrive"),
    ],
)
def test_if_one_domain_fails_on_one_rank_all_use_the_network_and_one_warning_says_what_to_fix(run, defect, words):
    machine = Machine("two-domains", defects=[defect])
    output, traffic = run(machine, "machine-tests", "Domain.Carries*")
    assert output.count("tutti:") == 1 and re.search(f"{words}.*nvidia-imex", output), output
    assert not between_hosts(machine, traffic)


@pytest.mark.parametrize(("changes", "variables"), [({}, {"NCCL_MNNVL_ENABLE": "0"}), ({"defects": ["no-nvml"]}, {})])
def test_a_domain_that_is_turned_off_or_unknown_uses_the_network_silently(run, changes, variables):
    machine = small_domain(**changes)
    output, traffic = run(machine, "machine-tests", "Domain.Carries*", **variables)
    assert "tutti:" not in output and not between_hosts(machine, traffic) and through_host_memory(traffic) > 6 * MIB


@pytest.mark.parametrize(("machine", "split"), [(four_gpus(), "1x4"), (small_domain(domains=[2]), "2x2")])
def test_nvidias_device_code_gets_multimem_and_a_team_that_spans_the_domain(run, machine, split):
    output, _ = run(machine, "device-api-tests", "*Multimem.*", flags=[f"--split={split}"], TUTTI_MULTICAST="1")
    assert "SKIPPED" not in output or "headers" in output


@pytest.fixture
def tutti(tmp_path):
    """The command finds its library beside it."""
    command = shutil.copy(BUILD / "tests/sim/tutti", tmp_path)
    (tmp_path / "libnccl.so.2").symlink_to(BUILD / "libnccl.so.2")

    def run(machine, *words, **variables):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": tmp_path}
        process, traffic = machine.run(BUILD, [command, *words], variables, **options)
        assert process.returncode == 0, process.stdout
        return process.stdout, traffic

    return run


def test_the_self_test_proves_the_switch_with_no_setting(tutti):
    machine = Machine("h100", gpus=["cpu0/gpu0", "cpu0/gpu1"])
    output, traffic = tutti(machine, "selftest", "-n", "2", "--seconds", "2000", "--only", "nvls")
    assert re.search(r"nvls +ok, 24 checks\n +nvls in windows +ok, 24 checks", output), output
    assert through_the_switch(traffic) > 100 * MIB


def test_the_self_test_tries_a_domain_over_nvlink_and_over_the_network(tutti):
    on_its_host = (
        'NCCL_HOSTID=host$RANK CUDA_VISIBLE_DEVICES=$RANK exec ./tutti selftest --seconds 2000 --only "every t"'
    )
    output, _ = tutti(small_domain(gpus=["cpu0/gpu0"], domains=[2]), "run", "-n", "2", "--", "sh", "-c", on_its_host)
    assert re.search(r'network "nvlink"\n.* ok, .*\n\n.*NCCL_MNNVL_ENABLE=0: .*network "tcp"\n.* ok, ', output), output


@pytest.mark.parametrize("flags", [[], ["--windows"]])
def test_the_benchmark_checks_and_times_the_switch(tutti, flags):
    _, traffic = tutti(four_gpus(), "bench", "--min-bytes", "64K", "--max-bytes", "64K", *flags, **FORCED)
    assert through_the_switch(traffic) > MIB
