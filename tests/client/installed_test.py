"""The library and the demo, as a user meets them."""

import os
import re
import subprocess
import sys

from tests.harness import DESIGNS, ROOT, Machine


def output_of(*command, **variables):
    words, env = [str(word) for word in command], {**os.environ, **variables}
    return subprocess.check_output(words, text=True, env=env)


def test_the_example_builds_with_neither_grpc_nor_xrt(tmp_path):
    search = os.pathsep.join(
        [str(ROOT / "lib/pkgconfig"), os.environ.get("PKG_CONFIG_PATH", "")]
    )
    flags = output_of(
        "pkg-config", "--cflags", "--libs", "npud", PKG_CONFIG_PATH=search
    )
    program = tmp_path / "vector_add"
    source = "client/cpp/examples/vector_add.cc"
    strict = ["-std=c++17", "-Wall", "-Wextra", "-Werror"]
    output_of("g++", *strict, source, "-o", program, *flags.split())
    needed = output_of("readelf", "--dynamic", program)
    assert "[libnpud.so.0]" in needed and not re.search("grpc|protobuf|xrt_", needed)

    with Machine() as machine:
        command = [program, DESIGNS / "vector_add"]
        env = {"LD_LIBRARY_PATH": str(ROOT / "lib")}
        assert "no npud" in machine.run(*command, env=env, expect=1).stderr
        result = machine.start_npud().run(*command, env=env, on_device=False)
    assert result.stdout == "sum[100] = 200.5 (simulated)\n"


def test_the_library_exports_only_its_api():
    symbols = output_of("nm", "-DC", "--defined-only", ROOT / "lib/libnpud.so")
    names = re.findall(r" [^A] ([\w:]+)", symbols)
    classes = "Buffer|Client|Future|Kernel|Parameters"
    public = rf"npud_\w+|npud::(({classes})::\w+|ToString|\w+Trace)"
    assert "npud::Client::Connect" in names
    assert [name for name in names if not re.fullmatch(public, name)] == []


def test_the_direct_contender_passes_alone_and_notices_a_wrong_result():
    program = ROOT / "libexec/npud/demo_direct"
    work = [word for n in range(8) for word in (DESIGNS / f"add_{n}/npu1", n)]
    with Machine("npu1", create_ms=0) as machine:
        assert machine.run(program, *work).stdout == "ok\n" * 8
        assert "wrong result" in machine.run(program, work[0], 1, expect=1).stderr


def test_the_demo_reports_what_happened():
    with Machine() as machine:
        demo = machine.run(sys.executable, "tools/demo/demo.py", on_device=False)
    intro, add, direct, through_npud = re.split(r"\n\d\. ", demo.stdout)
    assert "simulated" in intro
    assert "16384 of 16384 sums" in add
    assert re.findall(r"(\w+) +[\d.]+ ms", add) == [
        "queue",
        "load",
        "sync",
        "npu",
        "total",
    ]
    # How many of these fail depends on timing, but the lines must add up.
    passes = direct.count(": passed")
    assert passes + direct.count(": FAILED") == 12
    assert f"{passes} of 12 processes passed" in direct
    assert through_npud.count(": passed, 8 of 8") == 12
    assert "96 runs" in through_npud
    assert " 0 refused creations and 0 overlapping" in through_npud
