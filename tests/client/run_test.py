"""`npuctl run` and `npuctl status`."""

import hashlib
import io
import json
import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest

from tests.harness import DESIGNS, Machine, finish, wait_for
from tools.designs import generate, streams
from tools.designs.containers import Kernel
from tools.designs.streams import Transfer

WORDS = np.arange(1024, dtype=np.int32)
COPY, HANG = DESIGNS / "copy", DESIGNS / "hang"
UUID = slice(416, 432)


@pytest.fixture(scope="module")
def machine():
    with Machine(create_ms=1, open_ms=0, watchdog_ms=0, coherent=0) as machine:
        yield machine.start_npud()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WORDS.tofile("in")


@pytest.fixture
def run(machine):
    def run(design, flags="", *more, **options):
        return machine.npuctl("run", design, *flags.split(), *more, **options)

    return run


def words(path):
    return np.fromfile(path, np.int32)


def listing():
    return sorted(os.listdir())


def test_adds_vectors_and_reports(run):
    a, b = np.random.default_rng(1).random((2, 128, 128), np.float32)
    np.save("a.npy", a)
    np.save("b.npy", b)
    flags = "--in 0=a.npy --in 1=b.npy --out 2=c.npy"
    text = run(DESIGNS / "vector_add", flags).stdout
    np.testing.assert_array_equal(np.load("c.npy"), a + b, strict=True)
    assert "simulated" in text and "float32[128,128]" in text and "queue" in text

    result = json.loads(run(DESIGNS / "vector_add", flags, "--json").stdout)
    assert (result["state"], result["context"]) == ("completed", "created")
    assert result["simulated"] is True and result["timing"]["npu_ns"] >= 50_000
    assert result["outputs"][0]["bytes"] == 65536


@pytest.mark.parametrize("files", ["insts.bin", "insts.txt", "insts.elf", None])
def test_takes_every_form(run, files):
    np.ones(128 * 128, np.float32).tofile("ones")
    design = DESIGNS / "vector_add/npu2"
    named = (
        [design / "final.xclbin", design / files] if files else [DESIGNS / "full_elf"]
    )
    # The flags come first, where a list could swallow the design.
    run("--in", "0=ones --out 2=out --in 1=ones", *named)
    assert (np.fromfile("out", np.float32) == 2).sum() == 128 * 128


def test_new_bytes_under_the_same_identity_are_a_new_design(run):
    shutil.copy(DESIGNS / "add_1/npu2/insts.bin", ".")
    old, new = (
        bytearray((DESIGNS / f"add_{n}/npu2/final.xclbin").read_bytes()) for n in (1, 2)
    )
    new[UUID] = old[UUID]
    assert len(old) == len(new)
    for addend, xclbin in ((1, old), (2, new), (1, old)):
        Path("final.xclbin").write_bytes(xclbin)
        os.utime("final.xclbin", (1, 1))
        run(".", "--share same --in 0=in --out 1=out")
        assert (words("out") == WORDS + addend).all()


def test_sizes_pad_inputs_and_set_outputs(run):
    Path("short").write_bytes(b"\1\0\0\0")
    run(DESIGNS / "add_1", "--in 0=short --size 0=4K --out 1=out --size 1=0x1004")
    assert list(words("out")) == [2] + [1] * 1023 + [0]


@pytest.mark.parametrize("name", ["data", "data.npy", "npy-without-suffix"])
def test_inout_keeps_the_format_and_each_repeat_starts_alike(run, name):
    matrix = WORDS.reshape(32, 32)
    with open(name, "wb") as file:
        np.save(file, matrix) if "npy" in name else matrix.tofile(file)
    Path("insts").write_bytes(
        streams.transaction("npu2", [Transfer(0, 4096), Transfer(0, 4096, True)], 8)
    )
    run(DESIGNS / "add_3/npu2/final.xclbin", f"insts --inout 0={name} --repeat 3")
    got = np.load(name) if "npy" in name else words(name).reshape(32, 32)
    np.testing.assert_array_equal(got, matrix + 3, strict=True)


def test_npy_types_and_shapes(run):
    run(COPY, "--in 0=in --out 1=out.npy")
    assert np.load("out.npy").dtype == np.uint8
    run(COPY, "--in 0=in --out 1=out.npy --dtype 1=int32 --shape 1=16x64")
    np.testing.assert_array_equal(
        np.load("out.npy"), WORDS.reshape(16, 64), strict=True
    )
    with open("v3.npy", "wb") as file:
        np.lib.format.write_array(file, WORDS, version=(3, 0))
    run(COPY, "--in 0=v3.npy --expect 1=in")


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


BAD_ARRAYS = {
    "big-endian": npy(WORDS.astype(">i4")),
    "Fortran": npy(WORDS.reshape(32, 32).T),
    "not supported": npy(np.zeros(512, "i4,i4")),
    "'|O'": npy(np.array([None])),
    "takes 4096 bytes, but it has 4092": npy(WORDS)[:-4],
    "inside its header": npy(WORDS)[:40],
    "does not start": WORDS.tobytes(),
    "short list of sizes": npy(WORDS).replace(b"(1024,)", b"(-024,)"),
    "no data": npy(WORDS[:0]),
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_refuses_bad_arrays(run, message):
    Path("bad.npy").write_bytes(BAD_ARRAYS[message])
    error = run(COPY, "--in 0=bad.npy --out 1=out", expect=2).stderr
    assert message in error and "bad.npy" in error


def test_refuses_archives_and_text_unless_they_are_named_as_raw(run):
    np.savez("a.npz", WORDS)
    np.savetxt("a.CSV", WORDS)
    for name, form in (("a.npz", "a NumPy archive"), ("a.CSV", "text")):
        error = run(COPY, f"--in 0={name} --out 1=out", expect=2).stderr
        assert f"'{name}' is {form}" in error
        os.rename(name, "a.bin")
        run(COPY, "--in 0=a.bin --out 1=out")
    shutil.copy("in", "raw.txt")
    run(COPY, "--in 0=raw.txt --expect 1=in")


def test_warns_of_an_array_with_wider_elements(run):
    np.save("right.npy", WORDS)
    np.save("wide.npy", WORDS.astype(np.int64))
    assert "dtype" not in run(COPY, "--in 0=right.npy --out 1=out").stderr
    error = run(COPY, "--in 0=wide.npy --out 1=out").stderr
    assert "'wide.npy' holds 2 times the 4096 bytes" in error


def test_an_xclbin_alone_asks_for_its_instructions(run):
    error = run(COPY / "npu2/final.xclbin", "--in 0=in --out 1=out", expect=2).stderr
    assert "no instructions were named" in error


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8"])
def test_expect_with_a_tolerance(run, dtype):
    def save(name, odd_one):
        plain = "float32" if dtype == "bfloat16" else dtype
        array = np.full(4096, -8, plain)
        array[5] = odd_one
        if "float" in dtype:
            array[6:8] = np.nan, np.inf
        if dtype == "bfloat16":
            array = (array.view(np.uint32) >> 16).astype(np.uint16).view("V2")
        np.save(name, array[: 4096 // array.itemsize].reshape(-1, 4))

    save("got.npy", -10)
    save("want.npy", -8)
    flags = "--in 0=got.npy --expect 1=want.npy --out 1=out"
    for tolerance in ("", "--atol 1.9", "--rtol 0.24"):
        error = run(COPY, f"{flags} {tolerance}", expect=1).stderr
        assert "1 of" in error and "[1,1] is -10 instead of -8" in error
    assert "out" not in listing()
    for tolerance in ("--atol 2", "--rtol 0.25", "--tolerance 1 --rtol 0.125"):
        assert "as expected" in run(COPY, f"{flags} {tolerance}").stdout


def test_expect_checks_every_repeat(run):
    flags = "--in 0=in --expect 1=in --repeat 3"
    assert "run 2 of 3" in run(DESIGNS / "accumulator", flags, expect=1).stderr
    run(DESIGNS / "accumulator", flags, "--fresh")


def test_repeat_sums_up_latency(run):
    flags = (
        "--in 0=in --expect 1=in --repeat 20 --pinned --only-if-loaded --priority -1"
    )
    assert "MEDIAN" in run(COPY, flags).stdout
    result = json.loads(run(COPY, flags, "--json").stdout)
    total, npu = result["latency"]["total"], result["latency"]["npu"]
    assert result["runs"] == 20 and result["matched"] == [1]
    assert 50_000 <= npu["min_ns"] <= total["min_ns"] <= total["median_ns"]
    assert total["median_ns"] <= total["p99_ns"] == total["max_ns"]


def test_trace_in_its_own_buffer_or_after_an_output(run):
    lines = [f"{word:08x}" for word in WORDS]
    run(COPY, "--in 0=in --trace trace")
    assert Path("trace").read_text().splitlines() == lines
    run(COPY, "--in 0=in --out 1=out --trace trace --trace-buffer 1 --trace-size 1K")
    assert (words("out") == WORDS[:768]).all()
    assert Path("trace").read_text().splitlines() == lines[768:]


def test_share_groups_and_evict(run):
    def context(flags=""):
        result = run(COPY, f"--in 0=in --size 1=4096 --json --share evicted {flags}")
        return json.loads(result.stdout)["context"]

    seen = [context(), context("--evict"), context("--evict")]
    assert seen == ["created", "reused", "created"]


def test_overrides_reach_the_device(run):
    run(COPY, "--in 0=in --out 1=out --opcode 1", expect=1)
    run(DESIGNS / "two_kernels", "--kernel ADD_TWO --in 0=in --out 1=out")
    assert (words("out") == WORDS + 2).all()
    for unit in ("words", "bytes"):
        run(DESIGNS / "legacy", f"--in 0=in --expect 1=in --count-unit {unit}")


def test_a_bare_sequence_needs_its_flag(run):
    sequence = (DESIGNS / "legacy/npu2/insts.bin").read_bytes()
    Path("bare").write_bytes(sequence[17 * 4 :])
    design = DESIGNS / "legacy/npu2/final.xclbin"
    run(design, "bare --in 0=in --expect 1=in", expect=2)
    run(design, "bare --in 0=in --expect 1=in --dpu-sequence")


def test_preflight_can_be_turned_off(run):
    design = [DESIGNS / "copy/npu2/final.xclbin", DESIGNS / "copy/npu1/insts.bin"]
    flags = "--in 0=in --size 1=4096"
    assert "built for npu1" in run(design[0], flags, design[1], expect=2).stderr
    run(design[0], flags, design[1], "--no-preflight", expect=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--in 0=in", "buffer 1"),
        ("--in 0=in --out 1=out --size 1=4092", "4096"),
        ("--in 0=in --out 1=out --out 3=other", "--size 3="),
        ("--in 0=in --out 1=out --size 5=4", "declares 5"),
        ("--in 0=in --size 0=8 --out 1=out", "only 8"),
        ("--in 0=in --out 1=out --size 1=1000G", "GiB"),
        ("--in 0=missing --out 1=out", "'missing'"),
        ("--in 0=. --out 1=out", "directory"),
        ("--in 0=/dev/null --out 1=out", "no data"),
        ("--in 0=in --out 1=missing/out", "'missing/out'"),
        ("--in 0=in --out 1=.", "directory"),
        ("--in 0=in --out 1=/dev/fd/3", "/dev/fd/3"),
        ("--in 0=in --out 0=out --out 1=./out", "two outputs"),
        ("--in 0=in --in 0=in", "twice"),
        ("--in 0=in --inout 0=in", "--inout"),
        ("--in in", "N=VALUE"),
        ("--in=-1=in", "N=VALUE"),
        ("--in 256=in", "N=VALUE"),
        ("--size 0=0", "--size"),
        ("--size 0=99999999999G", "--size"),
        ("--dtype 0=float", "bfloat16"),
        ("--in 0=in --out 1=out --dtype 1=int32 --shape 1=3x0", "--shape"),
        ("--in 0=in --out 1=out --shape 1=3x5", "uint8[3,5]"),
        ("--in 0=in --expect 1=in --size 1=8K", "whole buffer"),
        ("--in 0=in --expect 1=in --atol 1", "--dtype 1="),
        ("--in 0=in --expect 1=in --atol nan", "--atol"),
        ("--atol 1", "--expect"),
        ("--repeat 0", "--repeat"),
        ("--fresh --pinned", "--fresh contradicts --pinned"),
        ("--priority 3", "--priority"),
        ("--queue-timeout soon", "--queue-timeout"),
        ("--count-unit bits", "words or bytes"),
        ("--in 0=in --out 1=out --trace trace", "--trace-buffer"),
        ("--trace-size 4", "--trace"),
        ("--kernel \x1b[2J", "MLIR_AIE"),
        ("--colour", "npuctl run --help"),
    ],
)
def test_refuses_with_the_cause_and_leaves_nothing(run, flags, message):
    error = run(COPY, flags, expect=2).stderr
    assert message in error and "\x1b" not in error
    assert listing() == ["in"]


def test_a_failed_run_changes_no_file(run):
    Path("old").write_text("earlier")
    flags = "--inout 0=in --out 1=out --out 2=old --size 2=4 --run-timeout 20ms"
    result = json.loads(run(HANG, flags, "--json", expect=1).stdout)
    assert (result["ok"], result["state"], result["outputs"]) == (False, "timeout", [])
    assert listing() == ["in", "old"] and Path("old").read_text() == "earlier"
    assert (words("in") == WORDS).all()
    assert result["blame"] == "certain" and result["job"] > 0
    text = run(HANG, flags, "--allow-failure", expect=1).stdout
    assert "certain: nothing else was running" in text
    assert listing() == ["in", "old", "out"]


def test_one_unwritable_output_stops_them_all(run):
    flags = "--in 0=in --out 0=first --out 1=/dev/full"
    assert "/dev/full" in run(COPY, flags, expect=1).stderr
    assert listing() == ["in"]


def test_follows_links_and_keeps_permissions(run):
    Path("real").write_text("earlier")
    os.chmod("real", 0o640)
    os.symlink("real", "link")
    os.symlink("new", "dangling")
    with open("real") as earlier:
        run(COPY, "--in 0=in --out 0=dangling --out 1=link")
        assert earlier.read() == "earlier"
    assert os.path.islink("link") and os.path.islink("dangling")
    assert (words("real") == WORDS).all() and (words("new") == WORDS).all()
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o640


@pytest.mark.parametrize(
    "flags", ["--in 0=/dev/stdin --out 1=/dev/stdout", "--in 0=- --out 1=-"]
)
def test_standard_streams_carry_only_data(run, flags):
    result = run(COPY, flags, input=WORDS.tobytes(), text=False)
    assert result.stdout == WORDS.tobytes() and b"completed" in result.stderr
    Path("log").write_bytes(b"head")
    with open("log", "ab") as log:
        run(COPY, "--in 0=in --out 1=/dev/stdout", stdout=log)
    assert Path("log").read_bytes() == b"head" + WORDS.tobytes()


def test_a_closed_standard_error_spoils_no_output(machine):
    # Its column count differs from the design's, which earns a warning.
    files = [COPY / "npu2/final.xclbin", DESIGNS / "narrow/npu2/insts.bin"]
    job = ["npuctl", "run", *files, "--in=0=in", "--out=1=out", "--json"]
    result = machine.run("sh", "-c", '"$@" 2>&-', "sh", *job, on_device=False)
    assert json.loads(result.stdout)["warnings"]
    assert Path("out").read_bytes() == WORDS.tobytes()


def test_writes_through_a_fifo(machine, run):
    os.mkfifo("fifo")
    reader = machine.start("cat", "fifo", on_device=False, text=False)
    run(COPY, "--in 0=in --out 1=fifo")
    assert finish(reader).stdout == WORDS.tobytes()
    assert stat.S_ISFIFO(os.stat("fifo").st_mode)


def test_status_when_idle_busy_and_gone():
    with Machine("npu1", watchdog_ms=0) as machine:
        job = ["npuctl", "run", HANG, "--in", "0=in", "--out", "1=out"]
        assert str(machine.socket) in machine.npuctl("status", expect=69).stderr
        machine.npuctl(*job[1:], expect=69)

        status = machine.start_npud("--budget", "1").status()
        assert status["device"]["generation"] == "npu1"
        assert status["device"]["simulated"] is True
        assert (status["budget"]["limit"], status["budget"]["used"]) == (1, 0)
        assert status["contexts"] == status["queue"] == status["reservations"] == []
        assert status["counters"]["jobs_failed"] == 0

        hung = machine.start(*job, "--label", "red\x1b[31m", on_device=False)
        wait_for(lambda: "busy" in machine.npuctl("status").stdout, "the run")
        late = machine.npuctl(*job[1:], "--queue-timeout=0.02", expect=75)
        assert "20ms" in late.stderr
        waiting = machine.start(*job, on_device=False)
        status = wait_for(lambda: (s := machine.status())["queue"] and s, "a waiter")
        digest = hashlib.sha256((HANG / "npu1/final.xclbin").read_bytes()).hexdigest()
        assert status["contexts"][0]["design"] == digest
        assert status["queue"][0]["owner"]["pid"] == waiting.pid
        assert status["queue"][0]["timeout_ms"] > 0
        text = machine.npuctl("status").stdout
        for part in ("simulated", "1 of 1 used", "red\\x1b[31m", "WAITING"):
            assert part in text

        waiting.kill()
        os.kill(status["pid"], signal.SIGKILL)
        assert "lost npud" in finish(hung, expect=1).stderr
        assert listing() == ["in"]


SCRATCHPAD = DESIGNS / "full_elf_scratchpad"
CACHE = "--in 0=in --size 0=8192 --out 1=out"


@pytest.mark.parametrize("flag", ["position=3", "position=0x3", "0=3"])
def test_parameters_are_set_by_name_or_by_word(run, flag):
    said = run(SCRATCHPAD, f"{CACHE} --param {flag} --param scale=0.5").stderr
    assert (words("out")[:1000] == WORDS[3:1003] + 1).all() and "set none" not in said


def test_an_instruction_elf_has_a_scratchpad_and_a_raw_stream_has_none(run):
    design = generate.Design(
        [Kernel("copy")],
        [Transfer(0, 4096, offset_word=0), Transfer(1, 4096, True)],
        with_elf=True,
        parameters=["position i32 addr"],
    )
    xclbin = generate.write(design, "npu2", Path("built")) / "final.xclbin"
    run(xclbin, f"built/insts.elf {CACHE} --param 0=5")
    assert words("out")[0] == 5
    assert "fill only for an ELF" in run(xclbin, f"built/insts.bin {CACHE}").stderr


@pytest.mark.parametrize(
    ("design", "flags", "cause"),
    [
        (SCRATCHPAD, "--param position", "takes NAME=VALUE"),
        (SCRATCHPAD, "--param 0=1.5", "a whole number of 32 bits"),
        (SCRATCHPAD, "--param 0=1 --param position=2", "by number and by name"),
        (SCRATCHPAD, "--params position=2", "requires --param"),
        (SCRATCHPAD, "--param 2=1", "the scratchpad has 2 words"),
        (SCRATCHPAD, "--param scale=1 --param scale=2", "twice"),
        (SCRATCHPAD, "--param place=1", "there are: 'position', 'scale'"),
        (SCRATCHPAD, "--param place=1 --params none", "with --params"),
        (SCRATCHPAD, "--param place=1 --params in", "cannot read the parameters"),
        (COPY, "--param 0=1", "has no scratchpad"),
    ],
)
def test_a_parameter_that_would_be_dropped_is_refused(run, design, flags, cause):
    assert cause in run(design, f"{CACHE} {flags}", expect=2).stderr
    assert listing() == ["in"]


def test_a_value_that_leaves_its_buffer_is_suspected(run):
    said = run(SCRATCHPAD, f"{CACHE} --param position=100000000", expect=1).stderr
    assert "scratchpad value" in said
    assert "--size" in run(SCRATCHPAD, "--out 0=a --out 1=b", expect=2).stderr
