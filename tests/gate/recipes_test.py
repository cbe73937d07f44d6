"""Runs the recipes in deploy/ci on suites that need more contexts than there are."""

import glob
import importlib.util
import os
import shutil
import sys

import pytest

from tests.gate.bench import PROGRAMS, SCRIPTS, SOURCES, Bench
from tests.harness import DESIGNS

RECIPES = SOURCES / "deploy/ci"
LIT = sorted(glob.glob("/usr/lib/llvm-*/build/utils/lit/lit.py"))
TESTS = 8


@pytest.fixture
def bench():
    with Bench(contexts=6, create_ms=10) as bench:
        yield bench


@pytest.mark.skipif(not LIT, reason="lit is not installed (llvm-19-tools)")
def test_lit(bench, tmp_path):
    shutil.copy(RECIPES / "lit_npud.py", tmp_path)
    (tmp_path / "lit.cfg.py").write_text(
        "import os, sys, lit.formats\n"
        "config.name, config.suffixes = 'npu', ['.lit']\n"
        "config.test_format = lit.formats.ShTest()\n"
        "sys.path.insert(0, os.path.dirname(__file__))\n"
        "import lit_npud\n"
        "lit_npud.configure(config)\n"
    )
    # The real client is usually a grandchild.
    (tmp_path / "Makefile").write_text(
        f"run:\n\t'{PROGRAMS}/xrt_hold' '{DESIGNS}' npu2 3 100\n"
    )
    for index in range(TESTS):
        (tmp_path / f"{index}.lit").write_text(
            "REQUIRES: npu2\n"
            "RUN: %run_on_npu1% false\n"
            "RUN: %run_on_npu2% make -f %S/Makefile run | grep PASS!\n"
        )
    bench.run(sys.executable, LIT[-1], "-v", f"-j{TESTS}", tmp_path)
    assert bench.assert_orderly()["runs"] == 3 * TESTS


@pytest.mark.skipif(not shutil.which("ctest"), reason="CMake is not installed")
def test_ctest(bench, tmp_path):
    tests = [("", 3)] * TESTS + [("CONTEXTS 6", 6), ("EXCLUSIVE", 1)]
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\n"
        "project(npu NONE)\n"
        "enable_testing()\n"
        f'include("{RECIPES}/npud.cmake")\n'
        "add_executable(hold IMPORTED)\n"
        f'set_property(TARGET hold PROPERTY IMPORTED_LOCATION "{PROGRAMS}/xrt_hold")\n'
        + "".join(
            f'add_npu_test(NAME t{i} {flag} COMMAND hold "{DESIGNS}" npu2 {n} 100)\n'
            for i, (flag, n) in enumerate(tests)
        )
    )
    bench.run("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    bench.run("ctest", "-j12", "--output-on-failure", cwd=tmp_path / "build")
    assert bench.assert_orderly()["runs"] == 3 * TESTS + 7


@pytest.mark.skipif(not importlib.util.find_spec("xdist"), reason="no pytest-xdist")
@pytest.mark.parametrize("device, workers", [("npu1", 1), ("npu2", 3)])
def test_pytest_xdist(tmp_path, device, workers):
    (tmp_path / "test_adders.py").write_text(
        "import functools, pytest, pyxrt_hold\n"
        "cache = functools.cache(pyxrt_hold.Cache)\n"
        "@pytest.mark.parametrize('n', range(20))\n"
        "def test_add(n):\n"
        f"    cache({str(DESIGNS)!r}, {device!r}).get(n).check()\n"
    )
    with Bench(device, contexts=6) as bench:
        env = {"PYTHONPATH": f"{SCRIPTS}:{os.environ.get('PYTHONPATH', '')}"}
        command = [sys.executable, RECIPES / "pytest_npud.py", "--workers", "4"]
        result = bench.run(*command, "--", "-s", cwd=tmp_path, env=env)
        assert f"created: {workers}/{workers} worker" in result.stdout
        report = bench.assert_orderly()
        assert report["runs"] == 20 and report["contexts_peak"] <= 2 * workers
