"""Lists parts of a Meson build for ./dev: suites.py sanitized|gpu|sources FOLDER, or targets FOLDER TEST..."""

import json
import sys
from pathlib import Path


def tests_of(folder):
    """Each test, with the names of its suites less the project's in front."""
    for test in json.loads((folder / "meson-info/intro-tests.json").read_text()):
        yield test, {suite.partition(":")[2] for suite in test["suite"]}


def sanitized(folder):
    """The names of the tests that run under a sanitizer."""
    return "".join(f"{test['name']}\n" for test, suites in tests_of(folder) if "plain" not in suites)


def gpu(folder):
    """The programs to take to a GPU."""
    return "".join(sorted({f"{test['cmd'][0]}\n" for test, suites in tests_of(folder) if "gpu" in suites}))


def targets(folder, *wanted):
    """What Ninja must build for some tests, each given by its name or as --suite=NAME."""
    ids = set()
    for test, suites in tests_of(folder):
        if {test["name"], *(f"--suite={suite}" for suite in suites)} & set(wanted):
            ids.update(test["depends"])
    needed = [one for one in json.loads((folder / "meson-info/intro-targets.json").read_text()) if one["id"] in ids]
    return "".join(f"{Path(file).relative_to(folder.resolve())}\n" for one in needed for file in one["filename"])


def is_unity(file):
    return "-unity" in file.name


def sources(folder):
    """The project's C++ as the build compiles it, largest first so that the cores finish together."""
    commands = json.loads((folder / "compile_commands.json").read_text())
    files = {Path(command["directory"], command["file"]).resolve() for command in commands}
    own = [
        file
        for file in files
        if file.suffix == ".cpp" and (is_unity(file) or not file.is_relative_to(folder.resolve()))
    ]
    return "".join(f"{file}\0" for file in sorted(own, key=lambda file: (not is_unity(file), -file.stat().st_size)))


if __name__ == "__main__":
    listing = {"sanitized": sanitized, "gpu": gpu, "targets": targets, "sources": sources}[sys.argv[1]]
    sys.stdout.write(listing(Path(sys.argv[2]), *sys.argv[3:]))
