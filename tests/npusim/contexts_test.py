"""Who gets a context, and when it is free again."""

import signal

import pytest

from tests.harness import wait_for
from tests.npusim.rig import Rig, is_root


def creations(rig, count):
    wait_for(lambda: rig.report()["contexts_created"] == count, "a creation")


@pytest.mark.parametrize(
    "device, driver, limit, error",
    [
        ("npu1", "staging", 6, "EINVAL"),
        ("npu2", "staging", 16, "EINVAL"),
        ("npu2", "mainline", 16, "EINVAL"),
        ("npu2", "ml-old", 16, "EINVAL"),
        ("npu1", "OOT", 6, "ENOENT"),
        ("npu2", "out-of-tree", 32, "ENOENT"),
    ],
)
def test_the_limit_is_machine_wide(device, driver, limit, error):
    with Rig(device, driver) as rig:
        one, other = rig.puppet().do("first = d.create()"), rig.puppet()
        other.do(f"[d.create() for _ in range({limit - 1})]")
        assert other("d.create()") == error
        one.do("d.destroy(first)")
        other.do("d.create()")
        assert rig.counts("contexts_created", "contexts_peak", "creations_refused") == [
            limit + 1,
            limit,
            1,
        ]


def test_a_live_device_takes_a_new_limit():
    with Rig(driver="oot") as rig:
        p = rig.puppet()
        published = "int(open('/sys/module/amdxdna/parameters/context_limit').read())"
        assert p(published) == 32
        rig.set(contexts=1)
        assert p(f"d.create(); {published}") == 1
        assert p("d.create()") == "ENOENT"


def test_a_context_is_its_own_files_alone():
    with Rig() as rig:
        p = rig.puppet().do("mine = d.create()")
        assert p("Device().destroy(mine)") == "EINVAL"
        assert p("Device(heap=False).create()") == "ENOENT"
        assert p("d.create(columns=0)") == "EINVAL"
        assert p("d.usage()") == [1, 16]


# Python's mmap keeps a copy of the descriptor.
BARE = "d = Device(); d.create(); d.heap = None; d.mappings.clear()"


def test_a_context_lasts_until_the_last_close():
    with Rig() as rig:
        p = rig.puppet(BARE)
        assert p("copy = os.dup(d.fd); os.close(d.fd); Device(copy, False).usage()[0]")
        assert rig.report()["contexts_live"] == 1
        p.do("os.closerange(copy, copy + 1)")
        assert rig.report()["contexts_live"] == 0


def test_a_forked_child_keeps_the_file_and_can_use_it():
    with Rig() as rig:
        parent = rig.puppet().do("d.load('copy').run(a, b)")
        parent.tell("os.fork() and os._exit(0)")
        assert parent.hear() == 0
        parent.process.wait()
        child = parent
        assert child("d.load('add', 4).run(a, b), b.values()") == ["COMPLETED", [5]]
        assert rig.report()["contexts_live"] == 2
        child.tell("os._exit(0)")
        wait_for(lambda: rig.report()["contexts_live"] == 0, "the child's end")


@pytest.mark.parametrize("inheritable", [False, True])
def test_exec_keeps_only_an_inheritable_file(inheritable):
    with Rig() as rig:
        p = rig.puppet(f"{BARE}; os.dup2(d.fd, 50, {inheritable})")
        p.tell(
            "os.execvp('sh', ['sh', '-c', 'echo 0 && exec \"$@\"', '', *sys.orig_argv])"
        )
        assert p.hear() == 0
        assert p("Device(50, False).usage()") == ([1, 16] if inheritable else "EBADF")
        assert rig.report()["contexts_live"] == inheritable


def test_only_a_creation_during_another_overlaps():
    with Rig(create_ms=50) as rig:
        first, second = rig.puppet(), rig.puppet()
        timed = "began = time.monotonic(); d.create(); time.monotonic() - began"
        assert first(timed) >= 0.05 and second(timed) >= 0.05
        rig.set(create_ms=3_600_000)
        first.tell("d.create()")
        second.tell("d.create()")
        creations(rig, 4)
        assert rig.report()["creations_overlapping"] == 1


@pytest.mark.parametrize("shares_the_file", [False, True])
def test_a_killed_creator_holds_nobody_up(shares_the_file):
    with Rig(create_ms=3_600_000) as rig:
        victim, other = rig.puppet(), rig.puppet()
        if shares_the_file:
            victim.do("os.fork() or time.sleep(3600)")
        victim.tell("d.create()")
        creations(rig, 1)
        victim.kill()
        rig.set(create_ms=0)
        assert other("d.create(); d.usage()") == [1 + shares_the_file, 16]
        assert rig.report()["creations_overlapping"] == 0


def test_a_stopped_process_holds_nobody_up():
    with Rig(create_ms=500, dispatch_us=500_000) as rig:
        stopped, other = rig.puppet().do("c = d.load('copy')"), rig.puppet()
        stopped.tell("run = c.start(a, b); d.create(); run.wait(), b.values()")
        creations(rig, 2)
        stopped.process.send_signal(signal.SIGSTOP)
        rig.set(create_ms=0, dispatch_us=0)
        assert other("d.load('copy').run(a, b)") == "COMPLETED"
        stopped.process.send_signal(signal.SIGCONT)
        assert stopped.hear() == ["COMPLETED", [1]]


@pytest.mark.parametrize("driver", ["ml-old", "ml-0.1", "oot"])
def test_a_death_in_mid_run_frees_the_array_on_drivers_that_flush(driver):
    with Rig(driver=driver, watchdog_ms=0) as rig:
        victim = rig.puppet().do("d.load('hang', columns=8).start(a, b)")
        other = rig.puppet().do("run = d.load('copy', columns=8).start(a, b)")
        assert other("run.wait(0.05)") == "ETIME"
        other.tell("run.wait(), b.values()")
        victim.kill()
        assert other.hear() == ["COMPLETED", [1]]
        assert rig.report()["contexts_live"] == 1


def test_the_out_of_tree_driver_makes_the_firmwares_context_at_the_first_submit():
    with Rig(driver="oot", wedged=1) as rig:
        first, second = (rig.puppet().do("c = d.load('copy')") for _ in "ab")
        assert first("c.run(a, b)") == "EIO"
        rig.set(wedged=0, create_ms=3_600_000)
        for p in (first, second):
            p.tell("c.run(a, b)")
        wait_for(lambda: rig.report()["creations_overlapping"] == 1, "the overlap")


def test_npu1_shares_only_equal_partitions():
    with Rig("npu1") as rig:
        p = rig.puppet().do("narrow = d.create(1)")
        assert p("d.create(4)") == "ENODEV"
        assert p("d.create(6)") == "EINVAL"
        p.do("d.create(2); d.create(2); d.create(1)")
        assert p("[c[:2] for c in d.listed()]") == [[1, 1], [2, 2], [2, 2], [4, 1]]
        rig.set(partitions=0)
        p.do("d.create(4)")


def test_the_out_of_tree_driver_lends_column_0_to_a_lone_width():
    with Rig("npu1", "oot") as rig:
        p = rig.puppet().do("usual = [d.create(1), d.create(4)]")
        assert p("d.create(5)") == "ENOSPC"
        p.do("[d.destroy(c) for c in usual]; d.create(5)")
        assert p("d.create(4)") == "EBUSY"


def test_queries_differ_by_driver():
    with Rig(driver="ml-old") as rig:
        p = rig.puppet().do("d.create()")
        assert [p("d.usage()"), p("d.listed()")] == ["EOPNOTSUPP", "EINVAL"]
        assert p("d.query(5, '16xq40x')") == [p.process.pid]
    with Rig(driver="oot", swap_out_ms=0) as rig:
        p = rig.puppet().do("d.create(); d.load('copy').run(a, b)")
        assert p("d.usage(), len(d.listed())") == [[1, 16], 2]
        rig.set(swap_out_ms=0.001)
        assert p("d.usage(), len(d.listed())") == [[0, 16], 2]


@pytest.mark.skipif(not is_root(), reason="needs to change user")
@pytest.mark.parametrize("driver, visible", [("stg", 1), ("ml-0.6", 2), ("oot", 2)])
def test_only_staging_hides_other_users(driver, visible):
    with Rig(driver=driver) as rig:
        root = rig.puppet().do("d.create()")
        user = rig.puppet().do("os.setuid(12345); d.create()")
        assert user("len(d.listed())") == visible
        assert user("d.call(0x48, 'IIQ', 0, 8, address_of(a.memory))") == "EACCES"
        root.do("a.fill(3)")
        if root("d.call(0x48, 'IIQ', 0, 8, address_of(a.memory))") != "EACCES":
            assert root("len(d.listed()), d.query(9, 'B7x')") == [2, [3]]


def test_the_heap_is_limited_and_contexts_need_it():
    with Rig("npu1") as rig:
        p = rig.puppet().do("blocks = [d.buffer(1, DEV) for _ in range(2048)]")
        assert [p("d.buffer(1, DEV)"), p("d.create()")] == ["ENOSPC", "ENOSPC"]
        assert p("d.buffer(64 << 20, HEAP)") == "ENOSPC"
        assert p("d.buffer(65 << 20, DEV)") == "EINVAL"
        p.do("[d.free(block) for block in blocks[:4]]")
        p.do("[d.destroy(d.create()) for _ in range(3)]")


@pytest.mark.parametrize("driver, fits", [("staging", 12), ("mainline", 1)])
def test_xrt_grows_the_heap_where_it_can(driver, fits):
    with Rig(driver=driver) as rig:
        p = rig.puppet("import pyxrt; x = pyxrt.device(0); held = []")
        more = "held.append(pyxrt.bo(x, 40 << 20, pyxrt.bo.cacheable, 0))"
        assert "err=-28" in p(f"[{more} for _ in range(20)]")
        assert p("held[-1].map()[-1] = 1; len(held)") == fits
