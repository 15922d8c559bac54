#!/usr/bin/env python3
"""Run real, unmodified clients on Tutti under LD_PRELOAD, with all their ranks on one GPU, and summarise.

Without a GPU, only the ctypes client runs, on the host backend.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import functools
import math
import os
import pathlib
import re
import sys
import typing

from launch import Launcher, has_gpu
from mps import private_mps

HERE = pathlib.Path(__file__).resolve().parent
TUTTI_BANNER = re.compile(r"tutti: \S+ VERSION ")
NCCL_BANNER = re.compile(r"NCCL version \d+\.\d+\.\d+\+cuda")
MOST_STARTS = 3

# Each script's name here, its file, its ranks and its own variables.
SCRIPTS = {
    "training": ("torch_training.py", 4, {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "torch": ("torch_collectives.py", 4, {}),
    "symmetric": ("torch_symmetric.py", 4, {}),
    "jax": ("jax_client.py", 2, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
    "cupy": ("cupy_client.py", 2, {}),
    "ctypes": ("ctypes_client.py", 3, {}),
}
CLIENTS = [*SCRIPTS, "ddp", "nccl-tests", "decode", "decode_over_pcie", "overlap"]


class Mode(typing.NamedTuple):
    """One way to run all of nccl-tests' programs."""

    ranks: int
    flags: str
    size: str
    relinked: bool = False


# A run's time goes with its rows, whatever their size. So a program that has a row for each type and reduction gets
# a single size in each mode, and the modes' sizes call for different protocols.
NCCL_TESTS_MODES = (
    Mode(4, "", "8M"),
    Mode(2, "-G 2 -R 1 -u 1", "128K"),
    Mode(2, "-R 2 -m 3", "4M"),
    Mode(2, "", "1K", relinked=True),
)
NCCL_TESTS_FLAGS = "-n 2 -w 1 -c 1 -d all -o all"
NCCL_TESTS_THREE_SIZES = "-b 128 -e 8M -f 256"
HAVE_A_ROW_FOR_EACH_REDUCTION = ("all_reduce_perf", "reduce_perf", "reduce_scatter_perf", "sendrecv_perf")


@dataclasses.dataclass
class Result:
    client: str
    check: str
    passed: bool
    detail: str = ""


def last_words(log):
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("CHECK")]
    telling = [line for line in lines if re.search(r"error|fail|warn|timeout", line, re.IGNORECASE)]
    return " | ".join((telling or lines)[-2:])[:400]


def ending(client, check, ended, on_tutti=True):
    """Whether every process ended well, and on the library that it was meant to."""
    for status, log in zip(ended.statuses, ended.logs, strict=True):
        if status != 0:
            return Result(client, check, False, f"status {status}: {last_words(log)}")
    text = "\n".join(ended.logs)
    if (bool(TUTTI_BANNER.search(text)), bool(NCCL_BANNER.search(text))) != (on_tutti, not on_tutti):
        return Result(client, check, False, f"the log does not show that {'Tutti' if on_tutti else 'NCCL'} alone ran")
    return Result(client, check, True)


def reported_checks(client, logs):
    """A check passes if every rank says so. One that only started takes its detail from the end of the log."""
    by_rank = [
        {found[0]: found[1:] for found in re.findall(r"^CHECK (\w+) (\w+) (.*)", log, re.MULTILINE)} for log in logs
    ]
    results = []
    for name in dict.fromkeys(name for outcomes in by_rank for name in outcomes):
        outcomes = [outcomes.get(name, ("started", "")) for outcomes in by_rank]
        rank = min(range(len(logs)), key=lambda rank, o=outcomes: ["failed", "started", "passed"].index(o[rank][0]))
        outcome, detail = outcomes[rank]
        if outcome != "passed":
            detail = f"rank {rank}: {detail or 'did not finish: ' + last_words(logs[rank])}"
        results.append(Result(client, name, outcome == "passed", detail))
    return results


class Clients:
    def __init__(self, options):
        self.options = options
        self.launcher = Launcher(options.log, options.slots, options.seconds)

    def variables(self, library, blocks=None):
        return {
            "LD_PRELOAD": library,
            "TUTTI_BACKEND": "cuda" if has_gpu() else "host",
            "TUTTI_TIMEOUT_SECONDS": 40,  # So that kernels end by themselves: MPS does not survive a client's kill.
            "NCCL_DEBUG": "WARN",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_MULTI_RANK_GPU_ENABLE": 1,
            # All the ranks that run at once must fit on the GPU together, with two kernels each.
            "NCCL_MAX_CTAS": blocks or max(1, 64 // self.options.slots),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
            "PYTHONDONTWRITEBYTECODE": 1,
        }

    def script(self, client):
        """Run a script's checks. If one takes the processes down, start them again for those that remain."""
        file, ranks, own = SCRIPTS[client]
        results = []
        for _ in range(MOST_STARTS):
            command = [sys.executable, HERE / file, *(result.check for result in results)]
            ended = self.launcher.run_ranks(client, command, ranks, self.variables(self.options.library) | own)
            found = reported_checks(client, ended.logs)
            results += found
            if not any(ended.statuses) or all(result.passed for result in found):
                break
        return [*results, ending(client, "exit", ended)]

    def ddp(self, ranks):
        command, losses, check = [sys.executable, HERE.parents[1] / "examples/ddp.py"], [], f"{ranks}_ranks"
        for library in filter(None, (self.options.library, self.options.nccl)):
            ended = self.launcher.run_ranks(f"ddp on {library.name}", command, ranks, self.variables(library))
            if not (result := ending("ddp", check, ended, library == self.options.library)).passed:
                return [dataclasses.replace(result, detail=f"on {library.name}: {result.detail}")]
            losses.append([float(loss) for loss in re.findall(r"^step \d+ loss (\S+)", ended.logs[0], re.MULTILINE)])
        ours, theirs = losses[0], losses[-1]
        close = all(math.isclose(a, b, rel_tol=1e-5) for a, b in zip(ours, theirs, strict=True))
        beside = f"NCCL {theirs[-1]}" if self.options.nccl else "not compared with NCCL"
        return [Result("ddp", check, close and ours[-1] < ours[0], f"loss {ours[0]} to {ours[-1]}, {beside}")]

    def nccl_test(self, program, mode):
        client = f"nccl-tests {'relinked' if mode.relinked else mode.flags}".strip()
        check = program.name.removesuffix("_perf")
        variables = self.variables(self.options.library) | {"NCCL_TESTS_DEVICE": 0}
        if mode.relinked:
            folders = (variables.pop("LD_PRELOAD").parent, os.environ.get("LD_LIBRARY_PATH"))
            variables["LD_LIBRARY_PATH"] = ":".join(map(str, filter(None, folders)))
        is_long = program.name in HAVE_A_ROW_FOR_EACH_REDUCTION
        sizes = f"-b {mode.size} -e {mode.size}" if is_long else NCCL_TESTS_THREE_SIZES
        command = [program, *f"{sizes} {NCCL_TESTS_FLAGS} {mode.flags}".split()]
        ended = self.launcher.run_mpi(f"{client} {check}", command, mode.ranks, variables)
        if not (result := ending(client, check, ended)).passed:
            return [result]
        rows = len(re.findall(r"^ +\d+ +\d+ +\w+ ", ended.logs[0], re.MULTILINE))
        if rows == 0 or not re.search(r"Out of bounds values\s*: 0 OK", ended.logs[0]):
            return [Result(client, check, False, last_words(ended.logs[0]))]
        return [Result(client, check, True, f"{rows} rows")]

    def nccl_tests(self):
        runs = [
            (program, mode)
            for mode in NCCL_TESTS_MODES
            for program in (self.options.relinked if mode.relinked else self.options.nccl_tests)
        ]
        runs.sort(key=lambda run: run[0].name not in HAVE_A_ROW_FOR_EACH_REDUCTION)
        return [functools.partial(self.nccl_test, *run) for run in runs]

    def timings(self, client, file, ranks, contenders):
        """Runs a script under each of `contenders`, whose names start with their library's."""
        results = []
        for name, variables in contenders.items():
            if not variables["LD_PRELOAD"]:
                continue
            ended = self.launcher.run_ranks(f"{client} on {name}", [sys.executable, HERE / file], ranks, variables)
            found = [*reported_checks(client, ended.logs), ending(client, name, ended, name.startswith("Tutti"))]
            results.append(dataclasses.replace(min(found, key=lambda result: result.passed), check=name))
        return results

    def decode(self):
        ranks, blocks = 4, 32
        ours, theirs = self.variables(self.options.library, blocks), self.variables(self.options.nccl, blocks)
        tuned = {"NCCL_SYM_NOWIN_ENABLE": 1, "NCCL_MIN_CTAS": blocks, "NCCL_MIN_P2P_NCHANNELS": blocks}
        contenders = {"Tutti": ours, "NCCL": theirs, "NCCL_tuned": theirs | tuned}
        return self.timings("decode", "decode_step.py", ranks, contenders)

    def decode_over_pcie(self):
        contenders = {"Tutti": self.variables(self.options.library, 32) | {"NCCL_P2P_DISABLE": 1}}
        contenders |= {f"NCCL_on_{blocks}": self.variables(self.options.nccl_without_p2p, blocks) for blocks in (8, 2)}
        return self.timings("decode over PCIe", "decode_step.py", 4, contenders)

    def overlap(self):
        ours = self.variables(self.options.library, 32) | {"NCCL_P2P_DISABLE": 1}
        contenders = {
            "Tutti_kernels": ours | {"TUTTI_COPY_ENGINES": 0},
            "Tutti_copy_engines": ours | {"TUTTI_COPY_ENGINES": 1},
        }
        return self.timings("overlap", "overlap.py", 2, contenders)

    def tasks(self):
        """What may run side by side, the longest first."""
        chosen = self.options.only
        yield from (functools.partial(self.script, client) for client in SCRIPTS if client in chosen)
        yield from (functools.partial(self.ddp, ranks) for ranks in (4, 2) if "ddp" in chosen)
        yield from self.nccl_tests() if "nccl-tests" in chosen else ()

    def run(self):
        with concurrent.futures.ThreadPoolExecutor(max(1, self.options.slots // 2)) as pool:
            results = [result for found in pool.map(lambda task: task(), self.tasks()) for result in found]
        # A timing needs the GPU to itself.
        timings = [
            timing
            for timing in (self.decode, self.decode_over_pcie, self.overlap)
            if timing.__name__ in self.options.only
        ]
        return results + [result for timing in timings for result in timing()]


def summarise(results):
    for client in dict.fromkeys(result.client for result in results):
        own = [result for result in results if result.client == client]
        passed = [result.check + (f" ({result.detail})" if result.detail else "") for result in own if result.passed]
        print(f"{client}: {len(passed)} of {len(own)} passed: {', '.join(passed)}")
    failures = [result for result in results if not result.passed]
    for result in failures:
        print(f"FAILED {result.client}, {result.check}: {result.detail[: 6000 // len(failures)]}")
    print(f"{len(results) - len(failures)} of {len(results)} checks passed")


def existing_file(text):
    path = pathlib.Path(text).absolute()
    if not path.is_file() or re.search(r"[ :]", str(path)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a file, or has a space or colon, which LD_PRELOAD cannot take"
        )
    return path


def perf_programs(folder):
    programs = sorted(pathlib.Path(folder).absolute().glob("*_perf"))
    if not programs:
        raise argparse.ArgumentTypeError(f"{folder!r} holds no *_perf program")
    return programs


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("library", type=existing_file, help="Tutti's libnccl.so.2")
    add("--nccl", type=existing_file, help="a real NCCL, 2.30 or later, to compare with")
    add("--nccl-without-p2p", type=existing_file, help="one that takes host memory between the ranks of one GPU")
    add("--nccl-tests", type=perf_programs, default=[], metavar="FOLDER", help="nccl-tests, built with MPI=1")
    add("--relinked", type=perf_programs, default=[], metavar="FOLDER", help="the same, linked with Tutti")
    add("--only", nargs="+", choices=CLIENTS, default=CLIENTS if has_gpu() else ["ctypes"])
    add("--seconds", type=float, default=170, help="the time limit for everything")
    add("--slots", type=int, choices=range(1, 33), default=16, metavar="N", help="how many ranks run at a time")
    add("--log", type=pathlib.Path, default=os.devnull, help="a file to which every process's output is added")
    return parser.parse_args()


def main():
    options = parse_options()
    with private_mps() if has_gpu() else contextlib.nullcontext():
        results = Clients(options).run()
    summarise(results)
    return 0 if results and all(result.passed for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
