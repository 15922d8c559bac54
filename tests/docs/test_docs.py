"""The manual is true: its commands and programs run, and its links and paths lead somewhere.

A page's sh and python blocks run in order, in one scratch folder. Each cpp and cuda block is compiled by itself,
against the public headers. A comment on the line above a block changes that: <!-- not run: REASON --> skips it, and
<!-- file: NAME --> saves it, in any language, for later blocks to use.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TUTTI_TEST_BUILD"])
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(?:<!-- (not run|file): ([^\n]+) -->\n)?```([\w+]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?<![\w/.-])tutti ([a-z]+)([^\n#|)]*)")
RUNNERS = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-c"]}
COMPILERS = {
    "cpp": ["g++", "-x", "c++", "-DTUTTI_NO_CUDA_HEADERS", "-Wall", "-Werror", "-fsyntax-only"],
    "cuda": [os.environ.get("TUTTI_TEST_NVCC"), "-x", "cu", "-arch=sm_80", "-c"],
}


def each_page(having):
    """Only those with such a block, so that no test passes for lack of anything to check."""
    pages = [page for page in PAGES if any(having(*block) for block in BLOCK.findall(page.read_text()))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def environment():
    ours = ("NCCL_", "TUTTI_", "LD_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "PATH": f"{BUILD / 'src/cli'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(BUILD / "python"),
        "TUTTI_BACKEND": "host",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }


def run_blocks(text, folder):
    """Returns how many ran."""
    (folder / "build").symlink_to(BUILD)
    for name in ("bench", "examples", "include"):
        (folder / name).symlink_to(ROOT / name)
    ran = 0
    for marker, detail, language, code in BLOCK.findall(text):
        if marker == "file":
            (folder / detail).write_text(code)
        elif not marker and language in RUNNERS:
            words = ["timeout", "120", *RUNNERS[language], code]
            result = subprocess.run(words, cwd=folder, env=environment(), capture_output=True, text=True)
            assert result.returncode == 0, code + result.stdout + result.stderr
            ran += 1
    return ran


@each_page(lambda marker, _, language, code: not marker and language in RUNNERS)
def test_its_blocks_run(page, tmp_path):
    assert run_blocks(page.read_text(), tmp_path) > 0


def test_no_block_escapes_by_another_name_for_its_language():
    languages = {language for page in PAGES for *_, language, _ in BLOCK.findall(page.read_text())}
    assert not languages & {"bash", "shell", "console", "py", "c++", "cxx", "cu"}, "call it sh, python, cpp or cuda"


def compile_errors(language, code, folder):
    if COMPILERS[language][0] is None:
        pytest.skip("built without the CUDA toolkit")
    (folder / "block").write_text(code)
    words = [*COMPILERS[language], "-std=c++20", f"-I{ROOT / 'include'}", "block"]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode else None


@pytest.mark.parametrize(
    ("language", "code"),
    [
        pytest.param(language, code, id=f"{page.name}-{language}")
        for page in PAGES
        for marker, _, language, code in BLOCK.findall(page.read_text())
        if not marker and language in COMPILERS
    ],
)
def test_a_block_of_cpp_compiles(language, code, tmp_path):
    assert compile_errors(language, code, tmp_path) is None


def test_a_block_that_does_not_compile_is_noticed(tmp_path):
    assert "NoSuchType" in compile_errors("cpp", "#include <tutti/port.hpp>\ntutti::NoSuchType value;\n", tmp_path)


def test_a_block_that_fails_is_noticed_unless_it_is_marked(tmp_path_factory):
    failing = "```sh\nfalse\ntrue\n```\n"
    passing = "<!-- file: a.txt -->\n```text\nword\n```\n```sh\ngrep word a.txt\n```\n"
    assert run_blocks(f"<!-- not run: it fails -->\n{failing}{passing}", tmp_path_factory.mktemp("marked")) == 1
    with pytest.raises(AssertionError):
        run_blocks(failing, tmp_path_factory.mktemp("unmarked"))


@each_page(lambda marker, _, language, code: language == "sh" and COMMAND.search(code))
def test_the_commands_and_flags_that_it_shows_exist(page):
    """Also in the blocks that cannot run here."""
    for *_, language, code in BLOCK.findall(page.read_text()):
        for command, rest in COMMAND.findall(code if language == "sh" else ""):
            usage = subprocess.check_output([BUILD / "src/cli/tutti", command, "--help"], text=True)
            assert f"Usage: tutti {command}" in usage
            for flag in re.findall(r" (--?[a-z][\w-]*)", rest.partition(" -- ")[0]):
                assert re.search(rf"[ ,]{flag}\b", usage), f"tutti {command} has no {flag}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_and_source_paths_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for path in re.findall(r"`((?:src|tests|examples|python)/[\w/.-]*)`", prose):
        makes = (ROOT / path).with_name("meson.build")  # It may be a program that the build leaves there.
        assert (ROOT / path).exists() or (makes.exists() and f"'{Path(path).name}'" in makes.read_text()), path
