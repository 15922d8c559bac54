"""Which way the library sends each pair's bytes, judged by the bytes that the stand-in driver sees."""

import json
import re

import pytest
from conftest import BUILD
from machine import Machine

HOST = "host memory"
ACROSS_A_CPU = ["cpu0/gpu0", "cpu0/gpu1"]
EVERY_DISTANCE = [
    "cpu0/switch0/switch1/gpu0",
    "cpu0/switch0/switch1/gpu1",
    "cpu0/switch0/switch2/gpu2",
    "cpu0/gpu3",
    "cpu1/gpu4",
]


@pytest.fixture
def survey(run):
    """Gives each pair's path, what the library printed, and the traffic."""

    def survey(machine, **variables):
        output, traffic = run(machine, "machine-tests", "*.MakesSmallCalls", **variables)
        return machine.paths(traffic), output, traffic

    return survey


def uses_lines(survey, machine):
    return "uses line-" in survey(machine, NCCL_DEBUG="INFO")[1]


@pytest.mark.parametrize(
    ("level", "reached"), [(None, 2), ("LOC", 0), ("NVL", 0), ("PIX", 1), ("PXB", 2), ("PHB", 3), ("SYS", 4)]
)
def test_peer_access_goes_as_far_as_the_level(survey, level, reached):
    paths, _, _ = survey(Machine("l40s", gpus=EVERY_DISTANCE), **({"NCCL_P2P_LEVEL": level} if level else {}))
    assert [paths[0, peer] for peer in range(1, 5)] == ["PCIe"] * reached + [HOST] * (4 - reached)


def test_nvlink_is_within_every_level_but_the_local_one(survey):
    assert survey(Machine("bridged"), NCCL_P2P_LEVEL="NVL")[0][0, 1] == "NVLink"
    assert survey(Machine("bridged"), NCCL_P2P_LEVEL="LOC")[0][0, 1] == HOST


@pytest.mark.parametrize(
    ("processor", "gpus", "path"),
    [
        ("AuthenticAMD", ACROSS_A_CPU, "PCIe"),
        ("GenuineIntel", ACROSS_A_CPU, HOST),
        ("AuthenticAMD", EVERY_DISTANCE[2:], HOST),
    ],
)
def test_only_two_gpus_on_amd_cross_a_cpu_unasked(survey, processor, gpus, path):
    assert survey(Machine("l40s", processor=processor, gpus=gpus))[0][0, 1] == path


def test_without_host_memory_ranks_use_any_peer_access_and_else_the_network(survey):
    assert survey(Machine("l40s", gpus=ACROSS_A_CPU), NCCL_SHM_DISABLE="1")[0][0, 1] == "PCIe"
    assert "2 hosts over" in survey(Machine("geforce2"), NCCL_SHM_DISABLE="1", NCCL_DEBUG="INFO")[1]


@pytest.mark.parametrize("defects", [[], ["no-mbind"]])
def test_host_memory_lies_on_the_node_of_the_gpu_that_reads_it(survey, defects):
    machine = Machine("geforce4", defects=defects)
    loads = {(source, target) for source, target in survey(machine)[2] if isinstance(target, int)}
    assert loads == {("cpu0", 0), ("cpu0", 1), ("cpu1", 2), ("cpu1", 3)}


def test_lines_need_nvml_to_report_nvlink_between_gpus_of_one_architecture(survey):
    assert uses_lines(survey, Machine("gh200", one_gpu_a_process=True))
    assert not uses_lines(survey, Machine("gh200", defects=["no-nvml"]))
    assert not uses_lines(survey, Machine("t4", defects=["pcie-atomics"]))
    assert not uses_lines(survey, Machine("t4", defects=["pcie-atomics", "no-nvml"]))


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(("name", "path"), [("gh200", "NVLink"), ("geforce2", HOST), ("t4", "PCIe"), ("mig", HOST)])
def test_without_nvml_the_paths_are_the_same_and_nothing_is_printed(survey, name, path, hidden):
    paths, output, _ = survey(Machine(name, defects=["no-nvml"], one_gpu_a_process=hidden or name == "mig"))
    assert set(paths.values()) == {path} and "tutti:" not in output


@pytest.mark.parametrize(
    ("defect", "words"), [("peer-stores-vanish", "writes do not arrive"), ("peer-loads-fail", "cannot be read")]
)
def test_a_defect_that_only_kernels_meet_gives_one_warning_and_spares_nvlink(survey, defect, words):
    paths, output, _ = survey(Machine("bridged", defects=[defect]), NCCL_P2P_LEVEL="SYS")
    assert [paths[0, 1], paths[0, 2], paths[2, 3]] == ["NVLink", HOST, "NVLink"]
    assert output.count("tutti:") == 1 and words in output and "in place of PCIe" in output


@pytest.mark.parametrize(
    ("name", "variables", "blocks"),
    [
        ("t4", {}, 6),
        ("t4", {"NCCL_MAX_CTAS": "20"}, 6),
        ("t4", {"NCCL_MAX_CTAS": "2"}, 2),
        ("t4", {"TUTTI_MAX_CTAS": "20"}, 20),
        ("a100", {}, 24),
    ],
)
def test_blocks_follow_the_link_unless_the_user_chooses(survey, name, variables, blocks):
    assert f"at most {blocks} blocks" in survey(Machine(name), NCCL_DEBUG="INFO", **variables)[1]


@pytest.mark.parametrize(("name", "rate"), [("b200", 722), ("h100", 371), ("a100", 240), ("t4", 12), ("geforce4", 24)])
def test_the_cost_model_has_the_rate_of_the_links_generation(survey, name, rate):
    assert f" at {rate} GB/s" in survey(Machine(name), NCCL_DEBUG="INFO")[1]


def test_a_driver_that_is_too_old_for_the_build_is_told_which_it_needs(run):
    output, _ = run(Machine("a100", cuda="11.8"), "machine-tests", "*.MakesSmallCalls", passes=False, as_released=False)
    assert re.search(r"The driver is for CUDA 11.8, .* needs driver (525|580) or later", output), output


def test_a_gpu_that_the_build_has_no_kernels_for_is_told_so(run):
    output, _ = run(
        Machine("t4", gpus=[{"at": "cpu0/gpu0", "architecture": 61}], cuda="99.0"),
        "machine-tests",
        "*.MakesSmallCalls",
        passes=False,
    )
    assert "cannot load kernels for sm_61" in output and "-Dgpu_archs" in output


def doctor(machine, *flags):
    """CUDA's runtime cannot start on the stand-in, so the doctor's own all-reduce is left out."""
    return machine.run(BUILD, [BUILD / "src/cli/tutti", "doctor", *flags], capture_output=True, text=True)[0].stdout


def test_the_doctor_shows_each_pairs_link_and_why():
    machine = Machine("bridged", processor="GenuineIntel")
    pairs = {tuple(pair["devices"]): pair for pair in json.loads(doctor(machine, "--json"))["pairs"]}
    assert len(pairs) == 6
    assert (pairs[0, 1]["transport"], pairs[0, 1]["reason"]) == ("nvlink", "NVML reports NVLink")
    assert pairs[1, 2]["transport"] == "host-memory" and "crosses a CPU" in pairs[1, 2]["reason"]
    assert "GPU 2 with GPU 3: nvlink, with peer access: NVML reports NVLink" in doctor(machine)


@pytest.mark.parametrize(("name", "warns"), [("geforce2", False), ("vanishing", True)])
def test_the_doctor_blames_acs_only_where_peer_access_fails_its_test(name, warns):
    page = doctor(Machine(name))
    assert "GPU 0 with GPU 1: host-memory" in page
    assert ("ACS" in page) == ("failed its test" in page) == warns
