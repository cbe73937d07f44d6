"""The faults that npusim can be told to have."""

import pytest

from tests.harness import Machine, wait_for
from tests.npusim.rig import Rig


def xrt_error(rig, name="copy", *flags):
    return rig.xrt_run(*rig.design(name), {0: bytes(4096)}, {1: 4096}, *flags, expect=1)


def test_failing_opens_are_counted_across_launches():
    with Machine(failing_opens=2) as machine:
        codes = [machine.run("cat", "/dev/accel/accel0", expect=None) for _ in range(3)]
        assert [result.returncode for result in codes] == [1, 1, 0]
        assert "No such device" in codes[0].stderr


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"failing_opens": 1, "open_errno": 13}, "accel0 failed (err=-13)"),
        ({"failing_queries": 1}, "GET_INFO IOCTL failed (err=-22)"),
        ({"failing_submits": 1}, "EXEC_CMD IOCTL failed (err=-5)"),
        ({"failing_runs": 1}, "state 5"),
        ({"hanging_runs": 1, "watchdog_ms": 20}, "state 8"),
    ],
)
def test_a_fault_strikes_once(settings, message):
    with Rig(**settings) as rig:
        assert message in xrt_error(rig)
        assert rig.xrt_run(*rig.design("copy"), {0: b"x" * 4096}, {1: 4096}) == [
            b"x" * 4096
        ]


def test_memlock_limits_the_heap_and_user_pointers_apart():
    with Rig(memlock_kib=8192) as rig:
        assert "len=67108864" in (error := xrt_error(rig)) and "err=-11" in error
        p = rig.puppet("d = Device(heap=False); area = mmap.mmap(-1, 6 << 20)")
        p.do("d.buffer(6 << 20); first = d.wrap(area)")
        assert [p("d.buffer(6 << 20)"), p("d.wrap(area)")] == ["EAGAIN", "ENOMEM"]
        p.do("d.free(first); d.wrap(area)")


@pytest.mark.parametrize("settings", [{"user_pointers": 0}, {"driver": "ml-old"}])
def test_user_pointers_can_be_refused(settings):
    with Rig(**settings) as rig:
        assert rig.puppet()("d.wrap(mmap.mmap(-1, 4096))") == "EINVAL"


def test_a_second_open_can_be_refused():
    with Rig(single_open=1) as rig:
        p = rig.puppet("d = Device(heap=False)")
        assert p("Device()") == "EBUSY"
        p.do("os.close(d.fd); Device()")


@pytest.mark.parametrize(
    "driver, culprit, bystander, sum_after",
    [
        ("staging", ["TIMEOUT", "ABORT"], "TIMEOUT", 1),
        ("mainline", ["TIMEOUT", "ABORT"], "COMPLETED", 2),
        ("mainline-old", ["NEW", "NEW"], "COMPLETED", 2),
        ("out-of-tree", ["TIMEOUT", "ABORT"], "TIMEOUT", 1),
    ],
)
def test_the_watchdog(driver, culprit, bystander, sum_after):
    with Rig(driver=driver, watchdog_ms=0, swap_out_ms=0) as rig:
        other = rig.puppet().do("c = d.load('accumulator', columns=8); c.run(a, b)")
        p = rig.puppet().do("c = d.load('hang', columns=8)")
        p.do("runs = c.start(a, b), c.start(a, b)")
        other.do("run = c.start(a, b)")
        rig.set(watchdog_ms=20)
        assert p("[run.wait() for run in runs]") == culprit
        assert p("b.memory[1020], b.memory[1024]") == [1, 0]
        assert other("run.wait()") == bystander
        assert other("c.run(a, b), b.values()") == ["COMPLETED", [sum_after]]
        assert rig.report()["timeouts"] == 1 + (driver == "staging")


def test_a_timeout_leaves_health_data_in_a_spoiled_packet():
    with Rig(watchdog_ms=20) as rig:
        p = rig.puppet().do("run = d.load('copy', generation='npu1').start(a, b)")
        assert p("run.wait()") == "TIMEOUT"
        assert p("struct.unpack_from('4x2I24xI', run.packet.memory)") == [
            1,
            0,
            2**32 - 1,
        ]


def test_a_one_shot_design_hangs_until_its_context_is_reset():
    with Rig(watchdog_ms=20) as rig:
        p = rig.puppet().do("c = d.load('one_shot')")
        assert p("[c.run(a, b) for _ in 'abc']") == [
            "COMPLETED",
            "TIMEOUT",
            "COMPLETED",
        ]
        assert "TIMEOUT" in xrt_error(rig, "one_shot", "--runlist", "--repeat=3")
        assert rig.report()["runs"] == 3 + 2


def test_destroying_a_context_cancels_its_hung_run():
    with Rig(watchdog_ms=0, destroy_ms=100) as rig:
        p = rig.puppet().do("c = d.load('hang'); run = c.start(a, b)")
        p.do("began = time.monotonic(); d.destroy(c.handle)")
        assert p("run.state(), time.monotonic() - began >= 2.1") == ["ABORT", True]


def test_autosuspend_loses_state_but_not_contexts():
    with Rig() as rig:
        p = rig.puppet().do("c = d.load('accumulator')")
        assert p("c.run(a, b); c.run(a, b); b.values()") == [2]
        rig.set(autosuspend_ms=1)
        wait_for(lambda: rig.report()["suspends"] == 1, "the suspend")
        assert p("c.run(a, b), b.values(), d.usage()") == ["COMPLETED", [1], [1, 16]]


def test_a_system_sleep_loses_state_and_shows_on_the_boot_clock():
    with Rig() as rig:
        p = rig.puppet().do("c = d.load('accumulator'); c.run(a, b)")
        rig.set(sleeps=1)
        assert p("c.run(a, b), b.values()") == ["COMPLETED", [1]]
        assert p("time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()") > 59


def test_runlists_can_be_broken():
    with Rig("npu1", runlist_bug=1) as rig:
        p = rig.puppet().do("c = d.load('copy')")
        assert p("[c.chain([c.packet(a, b)] * n).wait() for n in (1, 2)]") == [
            "COMPLETED",
            "ERROR",
        ]


def test_a_leaked_slot_is_not_listed_and_returns_with_the_driver():
    with Rig(contexts=2, leaking_creations=1) as rig:
        p = rig.puppet()
        assert p("d.create()") == "EBUSY"
        assert p("d.create(); d.create()") == "EINVAL"
        assert p("d.usage()") == [1, 2]
        rig.set(present=0)
        rig.set(present=1)
        p.do("d = Device(); d.create(); d.create()")


def test_overlapping_creations_can_wedge_the_device():
    with Rig(wedge_on_overlap=1) as rig:
        p = rig.puppet().do("c = d.load('copy')")
        racers = rig.puppet(), rig.puppet()
        rig.set(create_ms=3_600_000)
        for racer in racers:
            racer.tell("d.create()")
        wait_for(lambda: rig.report()["wedged"], "the wedge")
        for racer in racers:
            racer.kill()
        assert [p("d.create()"), p("c.run(a, b)")] == ["EINVAL", "EIO"]
        assert p("d.usage()") == [1, 16]
        rig.set(wedged=0)
        assert p("c.run(a, b)") == "COMPLETED"


def test_the_device_disappears_and_returns():
    with Rig(watchdog_ms=0) as rig:
        p = rig.puppet().do("c = d.load('hang'); run = c.start(a, b)")
        rig.set(present=0)
        assert p("run.wait()") == "ABORT"
        assert p("Device()") == "ENOENT"
        assert p("os.listdir('/sys/bus/pci/drivers/amdxdna')") == "ENOENT"
        assert "No such device with index '0'" in xrt_error(rig)
        rig.set(present=1)
        for call in ("d.usage()", "d.create()", "d.buffer()", "c.start(a, b)"):
            assert p(call) == "ENODEV"
        assert p("Device().usage()") == [0, 16]


def test_one_eviction_can_break_a_files_other_contexts():
    with Rig("npu1", eviction_bug=1) as rig:
        p = rig.puppet().do("c = d.load('copy'); d.destroy(d.create())")
        assert p("c.run(a, b)") == "ENOENT"
        assert p("d.destroy(c.handle); d.load('copy').run(a, b)") == "COMPLETED"


def test_a_missing_sync_shows_old_bytes():
    with Rig(coherent=0) as rig:
        p = rig.puppet().do("c = d.load('add', 5)")
        assert p("c.run(a, b); b.values()") == [0]
        assert p("d.sync(b); b.values()") == [5]
        assert p("d.sync(a); c.run(a, b); d.sync(b); b.values()") == [6]
        assert p("c.run(a, b.fill(9)); d.sync(b); b.values()") == [9]
        job = (*rig.design("copy"), {0: b"x" * 4096}, {1: 4096}, "--sub-buffers")
        assert rig.xrt_run(*job) == [b"x" * 4096]
