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


needs_lit = pytest.mark.skipif(not LIT, reason="lit is not installed (llvm-19-tools)")


def configure_lit(folder, own_wrapper=None):
    shutil.copy(RECIPES / "lit_npud.py", folder)
    own = [("%run_on_npu2%", own_wrapper)] if own_wrapper else []
    (folder / "lit.cfg.py").write_text(
        "import os, sys, lit.formats\n"
        "config.name, config.suffixes = 'npu', ['.lit']\n"
        "config.test_format = lit.formats.ShTest()\n"
        f"config.substitutions += {own!r}\n"
        "sys.path.insert(0, os.path.dirname(__file__))\n"
        "import lit_npud\n"
        "lit_npud.configure(config)\n"
    )


@needs_lit
def test_lit_keeps_a_suites_own_wrapper_and_passes_flags_on(bench, tmp_path):
    configure_lit(tmp_path, "env WRAPPED=yes")
    (tmp_path / "a.lit").write_text(
        "RUN: %run_on_npu2% env > %t\n"
        "RUN: grep WRAPPED=yes %t && grep libnpud_gate %t\n"
        "RUN: %run_on_npu2(--contexts 2 --timeout 7)% env > %t\n"
        "RUN: grep WRAPPED=yes %t && grep NPUD_FIRM %t && grep _MS=7000 %t\n"
        "RUN: %run_on_npu1(--exclusive)% false\n"
    )
    bench.run(sys.executable, LIT[-1], "-v", tmp_path)


@needs_lit
def test_lit_refuses_a_suite_that_would_skip_the_npu(bench, tmp_path):
    configure_lit(tmp_path, "echo")
    (tmp_path / "a.lit").write_text("RUN: %run_on_npu2% false\n")
    result = bench.run(sys.executable, LIT[-1], tmp_path, expect=2)
    assert "would run nothing" in result.stderr


@needs_lit
def test_lit(bench, tmp_path):
    configure_lit(tmp_path)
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
