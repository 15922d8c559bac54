#!/usr/bin/env python3
"""Measures Tutti beside NCCL, and regenerates the tables and plots of docs/performance.md."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import method
import pages
from results import Section

ROOT = Path(__file__).resolve().parent.parent
Runs = dict[str, list[dict[str, Any]]]  # By section.


def load(path: Path) -> Runs:
    try:
        runs: Runs = json.loads(path.read_bytes())["sections"]
        sections_of(runs)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"{path} is not a file that report.py wrote: {error!r}") from error
    return runs


def save(runs: Runs, path: Path) -> None:
    path.write_text(json.dumps({"sections": runs}, separators=(",", ":")) + "\n")


def sections_of(runs: Runs) -> pages.Sections:
    return {name: Section(runs.get(name, [])) for name in method.SECTIONS}


def render(runs: Runs, docs: Path) -> None:
    sections = sections_of(runs)
    page = docs / "performance.md"
    page.write_text(pages.fill_page(page.read_text(encoding="utf-8"), sections), encoding="utf-8")
    for name, drawing in pages.plots(sections).items():
        (docs / "plots").mkdir(exist_ok=True)
        (docs / "plots" / name).write_text(drawing, encoding="utf-8")


def measure(options: argparse.Namespace, runs: Runs) -> bool:
    """Saves after each section, so that a later one cannot lose it. Returns whether every run succeeded."""
    command, plugins = options.command_file.absolute(), options.plugins.absolute()
    setup = method.Setup(
        options.bench, command, options.tutti, options.nccl, options.limit, options.nccl_without_p2p, plugins
    )
    planned = {name: method.SECTIONS[name](setup) for name in options.sections}
    save(runs, options.results)
    for name, section in planned.items():
        if section:
            print(f"\n# Section {name}", flush=True)
            runs[name] = method.measure(section, setup)
            save(runs, options.results)
    return all(run["status"] == 0 for name, section in planned.items() if section for run in runs[name])


def existing_file(written: str) -> Path:
    if not Path(written).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {written!r}")
    return Path(written).absolute()


def section_names(written: str) -> list[str]:
    if unknown := set(written.split(",")) - set(method.SECTIONS):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(method.SECTIONS)}")
    return written.split(",")


def parse_options() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--docs", type=Path, default=ROOT / "docs", help="the folder that holds performance.md")
    common.add_argument("--results", type=Path, help="the JSON file to keep up to date (DOCS/performance.json)")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    option = commands.add_parser(
        "measure", parents=[common], help="measure, and render if the page is there"
    ).add_argument
    option("--nccl", type=existing_file, help="NVIDIA's libnccl.so.2")
    option("--nccl-without-p2p", type=existing_file, help="for the section pcie, which is left out without it")
    option("--tutti", type=existing_file, default=str(ROOT / "build/libnccl.so.2"), help="Tutti's libnccl.so.2")
    option("--bench", type=existing_file, default=str(ROOT / "build/bench/tutti-bench"), help="tutti-bench")
    option("--command", dest="command_file", type=Path, default=ROOT / "build/src/cli/tutti", help="the tutti command")
    option("--plugins", type=Path, default=ROOT / "build/tests/net/plugin", help="the test plugins' folder")
    option("--sections", type=section_names, default=",".join(method.SECTIONS), help="some of %(default)s")
    option("--limit", type=float, default=90, help="seconds for one run of tutti-bench (%(default)s)")

    option = commands.add_parser("render", parents=[common], help="regenerate the tables and plots").add_argument
    option("files", nargs="*", type=existing_file, help="results from other machines, to merge in first")

    options = parser.parse_args()
    options.results = options.results or options.docs / "performance.json"
    return options


def main() -> int:
    options = parse_options()
    runs = load(options.results) if options.results.exists() else {}
    succeeded = True
    if options.command == "measure":
        options.results.parent.mkdir(parents=True, exist_ok=True)
        succeeded = measure(options, runs)
    elif options.files:
        for file in options.files:
            runs |= load(file)
        save(runs, options.results)
    if options.command == "render" or (options.docs / "performance.md").exists():
        render(runs, options.docs)
    print(f"\n{pages.table('targets', sections_of(runs))}", end="")
    return 0 if succeeded else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.SubprocessError) as failure:
        sys.exit(f"report.py: {failure}")
