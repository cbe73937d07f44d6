"""Runs the recipes in deploy/ci on suites that need more contexts than there are."""

import glob
import importlib.util
import json
import os
import shutil
import sys

import pytest

from tests.gate.bench import PROGRAMS, SCRIPTS, SOURCES, Bench
from tests.harness import DESIGNS, wait_for

RECIPES = SOURCES / "deploy/ci"
LIT = sorted(glob.glob("/usr/lib/llvm-*/build/utils/lit/lit.py"))
TESTS = 8
# lit 22 takes a backslash in a substitution literally, and earlier versions do not.
AS_IN_LIT_22 = r"""
import lit.TestRunner
def escaping(script, pairs, *rest, apply=lit.TestRunner.applySubstitutions, **more):
    pairs = [(name, text.replace("\\", "\\\\")) for name, text in pairs]
    return apply(script, pairs, *rest, **more)
lit.TestRunner.applySubstitutions = escaping
"""
CMAKE_HEADER = (
    "cmake_minimum_required(VERSION 3.18)\n"
    "project(npu NONE)\n"
    "enable_testing()\n"
    f'include("{RECIPES}/npud.cmake")\n'
)
HOLD = f"'{PROGRAMS}/xrt_hold' '{DESIGNS}' npu2"


@pytest.fixture
def bench():
    with Bench(contexts=6, create_ms=10) as bench:
        yield bench


needs_lit = pytest.mark.skipif(not LIT, reason="lit is not installed (llvm-19-tools)")
needs_cmake = pytest.mark.skipif(not shutil.which("ctest"), reason="no CMake")


def configure_lit(folder, before=(), after=""):
    """Writes a suite that has these substitutions, and more code after the recipe."""
    shutil.copy(RECIPES / "lit_npud.py", folder)
    (folder / "lit.cfg.py").write_text(
        "import os, sys, lit.formats\n"
        "config.name, config.suffixes = 'npu', ['.lit']\n"
        "config.test_format = lit.formats.ShTest()\n"
        f"config.substitutions += {list(before)!r}\n"
        f"{AS_IN_LIT_22}"
        "sys.path.insert(0, os.path.dirname(__file__))\n"
        "import lit_npud\n"
        "lit_npud.configure(config)\n" + after
    )


def lit(bench, folder, *flags, **options):
    return bench.run(sys.executable, LIT[-1], "-v", *flags, folder, **options)


def labels(bench):
    jobs = json.loads(bench.npuctl("jobs", "--json").stdout)["jobs"]
    return sorted(job["label"] for job in jobs)


@needs_lit
@pytest.mark.parametrize("name", ["run_on_npu2", "run_on_npu2_xrt"])
@pytest.mark.parametrize("defined_later", [False, True])
def test_lit_keeps_a_suites_own_wrapper_and_passes_flags_on(
    bench, tmp_path, name, defined_later
):
    own = [(f"%{name}%", "env WRAPPED=yes")]
    if defined_later:
        configure_lit(tmp_path, after=f"config.substitutions += {own!r}")
    else:
        configure_lit(tmp_path, own)
    (tmp_path / "a.lit").write_text(
        "REQUIRES: npud\n"
        f"RUN: %{name}% env > %t\n"
        "RUN: grep WRAPPED=yes %t && grep NPUD_COMMAND %t\n"
        f"RUN: %{name}(--contexts 2 --timeout 7)% env > %t\n"
        "RUN: grep WRAPPED=yes %t && grep NPUD_FIRM %t && grep _MS=7000 %t\n"
        "RUN: %run_on_npu1(--exclusive)% false\n"
    )
    assert "Passed: 1" in lit(bench, tmp_path).stdout


@needs_lit
@pytest.mark.parametrize(
    "after",
    ["", "config.environment['LD_PRELOAD'] = os.environ['LD_PRELOAD']"],
    ids=["plain", "own_preload"],
)
def test_lit_gates_and_labels_tests_with_any_prefix_or_none(bench, tmp_path, after):
    configure_lit(tmp_path, [("%run_on_ipu", "env")], after)
    folder = tmp_path / "it's"
    folder.mkdir()
    prefixes = {"none": "", "other": "%run_on_ipu", "usual": "%run_on_npu2%"}
    for name, prefix in prefixes.items():
        (folder / f"{name}.lit").write_text(f"RUN: {prefix} {HOLD} 1 0\n")
    lit(bench, tmp_path, env={"NPUD_LABEL": "run 7"})
    expected = [f"run 7 / it's/{name}.lit" for name in prefixes]
    wait_for(lambda: len(labels(bench)) == 3, "npud to record each test")
    assert labels(bench) == expected


@needs_lit
def test_lit_keeps_tests_apart_even_in_a_folder_with_its_own_format(tmp_path):
    configure_lit(tmp_path)
    (tmp_path / "lit.local.cfg").write_text(
        "import lit.formats\nconfig.test_format = lit.formats.ShTest(True)\n"
    )
    for index in range(4):
        (tmp_path / f"{index}.lit").write_text(f"RUN: {HOLD} 1 200\n")
    with Bench(flags=["--max-tenants", "1"]) as bench:
        lit(bench, tmp_path, "-j4")
        report = bench.assert_orderly()
        assert (report["runs"], report["contexts_peak"]) == (4, 1)


@needs_lit
@pytest.mark.parametrize("rest", ["", " env"])
def test_lit_drops_a_wrappers_lock(bench, tmp_path, rest):
    lock = tmp_path / "npu.lock"
    configure_lit(tmp_path, [("%run_on_npu2%", f"flock {lock}{rest}")])
    (tmp_path / "a.lit").write_text(f"RUN: %run_on_npu2% flock -n {lock} true\n")
    lit(bench, tmp_path)


@needs_lit
def test_lit_takes_over_from_mlir_aies_lock(bench, tmp_path):
    configure_lit(tmp_path)
    (tmp_path / "a.lit").write_text(
        "RUN: %run_on_npu2% env > %t\n"
        "RUN: grep AIE_NPU_NO_DEVICE_LOCK=1 %t\n"
        "RUN: sh -c '! grep NPUD_FIRM %t'\n"
        "RUN: env AIE_NPU_EXCLUSIVE_DEVICE=1 %run_on_npu2% env | grep NPUD_FIRM\n"
    )
    lit(bench, tmp_path)


@needs_lit
@pytest.mark.parametrize(
    "wrapper, message",
    [("echo", "would run nothing"), ("flock -w 60 /tmp/npu.lock", "remove flock")],
)
@pytest.mark.parametrize("defined_later", [False, True])
def test_lit_refuses_a_wrapper(bench, tmp_path, wrapper, message, defined_later):
    own = [("%run_on_npu2%", wrapper)]
    if defined_later:
        configure_lit(tmp_path, after=f"config.substitutions += {own!r}")
    else:
        configure_lit(tmp_path, own)
    (tmp_path / "a.lit").write_text("RUN: %run_on_npu2% true\n")
    result = lit(bench, tmp_path, expect=1 if defined_later else 2)
    assert message in result.stdout + result.stderr


@needs_lit
def test_lit_refuses_to_run_without_npud(bench, tmp_path):
    configure_lit(tmp_path)
    (tmp_path / "a.lit").write_text("RUN: true\n")
    nowhere = {"NPUD_SOCKET": str(bench.dir / "none")}
    said = lit(bench, tmp_path, expect=69, env=nowhere).stderr
    assert "no npud at" in said and "Traceback" not in said


@needs_lit
def test_lit_refuses_a_call_before_the_suite_has_a_format(bench, tmp_path):
    configure_lit(tmp_path)
    file = tmp_path / "lit.cfg.py"
    file.write_text(file.read_text().replace("lit.formats.ShTest()", "None"))
    assert "at the end of lit.cfg.py" in lit(bench, tmp_path, expect=2).stderr


@needs_lit
def test_lit(bench, tmp_path):
    configure_lit(tmp_path)
    # The real client is usually a grandchild.
    (tmp_path / "Makefile").write_text(f"run:\n\t{HOLD} 3 100\n")
    for index in range(TESTS):
        (tmp_path / f"{index}.lit").write_text(
            "REQUIRES: npu2\n"
            "RUN: %run_on_npu1% false\n"
            "RUN: %run_on_npu2% make -f %S/Makefile run | grep PASS!\n"
        )
    lit(bench, tmp_path, f"-j{TESTS}")
    assert bench.assert_orderly()["runs"] == 3 * TESTS


@needs_cmake
def test_ctest_passes_flags_on_and_refuses_a_misspelling(bench, tmp_path):
    def configure(words, expect):
        (tmp_path / "CMakeLists.txt").write_text(
            f"{CMAKE_HEADER}add_npu_test(NAME t {words} COMMAND env)\n"
        )
        return bench.run("cmake", "-S", ".", "-B", ".", cwd=tmp_path, expect=expect)

    assert "does not take: EXCLUSIV" in configure("EXCLUSIV", 1).stderr
    configure("FLAGS --timeout 7", 0)
    assert "NPUD_TIMEOUT_MS=7000" in bench.run("ctest", "-V", cwd=tmp_path).stdout


@needs_cmake
def test_ctest(bench, tmp_path):
    tests = [("", 3)] * TESTS + [("CONTEXTS 6", 6), ("EXCLUSIVE", 1)]
    (tmp_path / "CMakeLists.txt").write_text(
        f"{CMAKE_HEADER}add_executable(hold IMPORTED)\n"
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
@pytest.mark.parametrize("device, workers", [("npu1", 1), ("npu2", 4)])
def test_pytest_xdist(tmp_path, device, workers):
    (tmp_path / "test_adders.py").write_text(
        "import functools, os, pytest, pyxrt_hold\n"
        "cache = functools.cache(pyxrt_hold.Cache)\n"
        "@pytest.mark.parametrize('n', range(20))\n"
        "def test_add(n):\n"
        "    assert 'XRT_CONTEXT_CACHE_SIZE' not in os.environ\n"
        f"    cache({str(DESIGNS)!r}, {device!r}).get(n).check()\n"
    )
    with Bench(device, contexts=6) as bench:
        env = {"PYTHONPATH": f"{SCRIPTS}:{os.environ.get('PYTHONPATH', '')}"}
        command = [sys.executable, RECIPES / "pytest_npud.py", "--workers", "4"]
        result = bench.run(*command, "--cache", "2", "--", "-s", cwd=tmp_path, env=env)
        assert f"created: {workers}/{workers} worker" in result.stdout
        assert bench.assert_orderly()["runs"] == 20
