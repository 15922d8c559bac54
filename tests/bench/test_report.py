"""bench/report.py's tables, verdicts and plots, on made-up times whose ratios are known."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
KIB, MIB = 1 << 10, 1 << 20


def row(operation, size, times, wrong=0, **others):
    results = [{"time_us": time, "wrong": wrong} for time in times]
    cell = {"operation": operation, "size": size, "type": "bfloat16", "offset": 0, "floor_us": 100.0}
    return cell | {"results": results} | others


def run(rows, roles=("tutti", "nccl", "tuned"), status=0, model="Some GPU"):
    machine = {"ranks": 4, "gpus": 1, "ranks_per_gpu": 4, "model": model}
    libraries = [{"label": role, "version": 23203} for role in roles]
    return {"machine": machine, "libraries": libraries, "rows": rows, "status": status, "date": "2000-01-01"}


def report(*arguments):
    command = [sys.executable, ROOT / "bench/report.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def render(tmp_path):
    def page_for(**sections):
        (tmp_path / "performance.md").write_text((ROOT / "docs/performance.md").read_text())
        (tmp_path / "new.json").write_text(json.dumps({"sections": sections}))
        done = report("render", "--docs", tmp_path, tmp_path / "new.json")
        assert done.returncode == 0, done.stderr
        return (tmp_path / "performance.md").read_text()

    return page_for


def test_the_summary_counts_lost_cells_and_leaves_out_those_that_flatter(render):
    rows = [row("all_reduce", KIB, (1, 8, 1)), row("broadcast", MIB, (10, 5, 1))]
    page = render(grid=[run([*rows, row("sendrecv", 64 * MIB, (250, 9000, 9000))])])
    assert "[Six operations](#plain-buffers) | 1 KiB to 1 MiB | 2.00× | 0.50× to 8.00× | 1 of 2 |" in page
    assert "(#between-kernels) | - | not measured | - | - |" in page


def test_targets_get_geometric_means_and_worst_cells(render):
    rows = [row("all_reduce", KIB, (1, 8, 9)), row("all_reduce", MIB, (10, 20, 5))]
    page = render(grid=[run([*rows, row("sendrecv", 64 * MIB, (250, 9000, 9000))])])
    assert "| All-reduce: mean speed-up | at least 3× | 4.00× | met |" in page
    assert "| Six operations: mean speed-up | at least 2.5× | 4.00× | met |" in page
    assert "over NCCL's best | at least 1.1× | 0.50× | **missed** in 1 of 3 |" in page
    assert "memory floor | at most 2.3× | 2.50× | **missed** in 1 of 1 |" in page
    assert "| all_reduce | 4 | 1.0 / 8.0 / 8.0 (8.00×) | **10.0 / 20.0 / 5.0 (0.50×)** | - |" in page
    assert "Ranks on one Some GPU, NCCL 2.32.3, 2000-01-01." in page
    assert "| All-reduce over TCP: mean speed-up | at least 1.5× |  | not measured |" in page


@pytest.mark.parametrize(("wrong", "status"), [(1, 0), (0, 124)])
def test_a_wrong_result_or_a_cut_run_never_meets_a_target(render, wrong, status):
    rows = [row("all_reduce", KIB, (1, 8, 9)), row("all_reduce", MIB, (1, 8, 9), wrong)]
    page = render(grid=[run(rows, status=status)])
    assert "mean speed-up | at least 3× | 8.00× | **incomplete** |" in page
    assert "| 8.00×, **incomplete** |" in page


def test_departures_are_held_against_aligned_bfloat16(render):
    rows = [
        row("all_reduce", KIB, (2,)),
        row("all_reduce", KIB, (2.2,), type="half"),
        row("all_reduce", KIB, (2.4,), type="float"),
        row("all_reduce", KIB - 2, (2.6,)),
        row("all_reduce", KIB, (2.8,), offset=1),
    ]
    assert "| all_reduce | 4 | 1.10 / 1.20 / 1.30 / 1.40 |" in render(types=[run(rows, ("tutti",))])


def test_footprints_and_the_tuner_are_held_to_their_bounds(render):
    start = run([row("all_reduce", KIB, (1, 8))], ("tutti", "nccl"))
    for library, mebibytes in zip(start["libraries"], (40, 678), strict=True):
        library |= {"start_ms": 120.0, "gpu_bytes_per_rank": mebibytes * MIB}
    choices = run([row("all_reduce", 8, (2.1, 1.9, 3, 2))], ("tutti", "profiled", "one", "other"))
    page = render(footprint=[start], tuner=[choices])
    assert "| GPU memory a rank, 2 to 8 ranks | at most 64 MiB | 40.00 MiB | met |" in page
    assert "| Init and first call | at most 100 ms | 120.00 ms | **missed** in 1 of 1 |" in page
    assert "| NCCL | 4 | 120 | 678 |" in page
    assert "| 8 B | - | 1.05 / 0.95 | - |" in page
    assert "| The same with a profile | at most 1.05× | 0.95× | met |" in page


def test_calls_between_kernels_have_a_target_of_their_own(render):
    page = render(between=[run([row("all_reduce", KIB, (2, 5))], ("tutti", "nccl"))])
    assert "| All-reduce between kernels: mean speed-up | at least 2.9× | 2.50× | **missed** |" in page


def test_sixteen_ranks_are_held_against_nccl_and_against_eight(render):
    runs = [run([row("all_reduce", KIB, (6, 36))], ("tutti", "nccl"))]
    runs += [run([row("all_reduce", 64 * MIB, (time,))], ("tutti",)) for time in (1800, 600)]
    for measured, ranks in zip(runs, (16, 16, 8), strict=True):
        measured["machine"]["ranks"] = ranks
    page = render(levels=runs)
    assert "16 KiB: least speed-up | at least 5× | 6.00× | met |" in page
    assert "time over twice that of 8 | at most 1.4× | 1.50× | **missed** in 1 of 1 |" in page


def test_pcie_cells_are_held_against_the_best_of_nccls_tries(render):
    rows = [row("all_reduce", KIB, (4, 20, 8)), row("broadcast", 8 * MIB, (100, 50, 900))]
    page = render(pcie=[run([*rows, row("reduce_scatter", 8 * MIB, (100, 800, 900))])])
    assert "| Over PCIe: mean speed-up over NCCL's best | at least 1.4× | 2.00× | met |" in page
    assert "| The same up to 16 KiB | at least 1.9× | 2.00× | met |" in page
    assert "but reduce-scatter | at least 1.1× | 0.50× | **missed** |" in page
    assert "| broadcast | 4 | - | **100 / 50.0 (0.50×)** |" in page


@pytest.mark.parametrize("has_nccl", [False, True])
def test_the_pcie_grid_runs_only_beside_an_nccl_that_takes_host_memory(tmp_path, has_nccl):
    log, bench = tmp_path / "log", tmp_path / "bench"
    log.touch()
    bench.write_text(f'#!/bin/sh\necho "$NCCL_P2P_DISABLE $*" >> "{log}"\n')
    bench.chmod(0o755)
    programs = "--bench", bench, "--tutti", bench, *(["--nccl-without-p2p", bench] if has_nccl else [])
    done = report("measure", "--docs", tmp_path, "--sections", "pcie", *programs)
    assert done.returncode == 0, done.stderr
    runs = [(line[0], line.count("NCCL_PROTO=")) for line in log.read_text().splitlines()]
    assert runs == [("1", 4)] * (3 if has_nccl else 0)


def test_an_adapter_is_busy_only_with_the_bytes_that_must_cross(render):
    rows = [row("all_reduce", 256 * MIB, (3000,)), row("sendrecv", 256 * MIB, (6711,))]
    page = render(adapter=[run(rows, ("tutti",))])
    assert "256 MiB all-reduce | at least 85% | 89.48% | met |" in page
    assert "256 MiB send | at least 85% | 80.00% | **missed** in 1 of 1 |" in page
    assert "| sendrecv | 4 | 6711 (80%) |" in page


def test_sections_measured_apart_add_up(render):
    render(grid=[run([row("all_reduce", KIB, (1, 8, 9))])])
    page = render(tcp=[run([row("all_reduce", KIB, (10, 17))], ("tutti", "nccl"))])
    assert "| 8.00× | met |" in page
    assert "| 1.70× | met |" in page


def test_a_name_in_a_plot_stays_text(render, tmp_path):
    render(grid=[run([row("all_reduce", KIB, (1, 8, 9))], model="<script>&")])
    drawing = ElementTree.parse(tmp_path / "plots/all-reduce.svg").getroot()
    assert "one <script>&" in "".join(drawing.itertext())


def test_a_foreign_file_is_named(tmp_path):
    (tmp_path / "other.json").write_text('{"sections": {"grid": [{}]}}')
    done = report("render", "--docs", tmp_path, tmp_path / "other.json")
    assert done.returncode == 1
    assert "other.json is not a file that report.py wrote" in done.stderr


@pytest.mark.parametrize("has_command", [False, True])
def test_the_tuner_is_measured_with_a_profile_only_if_the_command_is_there(tmp_path, has_command):
    log, bench, command = (tmp_path / name for name in ("log", "bench", "tutti"))
    for program in (bench, command) if has_command else (bench,):
        program.write_text(f'#!/bin/sh\necho "{program.name} $*" >> "{log}"\n')
        program.chmod(0o755)
    programs = "--bench", bench, "--tutti", bench, "--command", command
    done = report("measure", "--docs", tmp_path, "--sections", "tuner", *programs)
    assert done.returncode == 0, done.stderr
    runs = log.read_text().splitlines()
    assert [line.split()[0] for line in runs] == (["tutti", "bench"] if has_command else ["bench"]) * 3
    assert ("TUTTI_PROFILE" in runs[-1]) == has_command


def test_the_published_tables_are_those_of_the_published_results(render):
    results = ROOT / "docs/performance.json"
    sections = json.loads(results.read_text())["sections"] if results.exists() else {}
    assert render(**sections) == (ROOT / "docs/performance.md").read_text(), "run bench/report.py render"


def test_the_readmes_speed_ups_are_those_of_the_summary():
    summary = (ROOT / "docs/performance.md").read_text().split("\n## ")[1]
    figures = re.findall(r"\d+\.\d+×", (ROOT / "README.md").read_text())
    assert figures
    assert [figure for figure in figures if figure not in summary] == []
