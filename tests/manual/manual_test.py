"""The manual's links lead somewhere, and its commands work.

Each page's `sh` blocks run in order on npusim, in a folder that has the files which
the manual names. Commands that cannot run here are still held against `--help`.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.harness import DESIGNS, ROOT, Machine
from tests.manual.pages import PAGES, TOP, Page, files

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

CANNOT_RUN = re.compile(
    r"""
      \b(sudo|journalctl|kubectl|ulimit)\b | /kubernetes/  # root, systemd or a cluster
    | ^pytest | npud\.iron                                 # mlir-aie
    | ^tools/dev\ (?!exec) | ^\.ci/run | bazel-bin         # a build
    | serve\ until\ stopped
    """,
    re.X,
)

STAND_INS = {
    "test.exe": "xrt_run final.xclbin insts.bin --in 0=a.npy --in 1=b.npy --out 2=c",
    "benchmark": "./test.exe",
    "bin/make": "npuctl devices",
    "bin/ninja": "npuctl exec -- ./test.exe",
    "tools/dev": 'shift; exec "$@"',
}

# What a page says that its commands print, and how often.
PRINTS = {
    "docs/first-ten-minutes.md": {
        "it failed": 1,
        "got 20 contexts": 3,
        "[2. 2. 2.]": 1,
    },
    "docs/guides/gate-a-suite.md": {"run 7 / add_one": 1},
}


def test_the_pages_are_found():
    assert {"README.md", *PRINTS} <= {page.name for page in PAGES}


@each_page
def test_links(page):
    for file, anchor in page.links():
        assert file.exists() and file.is_relative_to(TOP)
        assert not anchor or anchor in Page(file).anchors(), file


def test_the_index_lists_every_page():
    index = TOP / "docs/README.md"
    listed = {index, *(file for file, _ in Page(index).links())}
    assert [
        p.name for p in PAGES if p.name[:5] == "docs/" and p.path not in listed
    ] == []


def test_the_code_names_pages_that_exist():
    for file in files(".cc", ".h", ".py", ".proto", ".sh"):
        for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text("utf-8")):
            assert (TOP / name).exists(), file


@functools.cache
def help_words(*command):
    if command == ("tools/dev", "bench"):
        command = (sys.executable, TOP / "tools/bench/bench.py")
    elif command[0] == "tools/dev":
        command = (TOP / "tools/dev",)
    env = {"HOME": "/nonexistent", **os.environ}
    text = subprocess.check_output([*command, "--help"], env=env, text=True)
    return set(re.findall(r"[\w-]+", text))


def invocations(text):
    """Each of our programs that `text` starts, with its own arguments."""
    text = re.sub(r" # .*", "", text.replace("\\\n", " "))
    for part in re.split(r"[\n;|&]|\s--(?=\s|$)", text):
        pattern = r"(?<!\S)(npuctl|npud|npusim|npud-device-plugin|tools/dev) +(.*)"
        while match := re.search(pattern, part):
            part = match[2]
            yield match[1], part.split()


def unknown_words(program, arguments):
    command, words = [program], []
    if program in ("npuctl", "tools/dev") and arguments and arguments[0][0] != "-":
        if arguments[0] not in help_words(program):
            return arguments[:1]
        command.append(arguments[0])
    if program != "tools/dev" or command[-1] == "bench":
        words = [word.partition("=")[0] for word in arguments if word[0] == "-"]
    elif command[-1] == "check":
        words = [word for word in arguments[1:2] if word != "…"]
    if program == "npusim":
        words += re.findall(r"--set (\w+)=", " ".join(arguments))
    return [word for word in words if word not in help_words(*command)]


@each_page
def test_subcommands_and_flags_are_in_the_help(page):
    for text in page.blocks("sh", "diff") + page.spans():
        for program, arguments in invocations(text):
            assert not unknown_words(program, arguments), text


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("sudo npuctl drian", ["drian"]),
        ("npuctl audit -- npuctl exec --exclusiv -- make --any", ["--exclusiv"]),
        (
            "tools/dev exec npusim --set hangs=1 -- npud --bugdet=1",
            ["hangs", "--bugdet"],
        ),
        ("tools/dev check drivers && tools/dev bench --fast", ["drivers", "--fast"]),
    ],
)
def test_mistakes_are_noticed(text, unknown):
    assert [w for call in invocations(text) for w in unknown_words(*call)] == unknown


@each_page
def test_npud_accepts_the_settings(page, tmp_path):
    for block in page.blocks("toml"):
        (tmp_path / "npud.toml").write_text(block)
        subprocess.run(
            ["npud", "--config", tmp_path / "npud.toml", "--check"], check=True
        )


def furnish(folder):
    """Makes the files that the manual names, and returns the environment."""
    for name in ("final.xclbin", "insts.bin"):
        shutil.copyfile(DESIGNS / "vector_add/npu2" / name, folder / name)
    for name in ("a.npy", "b.npy"):
        np.save(folder / name, np.ones(128 * 128, np.float32))
    (folder / "npud.toml").touch()
    (folder / "out").symlink_to(ROOT)
    (folder / "client").symlink_to(TOP / "client")
    for name, script in STAND_INS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    programs = Path("tests/programs").absolute()
    return {
        "PATH": f"{folder}/bin:{programs}:{os.environ['PATH']}",
        "LIBRARY_PATH": f"{ROOT}/lib",
        "LD_LIBRARY_PATH": f"{ROOT}/lib",
        "TMPDIR": str(folder),
        "GITHUB_STEP_SUMMARY": "summary.md",
        # Unlike `set -e`, this also reaches a shell that the page starts.
        "SHELLOPTS": "errexit:pipefail",
    }


def script_of(page):
    commands = [c for c in page.commands() if not CANNOT_RUN.search(c)]
    if os.geteuid() != 0:
        commands = [c for c in commands if "--power-mode" not in c]
    return "".join(commands)


@pytest.mark.parametrize("page", filter(script_of, PAGES), ids=lambda page: page.name)
def test_commands(page):
    script = script_of(page)
    starts_npusim = "npusim " in script
    with Machine(create_ms=0) as machine:
        folder = machine.dir / "work"
        folder.mkdir()
        if not starts_npusim and "npud -- " not in script:
            machine.start_npud("--power-modes", "turbo")
        script = script.replace("/tmp/", f"{folder}/")
        script = script.replace("/usr/share/npud", f"{ROOT}/share/npud")
        options = {
            "cwd": folder,
            "env": furnish(folder),
            "on_device": not starts_npusim,
        }
        printed = machine.run("bash", input=script, **options).stdout
    for text, count in PRINTS.get(page.name, {}).items():
        assert printed.count(text) == count, printed
