"""The wheel in a fresh virtual environment, and the manual's examples."""

import ctypes.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import DESIGNS, ROOT, Machine
from tests.python.support import STAND_IN, WITH_STAND_IN

EXAMPLES = re.findall(
    r"```python\n(.*?)```", Path("docs/guides/python.md").read_text(), re.S
)


@pytest.fixture(scope="module")
def machine():
    with Machine(create_ms=0) as machine:
        yield machine.start_npud()


@pytest.fixture
def folder(tmp_path):
    """Has the files that the examples name."""
    for name in ("final.xclbin", "insts.bin"):
        shutil.copyfile(DESIGNS / "vector_add/npu2" / name, tmp_path / name)
    return tmp_path


def test_the_manuals_examples(machine, folder):
    first, *middle, iron = EXAMPLES
    options = {"cwd": folder, "on_device": False}
    assert machine.run(sys.executable, "-c", first, **options).stdout == "[1. 2. 3.]\n"
    assert len(middle) >= 3
    machine.run(sys.executable, "-c", "".join([first, *middle]), **options)
    result = machine.run(sys.executable, "-c", iron, env=WITH_STAND_IN, **options)
    assert result.stdout == "True [2. 2. 2.]\n"


def test_the_wheel(machine, folder):
    for module in ("build", "ensurepip"):
        pytest.importorskip(module)
    source, venv = folder / "source", folder / "venv"
    python = venv / "bin/python"
    bare = {"PYTHONPATH": "", "LD_LIBRARY_PATH": "", "PATH": "/usr/bin:/bin"}

    def run(*command, expect=0, **env):
        options = {"cwd": folder, "env": {**bare, **env}, "on_device": False}
        return machine.run(*command, expect=expect, **options)

    subprocess.run(
        ["cp", "-RL", "--no-preserve=mode", "client/python", source], check=True
    )
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    (wheel,) = (source / "dist").glob("npud-*-py3-none-any.whl")
    # NumPy and pytest come from the system, so that no network is needed.
    run(sys.executable, "-m", "venv", "--system-site-packages", venv)
    run(python, "-m", "pip", "install", "--no-index", "--no-deps", "-I", wheel)
    assert list(venv.glob("lib/*/site-packages/npud/py.typed"))

    add = [python, "-c", EXAMPLES[0]]
    for way in (
        {"PATH": f"{ROOT}/bin"},
        {"LD_LIBRARY_PATH": f"{ROOT}/lib"},
        {"NPUD_LIBRARY": f"{ROOT}/lib/libnpud.so.0"},
    ):
        assert run(*add, **way).stdout == "[1. 2. 3.]\n"
    wrong = [{"NPUD_LIBRARY": "libm.so.6"}]
    for way in wrong if ctypes.util.find_library("npud") else [*wrong, {}]:
        complaint = run(*add, expect=1, **way).stderr
        assert re.search(
            "npud.LibraryNotFound: .*install npud.*NPUD_LIBRARY", complaint
        )

    (folder / "test_it.py").write_text(
        "from aie.utils import DefaultNPURuntime\n"
        "def test_it(): assert DefaultNPURuntime"
    )
    tests = [python, "-m", "pytest", "test_it.py"]
    run(*tests, "--npud", PYTHONPATH=str(STAND_IN))
    run(*tests, expect=1, PYTHONPATH=str(STAND_IN))
