"""A context's life: creation, reuse, eviction and reloading."""

import pytest

from tests.daemon.client import Code, design_files, fails, sha256, words
from tests.daemon.rig import Rig
from tests.daemon.stubs import api


def resident(rig):
    return {context.design for context in rig.state().contexts}


def test_a_load_takes_no_slot_and_a_context_is_reused():
    with Rig() as rig:
        client = rig.client()
        kernel, twin = client.load("add_1"), client.load("add_1")
        assert rig.report()["contexts_created"] == 0
        uses = [kernel.check(), kernel.check(), twin.check()]
        assert uses == ["created", "reused", "reused"]
        assert rig.report()["contexts_created"] == 1


def test_creations_take_turns():
    with Rig("--spare-workers", 6, create_ms=40) as rig:
        kernels = [rig.client().load(f"add_{n}") for n in range(6)]
        for kernel, job in [(kernel, kernel.start()) for kernel in kernels]:
            kernel.verify(job.result())
        assert rig.assert_orderly()["contexts_peak"] == 6


def test_the_least_recently_used_goes_first_and_its_handle_reloads():
    with Rig("--budget", 3) as rig:
        kernels = [rig.client().load(f"add_{n}") for n in range(5)]
        for n in (0, 1, 2, 0, 3):
            kernels[n].check()
        assert resident(rig) == {sha256(f"add_{n}") for n in (2, 0, 3)}
        kernels[4].check()
        assert resident(rig) == {sha256(f"add_{n}") for n in (0, 3, 4)}
        assert [kernels[n].check() for n in (0, 1)] == ["reused", "reloaded"]
        assert rig.state().counters.contexts_evicted == 3
        rig.assert_orderly()


def test_a_busy_context_is_not_evicted():
    with Rig("--budget", 2, watchdog_ms=0) as rig:
        hog = rig.client("hog")
        hung = rig.running(hog.load("hang"))
        # Each of these gets the other slot, and then waits for the array.
        first = rig.client().load("add_1").start()
        rig.until_used(2)
        second = rig.client().load("add_2").start()
        assert rig.until_queued(1)[0].waiting_for == "slot"
        assert sha256("hang") in resident(rig) and not hung.done()
        hog.close()
        assert first.result().outputs[0].data == words(1)
        assert second.result().outputs[0].data == words(2)
        rig.assert_orderly()


def test_a_slot_is_free_only_once_its_context_is_destroyed():
    with Rig(contexts=2, destroy_ms=40) as rig:
        for kernel in [rig.client().load(f"add_{n}") for n in range(5)]:
            kernel.check()
        rig.assert_orderly()


def test_only_if_loaded():
    with Rig("--budget", 1) as rig:
        kernel, other = rig.client().adders(2)
        assert kernel.check(only_if_loaded=True) == "created"
        assert kernel.check(only_if_loaded=True) == "reused"
        other.check()
        with fails(Code.FAILED_PRECONDITION, "evicted"):
            kernel.run(only_if_loaded=True)
        assert other.check() == "reused"
        assert kernel.check() == "reloaded"


@pytest.mark.parametrize("cause", ["room", "its client", "npuctl"])
@pytest.mark.parametrize("group", ["", "ci"], ids=["private", "shared"])
def test_a_context_that_another_handle_reloaded_is_not_the_one_that_was_lost(
    group, cause
):
    with Rig("--budget", 1) as rig:
        client = rig.client(group=group)
        kernel = client.load("add_1")
        twin = (rig.client(group=group) if group else client).load("add_1")
        assert [kernel.check(), twin.check()] == ["created", "reused"]
        if cause == "room":
            rig.client().load("add_2").check()
        elif cause == "its client":
            assert twin.client.call("Evict", kernel=twin.id).evicted
        else:
            rig.npuctl("evict", "--all")
            rig.until_used(0)
        assert twin.check() == "reloaded"

        runs = rig.report()["runs"]
        with fails(Code.FAILED_PRECONDITION, "evicted"):
            kernel.run(only_if_loaded=True)
        assert rig.report()["runs"] == runs
        assert kernel.check() == "reloaded"
        for handle in (kernel, twin):
            assert handle.check(only_if_loaded=True) == "reused"


def test_a_pin_over_the_limit_waits_for_another_clients_but_not_for_its_own():
    with Rig("--budget", 3, "--guaranteed-holds", 1) as rig:
        holder, newcomer = rig.client(), rig.client()
        *held, surplus = holder.adders(3, pinned=True)
        for pin in held:
            pin.check()
        with fails(Code.RESOURCE_EXHAUSTED, "pin"):
            surplus.run()

        late = newcomer.load("add_7", pinned=True)
        with fails(Code.DEADLINE_EXCEEDED):
            late.run(queue_timeout_ms=30)
        job = late.start()
        assert rig.until_queued(1)[0].waiting_for == "headroom"
        # It keeps no ordinary job from the slot that pins must leave.
        rig.client().load("add_8").check()
        assert not job.done()

        holder.call("Release", kernels=[held[0].id])
        assert late.verify(job.result()) == "created"
        assert held[1].check() == "reused"
        rig.assert_orderly()


def test_a_pin_that_is_evicted_during_a_run_starts_afresh():
    with Rig(dispatch_us=300_000) as rig:
        client = rig.client()
        kernel = client.load("add_1", pinned=True)
        job = rig.running(kernel)
        assert client.call("Evict", kernel=kernel.id).evicted
        kernel.verify(job.result())
        assert kernel.check() == "reloaded"


def test_jobs_wait_in_order():
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        labels = list(["holder", "c", "a", "d", "b"])
        clients, jobs = [], []
        for place, label in enumerate(labels):
            clients.append(rig.client(label))
            kernel = clients[-1].load("hang")
            jobs.append(kernel.start() if place else rig.running(kernel))
            rig.until_queued(place)
        for place, client in enumerate(clients):
            rig.until_runs(place + 1)
            state = rig.state()
            assert [c.owner.label for c in state.contexts] == [labels[place]]
            assert [w.owner.label for w in state.queue] == labels[place + 1 :]
            client.close()
        rig.assert_orderly()


def test_a_wait_has_a_visible_deadline():
    with Rig("--budget", 1, "--queue-timeout", "1h", watchdog_ms=0) as rig:
        hung = rig.running(rig.client().load("hang"))
        patient = rig.client().load("add_1").start()
        assert 3_000_000 < rig.until_queued(1)[0].timeout_ms <= 3_600_000
        with fails(Code.DEADLINE_EXCEEDED):
            rig.client().load("add_2").run(queue_timeout_ms=30)
        patient.cancel()
        rig.until_queued(0)
        assert rig.report()["runs"] == 1 and not hung.done()


def test_22_live_handles_on_16_slots():
    with Rig() as rig:
        client = rig.client()
        kernels = client.adders(22)
        data = client.buffer(words(0))
        for kernel in kernels * 3:
            kernel.run(data, data)
        assert data.bytes[:] == words(3 * sum(range(22)))
        assert rig.assert_orderly()["contexts_peak"] == 16


def test_the_first_npu_kernel_is_the_default():
    with Rig() as rig:
        client = rig.client()
        assert client.call("LoadKernel", client.spec("dummy_first")).name == "MLIR_AIE"
        client.load("dummy_first").check()
        for name, addend in (("", 1), ("ADD_TWO", 2)):
            result = client.load("two_kernels", name=name).run()
            assert result.outputs[0].data == words(addend)
        assert result.context == api.CONTEXT_USE_REUSED
        with fails(Code.INVALID_ARGUMENT, "ADD_ONE", "ADD_TWO"):
            client.load("two_kernels", name="ADD")


@pytest.mark.parametrize("fault", ["truncated", "no such kernel", "bad instructions"])
def test_a_refused_load_leaves_no_context_or_handle(fault):
    xclbin = design_files("add_1")[0].read_bytes()
    change = {
        "truncated": {"design": {"data": xclbin[:-100]}},
        "no such kernel": {"name": "other"},
        "bad instructions": {"instructions": {"data": b"\xff" * 33}},
    }
    with Rig("--budget", 1) as rig:
        client = rig.client()
        kernel = client.load("add_2")
        kernel.check()
        with fails(Code.INVALID_ARGUMENT):
            client.load("add_1", **change[fault])
        with fails(Code.NOT_FOUND):
            client.call("Evict", kernel=kernel.id + 1)
        assert kernel.check() == "reused"
        assert rig.report()["contexts_created"] == 1


@pytest.mark.parametrize("cause", ["slept", "another kernel"])
def test_a_pin_is_warned_of_lost_state_and_still_runs(cause):
    with Rig() as rig:
        client = rig.client()
        one, two = (
            client.load("two_kernels", name=n, pinned=True)
            for n in ("ADD_ONE", "ADD_TWO")
        )
        assert [one.run().state_kept for _ in range(2)] == [False, True]
        rig.set(sleeps=1) if cause == "slept" else two.run()
        result = one.run()
        assert not result.state_kept and cause in result.warnings[0]
        assert one.run().state_kept
