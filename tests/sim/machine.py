#!/usr/bin/env python3
"""Runs a command on a simulated machine: machine.py [--build FOLDER] MACHINE COMMAND...

MACHINE is the name of a file in machines/, or the path of another. docs/machines.md describes them.
"""

import argparse
import array
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
MOST_GPUS, MOST_NODES = 72, 16
ENDS = [*range(MOST_GPUS), *(f"cpu{node}" for node in range(MOST_NODES)), "switch"]  # As in driver/traffic.cpp.
PROCESSORS_PER_NODE = 8  # As in driver/host.cpp.
PCIE_SPEEDS = {3: "8.0 GT/s PCIe", 4: "16.0 GT/s PCIe", 5: "32.0 GT/s PCIe"}
DEFECTS = {"no-nvml", "no-mbind", "peer-stores-vanish", "slow-host-stores", "peer-loads-fail", "pcie-atomics"}
# These may be those of one GPU: "no-imex@5".
FABRIC_DEFECTS = {"no-imex", "fabric-import-fails", "fabric-stores-vanish"}
MULTICAST_DEFECTS = {"no-multicast-objects", "multicast-join-fails", "multicast-bind-fails", "switch-drops-a-term"}
MULTICAST_DEFECTS |= {"multicast-stores-vanish", "window-bind-fails"}


@dataclass
class Gpu:
    at: str  # The NUMA node, any PCIe switches, and the slot: "cpu0/switch1/gpu3". MIG instances have the same.
    name: str
    architecture: int
    multiprocessors: int
    pcie: int
    nvlinks: int = 0
    mig: bool = False
    host: int = 0
    domain: int = 0  # Its NVLink domain, from 1. Zero if its links do not leave the host.

    @property
    def node(self) -> int:
        return int(self.at.split("/")[0].removeprefix("cpu"))


def read_description(name: str) -> dict:
    """A description starts from the one that it is `like`."""
    described = json.loads((Path(name) if name.endswith(".json") else HERE / f"machines/{name}.json").read_text())
    return (read_description(described.pop("like")) if "like" in described else {}) | described


class Machine:
    def __init__(self, name: str, **changes: object) -> None:
        described = read_description(name) | changes
        self.title = described["title"]
        self.driver = [int(part) for part in described["cuda"].split(".")]
        self.processor = described["processor"]
        self.nvlink = described.get("nvlink", [])
        self.has_pcie_peer_access = described.get("pcie_peer_access", True)
        self.one_gpu_a_process = described.get("one_gpu_a_process", False)
        self.defects = described.get("defects", [])
        of_gpus = {defect for defect in self.defects if defect.partition("@")[0] in FABRIC_DEFECTS | MULTICAST_DEFECTS}
        if unknown := set(self.defects) - DEFECTS - of_gpus:
            raise ValueError(f"{name} has defects that are not simulated: {sorted(unknown)}")
        own = [{"at": gpu} if isinstance(gpu, str) else gpu for gpu in described["gpus"]]
        domains = [number for number, hosts in enumerate(described.get("domains", []), 1) for _ in range(hosts)] or [0]
        self.gpus = [
            Gpu(**described["model"] | gpu, host=host, domain=domain)
            for host, domain in enumerate(domains)
            for gpu in own
        ]

    def nvlinks_between(self, one: int, other: int) -> int:
        """Each group in `nvlink` is fully connected, and its GPUs divide their links among the others."""
        if one == other or self.gpus[one].domain != self.gpus[other].domain:
            return 0
        if self.nvlink == "switch":
            return self.gpus[one].nvlinks
        return sum(self.gpus[one].nvlinks // (len(group) - 1) for group in self.nvlink if {one, other} <= set(group))

    def has_peer_access(self, one: int, other: int) -> bool:
        first, second = self.gpus[one], self.gpus[other]
        if (
            one == other
            or first.mig
            or second.mig
            or (first.host, first.architecture) != (second.host, second.architecture)
        ):
            return False
        return self.has_pcie_peer_access or self.nvlinks_between(one, other) > 0

    def pci_path(self, gpu: Gpu) -> list[str]:
        """As in sysfs: a host bridge and a root port, two ports for each switch, and the GPU."""
        places = sorted({"/".join(one.at.split("/")[:end]) for one in self.gpus for end in range(2, 6)})
        parts = gpu.at.split("/")
        buses = [0x10 + 3 * places.index("/".join(parts[:end])) for end in range(2, len(parts) + 1)]
        ports = [f"{gpu.host:04x}:{bus + below:02x}:00.0" for bus in buses for below in (0, 1)]
        return [f"pci{gpu.host:04x}:{buses[0]:02x}", *ports]

    def lay_out(self, folder: Path) -> None:
        """Writes what the stand-in driver reads, and the files that it shows in place of the host's."""
        for name in ("pages", "proc", "dev", "sys/bus/pci/devices"):
            (folder / name).mkdir(parents=True)
        (folder / "dev/nvidiactl").touch()
        (folder / "proc/cpuinfo").write_text(f"processor\t: 0\nvendor_id\t: {self.processor}\n")
        (folder / "traffic").write_bytes(bytes(8 * len(ENDS) ** 2))
        version = 1000 * self.driver[0] + 10 * self.driver[1]
        words = [version, int(self.nvlink == "switch"), len(self.defects), len(self.gpus), *self.defects]
        for number, gpu in enumerate(self.gpus):
            device = self.lay_out_pci(folder, gpu)
            words += [device.name, f'"{gpu.name}"', gpu.architecture, gpu.multiprocessors, gpu.nvlinks, int(gpu.mig)]
            words += [gpu.host, gpu.domain]
            for peer in range(len(self.gpus)):
                words += [self.nvlinks_between(number, peer), int(self.has_peer_access(number, peer))]
        (folder / "machine").write_text(" ".join(map(str, words)))

    def lay_out_pci(self, folder: Path, gpu: Gpu) -> Path:
        device = folder.joinpath("sys/devices", *self.pci_path(gpu))
        if not device.exists():
            device.mkdir(parents=True)
            (folder / "sys/bus/pci/devices" / device.name).symlink_to(device)
        first = gpu.node * PROCESSORS_PER_NODE
        (device / "numa_node").write_text(f"{gpu.node}\n")
        (device / "local_cpulist").write_text(f"{first}-{first + PROCESSORS_PER_NODE - 1}\n")
        for end in (device, device.parent):
            (end / "max_link_speed").write_text(f"{PCIE_SPEEDS[gpu.pcie]}\n")
            (end / "max_link_width").write_text("16\n")
        return device

    def run(self, build: Path, command: list, variables: dict | None = None, as_released: bool = True, **options):
        """Returns the finished process, and the bytes that its kernels moved by source and destination. Either is a
        GPU's number, "cpuN" for host memory, or "switch" for multicast."""
        driver = build.resolve() / "tests/sim/driver"
        with tempfile.TemporaryDirectory() as folder:
            self.lay_out(Path(folder))
            own = {
                "SIM_MACHINE": folder,
                "LD_PRELOAD": str(driver / "libcuda.so.1"),
                "LD_LIBRARY_PATH": str(driver),
                "NCCL_SOCKET_IFNAME": "lo",
                "TUTTI_COPY_ENGINES": "0",  # Or init's choice would depend on this CPU's load.
                "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(self.gpus)))),
            }
            if as_released:
                own["SIM_RELEASE"] = str(driver / "release.fatbin")
            if self.one_gpu_a_process:
                own["SIM_ONE_GPU_A_PROCESS"] = "1"
            process = subprocess.run(command, env=os.environ | own | (variables or {}), check=False, **options)
            counts = array.array("Q", Path(folder, "traffic").read_bytes())
        return process, +Counter(dict(zip(itertools.product(ENDS, ENDS), counts, strict=True)))

    def route(self, source: int | str, target: int | str) -> list[tuple[str, str, str]]:
        """The links that bytes cross, each as its kind and its two ends."""
        if "switch" in (source, target):
            return [("NVLink", str(source), str(target))]
        if isinstance(source, int) and isinstance(target, int) and self.nvlinks_between(source, target):
            stops = [source, "switch", target] if self.nvlink == "switch" else [source, target]
            return [("NVLink", str(one), str(other)) for one, other in itertools.pairwise(stops)]
        up, down = ((self.gpus[end].at if isinstance(end, int) else end).split("/") for end in (source, target))
        shared = max(sum(up[:end] == down[:end] for end in range(1, min(len(up), len(down)) + 1)), 1)
        stops = ["/".join(up[:end]) for end in range(len(up), shared - 1, -1)]
        stops += ["/".join(down[:end]) for end in range(shared, len(down) + 1)]
        hops = [(one, other) for one, other in itertools.pairwise(stops) if one != other]
        return [("PCIe" if "/" in one + other else "between sockets", one, other) for one, other in hops]

    def paths(self, traffic: Counter) -> dict[tuple[int, int], str]:
        """The way that each pair's bytes took, given that all pairs exchanged some."""
        pairs = itertools.combinations(range(len(self.gpus)), 2)
        direct = {True: "NVLink", False: "PCIe"}
        return {pair: direct[self.nvlinks_between(*pair) > 0] if traffic[pair] else "host memory" for pair in pairs}

    def bytes_on_links(self, traffic: Counter) -> Counter:
        links: Counter = Counter()
        for ends, count in traffic.items():
            for link in self.route(*ends):
                links[link] += count
        return links


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("machine")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    sys.exit(Machine(arguments.machine).run(arguments.build, arguments.command)[0].returncode)
