"""The project's performance targets, each with the figure that was measured."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from method import KIB, MIB, OPERATIONS
from results import DEPARTURES, Cell, Section

Figures = Sequence[float | None]  # None is a cell that has no right result.


@dataclass(frozen=True)
class Target:
    name: str
    section: str
    figures: Callable[[Section], Figures]
    bound: float
    mean: bool = False  # Otherwise every figure must keep to the bound.
    upper: bool = False
    unit: str = "×"

    def goal(self) -> str:
        return f"{'at most' if self.upper else 'at least'} {self.bound:g}{self.unit}"

    def judge(self, section: Section) -> tuple[str, str]:
        """The figure, and the verdict."""
        figures = self.figures(section)
        known = [figure for figure in figures if figure is not None]
        if not known:
            return "", "not measured"
        misses = sum(self.misses(figure) for figure in known)
        figure = statistics.geometric_mean(known) if self.mean else max(known) if self.upper else min(known)
        shown = f"{figure:.2f}{self.unit}"
        if self.misses(figure):
            return shown, "**missed**" if self.mean else f"**missed** in {misses} of {len(figures)}"
        return shown, "met" if section.complete and len(known) == len(figures) else "**incomplete**"

    def misses(self, figure: float) -> bool:
        return figure > self.bound if self.upper else figure < self.bound


def speed_up(cells: list[Cell], rival: str = "nccl") -> Figures:
    return [cell.ratio(rival, "tutti") for cell in cells]


def over_floor(cells: list[Cell]) -> Figures:
    return [cell.ratio("tutti", "floor") for cell in cells]


def over_best(role: str) -> Callable[[Section], Figures]:
    return lambda section: [cell.ratio(role, "best") for cell in section.cells]


def all_reduce(least: int = 0, most: int = 1 << 60, rival: str = "nccl") -> Callable[[Section], Figures]:
    return lambda section: speed_up(section.where(("all_reduce",), least, most), rival)


def six_operations(section: Section) -> Figures:
    return speed_up([cell for cell in section.where(OPERATIONS) if cell.counts_in_means])


def on_sixteen_ranks(section: Section) -> Figures:
    return speed_up([cell for cell in section.where(("all_reduce",), most=16 * KIB) if cell.ranks == 16])


def over_twice_eight_ranks(section: Section) -> Figures:
    """Twice the ranks on one GPU move twice the bytes through its memory."""
    times = {cell.ranks: cell.times.get("tutti") for cell in section.where(("all_reduce",), 64 * MIB)}
    sixteen, eight = times.get(16), times.get(8)
    return [sixteen / eight / 2 if sixteen and eight else None]


def large_on_a_shared_link(section: Section) -> Figures:
    cells = section.where(("all_reduce", "all_gather", "broadcast"), 8 * MIB)
    return speed_up([cell for cell in cells if cell.ranks >= 4], "best")


def adapter_busy(operation: str) -> Callable[[Section], Figures]:
    return lambda section: [cell.percent_busy for cell in section.where((operation,), 256 * MIB)]


def memory(section: Section, alone: bool) -> Figures:
    entries = section.footprints("tutti").items()
    return [entry["gpu_bytes_per_rank"] / MIB for ranks, entry in entries if (ranks == 1) == alone]


TARGETS = (
    Target("All-reduce, 1 and 16 KiB: mean speed-up", "grid", all_reduce(most=16 * KIB), 3, mean=True),
    Target("All-reduce: mean speed-up", "grid", all_reduce(), 3, mean=True),
    Target("All-reduce: least speed-up", "grid", all_reduce(), 1),
    Target("All-reduce between kernels: mean speed-up", "between", all_reduce(), 2.9, mean=True),
    Target("Six operations: mean speed-up", "grid", six_operations, 2.5, mean=True),
    Target("Six operations: least speed-up over NCCL's best", "grid", lambda s: speed_up(s.cells, "best"), 1.1),
    Target(
        "Send/recv and all-to-all from 64 MiB: time over the memory floor",
        "grid",
        lambda s: over_floor(s.where(("alltoall", "sendrecv"), 64 * MIB)),
        2.3,
        upper=True,
    ),
    Target("Windows, six operations: mean speed-up", "windows", six_operations, 2, mean=True),
    Target(
        "Windows, all-reduce from 64 MiB: time over the memory floor",
        "windows",
        lambda s: over_floor(s.where(("all_reduce",), 64 * MIB)),
        1.15,
        upper=True,
    ),
    Target("Eager 1 KiB all-reduce, processes under MPS: least speed-up", "eager", all_reduce(most=KIB), 2),
    Target("All-reduce on 4 blocks from 8 MiB: least speed-up", "blocks", all_reduce(), 1),
    Target(
        "Other types, odd counts and unaligned pointers: time over aligned bf16",
        "types",
        lambda s: [cell.ratio(name, "aligned") for cell in s.variants() for name in DEPARTURES],
        1.25,
        upper=True,
    ),
    Target(
        "The tuner's choice for all-reduce: time over the best forced algorithm",
        "tuner",
        over_best("tutti"),
        1.1,
        upper=True,
    ),
    Target(
        "The same with a profile",
        "tuner",
        over_best("profiled"),
        1.05,
        upper=True,
    ),
    Target("Over PCIe: mean speed-up over NCCL's best", "pcie", lambda s: speed_up(s.cells, "best"), 1.4, mean=True),
    Target(
        "The same up to 16 KiB", "pcie", lambda s: speed_up(s.where(OPERATIONS, most=16 * KIB), "best"), 1.9, mean=True
    ),
    Target(
        "The same for large calls on 4 and 8 ranks, but reduce-scatter", "pcie", large_on_a_shared_link, 1.1, mean=True
    ),
    Target("Over PCIe: least speed-up over NCCL's best", "pcie", lambda s: speed_up(s.cells, "best"), 0.95),
    Target(
        "Over PCIe: the tuner's time over the best forced algorithm",
        "pcie_tuner",
        over_best("tutti"),
        1.1,
        upper=True,
    ),
    Target("16 ranks, all-reduce at 1 and 16 KiB: least speed-up", "levels", on_sixteen_ranks, 5),
    Target(
        "16 ranks, all-reduce at 64 MiB: time over twice that of 8", "levels", over_twice_eight_ranks, 1.4, upper=True
    ),
    Target("Two hosts, six operations: mean speed-up", "tcp", six_operations, 2.2, mean=True),
    Target("Two hosts, six operations: least speed-up", "tcp", lambda s: speed_up(s.cells), 1),
    Target("All-reduce over TCP: mean speed-up", "tcp", all_reduce(), 1.5, mean=True),
    Target("All-reduce over TCP: least speed-up", "tcp", all_reduce(), 0.9),
    Target("All-reduce over the test plugin: mean speed-up", "plugin", all_reduce(), 1.5, mean=True),
    Target("All-reduce over the test plugin: least speed-up", "plugin", all_reduce(), 1),
    Target("A model of an adapter: busy in a 256 MiB all-reduce", "adapter", adapter_busy("all_reduce"), 85, unit="%"),
    Target("A model of an adapter: busy in a 256 MiB send", "adapter", adapter_busy("sendrecv"), 85, unit="%"),
    Target("Host all-reduce: mean speed-up over Open MPI", "host", all_reduce(rival="mpi"), 1, mean=True),
    Target("GPU memory a rank, 2 to 8 ranks", "footprint", lambda s: memory(s, False), 64, upper=True, unit=" MiB"),
    Target("GPU memory, one rank", "footprint", lambda s: memory(s, True), 2, upper=True, unit=" MiB"),
    Target(
        "Init and first call",
        "footprint",
        lambda s: [entry["start_ms"] for entry in s.footprints("tutti").values()],
        100,
        upper=True,
        unit=" ms",
    ),
)
