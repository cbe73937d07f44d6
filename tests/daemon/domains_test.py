"""Who shares contexts, and whom a disconnect or a crash affects."""

import os
import random
import signal
from pathlib import Path

import grpc
import pytest

from tests.daemon.client import Code, design_files, fails, memfd, words
from tests.daemon.rig import BOB, Rig, children, descriptors, is_alive, needs_root, stop
from tests.harness import finish, wait_for


def reuses(client):
    """Runs a job, and returns whether its context was there already."""
    return client.load("add_2").check() == "reused"


def test_domains_are_private_by_default():
    with Rig() as rig:
        a, b = rig.client("a"), rig.client("b")
        assert [reuses(client) for client in (a, a, b, a, b)] == [0, 1, 0, 1, 1]
        assert len({rig.worker_of("a"), rig.worker_of("b"), rig.npud.pid}) == 3


def test_a_share_groups_contexts_outlive_its_clients():
    with Rig() as rig:
        for expected in (False, True):
            with rig.client(group="ci") as client:
                assert reuses(client) == expected
            rig.until(lambda s: s.connections == 1, "the client to leave")
        assert not reuses(rig.client(group="other"))
        assert not reuses(rig.client())
        assert reuses(rig.client(group="ci"))


def test_a_member_that_leaves_mid_run_does_not_disturb_its_group():
    with Rig() as rig:
        stays, leaves = rig.client(group="ci"), rig.client(group="ci")
        assert not reuses(stays)
        rig.set(dispatch_us=300_000)
        data = leaves.buffer()
        job = rig.running(leaves.load("add_1"), data, data)
        leaves.close()
        rig.set(dispatch_us=50)
        assert reuses(stays) and job.done()


def test_a_member_that_is_killed_mid_run_costs_another_no_job_or_context():
    with Rig(driver="mainline") as rig:
        kernel = rig.client(group="ci").load("add_2")
        kernel.check()
        (before,) = rig.state().contexts
        rig.set(dispatch_us=300_000)
        victim = rig.npuctl_run("add_1", "--share", "ci", "--repeat", 2)
        rig.until_runs(2)
        job = kernel.start()
        victim.kill()
        assert kernel.verify(job.result()) == "reused"
        rig.set(dispatch_us=50)
        assert kernel.check(only_if_loaded=True) == "reused"
        holders = {context.id: context.holder_pid for context in rig.state().contexts}
        assert holders[before.id] == before.holder_pid


@needs_root
@pytest.mark.parametrize("device", ["npu1", "npu2"])
@pytest.mark.parametrize("flags", [[], ["--share", "ci"]], ids=["private", "shared"])
def test_a_hang_ends_with_the_last_client_of_its_domain(flags, device):
    # This driver's watchdog takes 60 s, and lets a dead process's run go on.
    with Rig("--run-timeout", "1h", device=device, driver="mainline") as rig:
        victim = rig.npuctl_run("hang", *flags)
        rig.until_runs(1)
        (hung,) = rig.state().contexts
        victim.kill()
        rig.client(uid=BOB).load("add_1").check()
        wait_for(lambda: not is_alive(hung.holder_pid), "the worker to end")
        assert rig.report()["timeouts"] == 0


@pytest.mark.parametrize("driver", ["staging", "mainline-old"])
def test_buffers_are_copied_only_where_the_driver_demands_it(driver):
    with Rig(driver=driver) as rig:
        client = rig.client("a")
        data = client.buffer(words(0))
        for kernel in client.adders(4) * 2:
            kernel.run(data, data)
        assert data.bytes[:] == words(12)
        assert rig.state().device.copies_buffers == (driver == "mainline-old")
        # Only root may look into a worker.
        if os.geteuid() == 0:
            maps = Path(f"/proc/{rig.worker_of('a')}/maps").read_text()
            assert maps.count("memfd:test-buffer") == 1


def test_the_npu_writes_straight_into_the_clients_memory():
    with Rig(watchdog_ms=0, hanging_runs=1) as rig:
        client = rig.client()
        data = client.buffer()
        job = client.load("add_7").start(data, data)
        wait_for(lambda: data.first == 7, "the start of the output")
        assert not job.done()


def test_a_disconnect_frees_all_that_a_client_held():
    with Rig("--spare-workers", 0, watchdog_ms=0) as rig:
        pid = rig.state().pid
        client = rig.client("a")
        buffers = [client.buffer() for _ in range(20)]
        for kernel in [*client.adders(3), client.load("add_9", pinned=True)]:
            kernel.run(*buffers[:2])
        hang = client.load("hang")
        jobs = [rig.running(hang, *buffers[:2]), hang.start(*buffers[2:4])]
        workers = {context.holder_pid for context in rig.state().contexts}
        client.close()
        state = rig.until(lambda s: not s.contexts, "the contexts to go")
        assert (state.budget.used, len(state.queue), state.connections) == (0, 0, 1)
        assert rig.report()["contexts_live"] == 0 and not any(map(is_alive, workers))
        wait_for(
            lambda: "test-buffer" not in str(descriptors(pid)), "the buffers to go"
        )
        assert all(job.done() for job in jobs)


def test_unread_outputs_count_as_buffers_until_their_client_leaves():
    with Rig("--user-buffer-bytes", "64MiB") as rig:
        deaf, other = rig.client(), rig.client()
        job, stream = deaf.load("add_1").job(), deaf.stream()
        job.steps[0].arguments[1].inline_buffer.size = 12 << 20
        # So that npud has them all before the first result stops its reading.
        other.call("Drain")
        for _ in range(4):
            stream.send(job)
        assert not stream.flush()
        other.call("Resume")
        rig.until(lambda s: s.counters.jobs_completed == 4, "the jobs")
        assert "--user-buffer-bytes" in other.attach(memfd(48 << 20)).error.message
        deaf.close()
        wait_for(lambda: other.attach(memfd(48 << 20)).buffer, "room for a buffer")


@pytest.mark.parametrize("design, flags", [("hang", []), ("copy", ["--pinned"])])
def test_a_killed_clients_slot_goes_to_the_next(design, flags):
    # Neither the watchdog nor a timeout can free it within the test's patience.
    timeouts = ("--run-timeout", "1h", "--idle-timeout", "1h")
    with Rig(*timeouts, watchdog_ms=0, dispatch_us=10_000) as rig:
        victim = rig.npuctl_run(design, "--repeat", 100_000, *flags)
        rig.until_runs(1)
        victim.kill()
        rig.until_used(0)
        assert rig.report()["contexts_live"] == 0
        finish(rig.npuctl_run("copy"))


def test_a_dead_clients_unclaimed_job_is_not_given_to_a_new_worker():
    with Rig("--idle-timeout", "1h") as rig:
        client = rig.client("a")
        kernel = client.load("add_1")
        kernel.check()
        stop(rig.worker_of("a"))
        stream = client.stream()
        stream.send(kernel.job())
        stream.flush()
        client.close()
        rig.until_used(0)
        assert (rig.report()["runs"], rig.report()["contexts_created"]) == (1, 1)


def test_a_cancelled_unclaimed_job_is_not_given_to_a_new_worker():
    with Rig("--idle-timeout", "1h") as rig:
        client = rig.client("a")
        kernel = client.load("add_1")
        kernel.check()
        worker = rig.worker_of("a")
        stop(worker)
        stream = client.stream()
        stream.cancel(stream.send(kernel.job()))
        ended = stream.flush()
        os.kill(worker, signal.SIGKILL)
        (completion,) = ended or [next(stream)]
        assert completion.error.code == Code.CANCELLED.value[0]
        assert rig.report()["runs"] == 1


def test_corrupt_xclbins_fail_only_their_own_jobs():
    good = design_files("copy")[0].read_bytes()
    rng = random.Random(5)
    with Rig(watchdog_ms=50) as rig:
        bystander, client = rig.client(), rig.client()
        reuses(bystander)
        codes = set()
        for _ in range(150):
            bad = bytearray(good)
            for _ in range(3):
                at = rng.randrange(0, len(bad) - 4, 4)
                bad[at : at + 4] = rng.choice([b"\xff" * 4, b"\0\0\x10\0", bytes(4)])
            try:
                client.load("copy", design={"data": bytes(bad)}).run(fresh_context=True)
                codes.add(Code.OK)
            except grpc.RpcError as error:
                codes.add(error.code())
        assert codes - {Code.ABORTED} == {Code.OK, Code.INVALID_ARGUMENT}
        assert reuses(bystander)
        client.load("add_1").check()


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_a_crashed_worker_fails_only_the_job_that_it_ran(number):
    with Rig(watchdog_ms=0) as rig:
        bystander, client = rig.client(), rig.client("victim")
        reuses(bystander)
        adder, data = client.load("add_1"), client.buffer(words(0))
        adder.run(data, data)
        running = rig.running(client.load("hang"))
        stream = client.stream()
        stream.send(adder.job(data, data))
        stream.flush()
        os.kill(rig.worker_of("victim"), number)
        rig.set(watchdog_ms=50)
        with fails(Code.ABORTED, "LOST"):
            running.result()
        assert next(stream).HasField("result")
        assert data.bytes[:] == words(2)
        assert reuses(bystander)
        assert rig.assert_orderly()["runs"] == 5


def test_the_death_of_idle_workers_fails_nothing():
    with Rig() as rig:
        kernel = rig.client().load("add_1")
        kernel.check()
        for pid in children(rig.npud.pid):
            os.kill(pid, signal.SIGKILL)
        assert kernel.check() == "reloaded"


def test_a_worker_that_crashes_while_loading_leaves_nothing():
    with Rig(create_ms=2000) as rig:
        kernel = rig.client("a").load("add_1")
        job = kernel.start()
        rig.until(lambda s: s.contexts and s.contexts[0].holder_pid, "a worker")
        os.kill(rig.worker_of("a"), signal.SIGSEGV)
        with fails(Code.INVALID_ARGUMENT, "XRT crashed", "nothing ran"):
            job.result()
        rig.set(create_ms=1)
        assert rig.state().budget.used == rig.report()["contexts_live"] == 0
        assert kernel.check() == "created"


def test_hello_after_a_load_is_refused():
    with Rig() as rig:
        client = rig.connect()
        client.load("add_1")
        with fails(Code.INVALID_ARGUMENT, "Hello must come before"):
            client.hello(share_group="late")
