"""What npusim must have in common with Linux's driver.

Each test runs on both, with one set of expectations. Where they differ, npusim
is wrong. Nothing here uses npud.
"""

import struct

import pytest

from tests.driver.module import ON_MODULE
from tests.harness import DESIGNS, wait_for
from tests.npusim.rig import Rig

pytestmark = pytest.mark.everywhere
only, unhealthy = pytest.mark.only, pytest.mark.unhealthy
NEW, OLD = "mainline-0.10", "mainline-0.1"
RAMP = struct.pack("1024i", *range(1024))
PYXRT = "import pyxrt; x = pyxrt.device(0); ext = pyxrt.ext"


@pytest.fixture
def rig(start):
    return start(Rig)


def by_driver(rig, new, old):
    return new if rig.driver == NEW else old


def until_runs(rig, count):
    wait_for(lambda: rig.report()["runs"] >= count, f"{count} runs to start")


def test_the_device_describes_itself(rig):
    p = rig.puppet()
    assert p("d.version()") == by_driver(rig, [0, 10], [0, 1])
    assert p("d.query(1, 'IHH56x')") == [504, 5 if rig.device == "npu1" else 8, 6]
    assert p("d.query(9, 'B7x')") == [0]
    p.do("d.ping()")
    module = "/sys/module/amdxdna/parameters"
    assert p(f"os.path.exists('{module}/tdr_timeout_ms')") == (rig.driver == NEW)


@unhealthy
def test_only_the_newer_driver_counts_contexts_and_the_older_logs_the_question(rig):
    p = rig.puppet().do("d.create()")
    limit = 6 if rig.device == "npu1" else 16
    assert p("d.usage()") == by_driver(rig, [1, limit], "EOPNOTSUPP")
    assert rig.report()["kernel_errors"] == by_driver(rig, 0, 1)


@unhealthy
def test_the_limit_is_machine_wide(rig):
    limit = 6 if rig.device == "npu1" else 16
    one, other = rig.puppet().do("first = d.create()"), rig.puppet()
    other.do(f"[d.create() for _ in range({limit - 1})]")
    assert other("d.create()") == by_driver(rig, "ENOSPC", "EINVAL")
    assert one("len(d.listed())") == limit
    one.do("d.destroy(first)")
    other.do("d.create()")
    assert rig.counts("contexts_peak") == [limit]


@unhealthy
def test_columns(rig):
    p = rig.puppet().do("d.create(1)")
    assert [p("d.create(0)"), p("d.create(9)")] == ["EINVAL", "EINVAL"]
    wide = p("d.create(4); 'fits'")
    if rig.device == "npu1":
        assert wide == "ENODEV"
        p.do("d.create(2); d.create(2); d.create(1)")
    places = {
        ("npu1", NEW): [[1, 1], [2, 2], [2, 2], [4, 1]],
        ("npu1", OLD): [[1, 1], [2, 2], [2, 2], [4, 1]],
        ("npu2", NEW): [[0, 8], [0, 8]],
        ("npu2", OLD): [[0, 1], [4, 4]],
    }
    assert p("[c[:2] for c in d.listed()]") == places[rig.device, rig.driver]


@unhealthy
def test_handles_belong_to_a_file_and_are_not_reused_at_once(rig):
    p, other = rig.puppet(), rig.puppet()
    assert p("d.destroy(d.create()); d.create(), d.create()") == [2, 3]
    assert other("d.destroy(2)") == "EINVAL"
    assert other("d.create()") == 1
    assert p("Device(heap=False).create()") == "ENOENT"


@unhealthy
def test_a_context_needs_its_heap_mapped(rig):
    p = rig.puppet(
        "d = Device(heap=False); d.call(0x43, '3Q2I', 0, 0, 64 << 20, HEAP, 0)"
    )
    assert p("d.create()") == by_driver(rig, "EAGAIN", "EINVAL")


def test_a_sync_object_outlives_its_context(rig):
    p = rig.puppet().do("c = d.load('copy'); runs = c.start(a, b), c.start(a, b)")
    assert p("runs[1].wait(); d.destroy(c.handle); runs[0].wait()") == "COMPLETED"
    assert p("d.call(0xC0, 'II', d.sync_objects[1], 0); runs[0].wait()") == "ENOENT"
    assert p("d.create(), d.sync_objects[2]") == [2, 1]


def test_a_sync_objects_points_can_be_read_and_copied(rig):
    p = rig.puppet().do("c = d.load('copy'); [c.run(a, b) for _ in range(3)]")
    assert p("d.reached(c.sync_object)") == 2
    assert p("d.reached(d.copy_point(c.sync_object, 1))") == 1
    assert p("d.copy_point(c.sync_object, 3)") == "EINVAL"


@unhealthy
def test_buffers(rig):
    p = rig.puppet().do("c = d.load('add', 4); own = d.wrap(mmap.mmap(-1, 4096))")
    assert p("c.run(a, own), own.values()") == ["COMPLETED", [5]]
    assert p("d.wrap(memoryview(mmap.mmap(-1, 8192))[64:4160])") == "EINVAL"
    assert p("d.upload(b'1').address - d.upload(b'2').address") == -(32 << 10)
    grows = (rig.device, rig.driver) == ("npu2", NEW)
    assert p("d.buffer(65 << 20, DEV)") == ("EAGAIN" if grows else "EINVAL")
    assert p("packet = c.packet(a, b); d.free(a); c.submit(packet)") == "ENOENT"
    assert p("d.buffer().handle == a.handle")


@pytest.mark.parametrize("stream", ["insts.bin", "insts.elf"])
def test_xrt_moves_the_right_bytes(rig, stream):
    floats = struct.pack("16384f", *range(16384))
    doubled = struct.pack("16384f", *range(0, 32768, 2))
    job = (*rig.design("vector_add", stream), {0: floats, 1: floats}, {2: 65536})
    assert rig.xrt_run(*job) == [doubled]
    assert rig.xrt_run(*job, "--sub-buffers", "--runlist", "--repeat=30") == [doubled]


@unhealthy
def test_a_full_elf_needs_npu2_and_the_newer_driver(rig):
    job = (DESIGNS / "full_elf_pair/npu2/design.elf", None, {0: RAMP}, {1: 4096})
    works = (rig.device, rig.driver) == ("npu2", NEW)
    result = rig.xrt_run(*job, "--kernel=ADD_TWO:sequence", expect=int(not works))
    if works:
        assert result == [struct.pack("1024i", *range(2, 1026))]
    else:
        assert "err=-22" in result


@only("npu2", NEW)
def test_a_pdi_at_the_address_of_the_last_one_is_not_loaded(rig):
    p = rig.puppet(PYXRT).do(
        f"c = pyxrt.hw_context(x, pyxrt.elf('{DESIGNS}/full_elf_pair/npu2/design.elf'))"
        "; one, two = (ext.kernel(c, f'ADD_{n}:sequence') for n in ('ONE', 'TWO'))"
        "; a, b = ext.bo(x, 4096), ext.bo(x, 4096)"
    )
    assert p("one(a, b).wait(); two(a, b).wait(); b.map()[0]") == 1
    assert p("kept = one(a, b); kept.wait(); two(a, b).wait(); b.map()[0]") == 2


def test_a_neighbours_run_destroys_tile_state(rig):
    width = 4 if rig.device == "npu1" else 8
    p = rig.puppet().do(f"c = d.load('accumulator', columns={width}); c.run(a, b)")
    p.do(f"neighbour = d.load('copy', columns={width})")
    assert p("c.run(a, b); b.values()") == [2]
    p.do("neighbour.run(a, b)")
    assert p("c.run(a, b); b.values()") == [1]


# The older driver stays awake while any file is open.
@only(NEW)
def test_autosuspend_loses_state_but_not_contexts(rig):
    p = rig.puppet().do("c = d.load('accumulator'); c.run(a, b); c.run(a, b)")
    rig.set(autosuspend_ms=100)
    wait_for(lambda: rig.report()["suspends"], "the suspend")
    rig.set(autosuspend_ms=0)
    assert p("c.run(a, b), b.values(), len(d.listed())") == ["COMPLETED", [1], 1]


@unhealthy
def test_a_chain_has_one_opcode_and_fits_a_page(rig):
    p = rig.puppet().do("c = d.load('accumulator')")
    assert p("c.chain([c.packet(a, b)] * 24).wait(), b.values()") == ["COMPLETED", [24]]
    assert p("c.chain([c.packet(a, b), c.packet(a, b, kind=ELF)]).wait()") == "NEW"
    # The payload is 36 bytes and the padding, after a header of 52 or 8.
    fits = by_driver(rig, 80, 124)
    chain = "c.chain([c.packet(a, b, padding={})] * 24).wait()"
    assert [p(chain.format(n)) for n in (fits, fits + 4)] == ["COMPLETED", "NEW"]


def test_the_older_driver_cuts_a_long_command_short_unless_it_is_chained(rig):
    inputs = {n: struct.pack("i", 1 << n) * 1024 for n in range(15)}
    total = struct.pack("i", 2**15 - 1) * 1024
    job = (*rig.design("sum_15"), inputs, {15: 4096})
    assert rig.xrt_run(*job, "--runlist") == [total]
    if rig.driver == NEW:
        assert rig.xrt_run(*job) == [total]
    else:
        assert "state 5" in rig.xrt_run(*job, expect=1)


def test_reclaim_takes_a_pinned_page_from_the_device_unless_it_is_locked(rig):
    p = rig.puppet().do(
        "c = d.load('copy'); fd = os.memfd_create(''); os.truncate(fd, 8192)"
    )
    p.do("loose, locked = (d.wrap(mmap.mmap(fd, 4096, offset=n)) for n in (0, 4096))")
    p.do("ctypes.CDLL(None).mlock(ctypes.c_void_p(locked.address), 4096)")
    rig.set(reclaim=1)
    assert p("c.run(a, loose), c.run(a, locked)") == ["ERROR", "COMPLETED"]


def test_a_command_for_no_unit_is_dropped(rig):
    p = rig.puppet().do("c = d.load('copy')")
    assert p("c.run(a, b, unit=0), b.values()") == ["NEW", [0]]
    assert p("c.run(a, b), b.values()") == ["COMPLETED", [1]]
    assert p("d.listed()[0][3]") == 1
    assert rig.report()["runs"] == 1


def test_a_failed_run_fails_alone(rig):
    p = rig.puppet().do("c = d.load('copy')")
    rig.set(failing_runs=1)
    assert p("c.run(a, b), c.run(a, b)") == ["ERROR", "COMPLETED"]
    p.do("run = c.chain([c.packet(a, b), c.packet(a, b, opcode=9)])")
    assert p("run.wait(), run.failed_index()") == ["ERROR", 1]


def test_a_wait_for_the_first_run_is_a_wait_for_the_latest(rig):
    p = rig.puppet().do("c = d.load('copy'); first = c.start(a, b); first.wait()")
    rig.set(late_ms=1000, late_runs=1)
    assert p("c.start(a, b); first.wait(0.05)") == "ETIME"


def test_an_expired_wait_leaves_the_run_going(rig):
    p = rig.puppet().do("c = d.load('copy')")
    rig.set(late_ms=1000, late_runs=1)
    assert p("run = c.start(a, b); run.wait(0.05)") == "ETIME"
    assert p("run.state(), b.values(), d.listed()[0][3]") == ["NEW", [0], 1]
    assert p("run.wait(), b.values(), d.listed()[0][3]") == ["COMPLETED", [1], 0]


@unhealthy
@only(NEW)
def test_the_watchdog_ends_a_hang_and_only_npu2_says_where(rig):
    p = rig.puppet().do("c = d.load('one_shot')")
    p.do("runs = c.chain([c.packet(a, b)] * 3), c.start(a, b)")
    assert p("[run.wait() for run in runs]") == ["TIMEOUT", "ABORT"]
    assert p("runs[0].failed_index()") == (rig.device == "npu2")
    assert p("c.run(a, b)") == "COMPLETED"


@unhealthy
def test_destroying_a_context_aborts_its_run_after_two_seconds(rig):
    p = rig.puppet().do("c = d.load('hang'); run = c.start(a, b)")
    assert p("timed(lambda: d.destroy(c.handle))") == [2, None]
    assert p("run.state(), d.listed()") == ["ABORT", []]


@only(NEW)
def test_a_packet_of_zeros_needs_no_design_and_logs_nothing(rig):
    p = rig.puppet()
    assert p("d.submit_nothing(d.create())") == 0
    assert p("d.destroy(77)") == "EINVAL"


@only(NEW)
def test_a_run_outlives_its_process_and_keeps_all_its_contexts(rig):
    victim, other = rig.puppet().do("d.create(); c = d.load('copy')"), rig.puppet()
    rig.set(late_ms=1500, late_runs=1)
    victim.do("c.start(a, b)")
    until_runs(rig, 1)
    victim.kill()
    pid = victim.process.pid
    assert other("[c[2:] for c in d.listed()]") == [[pid, 0], [pid, 1]]
    wait_for(lambda: other("d.usage()[0]") == 0, "the driver to let go")


@unhealthy
@only(OLD)
def test_the_older_driver_ends_a_process_s_runs_as_it_dies(rig):
    victim, other = rig.puppet().do("d.load('hang').start(a, b)"), rig.puppet()
    until_runs(rig, 1)
    victim.kill()
    assert other("d.listed()") == []


def test_the_older_driver_destroys_contexts_when_a_copy_of_the_file_is_closed(rig):
    rig.puppet().do("d.create(); os.close(os.dup(d.fd))")
    assert len(rig.puppet()("d.listed()")) == by_driver(rig, 1, 0)


@unhealthy
@only(NEW)
def test_a_context_that_waits_behind_a_hang_can_be_reset_first(rig):
    p = rig.puppet().do("hung, waiting = d.load('hang'), d.load('copy')")
    p.do("run = hung.start(a, b); time.sleep(1)")
    outcome = p("timed(lambda: waiting.run(a, b)), run.state()")
    # Linux starts the timer just before it notes the submit as progress. So the
    # timer may find a little less than 2 s without any, and the hung context's
    # turn comes next. npusim always gives the harsher outcome.
    spared = ON_MODULE and outcome == [[3, "COMPLETED"], "TIMEOUT"]
    assert spared or outcome == [[2, "TIMEOUT"], "NEW"]
    assert p("run.wait()") == "TIMEOUT"


@unhealthy
# After this, Linux 6.18 crashes if the device is stopped.
@pytest.mark.last
def test_after_one_silence_every_creation_fails_while_queries_succeed(rig):
    p = rig.puppet().do("c = d.load('copy')")
    rig.set(silent=1)
    assert p("c.run(a, b)") == "COMPLETED"
    assert p("timed(d.create)") == [5, "ETIME"]
    assert [p("d.create()"), p("d.ping()")] == ["ENODEV", "ENODEV"]
    assert p("len(d.listed()), d.query(1, '6xH56x')") == [1, [6]]
    assert p("c.run(a, b)") == "COMPLETED"


@unhealthy
def test_xrt_attaches_a_log_buffer_where_it_cannot_read_sysfs(rig):
    xclbin = rig.design("copy")[0]
    p = rig.puppet(PYXRT).do(f"f = pyxrt.xclbin('{xclbin}'); x.register_xclbin(f)")
    p.do("pyxrt.hw_context(x, f.get_uuid())")
    assert rig.report()["kernel_errors"] == 0
    p.do("forbid_files(); pyxrt.hw_context(x, f.get_uuid())")
    assert rig.report()["kernel_errors"] == by_driver(rig, 1, 0)


def test_an_open_file_keeps_the_module_loaded(rig):
    p = rig.puppet("d = Device(heap=False)")
    assert rig.report()["in_use"]
    p.do("os.close(d.fd)")
    assert not rig.report()["in_use"]
