"""Turns measured sections into the tables and plots of docs/performance.md."""

import re
import statistics
from collections.abc import Callable, Iterable

from method import MIB, OPERATIONS, RANKS
from plot import Panel, chart, size_name
from results import CHOOSERS, DEPARTURES, Cell, Section
from targets import TARGETS

Sections = dict[str, Section]
MARKED = re.compile(r"(<!-- report:(\w+) -->\n).*?(<!-- /report -->)", re.DOTALL)
ROLES = {"tutti": "Tutti", "nccl": "NCCL", "best": "NCCL's best", "mpi": "Open MPI"}


def markdown(head: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def versus(*rivals: str) -> Callable[[Cell], str]:
    """Each library's time, then the speed-up over the last, in bold where Tutti loses."""

    def show(cell: Cell) -> str:
        times = " / ".join(number(cell.times.get(role)) for role in ("tutti", *rivals))
        ratio = cell.ratio(rivals[-1], "tutti")
        return times if ratio is None else f"{times} ({ratio:.2f}×)" if ratio >= 1 else f"**{times} ({ratio:.2f}×)**"

    return show


def by_size(cells: list[Cell], show: Callable[[Cell], str]) -> str:
    sizes = sorted({cell.size for cell in cells})
    shown = {(cell.operation, cell.ranks, cell.size): show(cell) for cell in cells}
    cases = sorted({(cell.operation, cell.ranks) for cell in cells}, key=lambda c: (OPERATIONS.index(c[0]), c[1]))
    rows = ([name, str(ranks), *(shown.get((name, ranks, size), "-") for size in sizes)] for name, ranks in cases)
    return markdown(["Operation", "Ranks", *map(size_name, sizes)], rows)


def comparison(*rivals: str) -> Callable[[Section], str]:
    legend = " / ".join(ROLES[role] for role in ("tutti", *rivals))
    key = f"Microseconds a call, {legend}, and the speed-up over {ROLES[rivals[-1]]}.\n\n"
    return lambda section: key + by_size(section.cells, versus(*rivals))


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}"


def types_table(section: Section) -> str:
    def show(cell: Cell) -> str:
        return " / ".join(times(cell.ratio(name, "aligned")) for name in DEPARTURES)

    return f"Time over that of aligned bf16: {' / '.join(DEPARTURES)}.\n\n" + by_size(section.variants(), show)


def tuner_table(section: Section) -> str:
    shown = {
        (cell.size, cell.ranks): " / ".join(times(cell.ratio(role, "best")) for role in CHOOSERS)
        for cell in section.cells
    }
    sizes = sorted({size for size, _ in shown})
    rows = ([size_name(size), *(shown.get((size, ranks), "-") for ranks in RANKS)] for size in sizes)
    head = ["Size", *(f"{ranks} ranks" for ranks in RANKS)]
    key = "All-reduce time over that of the best forced algorithm: by the model / by a profile from `tutti tune`.\n\n"
    return key + markdown(head, rows)


def adapter_table(section: Section) -> str:
    def show(cell: Cell) -> str:
        return "-" if cell.percent_busy is None else f"{number(cell.times['tutti'])} ({cell.percent_busy:.0f}%)"

    return "A model. Microseconds a call, and how busy that keeps the adapter.\n\n" + by_size(section.cells, show)


def footprint_table(section: Section) -> str:
    rows = (
        [ROLES[role], str(ranks), number(entry["start_ms"]), number(entry["gpu_bytes_per_rank"] / MIB)]
        for role in ("tutti", "nccl")
        for ranks, entry in section.footprints(role).items()
    )
    return "\n" + markdown(["Library", "Ranks", "Init and first call (ms)", "GPU memory a rank (MiB)"], rows)


TABLES: dict[str, Callable[[Section], str]] = {
    "grid": comparison("nccl", "best"),
    "between": comparison("nccl"),
    "pcie": comparison("best"),
    "windows": comparison("nccl"),
    "levels": comparison("nccl"),
    "blocks": comparison("nccl"),
    "eager": comparison("nccl"),
    "tcp": comparison("nccl"),
    "plugin": comparison("nccl"),
    "adapter": adapter_table,
    "host": comparison("mpi"),
    "types": types_table,
    "tuner": tuner_table,
    "footprint": footprint_table,
}


# What each row of the summary is called, its section, and its operations.
SUMMARY = (
    ("[All-reduce, back to back](#plain-buffers)", "grid", ("all_reduce",)),
    ("[All-reduce, between kernels](#between-kernels)", "between", ("all_reduce",)),
    ("[All-reduce, without a graph](#eager-calls-one-process-a-rank-under-mps)", "eager", ("all_reduce",)),
    ("[Large all-reduce on 4 blocks](#four-blocks)", "blocks", ("all_reduce",)),
    ("[Six operations](#plain-buffers)", "grid", OPERATIONS),
    ("[Six operations on registered windows](#registered-windows)", "windows", OPERATIONS),
    ("[Six operations between two hosts, over TCP](#two-hosts-over-tcp)", "tcp", OPERATIONS),
)


def summary_row(title: str, section: Section, operations: tuple[str, ...]) -> list[str]:
    cells = [cell for cell in section.where(operations) if cell.counts_in_means]
    ratios = [ratio for cell in cells if (ratio := cell.ratio("nccl", "tutti"))]
    if not ratios:
        return [title, "-", "not measured", "-", "-"]
    sizes = [cell.size for cell in cells]
    caveat = "" if section.complete and len(ratios) == len(cells) else ", **incomplete**"
    return [
        title,
        f"{size_name(min(sizes))} to {size_name(max(sizes))}",
        f"{statistics.geometric_mean(ratios):.2f}×{caveat}",
        f"{min(ratios):.2f}× to {max(ratios):.2f}×",
        f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}",
    ]


def table(name: str, sections: Sections) -> str:
    if name == "summary":
        rows = (summary_row(title, sections[section], operations) for title, section, operations in SUMMARY)
        return markdown(["Calls", "Sizes", "Mean speed-up", "Range", "Cells lost"], rows)
    if name == "targets":
        rows = ([target.name, target.goal(), *target.judge(sections[target.section])] for target in TARGETS)
        return markdown(["Figure", "Target", "Measured", "Verdict"], rows)
    if name not in TABLES:
        raise ValueError(
            f"the page asks for a table {name!r}, but there are only summary, targets, {', '.join(TABLES)}"
        )
    section = sections[name]
    if not section.cells:
        return "Not measured.\n"
    warning = "" if section.complete else " Some runs failed, and a dash marks a cell with no right result."
    return f"{section.hardware()}.{warning}\n{TABLES[name](section)}"


def fill_page(page: str, sections: Sections) -> str:
    """Replaces what stands between each <!-- report:NAME --> and the next <!-- /report -->."""
    return MARKED.sub(lambda mark: f"{mark[1]}\n{table(mark[2], sections)}\n{mark[3]}", page)


def panel(cells: list[Cell], roles: tuple[str, ...]) -> Panel:
    return {ROLES[role]: {cell.size: cell.times[role] for cell in cells if role in cell.times} for role in roles}


def plots(sections: Sections) -> dict[str, str]:
    """SVG files by name. all-reduce.svg is the README's."""
    drawn = {}

    def draw(
        file: str, title: str, section: Section, roles: tuple[str, ...], cases: dict[str, tuple[str, int]]
    ) -> None:
        panels = {
            heading: panel([cell for cell in section.cells if (cell.operation, cell.ranks) == case], roles)
            for heading, case in cases.items()
        }
        if any(curve for each in panels.values() for curve in each.values()):
            drawn[file] = chart(f"{title} (lower is better)", f"{section.hardware()}. bf16, graph replay.", panels)

    by_ranks = {f"{ranks} ranks": ("all_reduce", ranks) for ranks in RANKS}
    by_operation = {name: (name, 4) for name in OPERATIONS}
    draw("all-reduce.svg", "Time for one all-reduce", sections["grid"], ("tutti", "nccl", "best"), by_ranks)
    draw("operations.svg", "Time for one call on 4 ranks", sections["grid"], ("tutti", "nccl", "best"), by_operation)
    draw("windows.svg", "Time for one call on 4 ranks, windows", sections["windows"], ("tutti", "nccl"), by_operation)
    return drawn
