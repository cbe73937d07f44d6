"""Who may connect and administer, what users learn of each other, and quotas."""

import os
import stat

import pytest

from tests.daemon.client import (
    Code,
    Kernel,
    as_user,
    connect,
    fails,
    memfd,
    sha256,
    words,
)
from tests.daemon.rig import ALICE, BOB, Rig, children, needs_root, process_status
from tests.daemon.stubs import api
from tests.harness import wait_for

USERS, ADMINS = 61100, 61101


@needs_root
def test_the_sockets_are_for_one_group():
    with Rig("--socket-group", USERS) as rig:
        for suffix in ("", ".buffers", ".gate"):
            info = os.stat(f"{rig.socket}{suffix}")
            assert (stat.S_IMODE(info.st_mode), info.st_gid) == (0o660, USERS)
            with as_user(BOB, groups=()), pytest.raises(PermissionError):
                connect(f"{rig.socket}{suffix}")
        rig.client(uid=ALICE, groups=[USERS]).load("add_1").check()


@needs_root
def test_administration_is_for_root_and_the_admin_group():
    with Rig("--admin-group", ADMINS) as rig:
        user = rig.client(uid=ALICE)
        for name in ("Drain", "Resume"):
            with fails(Code.PERMISSION_DENIED, "--admin-group"):
                user.call(name)
        user.load("add_1").check()
        rig.client(uid=BOB, groups=[0, ADMINS]).call("Drain")
        assert rig.state().device.state == "drained"


@needs_root
def test_ids_tokens_hashes_and_group_names_reach_nothing_of_another_user():
    with Rig() as rig:
        alice, bob = (rig.client(group="ci", uid=uid) for uid in (ALICE, BOB))
        kernel, secret = alice.load("accumulator"), alice.buffer(words(7))
        kernel.run(secret, alice.buffer())

        with fails(Code.NOT_FOUND):
            Kernel(bob, kernel.id).run()
        with fails(Code.NOT_FOUND):
            bob.call("Evict", kernel=kernel.id)
        bob.call("Release", kernels=[kernel.id], buffers=[secret.id])
        stolen = bob.attach(memfd(), token=alice.token).error
        assert stolen == bob.attach(memfd(), token=bytes(16)).error and stolen.code
        known = sha256("accumulator")
        assert bob.call("LoadKernel", design={"sha256": known}).missing == [known]

        own = bob.load("accumulator")
        with fails(Code.NOT_FOUND):
            own.run(secret, secret)
        with fails(Code.INVALID_ARGUMENT, "start mark"):
            own.run(start_mark={"buffer": secret.id})
        assert own.run().outputs[0].data == words(0)
        assert secret.bytes[:] == words(7)
        assert kernel.run(secret, secret).context == api.CONTEXT_USE_REUSED


@needs_root
def test_status_shows_others_only_what_ps_would():
    with Rig("--budget", 1, watchdog_ms=0) as rig:
        alice = rig.client(group="secret-project", uid=ALICE)
        jobs = [rig.running(alice.load("hang"))]
        jobs.append(rig.client(group="secret-too", uid=ALICE).load("copy").start())
        rig.until_queued(1)
        own, seen = (c.call("GetStatus") for c in (alice, rig.client(uid=BOB)))
        assert own.contexts[0].design == sha256("hang") and own.store.artifacts
        assert seen.contexts[0].owner.uid == seen.queue[0].owner.uid == ALICE
        assert "secret" not in str(seen) and sha256("hang") not in str(seen)
        assert seen.contexts[0].columns == 0
        assert seen.store.artifacts == seen.counters.artifacts_received == 0


def test_every_worker_is_confined():
    with Rig() as rig:
        rig.client("a").load("add_1").check()
        worker = rig.worker_of("a")
        for thread in os.listdir(f"/proc/{worker}/task"):
            status = process_status(thread)
            assert status["NoNewPrivs"] == "1"
            filters = int(process_status(rig.npud.pid)["Seccomp_filters"])
            assert int(status["Seccomp_filters"]) == filters + 1
        assert worker in children(rig.npud.pid)


@needs_root
def test_the_quota_on_connections():
    with Rig("--user-connections", 3) as rig:
        clients = [rig.client(uid=ALICE) for _ in range(3)]
        with fails(Code.RESOURCE_EXHAUSTED, "--user-connections"):
            rig.client(uid=ALICE)
        rig.client(uid=BOB).load("add_1").check()
        before = rig.state().connections
        clients[0].close()
        rig.until(lambda s: s.connections < before, "the connection to end")
        rig.client(uid=ALICE).load("add_1").check()


def test_the_quota_on_buffer_bytes_spans_a_users_connections():
    with Rig("--user-buffer-bytes", "1MiB") as rig:
        first, second = rig.client(), rig.client()
        held = first.buffer(bytes(1 << 20))
        assert "--user-buffer-bytes" in second.attach(memfd()).error.message
        with fails(Code.RESOURCE_EXHAUSTED, "--user-buffer-bytes"):
            second.load("add_1").run()
        if os.geteuid() == 0:
            rig.client(uid=BOB).load("add_1").check()
        first.call("Release", buffers=[held.id])
        second.load("add_1").check()


@needs_root
def test_the_quota_on_artifacts():
    with Rig("--user-store-bytes", "64KiB") as rig:
        with fails(Code.RESOURCE_EXHAUSTED, "--user-store-bytes"):
            rig.client(uid=ALICE).adders(32)
        rig.client(uid=BOB).load("add_1").check()


def test_the_quota_on_jobs_refuses_the_flood_and_not_its_neighbour():
    with Rig("--user-jobs", 5, watchdog_ms=0) as rig:
        flooder = rig.client()
        job, stream = flooder.load("hang").job(), flooder.stream()
        for _ in range(8):
            stream.send(job)
        refused = stream.flush()
        assert [completion.tag for completion in refused] == [6, 7, 8]
        assert "--user-jobs" in refused[0].error.message
        wait_for(lambda: rig.state().budget.used == 1, "the first to start")
        neighbour = rig.client().load("add_1")
        single = neighbour.start()
        rig.until_used(2)
        flooder.close()
        neighbour.verify(single.result())
