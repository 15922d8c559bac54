"""tutti bench and tutti tune."""

import json
import os
import pty
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

LIBRARY = os.environ["TUTTI_TEST_LIBRARY"]
SMALL = ("--max-bytes", "4K")
QUICK_TUNE = ("tune", "--operations", "all_reduce", *SMALL)
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2")


def layouts(path="tutti-profile.json"):
    return json.loads(Path(path).read_text())["layouts"]


def test_bench_compares_and_plots(tutti):
    rival = shutil.copy(LIBRARY, "<b>&rival.so")
    result = tutti("bench", "--against", rival, "--plot", "plot.svg", *SMALL)
    assert re.search(r"With 2 ranks on the CPU, Tutti was faster in \d of 2 rows", result.stdout)
    assert result.stderr == ""
    plot = ElementTree.parse("plot.svg")
    assert {"Tutti", rival} <= {label.text for label in plot.findall(".//{*}text")}
    assert [len(line.get("points").split()) for line in plot.findall(".//{*}polyline")] == [2, 2]


@pytest.mark.parametrize(
    ("variables", "blocks"),
    [
        ({"NCCL_MAX_NCHANNELS": 1, "NCCL_MAX_CTAS": 4}, 1),
        ({"NCCL_MAX_NRINGS": 2}, 2),
        ({"NCCL_MAX_NCHANNELS": 1, "TUTTI_MAX_CTAS": 3}, 3),
        ({"NCCL_CONF_FILE": "two.conf", "NCCL_MAX_CTAS": 4}, 2),
    ],
)
def test_bench_gives_both_libraries_the_limit_that_it_reports(tutti, variables, blocks):
    Path("two.conf").write_text("NCCL_MAX_NCHANNELS=2")
    flags = ("--json", "--against", LIBRARY, "--min-bytes", "1M", "--max-bytes", "1M")
    ours, theirs = json.loads(tutti("bench", *flags, TUTTI_TRACE="trace.json", **variables).stdout)["libraries"]
    assert ours["limits"] == theirs["limits"] and ours["limits"]["max_ctas"] == blocks
    assert set(theirs["limits"]["variables"].values()) == {str(blocks)}
    calls = [event["args"] for event in json.loads(Path("trace.json").read_text()) if event["ph"] == "X"]
    assert max(call["blocks"] for call in calls) == blocks


def test_bench_prints_the_limits_and_names_a_setting_that_binds_only_nccl(tutti):
    table = tutti("bench", "--against", LIBRARY, *SMALL, NCCL_MAX_NCHANNELS=1, NCCL_ALGO="Tree").stdout
    assert "# [1] limits: at most 1 block," in table and "# [2] limits: at most 1 block," in table
    assert "# [2] ran with NCCL_ALGO, which can slow NCCL more than Tutti" in table


def test_bench_measures_what_it_is_asked_to(tutti):
    flags = ["-n", 3, "--operations", "broadcast", "--type", "int8", "--min-bytes", 300, "--max-bytes", 2000]
    report = json.loads(tutti("bench", "--json", "--windows", *flags, TUTTI_TRACE="trace.json").stdout)
    rows = [(row["operation"], row["type"], row["bytes"], row["results"][0]["wrong"]) for row in report["rows"]]
    assert report["machine"]["ranks"] == 3 and rows == [("broadcast", "int8", size, 0) for size in (300, 1200)]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("bench --against absent.so", 2, "absent.so"),
        ("bench --max-bytes lots", 2, "lots"),
        ("bench --plot absent/plot.svg", 1, "absent/plot.svg"),
        ("tune -o absent/profile.json", 1, "absent/profile.json"),
        ("tune -o .", 1, "not an ordinary file"),
        ("tune -n 1", 2, "one rank"),
        ("tune --operations sendrecv", 2, "to tune"),
    ],
)
def test_a_mistake_is_refused_before_any_measuring(tutti, words, status, cause):
    result = tutti(*words.split(), status=status)
    assert cause in result.stderr and not result.stdout and not os.listdir()


@pytest.mark.parametrize("words", [("bench", *SMALL), QUICK_TUNE])
def test_progress_shows_only_on_a_terminal(tutti, words):
    assert tutti(*words).stderr == ""
    ours, theirs = pty.openpty()
    tutti(*words, stderr=theirs)
    assert b"all_reduce of 1024 bytes" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_calls_follow_the_profile_that_tune_wrote(tutti):
    tutti(*QUICK_TUNE, "-n", 3, TUTTI_ALGO="packet", TUTTI_PROFILE="absent.json")
    (layout,) = layouts()
    assert not any(rule["algorithm"].startswith("packet") for rule in layout["rules"])
    for buffers, flags in (("plain", []), ("windows", ["--windows"])):
        variables = {"TUTTI_PROFILE": "tutti-profile.json", "TUTTI_TRACE": "trace.json"}
        assert tutti("bench", "-n", 3, "--min-bytes", "4K", *SMALL, *flags, **variables).stderr == ""
        calls = [event["args"] for event in json.loads(Path("trace.json").read_text()) if event["ph"] == "X"]
        rules = [rule for rule in layout["rules"] if rule["buffers"] == buffers]
        covering = [rule["algorithm"] for rule in rules if rule.get("min_bytes", 0) <= 4096 <= rule["max_bytes"]]
        assert list({call["algorithm"] for call in calls if call["bytes"] == 4096}) == covering


def test_tune_tries_every_algorithm_and_then_fewer_blocks(tutti):
    sizes = ("--min-bytes", "256K", "--max-bytes", "256K")
    tutti("tune", "-n", 3, "--operations", "all_reduce", *sizes, NCCL_MAX_CTAS=4, TUTTI_TRACE="trace.json")
    calls = [event["args"] for event in json.loads(Path("trace.json").read_text()) if event["ph"] == "X"]
    tried = {(call["algorithm"], call["blocks"]) for call in calls if call["bytes"] == 256 << 10}
    shots = {f"{protocol}-{shots}-shot" for protocol in ("line", "staged") for shots in ("one", "two")}
    assert {algorithm for algorithm, blocks in tried if blocks == 4} == shots | {"direct", "hub"}
    assert 2 in {blocks for _, blocks in tried}


def test_tune_adds_to_a_profile(tutti):
    shutil.copy(Path(__file__).parents[1] / "profiles/version-1.json", "tutti-profile.json")
    for operation in ("reduce", "all_gather", "reduce"):
        tutti("tune", "--operations", operation, "--max-bytes", "1K")
    assert [layout["ranks"] for layout in layouts()] == [8, 4, 2]
    assert [rule["collective"] for rule in layouts()[2]["rules"]] == ["AllGather"] * 2 + ["Reduce"] * 2


def test_tune_overwrites_nothing_but_a_profile(tutti):
    Path("notes.txt").write_text("mine")
    assert "malformed" in tutti(*QUICK_TUNE, "-o", "notes.txt", status=1).stderr
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.skipif(not shutil.which("orterun"), reason="needs Open MPI")
@pytest.mark.parametrize(("variables", "hosts"), [({}, 1), ({"NCCL_SHM_DISABLE": 1, "NCCL_NET": "Socket"}, 2)])
def test_tune_runs_under_mpirun(tutti, variables, hosts):
    assert tutti(*QUICK_TUNE, before=MPIRUN, **variables).stdout.count("Wrote") == 1
    assert [(layout["ranks"], layout["hosts"]) for layout in layouts()] == [(2, hosts)]
