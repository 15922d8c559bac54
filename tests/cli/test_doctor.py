"""tutti doctor, on a machine that may have no GPU and no adapter."""

import json
import resource
import select
import socket
from pathlib import Path

import pytest


def test_a_healthy_machine_passes(tutti):
    report = json.loads(tutti("doctor", "--json").stdout)
    assert report["ok"] and report["all_reduce"]["passed"] and report["backend"] == "host"
    assert [pair["transport"] for pair in report["pairs"]] == ["cpu"]
    assert {interface["name"] for interface in report["interfaces"] if interface["chosen"]} == {"lo"}
    assert "correct with 2 ranks" in tutti("doctor").stdout


def test_the_transport_is_the_one_that_settings_lead_to(tutti):
    report = json.loads(tutti("doctor", "--json", NCCL_SHM_DISABLE=1, NCCL_NET="Socket").stdout)
    assert [pair["transport"] for pair in report["pairs"]] == [report["network"]["transport"]] == ["tcp"]


def test_each_setting_has_its_origin(tutti):
    Path(".nccl.conf").write_text("NCCL_MAX_CTAS=2\nNCCL_IB_SL=1\n")
    settings = {one["name"]: one for one in json.loads(tutti("doctor", "--json", NCCL_IB_SL=3).stdout)["settings"]}
    assert settings["NCCL_IB_SL"] == {"name": "NCCL_IB_SL", "value": "3", "origin": "the environment"}
    assert settings["NCCL_MAX_CTAS"]["origin"].endswith('.nccl.conf" line 1')
    assert settings["NCCL_IB_TIMEOUT"] == {"name": "NCCL_IB_TIMEOUT", "value": "20", "origin": "default"}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"TUTTI_MAX_CTAS": "many"}, "TUTTI_MAX_CTAS"),
        ({"NCCL_SOCKET_IFNAME": "absent0"}, "absent0"),
        ({"TUTTI_ALGO": "quick"}, "quick"),
        ({"TUTTI_PROFILE": "absent.json"}, "absent.json"),
        ({"NCCL_NET": "IB", "NCCL_IB_DISABLE": "1"}, "NCCL_NET"),
    ],
)
def test_an_error_fails_with_its_cause_and_a_fix(tutti, variables, cause):
    report = json.loads(tutti("doctor", "--json", status=1, **variables).stdout)
    assert not report["ok"] and not report["all_reduce"]["passed"]
    assert any(cause in problem["what"] and problem["fix"] for problem in report["problems"])


def test_a_jobs_meeting_point_is_left_alone(tutti):
    with socket.create_server(("127.0.0.1", 0)) as job:
        address = f"127.0.0.1:{job.getsockname()[1]}"
        Path(".nccl.conf").write_text(f"NCCL_COMM_ID={address}\n")
        assert address in tutti("doctor", NCCL_COMM_ID=address).stdout
        assert select.select([job], [], [], 0)[0] == []


def test_a_low_limit_is_only_a_warning(tutti):
    result = tutti("doctor", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    report = json.loads(result.stdout)
    assert report["limits"]["open_files"] == 256
    assert [problem["severity"] for problem in report["problems"] if "ulimit -Hn" in problem["fix"]] == ["warning"]


def test_a_settings_text_stays_text(tutti):
    odd = 'a\nProblems\x1b[2J"\udcff'
    assert "\x1b" not in (page := tutti("doctor", NCCL_HOSTID=odd).stdout) and page.count("\nProblems") == 1
    settings = json.loads(tutti("doctor", "--json", NCCL_HOSTID=odd).stdout)["settings"]
    assert odd[:-1] + "\ufffd" in [setting["value"] for setting in settings]
