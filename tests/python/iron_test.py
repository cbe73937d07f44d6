"""npud.iron, switched on as users do it, against a stand-in for mlir-aie."""

import random
import sys

import pytest

from tests.harness import DESIGNS, Machine
from tests.python.support import WITH_STAND_IN

PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--import-mode=importlib"]
PYTEST += ["-p", "no:cacheprovider", "-p", "npud.pytest_plugin", "--npud"]
LAUNCHER = [sys.executable, "-m", "npud.iron"]


@pytest.fixture(scope="module")
def machine():
    # Memory is not coherent, so a missing flush shows.
    with Machine(create_ms=0, coherent=0, watchdog_ms=300) as machine:
        yield machine.start_npud()


@pytest.mark.parametrize("version", ["march", "newest"])
def test_the_runtime(machine, tmp_path, version):
    env = {**WITH_STAND_IN, "STAND_IN": version}
    cases = ["tests/python/iron_cases.py", f"--basetemp={tmp_path}"]
    machine.run(*PYTEST, *cases, env=env, on_device=False)


@pytest.mark.parametrize("as_module", [False, True])
def test_the_launcher_runs_a_script_as_python_would(machine, tmp_path, as_module):
    (tmp_path / "neighbour.py").write_text("CODE = 7")
    (tmp_path / "script.py").write_text(
        "import sys, neighbour\n"
        "from aie.utils import DefaultNPURuntime as runtime\n"
        "print(__name__, sys.argv[1:], runtime.npu_str)\n"
        "sys.exit(neighbour.CODE)"
    )
    target = ["-m", "script"] if as_module else [tmp_path / "script.py"]
    options = {"cwd": tmp_path if as_module else "/", "env": WITH_STAND_IN}
    result = machine.run(*LAUNCHER, *target, "-h", expect=7, on_device=False, **options)
    assert result.stdout == "__main__ ['-h'] npu2\n"


def test_what_is_missing_is_named(machine, tmp_path):
    def complaint(*command, expect=2, **options):
        return machine.run(*command, expect=expect, on_device=False, **options).stderr

    script = tmp_path / "script.py"
    script.write_text("from aie.utils import tensor; tensor((4,))")
    assert "usage:" in complaint(*LAUNCHER)
    assert "no script 'none.py'" in complaint(*LAUNCHER, "none.py")
    assert "needs mlir-aie" in complaint(*LAUNCHER, script)
    assert "needs mlir-aie" in complaint(*PYTEST, script, expect=4)
    env = {**WITH_STAND_IN, "NPUD_SOCKET": str(machine.dir / "none")}
    assert "no npud" in complaint(*LAUNCHER, script, expect=1, env=env)


def test_twelve_workers_with_twenty_designs_each_match_pyxrt(tmp_path):
    (tmp_path / "input").write_bytes(random.Random(7).randbytes(4096))
    names = ["opaque", "transpose", *(f"add_{n}" for n in range(32))]
    with Machine("npu1", create_ms=0) as alone:
        designs = [DESIGNS / name / "npu1" for name in names]
        alone.run(sys.executable, "tests/python/pyxrt_reference.py", tmp_path, *designs)
    with Machine("npu1", create_ms=2, spin_us=0) as machine:
        machine.start_npud()
        cases = ["-n", "12", "--dist", "each", "tests/python/worker_cases.py"]
        env = {**WITH_STAND_IN, "REFERENCE": str(tmp_path)}
        result = machine.run(*PYTEST, *cases, env=env, on_device=False)
        report = machine.report()
    assert "240 passed" in result.stdout
    assert report["runs"] == 240 and report["contexts_peak"] <= 6
    assert report["creations_refused"] == report["creations_overlapping"] == 0
