"""Measured sections, in the form that tables, targets and plots read."""

from dataclasses import dataclass
from typing import Any

from method import ADAPTER_RATE, MIB

CHOOSERS = ("tutti", "profiled")  # Tutti's own choice, by its model and by a profile. Other roles are rivals.


@dataclass(frozen=True)
class Cell:
    operation: str
    ranks: int
    size: int
    variant: tuple[str, int]  # The data type, and the offset in elements.
    shares_gpu: bool
    times: dict[str, float]  # Microseconds by role, "floor" and "best" among them. A wrong result has no time.

    def ratio(self, over: str, under: str) -> float | None:
        return self.times[over] / self.times[under] if over in self.times and under in self.times else None

    @property
    def percent_busy(self) -> float | None:
        """Of the model's adapter, on two hosts. Only the bytes that the call must send count."""
        sent = self.size * 2 / self.ranks if self.operation == "all_reduce" else self.size
        return 100 * sent / (ADAPTER_RATE * 1e3) / self.times["tutti"] if "tutti" in self.times else None

    @property
    def counts_in_means(self) -> bool:
        """NCCL's large transfers are far below memory speed on a shared GPU, which would flatter us."""
        return not (self.shares_gpu and self.operation in ("alltoall", "sendrecv") and self.size > MIB)


def times_of(row: dict[str, Any], roles: list[str]) -> dict[str, float]:
    results = zip(roles, row["results"], strict=True)
    times = {role: result["time_us"] for role, result in results if result.get("wrong") == 0}
    rivals = [time for role, time in times.items() if role not in CHOOSERS]
    if rivals:
        times["best"] = min(rivals)
    if row["floor_us"]:
        times["floor"] = row["floor_us"]
    return times


class Section:
    """The runs of one section. Empty if it has not been measured."""

    def __init__(self, runs: list[dict[str, Any]]) -> None:
        self.runs = runs
        self.complete = all(run["status"] == 0 for run in runs)
        self.cells = [
            Cell(
                row["operation"],
                run["machine"]["ranks"],
                row["size"],
                (row["type"], row["offset"]),
                run["machine"]["ranks_per_gpu"] > 1,
                times_of(row, [library["label"] for library in run["libraries"]]),
            )
            for run in runs
            for row in run["rows"]
        ]

    def where(self, operations: tuple[str, ...], least: int = 0, most: int = 1 << 60) -> list[Cell]:
        return [cell for cell in self.cells if cell.operation in operations and least <= cell.size <= most]

    def footprints(self, role: str) -> dict[int, dict[str, Any]]:
        """A library's start-up figures, by the number of ranks."""
        entries = ((run["machine"]["ranks"], library) for run in self.runs for library in run["libraries"])
        return {ranks: library for ranks, library in entries if library["label"] == role and "start_ms" in library}

    def variants(self) -> list[Cell]:
        """For each size, one cell with a time for each way of departing from aligned bfloat16, and for "aligned"."""
        names = {
            ("bfloat16", 0, 0): "aligned",
            ("half", 0, 0): "fp16",
            ("float", 0, 0): "fp32",
            ("bfloat16", 0, 2): "odd count",
            ("bfloat16", 1, 0): "unaligned",
        }
        merged: dict[tuple[int, int], Cell] = {}
        for cell in self.cells:
            shortfall = -cell.size % 4
            size = cell.size + shortfall
            blank = Cell(cell.operation, cell.ranks, size, ("bfloat16", 0), cell.shares_gpu, {})
            times = merged.setdefault((cell.ranks, size), blank).times
            if "tutti" in cell.times and (name := names.get((*cell.variant, shortfall))):
                times[name] = cell.times["tutti"]
        return list(merged.values())

    def hardware(self) -> str:
        """Where and when it ran, and against which NCCL."""
        machines, versions, dates = set(), set(), set()
        for run in self.runs:
            machine = run["machine"]
            if "model" not in machine:
                continue
            count = {0: "the", 1: "one"}.get(machine["gpus"], str(machine["gpus"]))
            machines.add(f"Ranks on {count} {machine['model']}")
            codes = [library.get("version") for library in run["libraries"] if library["label"] == "nccl"]
            versions |= {f"NCCL {code // 10000}.{code // 100 % 100}.{code % 100}" for code in codes if code}
            dates.add(run["date"])
        return ", ".join(" and ".join(sorted(part)) for part in (machines, versions, dates) if part)


DEPARTURES = ("fp16", "fp32", "odd count", "unaligned")
