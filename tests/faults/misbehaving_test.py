"""Clients that break the rules, beside one that must notice nothing."""

import contextlib
import fcntl
import random
import resource
import socket
import tempfile

import grpc
import pytest

from tests.daemon.client import Buffer, Code, as_user, connect, memfd, words
from tests.daemon.rig import ALICE, BOB, Rig, descriptors, needs_root, resident_kib
from tests.daemon.stubs import api
from tests.harness import wait_for
from tools.designs.streams import Transfer, transaction

SOCKETS = {
    "": socket.SOCK_STREAM,
    ".buffers": socket.SOCK_SEQPACKET,
    ".gate": socket.SOCK_SEQPACKET,
}
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


@contextlib.contextmanager
def no_descriptor_leaks(rig):
    def count():
        return len(descriptors(rig.npud.pid))

    rig.state()
    before = count()
    yield
    # A spare worker that was yet to start takes three.
    wait_for(lambda: count() <= before + 6, "npud to close what it was sent")


def test_descriptors_that_are_not_sealed_memfds_are_refused():
    with Rig() as rig, rig.bystander(), contextlib.ExitStack() as stack:
        client = rig.client()
        sealed = memfd()
        files = [
            memfd(seals=0),
            memfd(seals=fcntl.F_SEAL_SHRINK),
            memfd(seals=fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL),
            memfd(seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL | fcntl.F_SEAL_WRITE),
            memfd(size=0),
            open(f"/proc/self/fd/{sealed.fileno()}", "rb"),  # noqa: SIM115
            tempfile.TemporaryFile(),  # noqa: SIM115
            *socket.socketpair(),
        ]
        for file in map(stack.enter_context, files):
            assert client.attach(file).error.code == Code.INVALID_ARGUMENT.value[0]
        assert "limit" in client.attach(memfd(1 << 60)).error.message
        client.load("add_1").check()


def test_a_buffer_that_is_shrunk_grown_or_punched_after_it_is_attached():
    with Rig() as rig, rig.bystander():
        client = rig.client()
        kernel, data = client.load("add_1"), client.buffer(words(0))
        kernel.run(data, data)
        with pytest.raises(PermissionError):
            data.file.truncate(0)
        data.file.truncate(1 << 40)
        data.bytes.madvise(9)  # MADV_REMOVE
        assert kernel.run(data, data).context == api.CONTEXT_USE_REUSED


@pytest.mark.parametrize("suffix", SOCKETS)
def test_garbage(suffix):
    rng = random.Random(7)
    with Rig() as rig, rig.bystander() as check, no_descriptor_leaks(rig):
        for attempt in range(200):
            with (
                connect(f"{rig.socket}{suffix}", SOCKETS[suffix]) as peer,
                contextlib.suppress(ConnectionError),
            ):
                if attempt % 2:
                    peer.send(HTTP2_PREFACE)
                for _ in range(4):
                    peer.send(rng.randbytes(rng.choice([0, 1, 9, 64, 300, 30_000])))
            if attempt % 50 == 0:
                check()


def test_calls_with_damaged_messages():
    rng = random.Random(11)
    with Rig(watchdog_ms=50) as rig, rig.bystander():
        client = rig.client()
        good = client.load("add_1").job(client.buffer(), client.buffer(), priority=1)
        run = client.channel.unary_unary("/npud.v1.Npud/Run")
        codes = set()
        for _ in range(400):
            bad = bytearray(good.SerializeToString())
            bad[rng.randrange(len(bad))] = rng.choice([0, 1, 2, 8, 0x10, 0x7F, 0xFF])
            try:
                run(bytes(bad))
                codes.add(Code.OK)
            except grpc.RpcError as error:
                codes.add(error.code())
        assert codes >= {Code.OK, Code.INVALID_ARGUMENT, Code.NOT_FOUND}
        assert Code.UNAVAILABLE not in codes


def test_a_client_that_never_reads_the_buffer_socket_is_dropped():
    with (
        Rig() as rig,
        rig.bystander(),
        connect(f"{rig.socket}.buffers") as peer,
        pytest.raises(ConnectionError),
    ):
        for _ in range(100_000):
            peer.send(b"?")


def test_a_client_that_never_reads_its_results_holds_no_slot_and_little_memory():
    with Rig("--budget", 2) as rig, rig.bystander() as check:
        client = rig.client("deaf")
        job, stream = client.load("add_1").job(), client.stream()
        job.steps[0].arguments[1].inline_buffer.size = 1 << 20
        before, completed = resident_kib(rig.npud.pid), 2
        stream.send(job)
        rig.until(lambda s: s.counters.jobs_completed == completed, "its first job")
        # One at a time, until npud stops reading.
        for _ in range(200):
            stream.send(job)
            for _ in range(100):
                if rig.state().counters.jobs_completed > completed:
                    break
            else:
                break
            completed += 1
        assert completed < 100
        assert resident_kib(rig.npud.pid) - before < 100 << 10
        check()
        rig.client().load("add_2").check()


@pytest.mark.parametrize("suffix", SOCKETS)
def test_floods_of_descriptors_in_messages(suffix):
    with Rig() as rig, rig.bystander(), no_descriptor_leaks(rig), memfd() as file:
        for count in (1, 2, 250) * 10:
            with (
                connect(f"{rig.socket}{suffix}", SOCKETS[suffix]) as peer,
                contextlib.suppress(ConnectionError),
            ):
                for _ in range(3):
                    socket.send_fds(peer, [b"\1"], [file.fileno()] * count)
                peer.recv(100)


@needs_root
def test_one_user_cannot_take_all_of_npuds_descriptors():
    limit = 1024
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2
    )
    with Rig(npud=False) as rig, contextlib.ExitStack() as stack:
        rig.launch_npud(
            stderr=None,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit,) * 2),
        )
        with rig.bystander(uid=BOB), memfd() as file:
            hog = rig.client(uid=ALICE)
            answers = [hog.attach(file) for _ in range(limit)]
            assert "no descriptor" in answers[-1].error.message
            with as_user(ALICE):
                for suffix, kind in [*SOCKETS.items()] * limit:
                    stack.enter_context(connect(f"{rig.socket}{suffix}", kind))


@pytest.mark.parametrize("driver", ["staging", "mainline-old"])
@pytest.mark.parametrize("size, offset", [(8192, 0), (1 << 20, 0), (4096, 1 << 20)])
def test_an_overrun_with_preflight_off_stays_in_its_own_worker(driver, size, offset):
    transfers = [Transfer(0, size), Transfer(1, size, writes=True, offset=offset)]
    instructions = {"data": transaction("npu2", transfers, 8)}
    with Rig(driver=driver, watchdog_ms=500) as rig, rig.bystander():
        client = rig.client()
        kernel = client.load("add_9", instructions=instructions)
        buffers = client.buffer(bytes(size)), client.buffer()
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            kernel.run(*buffers)
        assert rig.report()["stray_accesses"] == 0
        options = {"skip_preflight": True, "allow_failure": True}
        result = kernel.run(*buffers, run_timeout_ms=2000, **options)
        # A worker that has overwritten itself may not live to count it.
        assert rig.report()["stray_accesses"] or result.state == api.RUN_STATE_LOST


def test_one_memfd_attached_by_two_clients_outlives_either():
    with Rig() as rig:
        first, second = rig.client(), rig.client()
        data = first.buffer(words(0))
        same = Buffer(second, data.file)
        first.load("add_1").run(data, data)
        first.close()
        second.load("add_2").run(same, same)
        assert data.bytes[:] == words(3)
