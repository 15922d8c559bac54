"""The runs of tutti-bench behind docs/performance.md, in sections that can be measured apart."""

import contextlib
import datetime
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mps import private_mps

KIB, MIB = 1 << 10, 1 << 20
RANKS = (2, 4, 8)
SIZES = (KIB, 16 * KIB, 128 * KIB, MIB, 8 * MIB, 64 * MIB, 256 * MIB)
OPERATIONS = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "alltoall", "sendrecv")
ALGORITHMS = [f"{protocol}-{shots}-shot" for protocol in ("packet", "line", "staged") for shots in ("one", "two")]
ALGORITHMS += ["hub"]
PCIE_SIZES = (*SIZES[:5], 32 * MIB)
PCIE_OPERATIONS = OPERATIONS[:4]
BLOCKS_ON_GPU = 128
CELL_SECONDS = 15
PROFILE = "profile.json"
ADAPTER_RATE, ADAPTER_DELAY = 50, 5  # Of the model: GB/s, and microseconds.


@dataclass(frozen=True)
class Setup:
    bench: Path
    command: Path  # `tutti`. If it is not there, nothing is measured with a profile.
    tutti: Path
    nccl: Path | None
    run_seconds: float
    nccl_without_p2p: Path | None  # An NCCL that takes host memory even between the ranks of one GPU.
    plugins: Path  # The folder with the test plugin, and the model of an adapter.


@dataclass(frozen=True)
class Run:
    """One start of tutti-bench."""

    libraries: dict[str, str]  # --library arguments, by the role that the tables know them by.
    ranks: int
    sizes: tuple[int, ...] = SIZES
    flags: tuple[str, ...] = ()
    types: str = "bfloat16"
    backend: str = "cuda"
    processes: bool = False  # One for each rank, instead of threads.
    environment: dict[str, str] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()  # A command that starts the rest.


def both(setup: Setup) -> dict[str, str]:
    if setup.nccl is None:
        raise ValueError("this section compares with NCCL, so name its library with --nccl")
    return {"tutti": str(setup.tutti), "nccl": str(setup.nccl)}


def grid(setup: Setup) -> list[Run]:
    def tuned(ranks: int) -> str:
        blocks = BLOCKS_ON_GPU // ranks
        return f"{setup.nccl},NCCL_SYM_NOWIN_ENABLE=1,NCCL_MIN_CTAS={blocks},NCCL_MIN_P2P_NCHANNELS={blocks}"

    return [Run(both(setup) | {"tuned": tuned(ranks)}, ranks, flags=("-O", ",".join(OPERATIONS))) for ranks in RANKS]


def between(setup: Setup) -> list[Run]:
    return [Run(both(setup), ranks, SIZES[:5], ("--between-kernels",)) for ranks in RANKS]


def windows(setup: Setup) -> list[Run]:
    return [Run(both(setup), ranks, flags=("-O", ",".join(OPERATIONS), "-R", "2")) for ranks in RANKS]


def blocks(setup: Setup) -> list[Run]:
    return [Run(both(setup), ranks, SIZES[-3:], environment={"NCCL_MAX_CTAS": "4"}) for ranks in RANKS]


def types(setup: Setup) -> list[Run]:
    sizes = tuple(size - less for size in SIZES for less in (0, 2))  # Two bytes less is an odd count of bfloat16.
    return [Run({"tutti": str(setup.tutti)}, ranks, sizes, ("-u", "0,1"), "bfloat16,half,float") for ranks in RANKS]


def eager(setup: Setup) -> list[Run]:
    return [Run(both(setup), ranks, SIZES[:4], ("-G", "0"), processes=True) for ranks in RANKS]


def tcp(setup: Setup) -> list[Run]:
    sockets = {"NCCL_NET": "Socket"}
    flags = ("--hosts", "2", "-O", ",".join(OPERATIONS))
    return [Run(both(setup), ranks, SIZES[:5], flags, processes=True, environment=sockets) for ranks in (4, 8)]


def among_plugins(setup: Setup, name: str) -> str:
    if not (setup.plugins / name).is_file():
        raise ValueError(f"there is no {name} in {setup.plugins}, so build the tests or name its folder with --plugins")
    return str(setup.plugins / name)


def plugin(setup: Setup) -> list[Run]:
    """With these values of NCCL_NET, a library fails rather than fall back to its own sockets."""
    names = {"tutti": "Plugin", "nccl": "Test"}
    libraries = {role: f"{path},NCCL_NET={names[role]}" for role, path in both(setup).items()}
    environment = {"NCCL_NET_PLUGIN": among_plugins(setup, "libnccl-net-v12.so")}
    return [Run(libraries, 4, SIZES[:5], ("--hosts", "2"), processes=True, environment=environment)]


def adapter(setup: Setup) -> list[Run]:
    """The limit on blocks leaves room for the kernel that makes the model's copies."""
    model = (among_plugins(setup, "adapter-model"), str(ADAPTER_RATE), str(ADAPTER_DELAY))
    flags = ("--hosts", "2", "-O", "all_reduce,sendrecv")
    alone, limit = {"tutti": str(setup.tutti)}, {"NCCL_MAX_CTAS": "16"}
    return [Run(alone, 4, (KIB, *SIZES[3:]), flags, processes=True, environment=limit, wrapper=model)]


def levels(setup: Setup) -> list[Run]:
    """On 16 threads NCCL does not finish 1 MiB, so the larger sizes are held against Tutti's own on 8."""
    alone = {"tutti": str(setup.tutti)}
    return [Run(both(setup), 16, SIZES[:3]), Run(alone, 16, SIZES[3:6]), Run(alone, 8, SIZES[:6])]


def footprint(setup: Setup) -> list[Run]:
    return [Run(both(setup), ranks, SIZES[:1]) for ranks in (1, *RANKS)]


def forcing(setup: Setup, name: str) -> str:
    """Where lines are allowed, they take the place of packets."""
    return f"{setup.tutti},TUTTI_ALGO={name}" + (",NCCL_PROTO=^LL128" if name.startswith("packet") else "")


def tuner(setup: Setup) -> list[Run]:
    forced = {name: forcing(setup, name) for name in ALGORITHMS}
    sizes = tuple(1 << power for power in range(3, 29))
    profiled = {"profiled": f"{setup.tutti},TUTTI_PROFILE={PROFILE}"} if setup.command.is_file() else {}
    return [Run({"tutti": str(setup.tutti)} | profiled | forced, ranks, sizes) for ranks in RANKS]


def through_host_memory(libraries: dict[str, str], sizes: tuple[int, ...] = PCIE_SIZES) -> list[Run]:
    flags = ("-O", ",".join(PCIE_OPERATIONS))
    return [Run(libraries, ranks, sizes, flags, environment={"NCCL_P2P_DISABLE": "1"}) for ranks in RANKS]


def pcie(setup: Setup) -> list[Run]:
    """NCCL tunes for a fast link between the ranks of one GPU, so it gets several tries."""
    if setup.nccl_without_p2p is None:
        return []
    tries = [f"NCCL_PROTO={protocol},NCCL_MAX_CTAS={blocks}" for protocol in ("Simple", "LL") for blocks in (8, 2)]
    roles = ["nccl", *tries[1:]]
    theirs = {role: f"{setup.nccl_without_p2p},{settings}" for role, settings in zip(roles, tries, strict=True)}
    return through_host_memory({"tutti": str(setup.tutti)} | theirs)


def pcie_tuner(setup: Setup) -> list[Run]:
    """Packets send twice the bytes, so they are not tried from 1 MiB."""

    def without(*protocols: str) -> dict[str, str]:
        forced = {name: forcing(setup, name) for name in ALGORITHMS if not name.startswith(protocols)}
        return {"tutti": str(setup.tutti)} | forced

    small = through_host_memory(without("line"), PCIE_SIZES[:3])
    return small + through_host_memory(without("line", "packet"), PCIE_SIZES[3:])


def host(setup: Setup) -> list[Run]:
    sizes = tuple(1 << power for power in range(10, 27, 2))
    counts = [ranks for ranks in RANKS if ranks <= len(os.sched_getaffinity(0))]
    libraries = {"tutti": str(setup.tutti), "mpi": "mpi"}
    return [Run(libraries, ranks, sizes, types="float", backend="host", processes=True) for ranks in counts]


SECTIONS: dict[str, Callable[[Setup], list[Run]]] = {
    section.__name__: section
    for section in (
        *(grid, between, pcie, windows, levels, blocks, types, footprint, tuner, pcie_tuner, eager),
        *(tcp, plugin, adapter, host),
    )
}


def command_for(run: Run, setup: Setup, output: Path) -> list[str]:
    command = [str(setup.bench), "--backend", run.backend, "-d", run.types, "-s", ",".join(map(str, run.sizes))]
    command += [*run.flags, "-T", str(CELL_SECONDS), "--json", str(output)]
    for library in run.libraries.values():
        command += ["--library", library]
    if not run.processes:
        return [*command, "-t", str(run.ranks)]
    # On a GPU, a rank's proxy thread must not share one core with the thread that waits for it.
    binding = "core:overload-allowed" if run.backend == "host" else "none"
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", binding, "-np", str(run.ranks)]
    return [*run.wrapper, *launcher, "--mca", "btl", "^tcp", "--mca", "oob_tcp_if_include", "lo", *command]


def tuning_command(run: Run, setup: Setup) -> list[str]:
    workload = ["--ranks", str(run.ranks), "--operations", "all_reduce", "--type", run.types]
    sizes = ["--min-bytes", str(min(run.sizes)), "--max-bytes", str(max(run.sizes))]
    return [str(setup.command), "tune", *workload, *sizes, "--output", PROFILE]


def execute(run: Run, setup: Setup) -> dict[str, Any]:
    """tutti-bench's JSON, as far as it got, with its exit status, each library's role and any profile."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "run.json")
        commands = [tuning_command(run, setup)] if "profiled" in run.libraries else []
        for command in (*commands, command_for(run, setup, output)):
            limited = ["timeout", "--kill-after", "5", str(setup.run_seconds), *command]
            environment = os.environ | run.environment
            if status := subprocess.run(limited, cwd=folder, env=environment, check=False).returncode:
                break
        try:
            measured = json.loads(output.read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            measured = {"machine": {"ranks": run.ranks}, "libraries": [], "rows": []}
        if (profile := Path(folder, PROFILE)).exists():
            measured["profile"] = json.loads(profile.read_text())
    for role, library in zip(run.libraries, measured["libraries"], strict=False):
        library["label"] = role
        del library["path"]
    return {**measured, "status": status, "date": datetime.date.today().isoformat()}


def measure(runs: list[Run], setup: Setup) -> list[dict[str, Any]]:
    shares_gpu = any(run.processes and run.backend == "cuda" for run in runs)
    with private_mps() if shares_gpu else contextlib.nullcontext():
        return [execute(run, setup) for run in runs]
