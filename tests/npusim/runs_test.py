"""What a run does to memory, through XRT and through bare ioctls."""

import random
import struct

import pytest

from tests.harness import DESIGNS, wait_for
from tests.npusim.rig import Rig
from tools.designs import generate
from tools.designs.containers import Kernel
from tools.designs.streams import Transfer, elementwise


def pack(values, kind="i"):
    values = list(values)
    return struct.pack(f"<{len(values)}{kind}", *values)


RAMP = pack(range(1024))
ADDENDS = {0: pack(range(16384), "f"), 1: pack([0.5] * 16384, "f")}
SUM = pack((i + 0.5 for i in range(16384)), "f")


@pytest.fixture(scope="module", params=["npu1", "npu2"])
def rig(request):
    with Rig(request.param) as rig:
        yield rig
        assert rig.report()["stray_accesses"] == 0


@pytest.mark.parametrize("stream", ["insts.bin", "insts.txt", "insts.elf"])
@pytest.mark.parametrize("flags", ["", "--sub-buffers --runlist --repeat=2"])
def test_vector_add(rig, stream, flags):
    files = rig.design("vector_add", stream)
    assert rig.xrt_run(*files, ADDENDS, {2: 65536}, *flags.split()) == [SUM]


def test_a_full_elf_runs_only_on_npu2():
    job = (DESIGNS / "full_elf/npu2/design.elf", None, ADDENDS, {2: 65536})
    with Rig("npu2") as rig:
        assert rig.xrt_run(*job) == rig.xrt_run(*job, "--runlist") == [SUM]
    with Rig("npu2", "ml-old") as rig:
        assert "err=-22" in rig.xrt_run(*job, expect=1)


@pytest.mark.parametrize(
    "name, flags, output, expected",
    [
        ("copy", "", 1, RAMP),
        ("add_31", "", 1, pack(range(31, 1055))),
        ("accumulator", "--repeat=3", 1, pack(range(0, 3072, 3))),
        ("accumulator", "--repeat=50 --runlist", 1, pack(range(0, 51200, 50))),
        ("transpose", "", 1, pack(i % 16 * 64 + i // 16 for i in range(1024))),
        ("two_kernels", "--kernel=ADD_ONE", 1, pack(range(1, 1025))),
        ("two_kernels", "--kernel=ADD_TWO", 1, pack(range(2, 1026))),
        ("dummy_first", "", 1, RAMP),
        ("narrow", "", 1, RAMP),
        ("legacy", "", 1, RAMP),
        ("dpu", "", 1, RAMP),
        ("dpu", "--opcode=2", 1, RAMP),
        ("dpu_1x4", "", 2, RAMP),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_design(rig, name, flags, output, expected):
    job = (*rig.design(name), {0: RAMP}, {output: 4096}, *flags.split())
    assert rig.xrt_run(*job) == [expected]


def test_matmul(rig):
    a, b = range(1024), range(-500, 524)
    product = [
        sum(a[32 * row + k] * b[32 * k + column] for k in range(32))
        for row in range(32)
        for column in range(32)
    ]
    inputs = {0: pack(a), 1: pack(b)}
    assert rig.xrt_run(*rig.design("matmul"), inputs, {2: 4096}) == [pack(product)]


def test_more_than_five_buffers(rig):
    inputs = {n: pack([1 << n] * 1024) for n in range(7)}
    assert rig.xrt_run(*rig.design("sum_7"), inputs, {7: 4096}) == [pack([127] * 1024)]


def test_the_wide_design_does_not_fit_npu1():
    with Rig("npu1") as rig:
        error = rig.xrt_run(*rig.design("wide"), {0: RAMP}, {1: 4096}, expect=1)
        assert "CREATE_HWCTX IOCTL failed (err=-22)" in error


def test_designs_are_distinct_and_reproducible(tmp_path):
    uuids = [path.read_bytes()[416:432] for path in DESIGNS.glob("add_*/*/*.xclbin")]
    assert len(set(uuids)) == 64
    again = generate.write(generate.DESIGNS["vector_add"], "npu1", tmp_path)
    for path in again.iterdir():
        assert (
            path.read_bytes() == (DESIGNS / "vector_add/npu1" / path.name).read_bytes()
        )


def test_the_fingerprint_depends_on_the_job_alone(rig, tmp_path):
    def fingerprint(xclbin, stream, data=RAMP, *flags):
        return rig.xrt_run(xclbin, stream, {0: data}, {1: 4096}, *flags)[0]

    xclbin, stream = rig.design("opaque")
    usual = fingerprint(xclbin, stream)
    assert len(set(struct.iter_unpack("Q", usual))) == 512
    assert fingerprint(xclbin, stream, RAMP, "--sub-buffers", "--repeat=2") == usual
    assert fingerprint(*rig.design("opaque", "insts.elf")) == usual

    other = generate.Design([Kernel("opaque", 1)])
    generate.write(other, rig.device, tmp_path)
    # The last operation waits for another channel, which moves no other byte.
    (tmp_path / "insts.bin").write_bytes(stream.read_bytes()[:-1] + b"\1")
    variants = {
        usual,
        fingerprint(tmp_path / "final.xclbin", stream),
        fingerprint(xclbin, tmp_path / "insts.bin"),
        fingerprint(xclbin, stream, RAMP[:-1] + b"\1"),
    }
    assert len(variants) == 4


def test_the_fingerprint_ignores_the_address_in_an_empty_descriptor(rig, tmp_path):
    transfers = [Transfer(0, 0), *elementwise(1, 4096)]
    design = generate.Design([Kernel("opaque")], transfers, with_elf=True)
    generate.write(design, rig.device, tmp_path)
    raw, first, second = (
        rig.xrt_run(tmp_path / "final.xclbin", tmp_path / name, {0: RAMP}, {1: 4096})
        for name in ("insts.bin", "insts.elf", "insts.elf")
    )
    assert raw == first == second


def test_an_odd_size(rig, tmp_path):
    size = (8 << 20) + 4
    design = generate.Design([Kernel("copy")], elementwise(1, size))
    generate.write(design, rig.device, tmp_path)
    data = random.Random(1).randbytes(size)
    files = tmp_path / "final.xclbin", tmp_path / "insts.bin"
    assert rig.xrt_run(*files, {0: data}, {1: size}) == [data]


def test_the_counts_unit_and_the_kind_of_memory_do_not_matter():
    with Rig() as rig:
        p = rig.puppet().do("c = d.load('opaque')")
        p.do("own = d.wrap(mmap.mmap(-1, 4096)); t = streams.elementwise(1, 4096)")
        assert p("c.run(a, b); c.run(a, own, count=68); own.values() == b.values()")
        p.do("s = streams.legacy_sequence(t); c.run(a, b, stream=s, opcode=1)")
        p.do("c.run(a, own, stream=s, opcode=1, count=len(s) // 4)")
        assert p("len(b.values()) > 1000 and own.values() == b.values()")


def test_pyxrt_sees_an_expired_wait_and_polls_a_run_to_its_end():
    with Rig(watchdog_ms=0) as rig:
        blocker = rig.puppet().do("c = d.load('hang'); c.start(a, b)")
        xclbin, stream = rig.design("add_2")
        p = rig.puppet(
            "import pyxrt; x = pyxrt.device('0000:c5:00.1')"
            f"; f = pyxrt.xclbin('{xclbin}')"
            "; x.register_xclbin(f); c = pyxrt.hw_context(x, f.get_uuid())"
            f"; k = pyxrt.kernel(c, 'MLIR_AIE'); s = open('{stream}', 'rb').read()"
            "; i = pyxrt.bo(x, len(s), pyxrt.bo.cacheable, k.group_id(1))"
            "; i.write(s, 0)"
            "; a, b = (pyxrt.bo(x, 4096, pyxrt.bo.host_only, 0) for _ in 'ab')"
            "; run = k(3, i, len(s), a, b)"
        )
        assert "unexpected command state" in p("run.wait(20)")
        assert p("run.state().name") == "ERT_CMD_STATE_NEW"
        blocker.do("d.destroy(c.handle)")
        wait_for(lambda: p("run.state().name") == "ERT_CMD_STATE_COMPLETED", "the run")
        assert p("b.map()[4092]") == 2


def test_the_fifth_submission_blocks_until_a_signal_or_room():
    with Rig(watchdog_ms=0) as rig:
        blocker = rig.puppet().do("c = d.load('hang'); c.start(a, b)")
        p = rig.puppet().do("c = d.load('accumulator'); import signal")
        p.do("[c.start(a, b) for _ in range(4)]")
        p.do("signal.signal(signal.SIGALRM, lambda *_: None)")
        p.do("signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)")
        assert p("c.start(a, b)") == "EINTR"
        p.tell("signal.alarm(0); c.run(a, b), b.values()")
        blocker.do("d.destroy(c.handle)")
        assert p.hear() == ["COMPLETED", [5]]


def test_threads_and_processes_lose_no_run():
    setup = (
        "d = Device(); from concurrent.futures import ThreadPoolExecutor"
        "; a = d.buffer().fill(1)"
        "; jobs = [(d.load('copy'), a, d.buffer()) for _ in 'abc']"
        "; work = lambda job: [job[0].start(*job[1:]) for _ in range(100)]"
    )
    with Rig(dispatch_us=5, switch_us=5) as rig:
        puppets = [rig.puppet(setup) for _ in range(3)]
        for p in puppets:
            p.tell(
                "runs = list(ThreadPoolExecutor().map(work, jobs))"
                "; [[run.wait() for run in some] for some in runs]"
            )
        assert [p.hear() for p in puppets] == [[["COMPLETED"] * 100] * 3] * 3
        assert rig.report()["runs"] == 900


@pytest.mark.parametrize(
    "options, state",
    [
        ("stream=streams.transaction('npu1', [])", "ERROR"),
        ("stream=streams.transaction('npu2', [])[:-4]", "ERROR"),
        ("opcode=0xFFFFFFFF00000003", "ERROR"),
        ("kind=4", "NEW"),
    ],
)
def test_a_bad_command_fails_alone(options, state):
    with Rig() as rig:
        p = rig.puppet().do("c = d.load('copy')")
        assert p(f"c.run(a, b, {options}), b.values()") == [state, [0]]
        assert p("c.run(a, b), b.values()") == ["COMPLETED", [1]]


def test_a_buffer_freed_before_or_during_a_run():
    with Rig(watchdog_ms=0) as rig:
        blocker = rig.puppet().do("c = d.load('hang'); c.start(a, b)")
        p = rig.puppet().do("c = d.load('copy'); own = d.wrap(mmap.mmap(-1, 4096))")
        p.do("runs = c.start(a, b), c.start(a, own); late = c.packet(a, b)")
        p.do("d.free(a); a.memory.close(); own.memory.close()")
        blocker.do("d.destroy(c.handle)")
        assert p("[run.wait() for run in runs], b.values()") == [
            ["COMPLETED", "ERROR"],
            [1],
        ]
        assert p("c.submit(late)") == "ENOENT"


def test_an_overrun_lands_in_the_process_or_meets_a_guard_page():
    with Rig() as rig:
        p = rig.puppet().do("c = d.load('copy'); big = d.buffer(12288).fill(7)")
        p.do("area = mmap.mmap(-1, 12288); short = d.wrap(area, 4096)")
        p.do("guard = ctypes.c_void_p(short.address + 8192)")
        p.do("ctypes.CDLL(None).mprotect(guard, 4096, 0)")
        assert p("c.run(big, short, size=8192), area[8188]") == ["COMPLETED", 7]
        assert p("c.run(big, short, size=12288)") == "ERROR"
        assert p("c.run(short, big, size=12288)") == "ERROR"
        assert p("c.run(a, d.buffer(4092))") == "COMPLETED"
        p.do("needs_two = streams.transaction('npu2', streams.elementwise(1, 8))")
        assert p("c.run(a, stream=needs_two)") == "ERROR"
        assert rig.report()["stray_accesses"] == 5


def test_the_same_pages_can_be_wrapped_twice():
    with Rig() as rig:
        p = rig.puppet().do("area = mmap.mmap(-1, 16384); whole = d.wrap(area)")
        p.do("inner = d.wrap(memoryview(area)[4096:8192]); c = d.load('add', 1)")
        p.do("c.run(inner, inner, size=8192); whole.address += 12288; c.run(a, whole)")
        assert p("list(area[::4096])") == [0, 1, 1, 2]
        assert rig.report()["stray_accesses"] == 0


def test_an_overrun_cannot_reach_the_device_itself():
    with Rig() as rig:
        p = rig.puppet().do("c = d.load('copy')")
        p.do("line = next(m for m in open('/proc/self/maps') if 'machine/state' in m)")
        p.do("b.address = int(line.split('-')[0], 16)")
        assert p("c.run(a, b)") == "ERROR"
        assert rig.report()["stray_accesses"] == 1


def test_needs_no_file_once_the_device_is_open():
    with Rig() as rig:
        p = rig.puppet().do("forbid_files()")
        assert p("open('/dev/null')") == "EPERM"
        assert p("d.load('add', 1).run(a, d.wrap(b.memory)), b.values()") == [
            "COMPLETED",
            [2],
        ]


def test_an_address_that_was_mapped_anew_no_longer_names_its_old_buffer():
    with Rig() as rig:
        p = rig.puppet().do(
            "old = d.buffer(1 << 18); libc = ctypes.CDLL(None)"
            "; fixed = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x10"
            "; libc.mmap(ctypes.c_void_p(old.address), 4096, 3, fixed, -1, 0)"
            "; new = d.wrap(memoryview(old.memory)[:4096])"
        )
        assert p("d.load('copy').run(a, new), new.values()") == ["COMPLETED", [1]]
